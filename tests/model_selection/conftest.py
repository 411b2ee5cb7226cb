import pytest

from skensemble.model_selection._fold import Fold


@pytest.fixture
def fits(monkeypatch):
    """The shared and the plain fits that searches make in their folds."""
    made = []
    for kind, name in (("shared", "_fit"), ("plain", "_fit_plainly")):

        def counted(*args, kind=kind, method=getattr(Fold, name)):  # noqa: B008
            made.append(kind)
            return method(*args)

        monkeypatch.setattr(Fold, name, counted)
    return made
