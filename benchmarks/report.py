"""Turn saved results into the tables and the chart of the manual."""

import numpy as np

from benchmarks.models import OURS

MARK = "<!-- The runner writes what follows. -->"


def ratios(cases, peer, field="seconds"):
    """Return the peer's figure over ours, for each case that has both."""
    pairs = {
        name: (found[peer][field], found[OURS][field])
        for name, found in cases.items()
        if peer in found
    }
    return {name: theirs / ours for name, (theirs, ours) in pairs.items() if theirs and ours}


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def peers_of(cases):
    return list(dict.fromkeys(peer for found in cases.values() for peer in found if peer != OURS))


def _seconds(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def line(name, found, peers):
    """One row of a suite's table. Errors and memory list ours first, then each peer's."""
    results = [found.get(library) for library in (OURS, *peers)]
    ours = results[0]["seconds"]
    speeds = [f"{result['seconds'] / ours:.2f}x" if result else "" for result in results[1:]]
    results = [result for result in results if result]
    errors = " / ".join(
        f"{result['score']:.4g}" for result in results if result["score"] is not None
    )
    memory = " / ".join(f"{result['megabytes']:.0f}" for result in results)
    return [name, _seconds(ours), *speeds, errors, memory]


def _row(cells):
    return "| " + " | ".join(cells) + " |"


def table(header, rows):
    return [*map(_row, [header, ["---"] * len(header), *rows]), ""]


def write_page(path, text):
    """Replace what follows the mark in a Markdown page."""
    path.write_text(f"{path.read_text().partition(MARK)[0]}{MARK}\n\n{text}")


def summary(suites):
    rows = []
    for title, cases in suites.values():
        for peer in peers_of(cases):
            speed, error = ratios(cases, peer), ratios(cases, peer, "score")
            worst = min(speed, key=speed.get)
            cells = [f"{geometric_mean(speed.values()):.2f}x", f"{speed[worst]:.2f}x", worst]
            rows.append(
                [
                    title,
                    peer,
                    *cells,
                    f"{1 / geometric_mean(error.values()):.3f}" if error else "",
                ]
            )
    return table(
        ["job", "peer", "speed, geometric mean", "worst", "worst case", "our error / theirs"], rows
    )


def page(results):
    lines = ["## Summary", "", results["machine"], "", *summary(results["suites"])]
    for title, cases in results["suites"].values():
        peers = peers_of(cases)
        rows = [line(name, found, peers) for name, found in cases.items()]
        lines += [
            f"## {title}",
            "",
            *table(["case", "our time", *peers, "error", "peak MB"], rows),
        ]
    return "\n".join(lines)


def chart(results, path):
    """Draw each case as a dot, and each suite's geometric mean as a bar, against its first peer."""
    from matplotlib.figure import Figure

    suites = [
        (title, cases) for name, (title, cases) in results["suites"].items() if name != "growth"
    ]
    figure = Figure(figsize=(9, 0.32 * len(suites) + 1), layout="constrained")
    axes, labels = figure.subplots(), []
    for place, (title, cases) in enumerate(suites):
        peer = peers_of(cases)[0]
        speed = list(ratios(cases, peer).values())
        axes.plot(speed, [place] * len(speed), "o", color="tab:blue", alpha=0.4, markersize=4)
        axes.plot(
            geometric_mean(speed), place, "|", color="black", markersize=14, markeredgewidth=2
        )
        labels.append(f"{title.split(', against')[0]} ({peer})")
    ticks = [0.25, 0.5, 1, 2, 4, 8, 16, 32]
    axes.axvline(1, color="tab:red", linewidth=1)
    axes.set(xscale="log", xlabel="times as fast as the peer", ylim=(len(suites) - 0.5, -0.5))
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.minorticks_off()
    figure.savefig(path, dpi=100)
