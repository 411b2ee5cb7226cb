"""Our fitted models as ONNX graphs."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skensemble._engine import TreeEnsemble
from skensemble._estimator.base import TreeEstimator
from skensemble._losses import Binomial, Exponential, Loss, Multinomial, Poisson
from skensemble._losses.outputs import PerOutput, Quantiles
from skensemble._state.registry import name_of
from skensemble.ensemble._bagged.isolation import IsolationTrees
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.interop._pairs import Refusal

_COVERED = "trees, forests, bagged trees, gradient boosters and isolation forests"
_NO_SUM_OF_TREES = {
    "ForeignEnsemble": "its members are not our decision trees",
    "LinearTree": "its leaves are linear models",
    "QuantileTrees": "a quantile of the training targets is no sum of trees",
    "WeightedMembers": "AdaBoost is not covered",
    "WeightedTrees": "AdaBoost is not covered",
}


def to_onnx(model: Any) -> Any:
    """Return an ONNX graph with the predictions of a fitted model.

    It compares in float64, and takes categories, missing values and unseen levels as the model
    does. This needs the optional package onnx, and a runtime with opset 5 of ai.onnx.ml.

    A model that was fitted on a frame has an input of shape (rows, 1) for each column, under its
    name: strings for text, with "" as missing, and otherwise doubles, with NaN as missing. Dates
    and durations are seconds. A model that was fitted on a numeric array has the one input `X`.

    A classifier has the outputs `label` and `probabilities`, and other models `prediction`. An
    isolation forest also has `score_samples`.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest, ensemble of bagged trees, gradient booster or isolation forest.

    Returns
    -------
    graph : onnx.ModelProto
        Write it to a file with `onnx.save`.

    Raises
    ------
    ValueError
        If the graph cannot reproduce the model. The message gives the reason.
    TypeError
        If `model` is of another class, or of a subclass.

    See Also
    --------
    save : Write a model to a file for Python.
    to_sklearn : Convert a model to scikit-learn's class.

    Examples
    --------
    >>> from skensemble import DecisionTreeClassifier, to_onnx
    >>> graph = to_onnx(DecisionTreeClassifier().fit([[1], [9]], ["low", "high"])).graph
    >>> [each.name for each in (*graph.input, *graph.output)]
    ['X', 'label', 'probabilities']
    """
    kind = type(model)
    if not isinstance(model, TreeEstimator) or not name_of(kind) or not hasattr(model, "predict"):
        raise TypeError(
            f"to_onnx takes skensemble's {_COVERED}, got {kind.__module__}.{kind.__name__}."
        )
    check_is_fitted(model)
    try:
        return _convert(model)
    except Refusal as reason:
        raise ValueError(f"This {kind.__name__} has no ONNX form: {reason}.") from None


def _convert(estimator: Any) -> Any:
    from skensemble.interop._onnx_graph import Graph, read_table, sum_trees  # It imports onnx.

    model, graph = estimator.model_, Graph()
    if not isinstance(model, TreeEnsemble) or type(model).__name__ in _NO_SUM_OF_TREES:
        raise Refusal(_NO_SUM_OF_TREES.get(type(model).__name__, "it is no sum of trees"))
    matrix = read_table(graph, estimator.schema_)
    total = sum_trees(graph, matrix, model.plain_trees(), getattr(model, "n_columns", 1))
    if isinstance(model, BoostedTrees):
        values, width = _linked(graph, model, total), model.n_columns
    else:
        values, width = graph.op("Div", total, float(len(model))), model.trees[0].n_values
    if isinstance(model, IsolationTrees):
        _add_outlier_scores(graph, model, matrix, values, estimator.offset_)
    elif is_classifier(estimator):
        _add_classes(graph, estimator, values, width)
    elif width > 1 or isinstance(getattr(model, "loss", None), PerOutput):
        graph.output("prediction", values, np.float64, width)
    else:
        graph.output("prediction", graph.op("Squeeze", values, [1]), np.float64)
    return graph.finish(type(estimator).__name__)


def _linked(graph: Any, model: BoostedTrees, total: str) -> str:
    """Turn the sum of a booster's trees into predictions or probabilities."""
    if model.start is None or model.has_offset:
        raise Refusal("its scores start from an offset, or from another estimator given as init")
    raw = graph.op("Add", graph.op("Mul", total, float(model.scale)), model.start)
    if isinstance(model.loss, Quantiles):  # They are sorted, so that they never cross.
        return graph.op("TopK", raw, [model.n_columns], largest=0, n_results=2)
    loss = model.loss.losses[0] if isinstance(model.loss, PerOutput) else model.loss
    link = type(loss).predict
    if link is Loss.predict:
        return raw
    if link is Exponential.predict:
        return graph.op("Sigmoid", graph.op("Mul", raw, 2.0))
    operators = {
        Binomial.predict: "Sigmoid",
        Multinomial.predict: "Softmax",
        Poisson.predict: "Exp",
    }
    if link not in operators:
        raise Refusal(f"its loss, {type(loss).__name__}, turns scores into predictions in Python")
    return graph.op(operators[link], raw)


def _add_classes(graph: Any, estimator: Any, values: str, width: int) -> None:
    classes, model = estimator.classes_, estimator.model_
    if isinstance(classes, list) or isinstance(getattr(model, "loss", None), PerOutput):
        raise Refusal("it predicts several labels for each row")
    if classes.dtype.kind in "OUT" and all(isinstance(label, str) for label in classes):
        classes = classes.astype(object)
    elif classes.dtype.kind not in "biuf":
        raise Refusal("its labels are neither text nor numbers")
    if isinstance(model, BoostedTrees) and width == 1:  # It gives that of the second class.
        values = graph.op("Concat", graph.op("Sub", 1.0, values), values, axis=1)
        values = values if len(classes) == 2 else graph.op("ReduceSum", values, [1])
    # Of two classes that tie, exact boosting takes the second, as scikit-learn's does.
    takes_last = len(classes) == 2 and hasattr(estimator, "init_")
    likeliest = graph.op("ArgMax", values, axis=1, keepdims=0, select_last_index=int(takes_last))
    graph.output("label", graph.op("Gather", classes, likeliest), classes.dtype)
    graph.output("probabilities", values, np.float64, len(classes))


def _add_outlier_scores(
    graph: Any, model: IsolationTrees, matrix: str, depths: str, offset: float
) -> None:
    if model.unseen_codes:
        codes = graph.op("Gather", matrix, list(model.unseen_codes), axis=1)
        is_unseen = graph.op("Equal", codes, np.array(list(model.unseen_codes.values()), float))
        count = graph.op("ReduceSum", graph.op("Where", is_unseen, 1.0, 0.0), [1])
        depths = graph.op("Mul", depths, graph.op("Pow", model.unseen_factor, count))
    scores = graph.op("Squeeze", graph.op("Neg", graph.op("Pow", 0.5, depths)), [1])
    is_outlier = graph.op("Less", scores, float(offset))
    graph.output("prediction", graph.op("Where", is_outlier, -1, 1), np.int64)
    graph.output("score_samples", scores, np.float64)
