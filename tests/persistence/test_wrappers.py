"""Files of searches, calibrators and other wrappers around our models."""

import io
import warnings
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn import model_selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skensemble as ours
from skensemble import load, save

pytest.importorskip("skops")

X = np.random.default_rng(0).normal(size=(120, 4))
y = (X[:, 0] + X[:, 1] ** 2 > 1).astype(int)
BOOSTER = ours.HistGradientBoostingClassifier(max_iter=4, min_samples_leaf=5)
FOREST = ours.RandomForestClassifier(4, random_state=0)
GRID = {"max_depth": [2, None]}
WRAPPERS = {
    "sigmoid": CalibratedClassifierCV(BOOSTER, cv=2),
    "isotonic": CalibratedClassifierCV(FOREST, method="isotonic", cv=2, ensemble=False),
    "frozen": CalibratedClassifierCV(FrozenEstimator(clone(FOREST).fit(X, y))),
    "threshold": model_selection.TunedThresholdClassifierCV(BOOSTER, cv=2),
    "their grid": model_selection.GridSearchCV(FOREST, GRID, cv=2, scoring="neg_log_loss"),
    "our grid": ours.GridSearchCV(BOOSTER, GRID, cv=2),
    "our grid, scored": ours.GridSearchCV(FOREST, GRID, cv="oob", scoring="roc_auc"),
    "our draws": ours.RandomizedSearchCV(
        BOOSTER,
        {"learning_rate": stats.loguniform(0.01, 1), "max_depth": stats.randint(2, 5)},
        n_iter=2,
        cv=2,
    ),
    "members in a grid": model_selection.GridSearchCV(
        make_pipeline(FOREST), {"randomforestclassifier": [FOREST, BOOSTER]}, cv=2
    ),
    "calibrated search": CalibratedClassifierCV(ours.GridSearchCV(BOOSTER, GRID, cv=2), cv=2),
    "one against the rest": OneVsRestClassifier(BOOSTER),
    "elimination": RFE(FOREST),
    "selection": make_pipeline(SelectFromModel(FOREST), LogisticRegression()),
}


def contents(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in map(archive.read, archive.namelist()):
            start = member.find(b"PK\x03\x04", 0, 200)
            yield from contents(member[start:]) if start >= 0 else [member]


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_loads_without_a_trust_list(name, in_pipeline, tmp_path):
    model = clone(WRAPPERS[name])
    model = (make_pipeline(StandardScaler(), model) if in_pipeline else model).fit(X, y)
    save(model, path := tmp_path / "model.npz")
    loaded = load(path)
    assert type(loaded) is type(model)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    # Private module names may change in any release, so no file may depend on one.
    assert not any(b"skensemble." in member for member in contents(path.read_bytes()))


def test_a_search_keeps_its_results(tmp_path):
    search = clone(WRAPPERS["our grid"]).fit(X, y)
    save(search, tmp_path / "search.npz")
    loaded = load(tmp_path / "search.npz")
    assert loaded.best_params_ == search.best_params_
    assert loaded.score(X, y) == search.score(X, y)
    np.testing.assert_equal(loaded.cv_results_, search.cv_results_)
    assert_array_equal(clone(loaded).fit(X, y).predict_proba(X), search.predict_proba(X))


def test_saving_leaves_the_wrapper_as_it_was(tmp_path):
    model = clone(WRAPPERS["sigmoid"]).fit(X, y)
    inner = model.calibrated_classifiers_[0].estimator
    save(model, tmp_path / "model.npz")
    assert model.calibrated_classifiers_[0].estimator is inner


def own_metric(estimator, X, y):
    return estimator.score(X, y)


def test_a_users_function_still_needs_trust(tmp_path):
    save(ours.GridSearchCV(FOREST, GRID, cv=2, scoring=own_metric).fit(X, y), tmp_path / "m.npz")
    with pytest.raises(ValueError, match=r"not trusted.*own_metric"):
        load(tmp_path / "m.npz")
    assert load(tmp_path / "m.npz", trusted=[f"{__name__}.own_metric"]).scoring is own_metric


def test_an_imputer_keeps_our_models_in_named_tuples(tmp_path):
    with warnings.catch_warnings(action="ignore"):  # Only scikit-learn before 1.10 needs it.
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    gaps = np.where(X > 1, np.nan, X)
    imputer = IterativeImputer(ours.ExtraTreesRegressor(2), max_iter=1, tol=1e9).fit(gaps)
    save(imputer, path := tmp_path / "imputer.npz")
    assert_array_equal(load(path).transform(gaps), imputer.transform(gaps))
