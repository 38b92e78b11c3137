"""The back end for StableHLO on one of XLA's devices."""

from __future__ import annotations

from functools import partial

from ixir.dialect_emitters.stablehlo import artifact, prepare
from ixir.frontend.ir.function import Executable, Function
from ixir.frontend.ir.passes.checkify import StaticFunction
from ixir.runners.tensor_executable import Run, TensorExecutable
from ixir.runners.xla import client


def build(function: Function, fuse: bool) -> Executable:
    """Compile a function. XLA does its own fusing, whatever `fuse` says."""
    return TensorExecutable(function, partial(_compile, function), prepare)


def _compile(function: Function, static: StaticFunction) -> Run:
    loaded = client.Loaded(artifact.serialize(function, static), [client.default_device()])
    return lambda inputs: loaded([inputs])[0]
