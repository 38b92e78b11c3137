"""Running on NVIDIA GPUs, and on a simulator of one.

Start with `executable.py`, which makes one call. `lowering.py` takes the kernels to NVVM and `ptx.py` on to PTX, while
`host.py` compiles the launches for the CPU. `device.py` holds a GPU's context, stream and memory, over the C interface
in `driver.py`. `hardware.py` opens NVIDIA's driver, and `simulator/` supplies another.

Lowering needs no GPU:

>>> import ixir as ix
>>> from ixir.dialect_emitters import mlir
>>> from ixir.dialect_emitters.gpu.schedule import schedule
>>> from ixir.dialect_emitters.kernels.planner import plan
>>> from ixir.runners.cuda.lowering import lower
>>> program = ix.trace(lambda x: x.T + x, ix.Spec((64, 64), "float32"))
>>> with mlir.fresh_context():
...     lower(schedule(plan(program._function))).names
['transpose_0']
"""
