"""Find the leaves that rows reach in many trees at once.

A *lane* is a row in a tree. `walk` moves lanes down node by node and serves any input. Where they
are cheaper, `Predictor` takes `masks` for small trees, `ranked` for many rows in large trees, and
`row_sets` or `chains` for sparse rows. All give the same leaves.
"""
