"""Untuned models on raw tables: held-out loss and processor time, on one core."""

import argparse
import json
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time
from timeit import repeat

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

import skensemble.ensemble
from benchmarks import datasets
from benchmarks.measure import _peak_megabytes as peak_megabytes
from benchmarks.report import table, write_page

# AutoEnsemble's recipe was chosen on the first half alone.
CHOSEN_ON = (
    *("abalone", "adult", "ames", "california", "diabetes", "german_credit", "image", "letters"),
    *("magic", "ozone", "soybean"),
)
HELD_APART = (
    *("attrition", "bank_marketing", "bike_sharing", "breast_cancer", "check_times"),
    *("covertype_15k", "electricity", "mammography", "saratoga", "taxi_tips", "telco_churn"),
    "vowel",
)
HALVES = {"chosen on": CHOSEN_ON, "held apart": HELD_APART}
SMALL_ROWS = 5000  # Smaller sets get three splits.


def splits(data):
    """Yield the training and the test part of each split. The test parts do not overlap."""
    fold = np.arange(len(data.y)) % 5
    for number in range(3 if len(fold) < SMALL_ROWS else 1):
        is_test = fold == number
        yield (data.X[~is_test], data.y[~is_test]), (data.X[is_test], data.y[is_test])


def fit_ours(family, X, y, is_regression):
    kind = getattr(skensemble.ensemble, family + ("Regressor" if is_regression else "Classifier"))
    model = kind(random_state=0).fit(X, y)
    return model.predict if is_regression else model.predict_proba


auto_ensemble = partial(fit_ours, "AutoEnsemble")


def catboost(X, y, is_regression):
    from catboost import CatBoostClassifier, CatBoostRegressor

    levels = list(X.select_dtypes("category"))

    def coded(table):  # CatBoost refuses missing levels.
        return table.assign(**{name: table[name].cat.codes for name in levels})

    kind = CatBoostRegressor if is_regression else CatBoostClassifier
    model = kind(cat_features=levels, thread_count=1, verbose=0, allow_writing_files=False)
    model.fit(coded(X), y)
    return lambda table: (model.predict if is_regression else model.predict_proba)(coded(table))


def autogluon(X, y, is_regression):
    from autogluon.tabular import TabularPredictor

    folder = tempfile.TemporaryDirectory()
    metric = "root_mean_squared_error" if is_regression else "log_loss"
    task = "regression" if is_regression else "binary" if y.max() == 1 else "multiclass"
    model = TabularPredictor(
        "y", task, metric, folder.name, 0, learner_kwargs={"label_count_threshold": 1}
    )
    model.fit(
        X.assign(y=y),
        presets="best_quality",
        time_limit=90,
        num_cpus=1,
        dynamic_stacking=False,
        excluded_model_types=["NN_TORCH", "FASTAI"],
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    predict = model.predict if is_regression else model.predict_proba
    return lambda table, folder=folder: predict(table).to_numpy()


COMPARED = {
    "AutoEnsemble": auto_ensemble,
    "AutoGluon": autogluon,
    "HistGradientBoosting": partial(fit_ours, "HistGradientBoosting"),
}
CONTENDERS = COMPARED | {"CatBoost": catboost}


def measure(fit, train, test, is_regression):
    started = process_time()
    predict = fit(*train, is_regression)
    seconds, (X, y) = process_time() - started, test
    output = np.asarray(predict(X), float)
    if is_regression:
        return {"loss": root_mean_squared_error(y, output), "seconds": seconds}
    output /= output.sum(axis=1, keepdims=True)
    return {"loss": log_loss(y, output, labels=np.unique(train[1])), "seconds": seconds}


def ratios(results, contender, names, field):
    """Return each set's figure over CatBoost's, as the geometric mean of its splits."""
    both = (
        results[name] for name in names if {contender, "CatBoost"} <= set(results.get(name, ()))
    )
    paired = (zip(found[contender], found["CatBoost"], strict=False) for found in both)
    return [gmean([own[field] / peer[field] for own, peer in pairs]) for pairs in paired]


def summary(results):
    rows = []
    for (half, names), contender in product(HALVES.items(), COMPARED):
        loss, seconds = (ratios(results, contender, names, field) for field in ("loss", "seconds"))
        if loss:
            figures = [f"{sum_up(loss):.3f}" for sum_up in (gmean, np.median, max)]
            figures += [f"{sum_up(seconds):.2f}" for sum_up in (gmean, np.median, max)]
            rows.append([contender, f"{len(loss)} {half}", *figures])
    return table(["model", "sets", "loss", "median", "worst", "time", "median", "worst"], rows)


def by_set(results):
    rows = [
        [name, f"{loss:.3f}", f"{seconds:.2f}"]
        + [f"{np.mean([each['seconds'] for each in results[name]['AutoEnsemble']]):.1f}"]
        for name in CHOSEN_ON + HELD_APART
        for loss in ratios(results, "AutoEnsemble", [name], "loss")
        for seconds in ratios(results, "AutoEnsemble", [name], "seconds")
    ]
    return table(["set", "loss", "time", "seconds"], rows)


def chart(results, path):
    """Draw each set as a dot, hollow if the recipe was chosen on it, and each mean as a cross."""
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for contender, color in zip(COMPARED, ("tab:blue", "tab:orange", "tab:green"), strict=True):
        chosen, apart = (
            [ratios(results, contender, names, field) for field in ("seconds", "loss")]
            for names in HALVES.values()
        )
        axes.plot(*chosen, "o", color=color, alpha=0.5, fillstyle="none")
        axes.plot(*apart, "o", color=color, alpha=0.5)
        if (everything := np.hstack([chosen, apart])).size:
            axes.plot(*gmean(everything, axis=1), "X", color=color, markersize=13, label=contender)
    axes.axhline(1, color="gray", linewidth=1)
    axes.axvline(1, color="gray", linewidth=1)
    axes.set(xscale="log", xlabel="time to fit over CatBoost's", ylabel="loss over CatBoost's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend()
    figure.savefig(path, dpi=100)


def grow_to(n_rows):
    """Return the seconds and megabytes of a fit, and the milliseconds to predict one row."""
    data = datasets.friedman(n_rows, 20)
    with threadpool_limits(1):
        started, before = process_time(), peak_megabytes()
        predict = auto_ensemble(*data.train, is_regression=True)
        seconds, megabytes = process_time() - started, peak_megabytes() - before
        one_row = min(repeat(lambda: predict(data.X[:1]), number=20)) / 20
    return [f"{n_rows:,}", f"{seconds:.1f}", f"{megabytes:.0f}", f"{1000 * one_row:.1f}"]


def growth(n_rows):
    """Fit in a process of its own, so that the peak memory is its own too."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(grow_to, n_rows).result()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.untuned", description=__doc__)
    parser.add_argument("contenders", nargs="*", help=f"any of {', '.join(CONTENDERS)}")
    parser.add_argument("--data", help="a folder of CSV files, target last")
    parser.add_argument("--sets", nargs="+", default=CHOSEN_ON + HELD_APART)
    parser.add_argument("--splits", type=int, default=3, help="the most splits of a set")
    parser.add_argument("--growth", nargs="+", type=int, help="numbers of rows to fit on")
    parser.add_argument("--save", type=Path, required=True, help="a JSON file, which is added to")
    parser.add_argument("--docs", type=Path, help="the manual's folder, to write the figures to")
    options = parser.parse_args()
    results = json.loads(options.save.read_text()) if options.save.exists() else {}
    if options.growth:  # First, since a child would reuse what other fits have freed.
        results["growth"] = list(map(growth, options.growth))
        options.save.write_text(json.dumps(results, indent=1))
    for name, contender in product(options.sets, options.contenders):
        data = datasets.catalogue(options.data)[name]()
        with threadpool_limits(1):
            found = [
                measure(CONTENDERS[contender], *split, data.is_regression)
                for split in list(splits(data))[: options.splits]
            ]
        results.setdefault(name, {})[contender] = found
        print(name, contender, found, flush=True)
        options.save.write_text(json.dumps(results, indent=1))
    header = ["rows", "seconds to fit", "MB", "ms to predict a row"]
    tables = [*summary(results), *by_set(results), *table(header, results.get("growth", []))]
    print(text := "\n".join(tables))
    if options.docs:
        chart(results, options.docs / "images" / "untuned.png")
        write_page(options.docs / "auto.md", f"![Loss against time](images/untuned.png)\n\n{text}")


if __name__ == "__main__":
    main()
