"""Each loss against numerical derivatives and a numerical search for its minimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn import metrics

from skensemble._losses import (
    AbsoluteError,
    Binomial,
    Exponential,
    Gamma,
    Huber,
    Loss,
    Multinomial,
    Pinball,
    Poisson,
    SquaredError,
    Tweedie,
)

SMOOTH = [SquaredError(), Poisson(), Gamma(), Tweedie(1.3), Binomial(), Exponential()]
KINKED = [AbsoluteError(), Pinball(0.2), Huber(delta=0.7)]
STEP = 1e-6


def sample(loss, n_rows=60):
    """Return a target that suits `loss`, scores and weights."""
    rng = np.random.default_rng(0)
    weight = rng.random(n_rows)
    if isinstance(loss, Multinomial):
        return rng.integers(4, size=n_rows), rng.normal(size=(4, n_rows)), weight
    y = rng.gamma(2, size=n_rows)
    return (y > 2) * 1.0 if isinstance(loss, Binomial) else y, rng.normal(size=n_rows), weight


@pytest.mark.parametrize("loss", [*SMOOTH, *KINKED, Multinomial(4)], ids=repr)
def test_derivatives_match_finite_differences(loss):
    y, raw, _ = sample(loss)
    y.flags.writeable = raw.flags.writeable = False
    gradient, hessian = loss.derivatives(y, raw)
    for column in np.ndindex(raw.shape[:-1]):
        step = np.zeros_like(raw)
        step[column] = STEP
        slope = (loss.value(y, raw + step) - loss.value(y, raw - step)) / (2 * STEP)
        assert_allclose(gradient[column], slope, atol=1e-7)
        if loss not in KINKED:
            change = loss.derivatives(y, raw + step)[0] - loss.derivatives(y, raw - step)[0]
            expected = 1 if hessian is None else hessian[column]
            assert_allclose(change[column] / (2 * STEP), expected, atol=1e-7)


@pytest.mark.parametrize("loss", [*SMOOTH, *KINKED[:2]], ids=repr)
def test_start_is_the_best_constant(loss):
    y, _, weight = sample(loss)
    assert loss.start(y, weight) == pytest.approx(Loss.start(loss, y, weight), abs=1e-5)


def test_multinomial_starts_from_the_class_shares():
    loss = Multinomial(4)
    y, _, weight = sample(loss)
    assert_allclose(loss.predict(loss.start(y, weight)), np.bincount(y, weight) / weight.sum())


@pytest.mark.parametrize(("loss", "power"), [(Poisson(), 1), (Tweedie(1.3), 1.3), (Gamma(), 2)])
def test_loss_above_its_lowest_is_half_the_deviance(loss, power):
    y, raw, _ = sample(loss)
    deviance = metrics.mean_tweedie_deviance(y, loss.predict(raw), power=power)
    assert np.mean(loss.value(y, raw) - loss.lowest(y)) == pytest.approx(deviance / 2)


@pytest.mark.parametrize("loss", [Binomial(), Multinomial(4)], ids=repr)
def test_log_loss_matches_the_metric(loss):
    y, raw, _ = sample(loss)
    assert loss.value(y, raw).mean() == pytest.approx(metrics.log_loss(y, loss.predict(raw).T))


@pytest.mark.parametrize("loss", [Binomial(), Exponential(), Multinomial(4)], ids=repr)
def test_link_inverts_predict(loss):
    probability = loss.predict(sample(loss)[1])
    assert_allclose(loss.predict(loss.link(probability)), probability)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", [Binomial(), Exponential(), Multinomial(4)], ids=repr)
def test_extreme_scores_stay_finite(loss):
    y, raw, _ = sample(loss)
    raw *= 1e6
    gradient, hessian = loss.derivatives(y, raw)
    assert hessian.min() > 0
    for result in (gradient, hessian, loss.value(y, raw), loss.predict(raw)):
        assert np.isfinite(result).all()


@pytest.mark.parametrize("loss", KINKED[:2], ids=repr)
def test_corrected_leaves_have_the_least_loss(loss):
    y, raw, weight = sample(loss)
    leaves = np.arange(len(y)) % 3 + 2
    steps = loss.correct_leaves(y, raw, weight, leaves, 5)
    for leaf in (2, 3, 4):
        inside = weight * (leaves == leaf)
        best = minimize_scalar(lambda step, inside=inside: inside @ loss.value(y, raw + step))
        assert steps[leaf] == pytest.approx(best.x, abs=1e-5)


def test_huber_keeps_a_gradient_on_a_mostly_constant_target():
    y = np.r_[np.zeros(97), 1.0, 2.0, 3.0]
    assert Huber(0.9).adapt(y, np.zeros(100), None).delta == 3
