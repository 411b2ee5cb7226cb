"""A naive, exhaustive split search, from the textbook, that shares nothing with the engine."""

from itertools import combinations
from math import fsum

import numpy as np


def entropy(weights):
    weights = weights[weights > 0]
    others = np.array([fsum(np.delete(weights, k)) for k in range(len(weights))])
    return fsum(weights * np.log1p(others / weights)) / np.log(2)


def median(y, w):
    """The middle of the values that minimize the absolute error."""
    errors = np.array([fsum(w * abs(y - candidate)) for candidate in y])
    best = y[errors <= errors.min() * (1 + 1e-12)]
    return best.min() / 2 + best.max() / 2


def prediction(criterion, y, w):
    """The last value of a node: the mean, the median, or the share of class 1."""
    y = y[:, -1].astype(float)
    return median(y, w) if criterion == "absolute_error" else fsum(w * y) / fsum(w)


def risk(criterion, y, w):
    """Impurity times weight, averaged over the outputs."""
    return np.mean([_risk(criterion, column, w) for column in y.T])


def _risk(criterion, y, w):
    if criterion == "squared_error":
        return fsum((np.outer(w, w) * np.subtract.outer(y, y) ** 2).ravel()) / (2 * fsum(w))
    if criterion == "absolute_error":
        return min(fsum(w * abs(y - candidate)) for candidate in y)
    if criterion == "poisson":
        mean = fsum(w * y) / fsum(w)
        return fsum(w[y > 0] * y[y > 0] * np.log(y[y > 0] / mean)) if mean else 0.0
    weights = np.array([fsum(w[y == label]) for label in np.unique(y)])
    if criterion == "gini":
        return 2 * fsum(a * b for a, b in combinations(weights, 2)) / fsum(w)
    return fsum(np.sort(weights)[:-1]) if criterion == "misclassification" else entropy(weights)


def score(criterion, y, w, left):
    gain = risk(criterion, y, w) - sum(risk(criterion, y[side], w[side]) for side in (left, ~left))
    if criterion == "gain_ratio":
        return gain / entropy(np.array([fsum(w[left]), fsum(w[~left])]))
    return gain


def partitions(x, is_categorical):
    """Every way in which a test on `x` can part the rows."""
    missing, values = np.isnan(x), np.unique(x[~np.isnan(x)])
    if is_categorical:
        sizes = range(1, len(values) + 1)
        sides = [np.isin(x, subset) for size in sizes for subset in combinations(values, size)]
    else:
        sides = [x <= value for value in values]
        sides += [(x <= value) | missing for value in values[:-1]] if missing.any() else []
    return [left for left in sides if not left.all()]


def searched_features(X, order, max_features):
    """The first `max_features` of a node's order, and more until one of them varies."""
    varying = (place for place, feature in enumerate(order) if partitions(X[:, feature], False))
    return order[: max(max_features, next(varying, 0) + 1)]


def best_score(criterion, X, y, w, features, is_categorical, is_allowed):
    scores = [
        score(criterion, y, w, left)
        for feature in features
        for left in partitions(X[:, feature], is_categorical[feature])
        if is_allowed(feature, left)
    ]
    return max(scores, default=None)


def goes_left(tree, node, X):
    x = X[:, tree.feature[node]]
    if np.isnan(tree.threshold[node]):
        return np.isin(x, tree.level[tree.level_node == node])
    return np.where(np.isnan(x), tree.missing_left[node], x <= tree.threshold[node])


def leaves(tree, X):
    found = []
    for row in X:
        node = 0
        while tree.step[node]:
            node += tree.step[node] + (not goes_left(tree, node, row[None])[0])
        found.append(node)
    return np.array(found)


def check_tree(tree, criterion, X, y, w, rules, is_categorical, exhaustive=True, order_at=None):
    """Hold each node's statistics, and each decision to split or not, against the oracle.

    Under `max_features`, `order_at(path)` lists the features in the order that a node drew them.
    """
    least_weight = rules.min_weight_fraction_leaf * w.sum() * (1 - 1e-12)
    monotonic = np.zeros(X.shape[1]) if rules.monotonic is None else rules.monotonic
    waiting = [(0, np.flatnonzero(w), (), -np.inf, np.inf)]
    while waiting:
        node, rows, path, lower, upper = waiting.pop()
        Xn, yn, wn = X[rows], y[rows], w[rows]
        own_risk = risk(criterion, yn, wn)
        assert tree.n_samples[node] == len(rows)
        np.testing.assert_allclose(tree.weight[node], wn.sum(), rtol=1e-12)
        noise = 1e-13 * fsum(wn * yn.max(axis=1)) if criterion == "poisson" else 0
        np.testing.assert_allclose(
            tree.impurity[node] * wn.sum(), own_risk, rtol=1e-9, atol=noise + 1e-300
        )
        if yn.dtype.kind == "f" or y.max() == 1:
            expected = np.clip(prediction(criterion, yn, wn), lower, upper)
            np.testing.assert_allclose(tree.value[node, -1], expected, rtol=1e-9, atol=1e-12)

        def values(left, yn=yn, wn=wn):
            return [prediction(criterion, yn[side], wn[side]) for side in (left, ~left)]

        def is_allowed(feature, left, yn=yn, wn=wn, lower=lower, upper=upper):
            for side in (left, ~left):
                if side.sum() < rules.min_samples_leaf or wn[side].sum() < least_weight:
                    return False
                if criterion == "poisson" and not yn[side].any(axis=0).all():
                    return False
            if not monotonic[feature]:
                return True
            a, b = values(left)
            is_within = lower - 1e-12 <= min(a, b) and max(a, b) <= upper + 1e-12
            return is_within and monotonic[feature] * (b - a) >= -1e-12

        may_split = len(path) != rules.max_depth and len(rows) >= rules.min_samples_split
        may_split &= bool((yn != yn[0]).any())
        best, features = None, range(X.shape[1])
        if rules.max_features and order_at:
            features = searched_features(Xn, order_at(path), rules.max_features)
        if may_split and exhaustive:
            best = best_score(criterion, Xn, yn, wn, features, is_categorical, is_allowed)
        if not tree.step[node]:
            assert best is None
            continue
        left, direction = goes_left(tree, node, Xn), monotonic[tree.feature[node]]
        assert may_split and 0 < left.sum() < len(rows) and is_allowed(tree.feature[node], left)
        if exhaustive:
            assert tree.feature[node] in features
            unit = 1 if criterion == "gain_ratio" else own_risk
            assert score(criterion, yn, wn, left) >= best - 1e-9 * unit - noise
        middle = np.mean(values(left)) if direction else None
        child = node + tree.step[node]
        for step, side, sign in ((0, left, direction), (1, ~left, -direction)):
            bounds = middle if sign < 0 else lower, middle if sign > 0 else upper
            waiting.append((child + step, rows[side], (*path, step), *bounds))
