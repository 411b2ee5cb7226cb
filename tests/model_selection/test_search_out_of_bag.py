"""`cv="oob"` gives each candidate the score of its own out-of-bag predictions."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from skensemble import BaggingRegressor, GridSearchCV, validation_curve
from tests import catalog

X, y = catalog.problem("RandomForestRegressor")
FOREST = catalog.make("RandomForestRegressor")

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (FOREST, {"max_depth": [2, None]}),
        (catalog.make("ExtraTreesClassifier", bootstrap=True), {"ccp_alpha": [0.0, 0.02]}),
        (catalog.make("BaggingClassifier", max_features=2, voting="hard"), {}),
        (BaggingRegressor(Ridge(), random_state=0), {}),
    ],
)
def test_scores_are_the_oob_scores_of_the_candidates(model, grid, fits):
    X, y = catalog.problem(type(model).__name__)
    results = GridSearchCV(model, grid | {"n_estimators": [2, 12]}, cv="oob").fit(X, y).cv_results_
    alone = [clone(model).set_params(**each, oob_score=True) for each in results["params"]]
    assert results["mean_test_score"].tolist() == [each.fit(X, y).oob_score_ for each in alone]
    assert fits == ["shared"]


def test_probabilities_after_a_step_that_ignores_the_target():
    X, y = catalog.problem("RandomForestClassifier")
    model = make_pipeline(StandardScaler(), catalog.make("RandomForestClassifier", 30))
    curve = {"param_name": "randomforestclassifier__max_depth", "param_range": [None, 2]}
    train, test = validation_curve(model, X, y, cv="oob", scoring="neg_log_loss", **curve)
    forest = model[-1].set_params(max_depth=2, oob_score=True)
    assert train[1] == -log_loss(y, model.fit(X, y).predict_proba(X))
    assert test[1] == -log_loss(y, forest.oob_decision_function_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (catalog.make("ExtraTreesRegressor"), "bootstrap=True"),
        (catalog.make("GradientBoostingRegressor"), "forests or bagging"),
        (catalog.make("QuantileForestRegressor"), "forests or bagging"),
        (make_pipeline(SelectKBest(f_regression, k=1), FOREST), "leak: SelectKBest"),
        (make_pipeline(make_column_transformer((TargetEncoder(), [0])), FOREST), "leak"),
    ],
)
def test_what_has_no_honest_estimate_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        GridSearchCV(model, {}, cv="oob").fit(X, y)


@pytest.mark.parametrize("routing", [False, True])
def test_the_bags_keep_groups_together(routing):
    groups, forest = np.arange(80) // 4, clone(FOREST).set_params(max_depth=2, oob_score=True)
    with config_context(enable_metadata_routing=routing):
        if routing:
            with pytest.raises(TypeError, match="groups"):
                GridSearchCV(FOREST, {}, cv="oob").fit(X, y, groups=groups)
        last = clone(FOREST).set_fit_request(groups=True) if routing else FOREST
        grid = {"randomforestregressor__max_depth": [2, None]}
        search = GridSearchCV(make_pipeline(StandardScaler(), last), grid, cv="oob")
        scores = search.fit(X, y, groups=groups).cv_results_["mean_test_score"]
    forest.fit(StandardScaler().fit_transform(X), y, groups=groups)
    assert scores[0] == pytest.approx(forest.oob_score_)


def test_heavy_rows_and_prying_scorers_are_refused():
    search = GridSearchCV(FOREST, {}, cv="oob")
    with pytest.raises(ValueError, match="biased"):
        search.fit(X, y, sample_weight=np.where(np.arange(80) < 4, 100, 1))
    with pytest.raises(ValueError, match="leak: the scorer"):
        search.set_params(scoring=lambda model, X, y: model.score(X.copy(), y)).fit(X, y)


def test_a_bad_value_fails_alone():
    search = GridSearchCV(FOREST, {"max_depth": [0, 2]}, cv="oob", error_score=-7)
    with pytest.warns(FitFailedWarning):
        scores = search.set_params(scoring=["r2"], refit="r2").fit(X, y).cv_results_["mean_test_r2"]
    assert scores[0] == -7 < scores[1]
