"""Histogram boosting in both directions. scikit-learn's has its own node record, in float64."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skensemble._compat import private_name
from skensemble._engine import Tree
from skensemble._input.schema import Schema
from skensemble.interop._categories import (
    attach_encoder,
    needs_encoder,
    stock_level_counts,
    with_sorted_levels,
)
from skensemble.interop._nodes import link_nodes, unpack_levels
from skensemble.interop._pairs import Refusal
from skensemble.tree._interop import level_bitsets

_MOST_LEVELS = 255
# Losses that scikit-learn lacks, and one of its own that turns scores into the same predictions.
_SAME_LINK = {"huber": "squared_error", "tweedie": "poisson"}


def fill_stock_histogram(stock: Any, model: Any) -> None:
    """Give a stock estimator the private state that it predicts with, and that tools read."""
    schema, trees, n_columns = model.schema_, model.model_.trees, model.model_.n_columns
    stock.loss = _SAME_LINK.get(_loss_name(model), model.loss)
    stock._loss = stock._get_loss(sample_weight=None)
    if is_classifier(model) and len(model.classes_) < 2:
        raise Refusal("it has one class, to which scikit-learn's would give two probabilities")

    n_levels = stock_level_counts(schema, trees) * needs_encoder(schema, trees)
    stock._preprocessor = stock._is_categorical_remapped = stock.is_categorical_ = None
    if n_levels.any():
        attach_encoder(stock, schema, trees, _MOST_LEVELS)
    columns = _stock_columns(n_levels)
    stock._bin_mapper = mapper = _stock("binning", "_BinMapper")()
    mapper.is_categorical_ = (n_levels[columns] > 0).astype(np.uint8)
    mapper.bin_thresholds_ = [np.arange(count, dtype=np.float64) for count in n_levels[columns]]

    positions = columns.argsort()
    nodes = [_predictor(with_sorted_levels(tree, schema), positions) for tree in trees]
    stock._predictors = [nodes[at : at + n_columns] for at in range(0, len(nodes), n_columns)]
    stock._baseline_prediction = model.model_.start[None].copy()
    stock._n_features = schema.n_features
    if any((tree.weight != tree.n_samples).any() for tree in trees):
        # With this flag scikit-learn refuses a partial dependence that takes counts for weights.
        stock._fitted_with_sw = True


def own_histogram(stock: Any, schema: Schema) -> tuple[tuple[Tree, ...], np.ndarray]:
    """Return the trees and the start value of a stock estimator."""
    _loss_name(stock)
    trees = (_engine_tree(each, schema) for one_round in stock._predictors for each in one_round)
    return tuple(trees), stock._baseline_prediction.ravel().astype(np.float64)


def _stock(module: str, name: str) -> Any:
    return private_name(f"ensemble._hist_gradient_boosting.{module}", name)


def _loss_name(model: Any) -> str:
    if not isinstance(model.loss, str):
        raise Refusal(f"its loss is an object, {type(model.loss).__name__}, and not a name")
    return model.loss


def _stock_columns(n_levels: np.ndarray) -> np.ndarray:
    """The columns in the order of the stock trees, which have the categorical ones first."""
    return np.argsort(n_levels == 0, kind="stable")


def _predictor(tree: Tree, positions: np.ndarray) -> Any:
    nodes = np.zeros(tree.n_nodes, _stock("common", "PREDICTOR_RECORD_DTYPE"))
    nodes["value"], nodes["count"] = tree.value[:, 0], tree.n_samples
    nodes["depth"], nodes["is_leaf"], nodes["gain"] = tree.depths(), tree.is_leaf, -1
    branches, left = tree.branches()
    by_level = np.isnan(tree.threshold)
    risk = tree.impurity * tree.weight
    for name, values in {
        "left": left,
        "right": left + 1,
        "feature_idx": positions[tree.feature[branches]],
        "num_threshold": np.where(by_level, 0, tree.threshold)[branches],
        "missing_go_to_left": tree.missing_left[branches],
        "gain": risk[branches] - risk[left] - risk[left + 1],
    }.items():
        nodes[name][branches] = values
    nodes["is_categorical"] = by_level
    nodes["bitset_idx"][by_level] = np.arange(by_level.sum())
    bitsets = level_bitsets(tree)[by_level]
    return _stock("predictor", "TreePredictor")(nodes, bitsets, bitsets.copy())


def _engine_tree(predictor: Any, schema: Schema) -> Tree:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"] != 0

    def route_levels(splits: np.ndarray, count: int) -> np.ndarray:
        return unpack_levels(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][splits]], count)

    tree = link_nodes(
        np.where(is_leaf, -1, nodes["left"].astype(np.intp)),
        nodes["right"].astype(np.intp),
        schema.n_levels,
        route_levels,
        feature=_stock_columns(schema.n_levels)[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        n_samples=nodes["count"],
        weight=nodes["count"],
        impurity=np.where(is_leaf, 0, nodes["gain"]),
        value=nodes["value"][:, None],
    )
    # An importance is a fall of impurity times weight, so each node gets the gains beneath it.
    risk = tree.impurity.copy()
    for layer in reversed(tree.layers()):
        branches = layer[tree.step[layer] > 0]
        left = branches + tree.step[branches]
        risk[branches] += risk[left] + risk[left + 1]
    return tree.replace(impurity=risk / tree.weight)
