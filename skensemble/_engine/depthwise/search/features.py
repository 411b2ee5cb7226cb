"""Which features each node searches."""

import numpy as np

from skensemble._engine.core.draws import drawn_features
from skensemble._engine.core.frontier import Selection
from skensemble._engine.core.segments import Array, gather


class Features:
    """Each node has the features in a random order, and searches the first `n_slots` of them.

    `views` is (trees, features): the column behind each feature, if trees see different ones.
    """

    def __init__(self, n_columns: int, max_features: int | None, views: Array | None) -> None:
        self._views = views
        self.count = n_columns if views is None else views.shape[1]
        self.n_slots = min(max_features or self.count, self.count)
        self.are_drawn = self.n_slots < self.count
        # A column that a tree sees twice is always searched as the first of its features.
        self._first_twin = None if views is None else _first_twins(views)

    def at(self, places: Array, nodes: Selection) -> Array:
        """Return the features at `places` (slots, nodes or 1) of the nodes' orders."""
        features = places
        if self.are_drawn:
            features = drawn_features(gather(nodes.frontier.seed, nodes.index), self.count, places)
        if self._first_twin is not None:
            features = gather(self._first_twin, nodes.tree * self.count + features)
        return features

    def columns_of(self, trees: Array, features: Array) -> Array:
        if self._views is None:
            return features
        return gather(self._views, trees * self.count + features)


def _first_twins(views: Array) -> Array:
    keys = views + (np.arange(len(views)) * (int(views.max()) + 1))[:, None]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return (first[inverse] % views.shape[1]).reshape(views.shape)
