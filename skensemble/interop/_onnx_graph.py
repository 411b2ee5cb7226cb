"""Write an ONNX graph node by node, and the nodes that read a table and walk trees."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from skensemble._engine import Tree
from skensemble._input.notations import is_percentage
from skensemble._input.schema import Schema
from skensemble._input.times import to_seconds
from skensemble.interop._pairs import Refusal
from skensemble.tree._interop import column_title

_ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 21, _ML: 5}, 10
_AT_MOST, _IS_MEMBER = 0, 6  # The operator's numbers for the two kinds of test.


class Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: list[Any] = []

    def op(
        self, kind: str, *operands: Any, domain: str = "", n_results: int = 1, **attributes: Any
    ) -> str:
        """Apply an operator to names and constants. Array attributes become tensors."""
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
        result = f"skensemble/{kind}{len(self._nodes)}"
        results = [result + "'" * unused for unused in range(n_results)]
        self._nodes.append(helper.make_node(kind, names, results, domain=domain, **attributes))
        return result

    def input(self, name: str, dtype: type, width: int) -> str:
        """Declare an input with any number of rows."""
        self._inputs.append(_declared(name, np.dtype(dtype), [width]))
        return name

    def output(self, name: str, result: str, dtype: Any, *widths: int) -> None:
        """Declare an output with a row for each row of the inputs."""
        self._nodes.append(helper.make_node("Identity", [result], [name]))
        self._outputs.append(_declared(name, np.dtype(dtype), widths))

    def finish(self, title: str) -> Any:
        """Return the `ModelProto`."""
        names = [each.name for each in (*self._inputs, *self._outputs)]
        if clashes := [name for name in names if not name or names.count(name) > 1]:
            raise Refusal(
                f"the column name {clashes[0]!r} is empty, repeated or that of an output. Rename "
                "the column, and fit again"
            )
        graph = helper.make_graph(self._nodes, title, self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="skensemble"
        )

    def _constant(self, value: Any) -> str:
        name = f"skensemble/constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _declared(name: str, dtype: np.dtype[Any], widths: Sequence[int]) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(dtype)
    return helper.make_tensor_value_info(name, kind, ["rows", *widths])


def read_table(graph: Graph, schema: Schema) -> str:
    """Declare the inputs, and return the matrix of numbers and level codes that trees take."""
    known = [schema.ordered.get(j, levels) for j, levels in enumerate(schema.levels)]
    is_text = [levels is not None and levels.dtype == object for levels in known]
    if schema.names is None and not any(is_text):
        matrix = graph.input("X", np.float64, schema.n_features)
        if all(levels is None for levels in known):
            return matrix
        columns = [graph.op("Gather", matrix, [j], axis=1) for j in range(schema.n_features)]
    else:
        names = (
            [f"x{j}" for j in range(schema.n_features)] if schema.names is None else schema.names
        )
        kinds = [object if holds_text else np.float64 for holds_text in is_text]
        columns = [graph.input(name, kind, 1) for name, kind in zip(names, kinds, strict=True)]
    for j, levels in enumerate(known):
        if schema.notations is not None and is_percentage(schema.notations[j]):
            raise Refusal(
                f"{column_title(schema, j)} was written in percent, so the unit of a bare number "
                "would be a guess. Convert the column to numbers, and fit again"
            )
        if levels is not None:
            columns[j] = _level_codes(graph, schema, j, levels, columns[j])
    return graph.op("Concat", *columns, axis=1)


def _level_codes(graph: Graph, schema: Schema, j: int, levels: np.ndarray, column: str) -> str:
    """Look a column's values up in a table of the codes that our own reader gives them."""
    unseen = np.nan if j in schema.ordered else schema.code_for_unseen(j)
    if levels.dtype != object:
        is_time = levels.dtype.kind in "Mm"
        keys = to_seconds(levels) if is_time else levels.astype(np.float64)
        if len(np.unique(keys)) < len(keys):
            raise Refusal(f"{column_title(schema, j)} has levels that are equal as doubles")
        table: dict[str, Any] = {
            "keys_tensor": np.append(keys, np.nan),
            "values_tensor": np.append(np.arange(len(keys)), np.nan),
            "default_tensor": np.array([unseen], np.float64),
        }
        return graph.op("LabelEncoder", column, domain=_ML, **table)
    # ONNX matches text exactly, so the usual other ways of writing a level are listed too.
    forms = (str, str.strip, str.lower, str.upper, str.title, str.capitalize)
    texts = sorted({form(level) for level in levels for form in forms} | {""})
    if j in schema.ordered:
        texts = ["", *levels]
    alone = replace(schema.select([j]), names=None)
    with warnings.catch_warnings(action="ignore"):  # It is no batch of a user's.
        codes = alone.read(None, np.array(texts, dtype=object)[:, None])[:, 0]
    table = {"keys_strings": texts, "values_floats": codes.tolist(), "default_float": float(unseen)}
    codes = graph.op("LabelEncoder", column, domain=_ML, **table)
    return graph.op("Cast", codes, to=TensorProto.DOUBLE)


def sum_trees(graph: Graph, matrix: str, trees: Sequence[Tree], n_columns: int = 1) -> str:
    """Return the (rows, values) sum of the trees. Trees of one value take the columns in turn."""
    values, positions = np.concatenate([tree.value for tree in trees]), np.arange(len(trees))
    if values.shape[1] == 1:
        return _tree_ensemble(graph, matrix, trees, values[:, 0], positions % n_columns)
    # A leaf of the operator holds one number: here, the place of its values in a table.
    is_leaf = np.concatenate([tree.is_leaf for tree in trees])
    place, (table, found) = (
        np.zeros(len(values)),
        np.unique(values[is_leaf], axis=0, return_inverse=True),
    )
    place[is_leaf] = found.ravel()
    places = _tree_ensemble(graph, matrix, trees, place, positions)
    by_tree = graph.op("Gather", table, graph.op("Cast", places, to=TensorProto.INT64))
    return graph.op("ReduceSum", by_tree, [1], keepdims=0)


def _tree_ensemble(
    graph: Graph, matrix: str, trees: Sequence[Tree], values: np.ndarray, columns: np.ndarray
) -> str:
    """Add each tree's value, which `values` gives for all nodes, to the tree's own column."""

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    sizes, step = np.array([tree.n_nodes for tree in trees]), joined("step")
    roots, is_leaf = sizes.cumsum() - sizes, step == 0
    # The operator numbers tests and leaves apart. A lone leaf needs a test that leads to it.
    is_test = ~is_leaf
    is_test[roots] = True
    tests, test_number = np.flatnonzero(is_test), is_test.cumsum() - 1
    number = np.where(is_leaf, is_leaf.cumsum() - 1, test_number)
    left = tests + step[tests]
    right, threshold = left + ~is_leaf[tests], joined("threshold")[tests]
    is_by_level = np.isnan(threshold)
    sets = {}
    if is_by_level.any():
        # The sets lie end to end, each closed by NaN. No value is -1, so that none is empty.
        nodes = [tree.level_node + root for tree, root in zip(trees, roots, strict=True)]
        listing, splits = np.concatenate(nodes), tests[is_by_level]
        empty = np.setdiff1d(splits, listing)
        members = np.concatenate(
            [joined("level"), np.full(len(empty), -1), np.full(len(splits), np.nan)]
        )
        order = np.concatenate([listing, empty, splits]).argsort(kind="stable")
        sets["membership_values"] = members[order]
    return graph.op(
        "TreeEnsemble",
        matrix,
        domain=_ML,
        n_targets=int(columns.max()) + 1,
        tree_roots=test_number[roots].tolist(),
        nodes_featureids=joined("feature")[tests].tolist(),
        nodes_modes=np.where(is_by_level, _IS_MEMBER, _AT_MOST).astype(np.uint8),
        nodes_splits=np.where(is_by_level, 0, threshold),
        nodes_missing_value_tracks_true=joined("missing_left")[tests].astype(int).tolist(),
        nodes_truenodeids=number[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=number[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=columns.repeat(sizes)[is_leaf].tolist(),
        leaf_weights=values[is_leaf],
        **sets,
    )
