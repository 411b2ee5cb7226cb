import re

import pytest

import skensemble
from skensemble._estimator.base import FITTED_ATTRIBUTES
from tests.catalog import ALL, make, problem
from tests.docstrings.public import sections

COMBINERS = [kind + task for kind in ("Voting", "Stacking") for task in ("Classifier", "Regressor")]


def with_every_attribute(name):
    """A fitted estimator, with the options that some of its attributes depend on."""
    pandas = pytest.importorskip("pandas")
    learner = re.sub("Voting|Stacking", "DecisionTree", name)
    if name in COMBINERS:
        model = getattr(skensemble, name)([("tree", make(learner))])
    else:
        model = make(name, size=30)
        wanted = {"oob_score": True, "bootstrap": True, "subsample": 0.5}
        model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params().keys()})
    X, y = problem(learner)
    return model.fit(pandas.DataFrame(X, columns=list("abc")), y)


@pytest.mark.parametrize("name", ALL + COMBINERS)
def test_the_documented_attributes_are_the_fitted_ones(name):
    model = with_every_attribute(name)
    documented = set(re.findall(r"^(\w+) : ", sections(model)["Attributes"], re.MULTILINE))
    public = {each for each in dir(model) if each.endswith("_") and not each.startswith("_")}
    assert documented == {each for each in public if hasattr(model, each)}


@pytest.mark.parametrize("name", ALL + COMBINERS)
def test_a_fitted_estimator_has_no_private_state_and_a_refit_knows_the_rest(name):
    model = with_every_attribute(name)
    assert vars(model).keys() - model.get_params(deep=False).keys() <= FITTED_ATTRIBUTES
