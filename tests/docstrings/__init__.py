"""Write the Parameters and Attributes sections of the estimators from `table.toml`.

Run `python -m tests.docstrings` after changing the table or a signature. It rewrites these two
sections of every public class that is declared with `@parameters`. The rest of a class's docstring,
and the docstrings of methods and functions, are written by hand in the source.

The table has one or more entries for each name::

    [[parameters.max_depth]]
    text = "The most splits between the root and a leaf."

    [[parameters.max_depth]]
    of = ["BaseGradientBoosting"]
    text = "The depth of each round's trees."

`of` names classes or their base classes, and without it an entry holds for all. A class gets the
last entry that holds for it.

- To add a parameter, give it an entry with `text`, unless its name has one that fits. Its place and
  default come from the signature, and its type from the constraints unless the entry has `type`,
  which also helps where the line would be too long.
- To add an attribute, give it an entry under `attributes` with `of`, `type` and `text`, or add the
  class to the `of` of an entry. Attributes are listed in the order of the table.
- To add a class, export it from a public module, and give its docstring a summary and the sections
  See Also and Examples. The two written sections go after the summary.
"""
