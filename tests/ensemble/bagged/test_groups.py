"""Bags of whole groups."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsRegressor

from skensemble import load, save
from skensemble.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingRegressor,
)
from skensemble.inspection import oob_curve, oob_permutation_importance

# A patient's second column identifies them and says nothing else; their own level is unknowable.
rng = np.random.default_rng(0)
PATIENT = rng.permutation(np.arange(60).repeat(rng.integers(2, 10, 60)))
X = np.column_stack([rng.normal(size=60)[PATIENT], rng.normal(size=60)[PATIENT]])
X[:, 0] += rng.normal(size=len(X))
y = X[:, 0] + 1.5 * rng.normal(size=60)[PATIENT]
WEIGHT = rng.integers(0, 4, len(y)) * (PATIENT[0] != PATIENT)

each_ensemble = pytest.mark.parametrize(
    "ensemble",
    [
        RandomForestRegressor(30, random_state=0),
        ExtraTreesRegressor(30, bootstrap=True, random_state=0),
        QuantileForestRegressor(30, random_state=0),
        BaggingRegressor(None, 30, random_state=0),
        BaggingRegressor(LinearRegression(), 30, random_state=0),
    ],
)


def draws_of_each_patient(ensemble):
    """(members, patients), having checked that all rows of a patient were drawn equally often."""
    counts = np.array([np.bincount(bag, minlength=len(y)) for bag in ensemble.estimators_samples_])
    draws = counts[:, np.unique(PATIENT, return_index=True)[1]]
    assert_array_equal(counts, draws[:, PATIENT])
    return draws


@each_ensemble
def test_a_row_is_predicted_by_the_members_that_lack_its_group(ensemble, tmp_path):
    ensemble = clone(ensemble).set_params(oob_score=True).fit(X, y, groups=PATIENT.astype(str))
    draws = draws_of_each_patient(ensemble)
    assert (draws.sum(axis=1) == 60).all()
    outputs = np.array([member.predict(X) for member in ensemble])
    assert_allclose(ensemble.oob_prediction_, outputs.mean(axis=0, where=draws[:, PATIENT] == 0))
    assert_array_equal(draws_of_each_patient(pickle.loads(pickle.dumps(ensemble))), draws)
    if ensemble.estimator is None or not isinstance(ensemble, BaggingRegressor):
        save(ensemble, tmp_path / "model")
        assert_array_equal(draws_of_each_patient(load(tmp_path / "model")), draws)


def test_estimates_are_those_for_new_groups():
    forest = RandomForestRegressor(40, oob_score="neg_mean_squared_error", random_state=0)
    folds = cross_val_score(forest, X, y, groups=PATIENT, cv=GroupKFold(), scoring=forest.oob_score)
    assert forest.fit(X, y).oob_score_ > folds.mean() / 2
    assert oob_permutation_importance(forest, X, y, random_state=0).importances_mean[1] > 0.5
    assert forest.fit(X, y, groups=PATIENT).oob_score_ == pytest.approx(folds.mean(), rel=0.2)
    assert oob_curve(forest, X, y).error[-1] == pytest.approx(-forest.oob_score_)
    real, identifying = oob_permutation_importance(forest, X, y, random_state=0).importances_mean
    assert real > 0.4 and identifying < 0.15


@each_ensemble
def test_zero_weight_drops_a_row_and_the_unit_of_weights_is_free(ensemble):
    kept = WEIGHT > 0
    weighted = clone(ensemble).fit(X, y, WEIGHT * 2.0**500, groups=PATIENT)
    dropped = clone(ensemble).fit(X[kept], y[kept], WEIGHT[kept], groups=PATIENT[kept])
    assert_allclose(weighted.predict(X), dropped.predict(X))


@pytest.mark.parametrize("kind", [RandomForestRegressor, BaggingRegressor])
def test_weights_count_within_a_bag(kind):
    ensemble = kind(n_estimators=3, random_state=0).fit(0 * X, y, WEIGHT, groups=PATIENT)
    for tree, bag in zip(ensemble, ensemble.estimators_samples_, strict=True):
        assert tree.predict(X[:1]) == pytest.approx(np.average(y[bag], weights=WEIGHT[bag]))


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_a_rare_class_is_balanced_and_still_out_of_bag(class_weight):
    forest = RandomForestClassifier(30, class_weight=class_weight, oob_score=True, random_state=0)
    forest.fit(X, y > np.quantile(y, 0.9), groups=PATIENT)
    assert not np.isnan(forest.oob_decision_function_).any()
    assert np.mean([tree.tree_.value[0, 0, 1] for tree in forest]) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(("max_samples", "n_draws"), [(0.5, 30), (20, 20)])
def test_max_samples_counts_groups(max_samples, n_draws):
    forest = RandomForestRegressor(3, max_samples=max_samples)
    forest.fit(X, y, np.full(len(y), 7), groups=PATIENT)
    assert (draws_of_each_patient(forest).sum(axis=1) == n_draws).all()
    pasting = BaggingRegressor(KNeighborsRegressor(), 3, max_samples=max_samples, bootstrap=False)
    draws = draws_of_each_patient(pasting.fit(X, y, groups=PATIENT))
    assert draws.max() == 1 and (draws.sum(axis=1) == n_draws).all()


@pytest.mark.parametrize(("earlier", "n_counted"), [(PATIENT, 40), (None, 30), (PATIENT // 2, 30)])
def test_a_warm_start_counts_only_trees_that_drew_the_same_groups(earlier, n_counted):
    forest = RandomForestRegressor(10, warm_start=True, random_state=0).fit(X, y, groups=earlier)
    forest.set_params(n_estimators=40).fit(X, y, groups=PATIENT)
    assert np.count_nonzero(oob_curve(forest, X, y).n_rows) == n_counted


@pytest.mark.parametrize(
    ("ensemble", "params", "message"),
    [
        (RandomForestRegressor(), {"groups": 0 * PATIENT}, "at least two labels"),
        (BaggingRegressor(max_samples=61, bootstrap=False), {}, "n_groups=60"),
        (BaggingRegressor(KNeighborsRegressor()), {"sample_weight": WEIGHT}, "goes to the members"),
    ],
)
def test_refusals(ensemble, params, message):
    with pytest.raises(ValueError, match=message):
        ensemble.fit(X, y, **{"groups": PATIENT} | params)


class TakesGroups(RegressorMixin, BaseEstimator):
    def fit(self, X, y, groups=None):
        self.groups_ = groups
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("kind", ["forest", "bagging", "member asks"])
def test_routed_groups_change_the_bags_only_on_request(kind, asks):
    with config_context(enable_metadata_routing=True):
        member = TakesGroups().set_fit_request(groups=True) if kind == "member asks" else None
        model = RandomForestRegressor(2) if kind == "forest" else BaggingRegressor(member, 2)
        model = model.set_fit_request(groups=True) if asks else model
        params = {"groups": PATIENT}
        folds = cross_validate(model, X, y, cv=GroupKFold(2), params=params, return_estimator=True)
    fitted = folds["estimator"][0]
    assert (fitted.model_.bags[0].groups is not None) == asks
    assert member is None or fitted[0].groups_ is not None


class IgnoresGroups(RandomForestRegressor):
    def fit(self, X, y):
        return super().fit(X, y)


@pytest.mark.parametrize("routing", [False, True])
def test_a_stack_learns_only_from_predictions_for_unseen_groups(routing):
    forest = RandomForestRegressor(30, oob_score=True, random_state=0)
    members = [("a", forest), ("b", KNeighborsRegressor(1)), ("c", IgnoresGroups(10))]
    columns = []

    class Final(LinearRegression):
        def fit(self, X, y):
            columns.extend(X.T)
            return super().fit(X, y)

    with config_context(enable_metadata_routing=routing):
        stack = StackingRegressor(members, Final(), cv="oob").fit(X[:, 1:], y, groups=PATIENT)
    assert_allclose(columns[0], forest.fit(X[:, 1:], y, groups=PATIENT).oob_prediction_)
    assert_array_equal(stack.estimators_[0].predict(X[:, 1:]), forest.predict(X[:, 1:]))
    assert all(np.corrcoef(column, y)[0, 1] < 0.35 for column in columns)
