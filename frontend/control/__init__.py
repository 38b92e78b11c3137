"""Staging control flow: turning Python's `if`, `for` and `while` into branches and loops of the graph.

Each body is traced into a *region* (`regions.py`), and its variables pass in and out as the slots of a *state spec*
(`state_spec.py`, `state_variants.py`). Start at `branches.py`. Then read `loops.py`, which decides whether a loop
unrolls, and `loop_fixpoint.py`, which finds what it carries. The `list_*.py` files serve lists of dynamic length.

>>> __name__ = "__main__"  # only the user's code is mirrored
>>> import numpy as np, ixir as ix
>>> def sum_of_positives(x):
...     total = 0
...     for item in x:
...         if item > 0:
...             total += item
...     return total
>>> "the loop stays a loop" in ix.trace(sum_of_positives, np.ones(100)).explain()
True
>>> compiled = ix.jit(sum_of_positives)  # `total` has two variants, so the loop carries a tag too
>>> compiled(np.ones(100)), compiled(-np.ones(100)), compiled.cache_info().misses
(np.float64(100.0), 0, 1)
"""
