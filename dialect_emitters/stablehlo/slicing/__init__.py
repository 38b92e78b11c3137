"""Turning each access whose positions are a formula into slices, so that only index arrays need a `gather`.

Start with `preparation.py`, the pass. `formulas.py` reads an access's positions as formulas. `routes.py` and
`strides.py` find its *route*: the slices, pads, reshapes and joins that read it. `writes.py` takes a route backwards,
and `assembly.py` sees when writes add up to one `concatenate` or `pad`.

The traced graph reads a diagonal with two index arrays. Its route is a strided slice of the flat array:

>>> import ixir as ix
>>> from ixir.dialect_emitters.stablehlo.slicing.preparation import prepare
>>> program = ix.trace(lambda x: x.diagonal().copy(), ix.Spec((4, 4), "float32"))
>>> [node.op.schema.slices for node in prepare(program._function).graph.nodes if node.op.name == "index"]
[(Slice(axis=0, start=0, stop=16, step=5),)]
"""
