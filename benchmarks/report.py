"""Turn the measured cases into the tables and the chart of the manual."""

from dataclasses import dataclass

from matplotlib.figure import Figure
from scipy.stats import gmean

from benchmarks.models import (
    FIRST_ON_TWO,
    INTEL,
    LIGHTGBM,
    LIGHTGBM_ON_TWO,
    OURS,
    OURS_ON_TWO,
    STOCK,
)

MARK = "<!-- The runner writes what follows. -->"
_LOSSES_NAMED = 4


@dataclass
class Claim:
    """A row of the summary: the cases of some suites, and the speed that we aim at."""

    title: str
    suites: str
    peer: str
    mean: float | None = None
    worst: float | None = None
    ours: str = OURS
    from_seconds: float = 0  # Cases that take the peer no longer do not count.
    starting: str = ""  # Nor do those whose names start otherwise.

    def ratios(self, results, field="seconds"):
        """Return the peer's figure over ours, for each case that has both."""
        seconds, figures = (_by_case(results, self.suites, each) for each in ("seconds", field))
        figures = figures.reindex(columns=[self.peer, self.ours])
        figures = figures[seconds.reindex(columns=[self.peer])[self.peer] > self.from_seconds]
        figures = figures[(figures > 0).all(axis=1)].filter(regex=f"^{self.starting}", axis=0)
        return (figures[self.peer] / figures[self.ours]).sort_values()

    @property
    def peer_name(self):
        return "our one core" if self.peer == OURS else self.peer


CLAIMS = [
    Claim(
        "random forest fit: arrays, frames, CSR", "forest forest-frames forest-csr", STOCK, 4, 1.5
    ),
    Claim("random forest fit: arrays", "forest", STOCK),
    Claim("random forest fit: frames with categories", "forest-frames", STOCK),
    Claim("random forest fit: arrays", "forest", INTEL, 1.5, 1),
    Claim("extra trees fit", "extra", STOCK, 1.7, 1),
    Claim("bagging fit", "fits", STOCK, starting="Bagging"),
    Claim("AdaBoost fit", "fits", STOCK, starting="AdaBoost"),
    Claim("exact gradient boosting fit", "fits", STOCK, starting="GradientBoosting"),
    Claim("single tree fit", "fits", STOCK, starting="DecisionTree"),
    Claim("histogram boosting fit, all options", "histogram", STOCK, 1.2, 0.8),
    Claim("histogram boosting fit, from 5,000 rows", "histogram", LIGHTGBM, 1, 0.6),
    Claim("prediction of 20,000 rows", "predict", STOCK, 4, 1.2),
    Claim("any other call of over 50 ms", "calls fits", STOCK, 3, 1, from_seconds=0.05),
    Claim("forests and bagging on two cores", "cores", OURS, 1.8, 1.7, OURS_ON_TWO, 1),
    Claim("the same, as a first fit", "cores", OURS, 1.5, 1.3, FIRST_ON_TWO, 1),
    Claim("histogram boosting of 1M rows", "million", LIGHTGBM),
    Claim("histogram boosting of 1M rows, two cores", "million", OURS, 1.7, ours=OURS_ON_TWO),
    Claim(
        "histogram boosting of 1M rows, two cores", "million", LIGHTGBM_ON_TWO, 1.2, 1, OURS_ON_TWO
    ),
    Claim("prediction of 100 rows", "predict-100", STOCK),
    Claim("prediction of one row", "predict-1", STOCK),
    Claim("SHAP values", "calls", "shap"),
    Claim("quantile forest", "calls", "quantile-forest"),
]


def _by_case(results, suites, field):
    own = results[results["suite"].isin(suites.split())]
    return own.pivot(index="case", columns="contender", values=field).astype(float)


def _measured(results):
    return [(claim, speed) for claim in CLAIMS if len(speed := claim.ratios(results))]


def _row(cells):
    return "| " + " | ".join(cells) + " |"


def table(header, rows):
    return [*map(_row, [header, ["---"] * len(header), *rows]), ""]


def write_page(path, text):
    """Replace what follows the mark in a Markdown page."""
    path.write_text(f"{path.read_text().partition(MARK)[0]}{MARK}\n\n{text}")


def _beside_target(speed, target):
    if target is None:
        return f"{speed:.2f}"
    return f"{speed:.2f} ({target}, {'met' if speed >= target else 'missed'})"


def summary(results):
    rows = []
    for claim, speed in _measured(results):
        error = claim.ratios(results, "error")
        speeds = _beside_target(gmean(speed), claim.mean), _beside_target(speed.min(), claim.worst)
        error = f"{1 / gmean(error):.3f}" if len(error) else ""
        rows.append([claim.title, claim.peer_name, str(len(speed)), *speeds, error])
    header = ["job", "peer", "cases", "mean (target)", "worst (target)", "our error / theirs"]
    return table(header, rows)


def scaling(results):
    """Yield a row for each figure that is no ratio of speeds."""
    seconds = _by_case(results, "growth", "seconds")
    if STOCK in seconds:
        ours, theirs = (seconds[each].max() / seconds[each].min() for each in (OURS, STOCK))
        figure = f"{ours:.1f} times; scikit-learn's {theirs:.1f} times"
        yield ["growth of a forest's time from 40,000 to 400,000 rows", figure, "16 times"]
    seconds = _by_case(results, "cores", "seconds")
    if len(seconds):
        case, whole = seconds[OURS].idxmax(), seconds[OURS].max()
        share = _by_case(results, "cores", "cpu_seconds").at[case, OURS_ON_TWO] / whole
        yield [f"serial share of a forest's fit of {whole:.0f} s", f"{share:.1%}", "5%"]
    megabytes = _by_case(results, "million", "megabytes")
    if STOCK in megabytes:
        ours, theirs = megabytes[[OURS, STOCK]].iloc[0]
        figure = f"{ours:.0f} MB; scikit-learn's {theirs:.0f} MB"
        yield ["peak memory of histogram boosting on 1M rows", figure, "1.5 times theirs"]


def losses(results):
    """Yield a row for each claim with cases that the peer wins, which names the worst."""
    for claim, speed in _measured(results):
        if len(lost := speed[speed < 1]):
            worst = [f"{case}: {ratio:.2f}" for case, ratio in lost.head(_LOSSES_NAMED).items()]
            yield [claim.title, claim.peer_name, f"{len(lost)} of {len(speed)}", "; ".join(worst)]


def page(results, machine):
    return "\n".join(
        [
            *["## Summary", "", machine, "", *summary(results)],
            *table(["figure", "measured", "target, at most"], scaling(results)),
            *["## Where we lose", ""],
            *table(["job", "peer", "cases lost", "the worst"], losses(results)),
        ]
    )


def chart(results, path):
    """Draw each case as a dot, and the geometric mean of each claim as a bar."""
    measured = _measured(results)
    figure = Figure(figsize=(9, 0.32 * len(measured) + 1), layout="constrained")
    axes = figure.subplots()
    for place, (_, speed) in enumerate(measured):
        axes.plot(speed, [place] * len(speed), "o", color="tab:blue", alpha=0.4, markersize=4)
        axes.plot(gmean(speed), place, "|", color="black", markersize=14, markeredgewidth=2)
    ticks = [0.25, 0.5, 1, 2, 4, 8, 16, 32]
    labels = [f"{claim.title} ({claim.peer_name})" for claim, _ in measured]
    axes.axvline(1, color="tab:red", linewidth=1)
    axes.set(xscale="log", xlabel="times as fast as the peer", ylim=(len(measured) - 0.5, -0.5))
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.minorticks_off()
    figure.savefig(path, dpi=100)
