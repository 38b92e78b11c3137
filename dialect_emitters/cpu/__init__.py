"""A plan as the module that `jit` runs on a CPU: first its schedule, and then its code.

Start with `schedule.py`, the list of stages. Each edits a `CpuPlan` (`plan.py`), takes its sizes from `thresholds.py`
and leaves its reasons for `explain.py`. No stage needs MLIR. Then `module.py` emits `@main`, `functions.py` a function
for each distinct kernel, and `kernel_bodies.py`, `blas.py` and `sorting.py` their bodies, with loops from `nests.py`.

A long sum has one result, so it is split for the threads:

>>> import ixir as ix
>>> from ixir.dialect_emitters.cpu.schedule import schedule
>>> from ixir.dialect_emitters.kernels.planner import plan
>>> scheduled = schedule(plan(ix.trace(lambda x: x.sum(), ix.Spec((10**6,), "int64"))._function))
>>> for kernel in scheduled.kernels:
...     print(*scheduled.reasons[kernel])  # doctest: +ELLIPSIS
threaded: about ... operations in 122 tasks
split: too few results for threads, so it combines 122 partial ones
"""
