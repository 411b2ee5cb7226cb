"""The colours of a tree's boxes: the hue shows the class, and its strength the certainty."""

import colorsys
from typing import Any

import numpy as np

from skensemble.tree._outline import Outline


def require_matplotlib(feature: str) -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(f"{feature} requires matplotlib: `pip install matplotlib`.") from error


def node_colors(outline: Outline, fill_colors: Any) -> np.ndarray:
    """The red, green and blue (0 to 255) of each node."""
    n_hues = 1 if outline.classes is None else len(outline.classes[0])
    palette = _palette(n_hues, fill_colors)
    value = outline.value[:, 0]
    if outline.value.shape[1] > 1:
        color, strength = palette[0], _rescale(-outline.impurity)
    elif n_hues == 1:
        color, strength = palette[0], _rescale(value[:, 0])
    else:
        second, first = np.sort(value, axis=1)[:, -2:].T
        color, strength = palette[value.argmax(axis=1)], (first - second) / (1 - second)
    strength = strength[:, np.newaxis]
    return np.rint(strength * color + (1 - strength) * 255).astype(np.uint8)


def _palette(n_hues: int, fill_colors: Any) -> np.ndarray:
    if fill_colors is None:
        # scikit-learn's colours, so that pictures look the same: evenly spaced, from orange on.
        degrees = np.arange(25, 385, 360 / n_hues).astype(int) % 360
        colors = [colorsys.hsv_to_rgb(hue, 0.75, 0.9) for hue in degrees / 360]
    elif len(fill_colors) == n_hues:
        from matplotlib.colors import to_rgb

        colors = [to_rgb(color) for color in fill_colors]
    else:
        raise ValueError(
            f"fill_colors has {len(fill_colors)} elements but tree has {n_hues} classes."
        )
    return (255 * np.array(colors)).astype(int)


def _rescale(values: np.ndarray) -> np.ndarray:
    """Map the range of `values` onto 0..1; constant values, and any that overflowed, give 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nan_to_num((values - values.min()) / np.ptp(values))
