"""Tune the same pipeline twice: with scikit-learn's forest and search, and with skensemble's."""

import time

import sklearn.ensemble
import sklearn.model_selection
from sklearn.datasets import load_digits
from sklearn.feature_selection import VarianceThreshold
from sklearn.pipeline import Pipeline

import skensemble.ensemble
import skensemble.model_selection

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = sklearn.model_selection.train_test_split(X, y, random_state=0)
grid = {
    "forest__n_estimators": [10, 20, 40],
    "forest__max_depth": [5, 10, None],
    "forest__min_samples_split": [2, 5, 10],
}

print(f"Grid search on {len(X_train)} handwritten digits: 27 forests, 3 folds\n")
print(f"{'':14}{'seconds':>8}{'test accuracy':>15}")
for name, library in [("scikit-learn", sklearn), ("skensemble", skensemble)]:
    forest = library.ensemble.RandomForestClassifier(random_state=0)
    pipeline = Pipeline([("varying", VarianceThreshold()), ("forest", forest)])

    start = time.perf_counter()
    search = library.model_selection.GridSearchCV(pipeline, grid, cv=3).fit(X_train, y_train)
    seconds = time.perf_counter() - start
    print(f"{name:14}{seconds:8.2f}{search.score(X_test, y_test):15.3f}")
