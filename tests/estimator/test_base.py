import pickle

import numpy as np
import pytest
from sklearn.ensemble import BaggingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.utils.validation import check_is_fitted

from skensemble._estimator.seeds import member_seeds, seeded_clone
from tests.estimator.toy import Toy


def test_fit_validates_parameters():
    with pytest.raises(ValueError, match="'n_estimators' parameter of Toy"):
        Toy(0).fit()


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failed_first_fit_leaves_the_estimator_unfitted(error):
    model = Toy(interrupt=error())
    with pytest.raises(error):
        model.fit()
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failed_refit_leaves_the_earlier_model(error, warm_start):
    model = Toy(oob_score=True, warm_start=warm_start).fit()
    members = model.estimators_
    with pytest.raises(error):
        model.set_params(n_estimators=9, random_state=1, interrupt=error()).fit()
    assert model.estimators_ == members
    assert model.oob_score_ == 1.0


def test_a_cold_refit_drops_what_earlier_fits_made():
    model = Toy(oob_score=True).fit()
    model.set_params(oob_score=False, warm_start=True, n_estimators=4).fit()
    model = pickle.loads(pickle.dumps(model))
    model.set_params(warm_start=False, n_estimators=2).fit()
    assert len(model.estimators_) == 2
    assert not hasattr(model, "oob_score_")


def test_a_model_that_was_assembled_without_fit_is_refitted_from_nothing():
    model = Toy()
    vars(model).update(estimators_=[1, 2], oob_score_=0.5)
    assert model.fit().estimators_ == Toy().fit().estimators_
    assert not hasattr(model, "oob_score_")


def test_attributes_of_a_subclass_survive_the_fit():
    class Centred(Toy):
        def fit(self, X, y=None):
            self.centre_ = np.mean(X)
            return super().fit(X, y)

    model = Centred()
    assert model.fit([1, 3]).centre_ == 2
    assert model.fit([3, 5]).centre_ == 4


def test_a_warm_start_equals_a_cold_fit():
    model = Toy(2, warm_start=True).fit()
    assert model.set_params(n_estimators=50).fit().estimators_ == Toy(50).fit().estimators_


def test_seeds_differ_between_members_and_random_states():
    seeds = [seed for state in range(10) for seed in member_seeds(state, 0, 100)]
    assert len(set(seeds)) == 1000
    assert 0 <= min(seeds) <= max(seeds) < 2**31


def test_a_generator_gives_new_seeds_at_each_fit():
    generator = np.random.RandomState(0)
    first = member_seeds(generator, 0, 3)
    assert first == member_seeds(np.random.RandomState(0), 0, 3)
    assert first != member_seeds(generator, 0, 3)


def test_seeded_clone_seeds_nested_estimators_and_spares_the_original():
    original = BaggingRegressor(SGDRegressor())
    member = seeded_clone(original, 7)
    assert member.random_state == 7
    assert member.estimator.random_state not in (None, 7)
    assert member.estimator.random_state == seeded_clone(original, 7).estimator.random_state
    assert original.random_state is original.estimator.random_state is None
    assert seeded_clone(LinearRegression(), 7).get_params() == LinearRegression().get_params()
