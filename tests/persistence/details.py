"""All that a saved model can tell besides its predictions, and models that few others resemble.

This file uses public names only, so that any version can record its answers.
"""

import copy
import pickle

import numpy as np
import sklearn.ensemble
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold

import skensemble
from skensemble.inspection import oob_curve, oob_permutation_importance, shap_values

_rng = np.random.default_rng(0)
X = _rng.normal(size=(50, 3)).round(2)
VALUES = X[:, 0] + X[:, 1] ** 2 + _rng.normal(scale=0.2, size=50).round(2)
LABELS = np.array(["a", "b", "c"])[np.digitize(VALUES, [0.2, 1.5])]
WEIGHT = _rng.integers(1, 4, 50) / 2


def target(model):
    return LABELS if is_classifier(model) else VALUES


def unusual_models():
    """Yield names and fitted models: foreign members, edits, warm starts and conversions."""
    sk, small = skensemble, {"n_estimators": 6, "random_state": 0}
    models = {
        "forest": sk.RandomForestClassifier(**small, max_depth=3, voting="hard"),
        "weighted-forest": sk.RandomForestRegressor(**small, max_depth=3, max_samples=0.5),
        "quantiles": sk.QuantileForestRegressor(**small),
        "patches": sk.BaggingRegressor(**small, max_features=2),
        "bagged-lines": sk.BaggingClassifier(LogisticRegression(), **small, max_features=2),
        "boosted-lines": sk.AdaBoostRegressor(RidgeCV(), **small),
        "stumps": sk.AdaBoostClassifier(**small),
        "isolation": sk.IsolationForest(**small, max_features=2, max_samples=16),
        "stopped": sk.GradientBoostingRegressor(**small, n_iter_no_change=9, subsample=0.8),
        "started": sk.GradientBoostingClassifier(**small, init=LogisticRegression(), max_depth=1),
        "median": sk.HistGradientBoostingRegressor(
            "absolute_error", max_iter=6, min_samples_leaf=5, early_stopping=True, random_state=0
        ),
        "stack": sk.StackingClassifier([("tree", sk.DecisionTreeClassifier())], cv=KFold(2)),
    }
    for name, model in models.items():
        yield (
            name,
            model.fit(X, target(model), sample_weight=WEIGHT if "weighted" in name else None),
        )
    edited = copy.deepcopy(models["forest"])
    edited.estimators_ = edited.estimators_[2:]
    yield "edited", edited
    grown = copy.deepcopy(models["patches"]).set_params(warm_start=True, n_estimators=8)
    yield "warm", grown.fit(X, VALUES)
    stock = sklearn.ensemble.GradientBoostingRegressor(**small).fit(X, VALUES)
    yield "converted", sk.from_sklearn(stock)


def details(model):
    """Return by name each answer that the model has."""
    y = target(model)
    questions = {
        "predict": lambda: np.unique(model.predict(X), return_inverse=True)[1],
        "values": lambda: model.predict(X).astype(float),
        "proba": lambda: model.predict_proba(X),
        "decision": lambda: model.decision_function(X),
        "staged": lambda: np.array(list(model.staged_predict(X)), float),
        "leaves": lambda: model.apply(X),
        "importances": lambda: model.feature_importances_,
        "bags": lambda: np.concatenate(model.estimators_samples_),
        "columns": lambda: np.concatenate(model.estimators_features_),
        "seeds": lambda: [each.random_state for each in np.ravel(model.estimators_)],
        "curve": lambda: oob_curve(model, X, y).error,
        "permuted": lambda: oob_permutation_importance(model, X, y, random_state=0).importances,
        "shap": lambda: shap_values(model, X[:3]).values if not hasattr(model, "offset_") else 0,
    }
    answers = {}
    for name, question in questions.items():
        try:
            answers[name] = np.asarray(question(), float)
        except (AttributeError, TypeError, ValueError):
            continue  # The model has no such answer.
    return answers


def write(folder):
    """Save the unusual models, as files and as pickles, with their answers."""
    folder.mkdir()
    answers = {}
    for name, model in unusual_models():
        skensemble.save(model, folder / f"{name}.npz")
        answers |= {f"{name} {key}": value for key, value in details(model).items()}
        if name in ("weighted-forest", "stopped"):
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=5))
    np.savez_compressed(folder / "answers.npz", **answers)
