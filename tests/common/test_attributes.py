import re

import pytest

import skensemble
from skensemble._common.attributes import Attribute, attributes
from tests.catalog import ALL, make, problem

COMBINERS = [kind + task for kind in ("Voting", "Stacking") for task in ("Classifier", "Regressor")]


def test_subclasses_inherit_entries_and_may_reword_them():
    @attributes("n_outputs_", depth_=Attribute("int", "The depth."))
    class Base:
        """A base."""

    @attributes("n_classes_", depth_="Always 1.")
    class Stump(Base):
        """A stump.

        Notes
        -----
        None.
        """

    assert Stump.__doc__ == (
        "A stump.\n\nAttributes\n----------\n"
        "n_outputs_ : int\n    The number of columns of y.\n\n"
        "depth_ : int\n    Always 1.\n\n"
        "n_classes_ : int\n    The number of classes.\n\n"
        "Notes\n-----\nNone.\n"
    )
    assert "The depth." in Base.__doc__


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
    headings = re.findall(r"^(\w+)\n-{3,}$", model.__doc__, re.MULTILINE)
    assert headings == ["Parameters", "Attributes", "Examples"]
    documented = set(re.findall(r"^(\w+_) : ", model.__doc__, re.MULTILINE))
    public = {each for each in dir(model) if each.endswith("_") and not each.startswith("_")}
    assert documented == {each for each in public if hasattr(model, each)}
