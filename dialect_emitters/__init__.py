"""From the graph to kernels and to MLIR. Nothing here runs a program, or sees a tracer.

`kernels/` fuses a graph into a plan of loop nests, which `cpu/` and `gpu/` each schedule and emit. `linalg/` and
`stablehlo/` emit a module on tensors with no fusion. All four share the element rules of `arithmetic/`.
`mlir.py` is the only door to the bindings, and `dumps.py` keeps each stage's text for `IXIR_DUMP`.

Each module is built in a context of its own:

>>> from ixir.dialect_emitters import mlir
>>> with mlir.fresh_context():
...     module = mlir.ir.Module.create()
...     with mlir.ir.InsertionPoint(module.body):
...         _ = mlir.index_constant(7)
...     print(mlir.text(module).strip())
module {
  %c7 = arith.constant 7 : index
}
"""
