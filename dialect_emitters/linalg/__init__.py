"""The unfused module of `linalg` on tensors, and the builders that every module of standard dialects shares.

Start with `tensors.py`, which emits one operation for each node, from the same expressions that fusion inlines.
`scalars.py` is the `Machine` of `arith` and `math`, and `structured.py` builds `linalg.generic` and `scf`.

A slice is only the indexing map of a `linalg.generic`:

>>> import ixir as ix
>>> from ixir.dialect_emitters.linalg.tensors import module_text
>>> program = ix.trace(lambda x: x[1::2].copy(), ix.Spec((6,), "float64"))
>>> print(module_text(program._function, locations=False))  # doctest: +ELLIPSIS
#map = affine_map<(d0) -> (d0 * 2 + 1)>
...linalg.generic {indexing_maps = [#map, #map1], ...
"""
