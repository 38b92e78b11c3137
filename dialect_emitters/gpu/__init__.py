"""A plan as kernels of the `gpu` dialect, and the host function that launches them.

Start with `launches.py`, the kinds of launch. `schedule.py` turns a plan's kernels into those, with `reductions.py` and
`scatters.py`. Then `module.py` emits the host, and `bodies.py` what a thread does, with `teams.py` and `tiles.py`.

A *team* of neighbouring threads takes each point of a launch. For the sums of these rows, it is a warp:

>>> import ixir as ix
>>> from ixir.dialect_emitters.gpu.schedule import schedule
>>> from ixir.dialect_emitters.kernels.planner import plan
>>> program = ix.trace(lambda x: x.sum(1), ix.Spec((800, 500), "float32"))
>>> (launch,) = schedule(plan(program._function)).plan.kernels
>>> launch.name, launch.team, launch.blocks, launch.threads
('reduce', 32, 100, 256)
"""
