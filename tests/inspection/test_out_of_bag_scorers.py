"""Out-of-bag scores, curves and importances by any scorer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from skensemble.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from skensemble.inspection import _permutation, oob_curve, oob_permutation_importance

X, codes = make_classification(150, 4, n_redundant=0, weights=[0.8], flip_y=0.1, random_state=0)
labels, values = np.array(["no", "yes"])[codes], X[:, 0] + X[:, 1] ** 2
PROBA_METRICS = {
    "roc_auc": metrics.roc_auc_score,
    "neg_log_loss": lambda y, p: -metrics.log_loss(y, p),
    "balanced_accuracy": lambda y, p: metrics.balanced_accuracy_score(y, p > 0.5),
}


@pytest.mark.parametrize("name", PROBA_METRICS)
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(25),
        BaggingClassifier(None, 25),
        # Its members have a decision function, which scorers prefer, and which has seen the rows.
        BaggingClassifier(LogisticRegression(), 15),
    ],
)
def test_a_name_scores_the_out_of_bag_probabilities(model, name):
    model = clone(model).set_params(oob_score=name, random_state=0).fit(X, labels)
    expected = PROBA_METRICS[name](codes, model.oob_decision_function_[:, 1])
    assert model.oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize("kind", [RandomForestRegressor, QuantileForestRegressor, BaggingRegressor])
@pytest.mark.parametrize("container", [np.ndarray.tolist, sparse.coo_array])
def test_names_scorers_and_metrics_agree(kind, container):
    weight, error = np.arange(150) % 3 > 0, metrics.mean_absolute_error
    for scoring in "neg_mean_absolute_error", metrics.make_scorer(error), error:
        model = kind(n_estimators=25, oob_score=scoring, random_state=0)
        model.fit(container(X), values, weight)
        expected = error(values[weight], model.oob_prediction_[weight])
        assert abs(model.oob_score_) == pytest.approx(expected)


def test_several_outputs():
    y = np.column_stack([codes, X[:, 0] > 0])
    forest = RandomForestClassifier(25, oob_score="roc_auc", random_state=0).fit(X, y)
    expected = metrics.roc_auc_score(y, forest.oob_decision_function_[:, 1])
    assert forest.oob_score_ == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_the_curve_holds_the_scores_of_smaller_forests():
    forest = RandomForestClassifier(12, oob_score="roc_auc", random_state=0)
    curve = oob_curve(forest.fit(X, labels), X, labels, scoring="roc_auc")
    for count in 1, 3, 12:
        expected = forest.set_params(n_estimators=count).fit(X, labels).oob_score_
        assert curve.score[count - 1] == pytest.approx(expected)


def test_the_curve_waits_for_a_rare_class():
    y = np.arange(150) == 2
    curve = oob_curve(RandomForestClassifier(12, random_state=0).fit(X, y), X, y, scoring="roc_auc")
    assert np.isnan(curve.score[0]) and not np.isnan(curve.score[-1])


@pytest.mark.parametrize("kept_cells", [1, 1000, 3000, 1 << 24])
def test_importances_are_those_of_predicting_shuffled_tables(kept_cells, monkeypatch):
    monkeypatch.setattr(_permutation, "_KEPT_CELLS", kept_cells)
    forest = RandomForestClassifier(25, random_state=0).fit(X, labels)
    is_out = np.array([~np.isin(np.arange(150), bag) for bag in forest.estimators_samples_])
    weight, random = 1 + np.arange(150) % 3, np.random.RandomState(0)

    def score(column, order):
        shuffled = X.copy()
        shuffled[:, column] = X[order, column]
        proba = np.mean([tree.predict_proba(shuffled)[:, 1] for tree in forest], 0, where=is_out)
        return metrics.roc_auc_score(codes, proba, sample_weight=weight)

    orders, before = [random.permutation(150) for _ in range(3)], score(0, np.arange(150))
    found = oob_permutation_importance(
        forest, X, labels, scoring="roc_auc", n_repeats=3, random_state=0, sample_weight=weight
    )
    assert_allclose(found.importances, [[before - score(j, o) for o in orders] for j in range(4)])


def test_a_scorer_gets_the_frame_and_cannot_predict_rows_in_the_bag():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
    forest = RandomForestRegressor(25, oob_score=True, random_state=0).fit(frame, values)

    def scorer(model, X, y):
        return model.score(X, y) + X["a"].sum()

    expected = forest.oob_score_ + X[:, 0].sum()
    assert oob_curve(forest, frame, values, scoring=scorer).score[-1] == pytest.approx(expected)
    with pytest.raises(ValueError, match="would leak"):
        oob_curve(forest, frame, values, scoring=lambda model, X, y: model.score(X.copy(), y))


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="oob_score='auc' is not the name of a scorer"):
        RandomForestClassifier(oob_score="auc").fit(X, labels)
    for tool in oob_curve, oob_permutation_importance:
        with pytest.raises(ValueError, match="scoring='auc' is not"):
            tool(RandomForestClassifier(2).fit(X, labels), X, labels, scoring="auc")
