"""The lines that verbose fits print on standard output, with and without a progress bar."""

import sys

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

from skensemble import GradientBoostingRegressor, RandomForestRegressor, VotingRegressor

X = np.random.default_rng(0).random((40, 2))
Y = X.sum(axis=1)


@pytest.fixture(autouse=True, params=["bar", "no bar"])
def _display(request, monkeypatch):
    if request.param == "bar":
        pytest.importorskip("tqdm")
    else:
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)


@pytest.mark.parametrize(("verbose", "rounds"), [(1, [*range(1, 11), 20]), (2, range(1, 26))])
def test_gradient_boosting_tabulates_its_rounds(verbose, rounds, capsys):
    model = GradientBoostingRegressor(n_estimators=25, subsample=0.5, verbose=verbose).fit(X, Y)
    header, *lines = capsys.readouterr().out.splitlines()
    assert " ".join(header.split()) == "Iter Train Loss OOB Improve Remaining Time"
    table = np.array([line.split()[:3] for line in lines], dtype=float)
    expected = [(i, model.train_score_[i - 1], model.oob_improvement_[i - 1]) for i in rounds]
    np.testing.assert_allclose(table, expected, atol=1e-4)


def test_voting_names_each_member_that_it_fits(capsys):
    members = [("a", DummyRegressor()), ("b", "drop"), ("c", DummyRegressor())]
    VotingRegressor(members, verbose=True).fit(X, Y)
    starts = [line.partition(",")[0] for line in capsys.readouterr().out.splitlines()]
    assert starts == ["[Voting] (1 of 2) Processing a", "[Voting] (2 of 2) Processing c"]


@pytest.mark.parametrize("absent", [["stderr"], ["stdout"], ["stderr", "stdout"]], ids="+".join)
@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(n_estimators=2, verbose=1),
        RandomForestRegressor(2, verbose=2),
        VotingRegressor([("a", DummyRegressor())], verbose=True),
    ],
    ids=["boosting", "forest", "voting"],
)
def test_a_program_without_a_console_can_be_verbose(model, absent, capsys, monkeypatch):
    with monkeypatch.context() as patch:
        for stream in absent:
            patch.setattr(sys, stream, None)
        model.fit(X, Y)
    assert model.predict(X).shape == Y.shape
    assert bool(capsys.readouterr().out) == ("stdout" not in absent)
