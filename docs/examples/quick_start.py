"""Tune the same pipeline twice: with scikit-learn's random forest, and with skensemble's."""

import time

import sklearn.ensemble
from sklearn.datasets import load_digits
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

import skensemble.ensemble

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
grid = {"forest__max_features": ["sqrt", 0.3], "forest__min_samples_leaf": [1, 3]}

print(f"Grid search on {len(X_train)} handwritten digits: 4 settings, 3 folds, 100 trees each\n")
print(f"{'':14}{'seconds':>8}{'test accuracy':>15}")
for name, library in [("scikit-learn", sklearn.ensemble), ("skensemble", skensemble.ensemble)]:
    forest = library.RandomForestClassifier(random_state=0)
    pipeline = Pipeline([("varying", VarianceThreshold()), ("forest", forest)])

    start = time.perf_counter()
    search = GridSearchCV(pipeline, grid, cv=3).fit(X_train, y_train)
    seconds = time.perf_counter() - start
    print(f"{name:14}{seconds:8.2f}{search.score(X_test, y_test):15.3f}")
