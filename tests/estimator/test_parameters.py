import inspect

import pytest

from skensemble._estimator.parameters import parameters
from tests.estimator.toy import Toy


def test_only_the_parameters_declared_so_are_positional():
    kinds = [each.kind.name for each in inspect.signature(Toy).parameters.values()]
    assert kinds == ["POSITIONAL_OR_KEYWORD", *["KEYWORD_ONLY"] * 5]


def test_subclasses_inherit_constraints_and_have_their_own_defaults():
    @parameters()
    class Larger(Toy):
        random_state: int = 7
        min_samples_leaf: float = 1

    assert Larger().random_state == 7
    assert set(Larger._parameter_constraints) == set(Larger().get_params())
    assert Larger._parameter_constraints["interrupt"] == [BaseException, None]
    assert "min_samples_leaf" not in Toy._parameter_constraints


def test_a_parameter_without_a_constraint_is_refused():
    with pytest.raises(KeyError, match="colour"):

        @parameters()
        class Painted(Toy):
            colour: str = "green"
