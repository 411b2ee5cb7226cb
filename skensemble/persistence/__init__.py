"""Model files: plain arrays and JSON in one `.npz`, from which loading runs no code."""

import os
from collections.abc import Sequence
from typing import Any

from scipy import stats

from skensemble._state import Encoder
from skensemble._state.decode import NewerStateError, read_document
from skensemble.persistence._archive import Archive, read_archive, write_archive
from skensemble.persistence._checks import CheckingDecoder
from skensemble.persistence._foreign import ForeignError, dump_foreign, load_foreign
from skensemble.persistence._wrappers import resolve_references, with_references

__all__ = ["load", "save"]

DEFAULT_MAX_BYTES = 16 * 2**30


class _FileEncoder(Encoder):
    """Leaves out, or makes plain, what is often among a model's settings and needs pickle."""

    def state_of(self, instance: Any) -> dict[str, Any]:
        # Callbacks watch a fit, and are no part of its result.
        return {k: v for k, v in super().state_of(instance).items() if "_callback" not in k}

    def value(self, value: Any) -> Any:
        if isinstance(value, stats.distributions.rv_frozen):
            name = value.dist.name
            if type(value.dist) is type(getattr(stats, name, None)):
                return {"distribution": self.value([name, value.args, value.kwds])}
        is_series = hasattr(type(value), "to_numpy") and len(getattr(value, "shape", ())) == 1
        return super().value(value.to_numpy() if is_series else value)

    def _left_out(self, value: Any) -> dict[str, Any]:
        return super()._left_out(with_references(value, self.value))


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to a file that later versions can open, and that holds no code.

    The file at `path` is replaced wholly or not at all.

    Parameters
    ----------
    model : estimator
        One of this package's estimators or searches, fitted or not, or a pipeline, search,
        calibrator or other wrapper of scikit-learn's around one. Most objects from other libraries
        need the optional package skops.
    path : str or path-like
        Where to write. No suffix is added; ".npz" is the fitting one.

    Raises
    ------
    TypeError
        If the model holds something that cannot be saved. The message names it.

    See Also
    --------
    load : Reads the file.
    """
    path = os.fspath(path)
    encoder = _FileEncoder()
    root = encoder.value(model)
    document, arrays, foreign = encoder.finish(root)
    wraps_ours = type(model).__module__.startswith("sklearn.") and '"class":' in document
    if not hasattr(model, "fit") or not ("object" in root or wraps_ours):
        kind = type(model)
        raise TypeError(
            f"model must be a skensemble estimator, or one of scikit-learn's around it, got "
            f"{kind.__module__}.{kind.__qualname__}. Convert scikit-learn's tree models with "
            "from_sklearn, and pickle subclasses."
        )
    write_archive(path, Archive(document, arrays, dump_foreign(foreign) if foreign else None))


def load(
    path: str | os.PathLike[str],
    *,
    trusted: Sequence[str] = (),
    max_bytes: int = DEFAULT_MAX_BYTES,
) -> Any:
    """Read a model that `save` wrote, without running any code from the file.

    Parameters
    ----------
    path : str or path-like
        The file.
    trusted : sequence of str, default=()
        The full names of the types from other libraries that may be loaded, besides those that
        skops trusts. Loading these does run their code.
    max_bytes : int, default=16 GiB
        The most that the file's contents, and then the model's arrays, may take in memory.
        Whatever its value, loading takes memory only in proportion to the size of the file.

    Returns
    -------
    model : estimator
        The model as it was saved.

    Raises
    ------
    ValueError
        If the file is cut, damaged, inconsistent, too large or from a newer version, or holds
        a type that is not trusted.

    See Also
    --------
    save : Writes the file.
    """
    if isinstance(trusted, str) or not all(isinstance(name, str) for name in trusted):
        raise TypeError(f"trusted must be a list of the names of types, got {trusted!r}.")
    if not max_bytes > 0:
        raise ValueError(f"max_bytes must be positive, got {max_bytes!r}.")
    with open(os.fspath(path), "rb") as file:
        try:
            (document, arrays, skops), budget = read_archive(file, max_bytes)
            foreign = []
            if skops is not None:
                read_document(document)  # A newer file is refused before skops sees any of it.
                foreign = load_foreign(skops, trusted, max_bytes, budget)
            decoder = CheckingDecoder(document, arrays, foreign, max_bytes, budget)
            model = decoder.model()
            resolve_references(foreign, decoder.value, {})
            return model
        except (NewerStateError, ForeignError) as error:
            raise ValueError(f"Cannot load {file.name}. {error}") from None
        except Exception as error:
            # zipfile, json and NumPy report nonsense with a dozen types of exception.
            reason = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
            raise ValueError(f"{file.name} is not a valid model file. {reason}") from error
