from dataclasses import dataclass

import pytest

from skensemble._common.params import parameters
from tests.common.toy import Toy


def test_the_parameters_section_comes_first_and_follows_the_signature():
    assert Toy.__doc__.startswith(
        "Predict the number of members.\n\n"
        "Parameters\n----------\n"
        "n_estimators : int >= 1, default=3\n    How many seeds to keep.\n\n"
        "warm_start : bool, default=False\n"
    )
    assert "after the first new member.\n\nAttributes\n----------\n" in Toy.__doc__


def test_subclasses_inherit_overrides_and_show_their_own_defaults():
    @parameters()
    @dataclass(eq=False, repr=False)
    class Larger(Toy):
        """More."""

        n_estimators: int = 7
        min_samples_leaf: float = 1

    assert "n_estimators : int >= 1, default=7\n    How many seeds to keep." in Larger.__doc__
    assert "min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=1" in Larger.__doc__
    assert set(Larger._parameter_constraints) == set(Larger().get_params())
    assert "min_samples_leaf" not in Toy._parameter_constraints


def test_a_parameter_without_a_description_is_refused():
    with pytest.raises(TypeError, match="colour"):

        @parameters()
        @dataclass
        class Painted(Toy):
            colour: str = "green"
