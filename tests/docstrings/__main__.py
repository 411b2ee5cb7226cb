import inspect

from tests.docstrings.public import estimators
from tests.docstrings.write import docstring, rewrite

for cls in estimators():
    if inspect.getdoc(cls) != docstring(cls):
        rewrite(cls)
        print(f"Rewrote the docstring of {cls.__name__}.")
