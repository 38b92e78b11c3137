"""The former names of modules whose functions and classes a released version has put into pickles."""

from __future__ import annotations

import importlib
import sys

_PRIMITIVES = ("checks", "collective", "control", "elementwise", "indexing", "movement", "reduction", "sources")
# Within `ixir.frontend`. A pullback's pickle holds its graph.
_MOVED = {
    "operations": "numpy.extensions",
    "mirror.outlines": "memory.spec",
    "transforms.gradients": "transforms.grad",
    "transforms.mapping": "transforms.vmap",
    "graph": "ir.graph",
    "control.raising": "control.deferred_errors",
    "primitives": "ir.primitives",
    "primitives.schema": "ir.schema",
    **{f"primitives.{name}": f"ir.primitives.{name}" for name in _PRIMITIVES},
}


def keep_former_names() -> None:
    """Register each moved module under its former name, which is where `pickle` looks."""
    for former, present in _MOVED.items():
        sys.modules[f"ixir.frontend.{former}"] = importlib.import_module(f"ixir.frontend.{present}")
