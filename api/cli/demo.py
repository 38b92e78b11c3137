"""`ixir demo`: one function's way from NumPy through MLIR to native code."""

from __future__ import annotations

import inspect
import re
import time
import timeit
from functools import partial

import numpy as np

from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.provenance import count_as_users
from ixir.jitted import jit
from ixir.program import trace
from ixir.testing import assert_matches_numpy

count_as_users(__name__)


def blend(table: NDArray, rows: NDArray) -> NDArray:
    picked = table[rows, ::2]
    return np.where(picked > 0, picked, picked[:, ::-1] / 2)


def run() -> None:
    """Show each step. Raises `AssertionError` unless the compiled result is NumPy's."""
    random = np.random.default_rng(0)
    table = random.standard_normal((4096, 256), np.float32)
    rows = random.integers(0, len(table), 8192)
    program = trace(blend, table, rows)
    _section("The function", inspect.getsource(blend))
    _section("Its graph", str(program))
    _section("Its MLIR: the operations that carry ixir.index", _excerpt(program.mlir()))
    _section("Its kernels after fusion", program.explain())

    compiled = jit(blend)
    start = time.perf_counter()
    result = compiled(table, rows)
    first_call = time.perf_counter() - start
    assert_matches_numpy(compiled, table, rows, rtol=0, atol=0)
    _section("Its result", f"{result.dtype}{list(result.shape)}, equal to NumPy's bit for bit")

    plain, ours = (min(timeit.repeat(partial(f, table, rows), number=1, repeat=20)) for f in (blend, compiled))
    _section(
        "Time for a call, the best of 20",
        f"NumPy {plain * 1e3:7.2f} ms\n"
        f"ixir  {ours * 1e3:7.2f} ms  ({plain / ours:.1f} times NumPy's speed; the first call took {first_call:.2f} s)",
    )


def _excerpt(mlir: str) -> str:
    """Return the entry point and its indexing operations, without their bodies, affine maps and empty lists."""
    lines = [line.strip() for line in mlir.splitlines()]
    shown = [line for line in lines if line.startswith("func.func @main")]
    for line in lines:
        if match := re.match(r"(.*) attrs = +\{ixir\.index = \{(.*?)\}", line):
            operation = re.sub(r"\{.*\}", "...", match[1])
            fields = re.findall(r"\w+ = array<i64: .*?>", match[2])
            shown += ["  ...", f"  {operation} attrs = {{ixir.index = {{", f"    {', '.join(fields)}}}}}"]
    return "\n".join([*shown, "  ...", "}", f"`ixir emit` prints a whole module. This one has {len(lines)} lines."])


def _section(title: str, body: str) -> None:
    print(f"== {title} ==\n{body.rstrip()}\n", flush=True)
