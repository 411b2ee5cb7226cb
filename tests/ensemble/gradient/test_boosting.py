"""What holds for all three boosters, or for both gradient boosters."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss

from skensemble.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from skensemble.ensemble._gradient.stopping import hold_out
from skensemble.tree import DecisionTreeRegressor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4))
VALUES = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(scale=0.5, size=400)
LABELS = np.array(["low", "mid", "top"])[np.digitize(VALUES, [-0.5, 0.7])]
WEIGHT = rng.uniform(0.5, 2, 400)

EXACT = {"n_estimators": 8, "min_samples_leaf": 20, "n_iter_no_change": 3, "random_state": 0}
BINNED = {"max_iter": 8, "early_stopping": True, "max_leaf_nodes": 6, "random_state": 0}
GRADIENT = [
    GradientBoostingClassifier(**EXACT, subsample=0.7),
    GradientBoostingRegressor(**EXACT, max_features=2),
    GradientBoostingRegressor(**EXACT, loss="huber", subsample=0.7),
    HistGradientBoostingClassifier(**BINNED, max_features=0.5),
    HistGradientBoostingRegressor(**BINNED, subsample=0.7),
    HistGradientBoostingRegressor(**BINNED, loss="huber"),
]
ALL = [
    AdaBoostClassifier(n_estimators=8, random_state=0),
    AdaBoostRegressor(DecisionTreeRegressor(max_depth=2), n_estimators=8, random_state=0),
    *GRADIENT,
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def target(model):
    return LABELS if is_classifier(model) else VALUES


def output(model, X=X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def rounds(model):
    return "max_iter" if hasattr(model, "max_iter") else "n_estimators"


@each(ALL)
@pytest.mark.parametrize("scale", [1e-300, 1e-5, 1e300])
def test_scale_of_weights_does_not_matter(model, scale):
    expected = output(clone(model).fit(X, target(model), WEIGHT))
    assert_allclose(output(clone(model).fit(X, target(model), WEIGHT * scale)), expected, atol=1e-7)


@each([model for model in ALL if not is_classifier(model)])
@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e7)])
def test_unit_and_offset_of_target_do_not_matter(model, unit, offset):
    predicted = clone(model).fit(X, VALUES * unit + offset).predict(X)
    assert_allclose((predicted - offset) / unit, clone(model).fit(X, VALUES).predict(X), atol=1e-6)


@each(ALL)
def test_zero_weight_drops_the_row(model):
    kept = np.arange(400) % 3 > 0
    y = target(model) if is_classifier(model) else np.where(kept, VALUES, 1e300)
    weighted = clone(model).fit(X, y, WEIGHT * kept)
    dropped = clone(model).fit(X[kept], y[kept], WEIGHT[kept])
    assert_allclose(output(weighted, X[kept]), output(dropped, X[kept]), atol=1e-7)


@each(ALL)
def test_sparse_input_with_gaps_gives_the_dense_model(model):
    dense = np.where(X < -1, np.nan, X * (X > 0))
    stored = sparse.csr_array(dense)
    expected = output(clone(model).fit(dense, target(model)), dense)
    assert_allclose(output(clone(model).fit(stored, target(model)), stored), expected, atol=1e-9)


@each(ALL)
def test_text_columns_are_split_by_level(model):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"town": list("abcd") * 100, "noise": X[:, 0]})
    y = frame.town.isin(["a", "c"]).astype(int)
    fitted = clone(model).fit(frame, y)
    assert fitted.is_categorical_.tolist() == [True, False]
    assert_array_equal(fitted.predict(frame[::-1]) > 0.5, y[::-1])
    unseen, missing = frame[:5].assign(town="z"), frame[:5].assign(town=None)
    assert_array_equal(output(fitted, unseen), output(fitted, missing))


@each(ALL)
def test_each_stage_is_a_shorter_fit(model):
    fitted = clone(model).fit(X, target(model))
    staged = fitted.staged_predict_proba if is_classifier(model) else fitted.staged_predict
    stages = list(staged(X))
    shorter = clone(model).set_params(**{rounds(model): 3}).fit(X, target(model))
    assert_allclose(stages[2], output(shorter), atol=1e-12)
    assert_allclose(stages[-1], output(fitted), atol=1e-12)
    assert_array_equal(output(pickle.loads(pickle.dumps(fitted))), output(fitted))


@each(GRADIENT)
def test_warm_start_is_identical_to_a_cold_fit(model):
    cold = clone(model).fit(X, target(model))
    warm = clone(model)
    for count in (2, 5, 8, 8):
        warm.set_params(warm_start=True, **{rounds(model): count}).fit(X, target(model))
        output(warm)  # Fills the cache, which must then follow.
    assert_array_equal(output(warm), output(cold))
    for name in ("train_score_", "validation_score_", "oob_scores_", "oob_improvement_"):
        assert_array_equal(getattr(warm, name, None), getattr(cold, name, None))


@each([model for model in GRADIENT if is_classifier(model)])
def test_a_refused_warm_start_keeps_the_model(model):
    fitted = clone(model).set_params(warm_start=True).fit(X, LABELS)
    before = output(fitted)
    with pytest.raises(ValueError, match="classes of the first fit"):
        fitted.set_params(**{rounds(model): 12}).fit(X, LABELS == "top")
    assert_array_equal(output(fitted), before)


@each([GradientBoostingClassifier(), HistGradientBoostingClassifier()])
@pytest.mark.parametrize("n_classes", [12, 30])
def test_many_small_classes_do_not_diverge(model, n_classes):
    y = np.arange(120) % n_classes
    fitted = clone(model).set_params(learning_rate=1, min_samples_leaf=5, max_depth=3)
    fitted.set_params(**{rounds(model): 10}).fit(X[:120], y)
    assert log_loss(y, fitted.predict_proba(X[:120])) < np.log(n_classes)


@each([model for model in GRADIENT if is_classifier(model)])
def test_early_stopping_trains_on_a_class_with_one_row(model):
    y = np.r_[["rare"], LABELS[1:]]
    assert clone(model).fit(X, y).predict_proba(X)[:, 2].min() > 1e-6


@each(
    [
        GradientBoostingRegressor(n_iter_no_change=2, learning_rate=0.3, random_state=0),
        HistGradientBoostingRegressor(early_stopping=True, n_iter_no_change=2, random_state=0),
    ]
)
def test_early_stopping_ignores_the_unit_unless_tol_is_given(model):
    def n_rounds(y, **params):
        return len(list(clone(model).set_params(**params).fit(X, y).staged_predict(X[:1])))

    assert 5 < n_rounds(VALUES) == n_rounds(VALUES * 2.0**-40) < 100
    assert n_rounds(VALUES * 1e-3, tol=1e-3) <= 3 < n_rounds(VALUES * 1e3, tol=1e-3)


def test_hold_out_is_stratified():
    labels = np.repeat([0, 1, 2, 3], [700, 297, 2, 1])
    held, weight = hold_out(1000, None, labels, None, 0.1, seed=0)
    assert np.bincount(labels[held], minlength=4).tolist() == [70, 30, 0, 0]
    assert_array_equal(np.flatnonzero(weight == 0), held)
    held, _ = hold_out(1000, None, labels, None, 0.99, seed=0)
    assert set(np.delete(labels, held)) == {0, 1, 2, 3}
    with pytest.raises(ValueError, match="none to train on"):
        hold_out(10, None, None, None, 10, seed=0)


@each(GRADIENT)
def test_apply_numbers_the_leaves_that_predictions_come_from(model):
    fitted = clone(model).set_params(**{rounds(model): 1}).fit(X, target(model))
    leaves = fitted.apply(X)
    assert leaves.shape == ((400, 1, 3) if is_classifier(model) else (400, 1))
    both = np.column_stack([leaves.reshape(400, -1), output(fitted)])
    assert len(np.unique(both, axis=0)) == len(np.unique(leaves, axis=0)) > 1


@each(ALL)
def test_importances_find_the_signal(model):
    importances = clone(model).fit(X, target(model)).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[:2].sum() > 0.8


@each([GradientBoostingRegressor(), HistGradientBoostingRegressor()])
def test_targets_at_the_limits_of_float64(model):
    assert_array_equal(clone(model).fit(X, np.full(400, 0.1)).predict(X), 0.1)
    for unit in (1e200, 1e-200):
        with pytest.raises(ValueError, match="Rescale y"):
            clone(model).fit(X, VALUES * unit)


@each(ALL)
def test_verbose_shows_the_loss(model, capsys):
    pytest.importorskip("tqdm")
    clone(model).set_params(verbose=1).fit(X, target(model))
    shown = capsys.readouterr().err
    assert "8/8" in shown and ("error=" if hasattr(model, "estimator") else "loss=") in shown


@each(ALL)
def test_a_callback_sees_each_round_and_can_stop_the_fit(model):
    callback = pytest.importorskip("sklearn.callback")
    seen = []

    class StopAtThree(callback.FitCallback):
        def setup(self, estimator, context):
            pass

        def teardown(self, estimator, context):
            pass

        def on_fit_task_begin(self, estimator, context):
            pass

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            seen.append(output(fitted_estimator))
            return len(seen) == 3

    stopped = clone(model).set_callbacks(StopAtThree()).fit(X, target(model))
    shorter = clone(model).set_params(**{rounds(model): 3}).fit(X, target(model))
    assert_array_equal(output(stopped), output(shorter))
    assert_array_equal(seen[2], output(shorter))
    assert not np.array_equal(seen[0], seen[2])
