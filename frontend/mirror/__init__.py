"""The mirror: a copy of the Python state that a traced function reaches, and the guards that keep it fresh.

The function runs on *twins* of its globals, closures and objects, which are made as it reaches them. Each read leaves
a *guard*, and each change becomes a *mutation* that every call replays. Start at `mirror.py`, which picks the twin for
each kind of object, and then read `guards.py`. `inputs.py` makes the graph's inputs, and `reconstruct.py` the results.

>>> __name__ = "__main__"  # only the user's code is mirrored
>>> from ixir.frontend.capture.driver import Request, TraceMemory, trace
>>> def record(state, loss):
...     if state["mode"] == "train":
...         state["losses"].append(loss)
>>> state = {"mode": "train", "losses": []}
>>> traced, _ = trace(Request(record, [state, 0.5]), TraceMemory())
>>> state["losses"], len(traced.mutations)  # the twin got the item, and each call will append one to the real list
([], 1)
>>> traced.bind([{"mode": "test", "losses": []}, 0.5])  # the guard that fails
"state['mode']"
"""
