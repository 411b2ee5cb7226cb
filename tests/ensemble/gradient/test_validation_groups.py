"""Whole groups in the early-stopping split."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_val_score

from skensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from skensemble.ensemble._gradient.stopping import hold_out


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(early_stopping=True, min_samples_leaf=5, max_iter=25),
        GradientBoostingRegressor(n_iter_no_change=10, max_depth=6, n_estimators=25),
    ],
)
def test_repeated_rows_of_noise_look_learnt_only_without_groups(model):
    rng, groups = np.random.default_rng(0), np.arange(100).repeat(8)
    X, y = rng.normal(size=(100, 3))[groups], rng.normal(size=100)[groups]
    model.set_params(random_state=0, validation_fraction=0.3)
    assert model.fit(X, y).best_iteration_ == 25
    assert model.fit(X, y, groups=groups.astype(str)).best_iteration_ < 5


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_and_each_class_keeps_a_training_row(seed):
    rng = np.random.default_rng(seed)
    groups = np.append(rng.integers(1, 60, 400), np.zeros(600, int))
    labels, weight = rng.integers(0, 2, 1000), 1.0 * rng.integers(0, 4, 1000)
    labels[:3], weight[:3] = [2, 3, 3], 1
    held, training = hold_out(1000, weight, labels, groups, 0.2, seed)
    assert not set(groups[held]) & set(groups[training > 0])
    assert set(labels[training > 0]) == {0, 1, 2, 3}
    assert weight[held].all()
    assert 0.15 < len(held) / np.count_nonzero(weight) < 0.25


def test_one_group_cannot_be_split():
    with pytest.raises(ValueError, match="only one group"):
        hold_out(50, None, None, np.zeros(50, int), 0.1, 0)


def test_a_splitters_groups_need_no_request():
    X, groups = np.arange(40.0)[:, None], np.arange(40) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        model, params = HistGradientBoostingRegressor(max_iter=1), {"groups": groups}
        assert len(cross_val_score(model, X, X[:, 0], cv=GroupKFold(2), params=params)) == 2
