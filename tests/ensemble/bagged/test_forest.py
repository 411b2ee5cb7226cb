"""Forests, and what every bagged ensemble promises: one model for a seed, and warm starts."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from skensemble.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
)
from skensemble.ensemble._bagged.out_of_bag import OutOfBag

pytestmark = pytest.mark.filterwarnings("error")

ENSEMBLES = [
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    BaggingClassifier,
    BaggingRegressor,
    IsolationForest,
    RandomTreesEmbedding,
]

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 150, 4)).astype(np.float32)
VALUES = X[:, 0] - X[:, 1] * X[:, 2] + rng.normal(size=150) / 3
CODES = np.digitize(VALUES, [-0.5, 1])
WEIGHT = rng.uniform(0.5, 2, 150)


def output(model, data=NEW):
    method = next(
        getattr(model, name)
        for name in ("predict_proba", "score_samples", "predict", "apply")
        if hasattr(model, name)
    )
    return method(data)


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_signature_is_that_of_scikit_learn(ensemble):
    ours = inspect.signature(ensemble).parameters
    stock = inspect.signature(getattr(sklearn.ensemble, ensemble.__name__)).parameters
    positional = [
        [name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
        for parameters in (ours, stock)
    ]
    assert positional[0] == positional[1]
    # Older versions of scikit-learn have another default for bagging's max_samples.
    for name in stock.keys() - {"categorical_features", "max_samples"}:
        assert ours[name].default == stock[name].default


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_sparse_and_pickled_models_are_identical(ensemble):
    data = np.where(X > 0.3, X, np.where(X < -2, np.nan, 0))
    model = ensemble(n_estimators=4, random_state=0)
    expected = output(model.fit(data, CODES))
    model = pickle.loads(pickle.dumps(model.fit(sparse.csr_array(data), CODES)))
    assert_array_equal(output(model, sparse.csc_array(NEW)), expected)


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_zero_weights_equal_dropped_rows_at_any_scale(ensemble):
    kept = np.arange(150) % 4 > 0
    model = ensemble(n_estimators=4, random_state=0)
    expected = output(model.fit(X[kept], CODES[kept], WEIGHT[kept]))
    assert_allclose(output(model.fit(X, CODES, WEIGHT * kept * 2.0**-40)), expected, atol=1e-12)


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_warm_start_equals_one_fit(ensemble):
    cold = ensemble(n_estimators=7, random_state=0).fit(X, CODES)
    warm = ensemble(n_estimators=3, random_state=0, warm_start=True).fit(X, CODES)
    output(warm)
    warm.set_params(n_estimators=7).fit(X, CODES)
    assert_array_equal(output(warm), output(cold))
    assert_array_equal(warm.estimators_samples_, cold.estimators_samples_)
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        warm.fit(X, CODES)
    with pytest.raises(ValueError, match="must be larger or equal"):
        warm.set_params(n_estimators=2).fit(X, CODES)


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_predictions_follow_a_shortened_list_of_members(ensemble):
    model = ensemble(n_estimators=5, random_state=0).fit(X, CODES)
    output(model)
    del model.estimators_[3:]
    expected = ensemble(n_estimators=3, random_state=0).fit(X, CODES)
    assert_array_equal(output(model), output(expected))
    assert len(model.estimators_samples_) == 3


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_warm_start_on_new_levels_keeps_the_old_trees_right(ensemble):
    pd = pytest.importorskip("pandas")
    first, second = (pd.DataFrame({"c": list(levels) * 20}) for levels in ("mnp", "anz"))
    model = ensemble(n_estimators=3, random_state=0, warm_start=True).fit(first, [0, 1, 0] * 20)
    expected = output(model, first)
    model.set_params(n_estimators=6).fit(second, [1, 1, 0] * 20)
    assert np.isfinite(output(model, second)).all()
    del model.estimators_[3:]
    assert_array_equal(output(model, first), expected)


@pytest.mark.parametrize("ensemble", [RandomForestClassifier, BaggingClassifier])
@pytest.mark.parametrize("later", ["bd", "ac"])
def test_warm_start_aligns_other_classes(ensemble, later):
    data, first = X[:60], np.array(list("bcd"))[CODES[:60]]
    second = np.array(list(later))[CODES[:60] % 2]
    model = ensemble(n_estimators=2, random_state=0, warm_start=True).fit(data, first)
    old = model.predict_proba(NEW)
    model.set_params(n_estimators=4).fit(data, second)
    alone = ensemble(n_estimators=4, random_state=0).fit(data, second)
    new = (alone[2].predict_proba(NEW) + alone[3].predict_proba(NEW)) / 2

    assert model.classes_.tolist() == sorted({*"bcd", *later})
    expected = np.zeros((150, model.n_classes_))
    expected[:, np.isin(model.classes_, list("bcd"))] += old / 2
    expected[:, np.isin(model.classes_, list(later))] += new / 2
    assert_allclose(model.predict_proba(NEW), expected)
    assert_allclose(np.mean([tree.predict_proba(NEW) for tree in model], axis=0), expected)


def test_a_refused_warm_start_leaves_the_model_as_it_was():
    model = RandomForestClassifier(2, warm_start=True).fit(X, CODES)
    expected = model.predict_proba(NEW)
    for y, message in [(CODES.astype(str), "keep their type"), (np.c_[CODES, CODES], "outputs")]:
        with pytest.raises(ValueError, match=message):
            model.set_params(n_estimators=4).fit(X, y)
        assert_array_equal(model.predict_proba(NEW), expected)


def test_replacing_early_trees_repeats_none_of_the_rest():
    model = RandomForestRegressor(4, random_state=0, warm_start=True).fit(X, VALUES)
    del model.estimators_[:2]
    assert len({tree.random_state for tree in model.fit(X, VALUES)}) == 4


def test_trees_of_another_forest_are_used_or_refused():
    first, second = (RandomForestRegressor(2, random_state=i).fit(X, VALUES) for i in (0, 1))
    expected = (first.predict(NEW) + second.predict(NEW)) / 2
    first.estimators_ += second.estimators_
    assert_allclose(first.predict(NEW), expected)

    levels = CODES[:, None]
    first, second = (
        RandomForestRegressor(2, categorical_features=[0]).fit(levels + i, VALUES) for i in (0, 1)
    )
    first.estimators_ += second.estimators_
    with pytest.raises(ValueError, match="other category levels"):
        first.predict(levels)


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
def test_each_tree_is_a_single_tree_on_its_bag(class_weight):
    forest = RandomForestClassifier(3, max_depth=3, class_weight=class_weight, random_state=0)
    forest.fit(X, CODES, WEIGHT)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        weight = np.bincount(rows, minlength=150)
        if class_weight == "balanced_subsample":
            weight = weight * compute_sample_weight("balanced", CODES, indices=rows)
        expected = clone(tree).fit(X, CODES, weight).predict_proba(NEW)
        assert_allclose(tree.predict_proba(NEW), expected, atol=1e-12)


def test_without_draws_the_forest_equals_scikit_learn():
    params = {"n_estimators": 2, "bootstrap": False, "min_samples_leaf": 12}
    y = np.column_stack([VALUES, X[:, 3]])
    ours = RandomForestRegressor(**params).fit(X, y, WEIGHT)
    stock = sklearn.ensemble.RandomForestRegressor(**params).fit(X, y, WEIGHT)
    assert_allclose(ours.predict(NEW), stock.predict(NEW))
    assert_allclose(ours.feature_importances_, stock.feature_importances_)
    assert_array_equal(ours.apply(NEW), stock.apply(NEW))
    (path, starts), (stock_path, stock_starts) = ours.decision_path(NEW), stock.decision_path(NEW)
    assert_array_equal(path.toarray(), stock_path.toarray())
    assert_array_equal(starts, stock_starts)

    grid = np.linspace(-2, 2, 10).reshape(5, 2)
    assert_allclose(
        ours.fit(X, VALUES)._compute_partial_dependence_recursion(grid, [0, 2]),
        stock.fit(X, VALUES)._compute_partial_dependence_recursion(grid, [0, 2]),
    )


def test_hard_voting_gives_each_tree_one_vote():
    y = np.column_stack([CODES, X[:, 3] > 0])
    forest = RandomForestClassifier(7, max_depth=2, random_state=0).fit(X, y)
    soft, votes = forest.predict_proba(NEW), np.array([tree.predict(NEW) for tree in forest])
    hard = forest.set_params(voting="hard").predict_proba(NEW)
    for k, labels in enumerate(forest.classes_):
        assert_allclose(hard[k], (votes[:, :, k, None] == labels).mean(axis=0))
        assert_allclose(soft[k], np.mean([tree.predict_proba(NEW)[k] for tree in forest], axis=0))


def test_tools_cannot_mistake_hard_votes_for_soft_ones():
    def are_stock(forest):
        return {isinstance(tree.tree_, sklearn.tree._tree.Tree) for tree in forest}

    forest = RandomForestClassifier(2, voting="hard").fit(X, CODES)
    assert are_stock(forest) == {False}
    assert are_stock(forest.set_params(voting="soft")) == {True}
    assert are_stock(forest.set_params(voting="hard")) == {False}


def test_members_take_the_users_own_levels():
    data = np.array([["u"], ["v"], ["w"]] * 10, dtype=object)
    forest = RandomForestRegressor(2, categorical_features=[0]).fit(data, [1, 9, 4] * 10)
    assert_array_equal(forest[0].predict(data[:3]), [1, 9, 4])


@pytest.mark.parametrize("ensemble", [RandomForestRegressor, BaggingRegressor])
def test_mean_of_values_near_the_float_limit(ensemble):
    model = ensemble(n_estimators=30, random_state=0).fit(X, np.full(150, 1e308))
    assert_allclose(model.predict(NEW), 1e308)
    assert_allclose(OutOfBag(model).average(X), 1e308)


def test_a_column_of_targets_warns():
    with pytest.warns(DataConversionWarning):
        assert RandomForestRegressor(2).fit(X, VALUES[:, None]).predict(NEW).shape == (150,)


def test_embedding_is_the_one_hot_code_of_the_leaves():
    embedding = RandomTreesEmbedding(4, max_depth=3, random_state=0).fit(X)
    leaves, code = embedding.apply(NEW), embedding.transform(NEW).toarray()
    names = embedding.get_feature_names_out()
    for row in range(5):
        expected = [f"randomtreesembedding_{i}_{leaf}" for i, leaf in enumerate(leaves[row])]
        assert names[code[row] == 1].tolist() == expected
    assert_array_equal(embedding.one_hot_encoder_.transform(leaves).toarray(), code)
    assert_array_equal(embedding.set_params(sparse_output=False).transform(NEW), code)
