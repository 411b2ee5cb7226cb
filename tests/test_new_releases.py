"""A release of scikit-learn that drops what only conversion or views need breaks nothing else."""

import subprocess
import sys
from pathlib import Path

HISTOGRAM = "sklearn.ensemble._hist_gradient_boosting"
SCRIPT = f"""
import importlib, pickle, sys
import pytest, sklearn.ensemble, sklearn.inspection, sklearn.tree, sklearn.utils

HIDDEN = [
    ("sklearn.tree._tree", "Tree"),
    ("sklearn.tree._tree", "NODE_DTYPE"),
    ("sklearn.tree._tree", "TREE_LEAF"),
    ("sklearn.tree._tree", "TREE_UNDEFINED"),
    ("sklearn.ensemble._iforest", "_average_path_length"),
    ("{HISTOGRAM}.gradient_boosting", "BaseHistGradientBoosting"),
    ("{HISTOGRAM}.binning", "_BinMapper"),
    ("{HISTOGRAM}.common", "PREDICTOR_RECORD_DTYPE"),
    ("{HISTOGRAM}.predictor", "TreePredictor"),
    (sklearn.utils.estimator_html_repr.__module__, "_VisualBlock"),
]
for module, name in HIDDEN:
    delattr(importlib.import_module(module), name)

from skensemble import *
import skensemble.inspection
from tests.persistence.models import NAMES, answer, fitted, table

X = table()[0]
for name in NAMES:
    save(model := fitted(name), sys.argv[1])
    for copy in (load(sys.argv[1]), pickle.loads(pickle.dumps(model))):
        assert (answer(copy, X) == answer(model, X)).all(), name

tree = DecisionTreeRegressor().fit([[0], [1]], [3, 5])
assert tree.tree_.threshold[0] == 0.5 and "0.50" in export_text(tree)
for model in (tree, HistGradientBoostingRegressor().fit([[0], [1]], [3, 5])):
    with pytest.raises(ImportError, match="which scikit-learn .* does not have"):
        to_sklearn(model)
print(len(NAMES))
"""


def test_fitting_predicting_and_loading_survive_the_loss_of_all_such_names(tmp_path):
    command = [sys.executable, "-c", SCRIPT, str(tmp_path / "model.npz")]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) >= 25
