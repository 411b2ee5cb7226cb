"""The data sets: a folder of CSV files if one is given, and bundled and generated ones."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets

# A target of more distinct numbers than this is a quantity, not a class.
MOST_CLASSES = 26


@dataclass(frozen=True)
class Data:
    """Shuffled rows, of which the first four fifths are for training."""

    X: object
    y: np.ndarray
    is_regression: bool

    @property
    def n_train(self):
        return len(self.y) * 4 // 5

    @property
    def train(self):
        return self.X[: self.n_train], self.y[: self.n_train]

    @property
    def test(self):
        return self.X[self.n_train :], self.y[self.n_train :]

    def head(self, n_rows):
        return replace(self, X=self.X[:n_rows], y=self.y[:n_rows])

    def coded(self):
        """Return the set as a float array, with levels as ordinal codes and gaps filled."""
        if not isinstance(self.X, pd.DataFrame):
            return self
        X = self.X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
        return replace(self, X=np.ascontiguousarray(X.fillna(-1), dtype=np.float64))


def read_csv(path):
    """Read a table whose last column is the target. Text columns become categories."""
    X = pd.read_csv(path).sample(frac=1, random_state=0).reset_index(drop=True)
    y = X.pop(X.columns[-1])
    is_regression = pd.api.types.is_numeric_dtype(y) and y.nunique() > MOST_CLASSES
    X = X.astype({name: "category" for name in X if not pd.api.types.is_numeric_dtype(X[name])})
    labels = y.to_numpy(float) if is_regression else pd.factorize(y, sort=True)[0]
    return Data(X, labels, is_regression)


def classes(n_train, n_features, n_classes=2):
    X, y = datasets.make_classification(
        n_train * 5 // 4,
        n_features,
        n_informative=min(n_features // 2, 20),
        n_classes=n_classes,
        flip_y=0.05,
        random_state=0,
    )
    return Data(np.ascontiguousarray(X), y, False)


def friedman(n_train, n_features):
    X, y = datasets.make_friedman1(n_train * 5 // 4, n_features, noise=1, random_state=0)
    return Data(X, y, True)


def mixed(data):
    """Give a set the columns of a typical table: a third flags, a third of few values."""
    X = data.X.copy()
    X[:, 1::3], X[:, 2::3] = X[:, 1::3] > X[:, 1::3].mean(), (X[:, 2::3] / X.std() * 4).round()
    return replace(data, X=X)


def texts(n_train, n_words, words_a_text):
    """Counts of words that follow Zipf's law; the class goes with some of them."""
    rng, n_rows = np.random.default_rng(0), n_train * 5 // 4
    words = (n_words ** rng.random(n_rows * words_a_text)).astype(np.int32)
    rows = np.arange(n_rows, dtype=np.int32).repeat(words_a_text)
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, words)), shape=(n_rows, n_words))
    score = X.sign() @ (rng.normal(size=n_words) * (rng.random(n_words) < 0.2))
    return Data(X, (score > np.median(score)).astype(int), False)


def word_counts(n_train, n_features, density):
    rng = np.random.default_rng(0)
    shape = n_train * 5 // 4, n_features
    X = sparse.csr_matrix(sparse.random_array(shape, density=density, rng=rng, dtype=np.float32))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    score = X @ rng.normal(size=n_features)
    return Data(X, (score > np.median(score)).astype(int), False)


def _bundled(loader, is_regression=False):
    X, y = loader(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return Data(X[order], y[order], is_regression)


GENERATED = {
    "classes 100k x 28": lambda: classes(100_000, 28),
    "10 classes 20k x 40": lambda: classes(20_000, 40, 10),
    "wide 2k x 500": lambda: classes(2000, 500),
    "friedman 30k x 10": lambda: friedman(30_000, 10),
}
BUNDLED = {
    "wine": lambda: _bundled(datasets.load_wine),
    "wisconsin": lambda: _bundled(datasets.load_breast_cancer),
    "digits": lambda: _bundled(datasets.load_digits),
    "progression": lambda: _bundled(datasets.load_diabetes, True),
}


def catalogue(folder):
    """Return a loader for each set, by name."""
    paths = sorted(Path(folder).glob("*.csv*")) if folder else []
    files = {path.name.split(".")[0]: (lambda path=path: read_csv(path)) for path in paths}
    return {name: cache(load) for name, load in ((files or BUNDLED) | GENERATED).items()}
