"""Our trees in scikit-learn's layout, and what keeps a reader of that layout from reading one."""

from typing import Any

import numpy as np

from skensemble._compat import private_name
from skensemble._engine import Tree, TreeEnsemble
from skensemble._input.float32 import misroutes
from skensemble._input.schema import Schema

TREE_LEAF, TREE_UNDEFINED = -1, -2
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def stock_has_categories() -> bool:
    """Whether scikit-learn's node record has category splits, as it does from 1.10."""
    return "split_kind" in private_name("tree._tree", "NODE_DTYPE").names


def column_title(schema: Schema, column: int) -> str:
    """A column as messages name it."""
    return f"column {column if schema.names is None else repr(schema.names[column])}"


def split_columns(tree: Tree) -> np.ndarray:
    """The columns that the tree splits."""
    return np.unique(tree.feature[~tree.is_leaf])


def float32_obstacle(tree: Tree, schema: Schema) -> str | None:
    """Why rounding the features to float32 would change the tree, if it would."""
    is_too_large = np.isfinite(tree.threshold) & (np.abs(tree.threshold) > _FLOAT32_MAX)
    if is_too_large.any():
        title = column_title(schema, int(tree.feature[is_too_large][0]))
        return f"it splits {title} beyond the range of float32"
    for column in split_columns(tree).tolist():
        if schema.levels[column] is None and _is_blurred(tree, schema, column):
            return (
                f"it splits {column_title(schema, column)}, many of whose values become equal in "
                "float32 (subtract an offset from the column or round it, and fit again)"
            )
    return None


def _is_blurred(tree: Tree, schema: Schema, column: int) -> bool:
    if schema.collides is not None and schema.collides[column]:
        return True
    if schema.fragile is None or (fragile := schema.fragile[column]) is None:
        return False
    nodes = np.flatnonzero(~tree.is_leaf & (tree.feature == column))
    return misroutes(fragile, tree.threshold[nodes], tree.n_samples[nodes] / tree.n_samples[0])


def misreading(tree: Tree, schema: Schema) -> str | None:
    """Why a reader of float32 features and plain thresholds would get another tree, if it would."""
    for column in split_columns(tree).tolist():
        if schema.levels[column] is not None:
            return f"it splits {column_title(schema, column)} by category"
        if schema.kinds[column] in ("date", "duration"):
            return f"it splits {column_title(schema, column)}, which holds {schema.kinds[column]}s"
        if column in schema.ordered:
            return f"it splits {column_title(schema, column)} by the order of its levels"
    return float32_obstacle(tree, schema)


def splits_on_gaps(tree: Tree, schema: Schema) -> bool:
    """Whether the tree splits a column that had missing values at fit."""
    return bool(schema.has_missing[split_columns(tree)].any())


def storage_order(tree: Tree) -> np.ndarray:
    """The storage index of each node, by its public number."""
    order = np.empty(tree.n_nodes, np.intp)
    order[tree.public_ids()] = np.arange(tree.n_nodes)
    return order


def node_arrays(tree: Tree, n_classes: np.ndarray) -> dict[str, np.ndarray]:
    """The nodes in scikit-learn's order, under the names of its `Tree`'s attributes."""
    order, ids = storage_order(tree), tree.public_ids().astype(np.intp)
    is_leaf = tree.is_leaf[order]
    left = order + tree.step[order]
    right, threshold = left + ~is_leaf, tree.threshold[order]
    # Outputs with fewer classes than others are padded with zeros.
    value = np.zeros((tree.n_nodes, len(n_classes), n_classes.max()))
    value[:, np.arange(n_classes.max()) < n_classes[:, None]] = tree.value[order]
    return {
        "children_left": np.where(is_leaf, TREE_LEAF, ids[left]),
        "children_right": np.where(is_leaf, TREE_LEAF, ids[right]),
        "feature": np.where(is_leaf, TREE_UNDEFINED, tree.feature[order].astype(np.intp)),
        "threshold": np.where(is_leaf, TREE_UNDEFINED, threshold.astype(np.float64)),
        "impurity": tree.impurity[order].astype(np.float64),
        "n_node_samples": tree.n_samples[order].astype(np.intp),
        "weighted_n_node_samples": tree.weight[order].astype(np.float64),
        "missing_go_to_left": (tree.missing_left[order] & ~is_leaf).astype(np.uint8),
        "split_kind": np.where(is_leaf, TREE_LEAF, np.isnan(threshold)).astype(np.int8),
        "value": value,
    }


def level_bitsets(tree: Tree) -> np.ndarray:
    """(n_nodes, 8), in storage order: the levels that go left, as scikit-learn's 256 bits."""
    bitsets = np.zeros((tree.n_nodes, 8), np.uint32)
    words, bits = np.divmod(tree.level, 32)
    np.bitwise_or.at(bitsets, (tree.level_node, words), np.uint32(1) << bits.astype(np.uint32))
    return bitsets


def stock_tree(tree: Tree, n_levels: np.ndarray, n_classes: np.ndarray, cls: Any = None) -> Any:
    """Copy a tree into scikit-learn's `Tree`, or into the subclass `cls` of it."""
    base, record = private_name("tree._tree", "Tree"), private_name("tree._tree", "NODE_DTYPE")
    arrays = node_arrays(tree, n_classes)
    arrays["left_child"], arrays["right_child"] = arrays["children_left"], arrays["children_right"]
    shape = [len(n_levels), n_classes, len(n_classes)]
    if stock_has_categories():
        shape.append(np.where(n_levels > 0, n_levels, -1))
        arrays["left_cat_bitset"] = level_bitsets(tree)[storage_order(tree)]
    nodes = np.zeros(tree.n_nodes, record)
    for name in record.names:
        nodes[name] = arrays[name]
    stock = base.__new__(cls or base, *shape)
    state = {"max_depth": tree.max_depth, "node_count": tree.n_nodes}
    base.__setstate__(stock, {**state, "nodes": nodes, "values": arrays["value"]})
    return stock


def class_counts(model: TreeEnsemble) -> np.ndarray:
    """The number of classes of each output; ones in regression."""
    return np.array(model.n_classes or [1] * model.trees[0].n_values, dtype=np.intp)
