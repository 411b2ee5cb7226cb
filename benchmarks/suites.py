"""What is measured: each suite takes the data sets and yields cases."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from joblib import parallel_config
from scipy import sparse

from benchmarks import calls, datasets
from benchmarks.measure import Case
from benchmarks.models import (
    BOOSTING,
    EXTRA,
    FIRST_ON_TWO,
    FOREST,
    HISTOGRAM,
    INTEL,
    LIGHTGBM,
    LIGHTGBM_ON_TWO,
    OURS,
    OURS_ON_TWO,
    STOCK,
    TREE,
    call_job,
    fit_family,
    make_model,
    predict,
)

FEWEST_MEMBERS = 20
LARGE = 5000  # rows


def _n_members(data, family, effort):
    """Small sets get 100 members, and large ones fewer, which keeps a run short."""
    n_trees = int(np.clip(effort / (data.n_train * data.X.shape[1]), FEWEST_MEMBERS, 100))
    n_classes = 1 if data.is_regression else int(data.y.max()) + 1
    has_a_tree_a_class = BOOSTING in family and n_classes > 2
    return max(4, -(-n_trees // n_classes)) if has_a_tree_a_class else n_trees


def _fit_case(name, family, data, peers, effort=0, **parameters):
    if family != TREE:
        parameters.setdefault("n_estimators", _n_members(data, family, effort))
        name += f" ({parameters['n_estimators']})"
    return Case(name, peers, partial(fit_family, family, data, **parameters))


def _arrays(sets, most_rows=50_000):
    for name, load in sets.items():
        yield name, load().head(most_rows).coded()


def _frames(sets):
    for name, load in sets.items():
        data = load().head(25_000)
        if isinstance(data.X, pd.DataFrame) and (data.X.dtypes == "category").any():
            yield name, data


def _sparse_sets(sets):
    for name, data in _arrays(sets):
        if np.count_nonzero(data.X) < 0.05 * data.X.size:
            yield f"{name}, CSR", replace(data, X=sparse.csr_matrix(data.X))
    yield "texts 10k x 10k, CSR", datasets.texts(10_000, 10_000, 30)
    yield "uniform 10k x 5k at 0.5%, CSR", datasets.word_counts(10_000, 5000, 0.005)


def forests(sets):
    for name, data in _arrays(sets):
        yield _fit_case(name, FOREST, data, (STOCK, INTEL), 1e6)


def forests_on_frames(sets):
    def prepare(data, n_trees, contender):
        data = data if contender == OURS else data.coded()
        return fit_family(FOREST, data, contender, n_estimators=n_trees)

    for name, data in _frames(sets):
        n_trees = _n_members(data, FOREST, 1e6)
        yield Case(f"{name}, frame ({n_trees})", (STOCK,), partial(prepare, data, n_trees))


def forests_on_csr(sets):
    for name, data in _sparse_sets(sets):
        yield _fit_case(name, FOREST, data, (STOCK,))


def extra_trees(sets):
    for name, data in _arrays(sets):
        yield _fit_case(name, EXTRA, data, (STOCK,), 1e6)
    yield from calls.fits([EXTRA])


def histogram_boosting(sets):
    for name, data in _arrays(sets, 125_000):
        peers = (STOCK, LIGHTGBM) if len(data.y) >= LARGE else (STOCK,)
        yield _fit_case(name, HISTOGRAM, data, peers, 3e7)
    for name, data in _frames(sets):
        if len(data.y) >= LARGE:
            yield _fit_case(f"{name}, frame", HISTOGRAM, data, (LIGHTGBM,), 1e7)
    yield from calls.fits([HISTOGRAM])


def _prediction_case(name, family, data, X, n_members):
    members = {} if family == TREE else {"n_estimators": n_members}
    model = make_model(OURS, family, data, **members).fit(*data.train)
    return Case(f"{family}, {name}", (STOCK,), partial(call_job, predict, model, X))


def predictions(sets):
    """Models of whole sets. The 20,000 rows are held-out ones first, and repeat in small sets."""
    others = [EXTRA, HISTOGRAM, BOOSTING, "AdaBoost"]
    large = [(name, data) for name, data in _arrays(sets, None) if len(data.y) >= LARGE]
    for number, (name, data) in enumerate([*large, *_sparse_sets(sets)]):
        rows = np.resize(np.roll(np.arange(len(data.y)), -data.n_train), 20_000)
        other = BOOSTING if sparse.issparse(data.X) else others[number % len(others)]
        for family in (TREE, FOREST, other):
            n_members = _n_members(data, family, 1e6 if family in (FOREST, EXTRA) else 5e7)
            yield _prediction_case(name, family, data, data.X[rows], n_members)


@cache
def _small_table():
    data = datasets.mixed(datasets.classes(5000, 12))
    return replace(data, X=pd.DataFrame(data.X).add_prefix("x"))


def few_predictions(n_rows, sets):
    for name, data in {"array": _small_table().coded(), "frame": _small_table()}.items():
        for family in (FOREST, EXTRA, "AdaBoost", BOOSTING, HISTOGRAM):
            yield _prediction_case(name, family, data, data.test[0][:n_rows], 100)


def other_fits(sets):
    """Single trees on every set. The other ensembles take the large sets in turn."""
    others = [("Bagging", 10), ("AdaBoost", 50), (BOOSTING, None)]
    large = [(name, data) for name, data in _arrays(sets, 12_500) if len(data.y) >= LARGE]
    for number, (name, data) in enumerate(large):
        family, n_members = others[number % len(others)]
        n_members = n_members or _n_members(data, family, 5e6)
        yield _fit_case(f"{family}, {name}", family, data, (STOCK,), n_estimators=n_members)
    for name, data in _arrays(sets):
        yield _fit_case(f"{TREE}, {name}", TREE, data, (STOCK,))


def other_calls(sets):
    yield from calls.fits([FOREST, TREE, "Bagging", "AdaBoost", BOOSTING])
    yield from calls.compositions()
    yield from calls.methods()
    yield from calls.tools()


def two_cores(sets):
    def prepare(family, data, n_members, contender):
        if contender == OURS_ON_TWO:  # an earlier fit has started the worker processes
            with parallel_config(backend="loky"):
                fit_family(family, data.head(100), contender).run()
        return fit_family(family, data, contender, n_estimators=n_members)

    for name, family, data, n_members in [
        ("25k x 16", FOREST, datasets.mixed(datasets.classes(25_000, 16)), 100),
        ("20k x 10", "Bagging", datasets.friedman(20_000, 10), 80),
        ("100k x 28", FOREST, datasets.classes(100_000, 28), 100),
    ]:
        job = partial(prepare, family, data, n_members)
        yield Case(f"{family}, {name} ({n_members})", (OURS_ON_TWO, FIRST_ON_TWO), job)


def million(sets):
    data, peers = datasets.classes(1_000_000, 28), (OURS_ON_TWO, LIGHTGBM, LIGHTGBM_ON_TWO, STOCK)
    yield _fit_case("1M x 28", HISTOGRAM, data, peers, n_estimators=30)


def growth(sets):
    def prepare(data, contender):
        # scikit-learn grows each tree by itself, so that two of them show the same growth.
        n_trees = FEWEST_MEMBERS if contender == OURS else 2
        return fit_family(FOREST, data, contender, n_estimators=n_trees)

    data = datasets.classes(400_000, 16)
    for n_rows in (40_000, 400_000):
        yield Case(f"{n_rows} rows", (STOCK,), partial(prepare, data.head(n_rows * 5 // 4)))


# "million" is first, since memory that other suites have freed would hide a part of its peak.
SUITES = {
    "million": million,
    "forest": forests,
    "forest-frames": forests_on_frames,
    "forest-csr": forests_on_csr,
    "extra": extra_trees,
    "histogram": histogram_boosting,
    "predict": predictions,
    "cores": two_cores,
    "calls": other_calls,
    "fits": other_fits,
    "growth": growth,
    "predict-1": partial(few_predictions, 1),
    "predict-100": partial(few_predictions, 100),
}
