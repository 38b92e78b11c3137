"""XLA's PJRT client, which jaxlib brings. This is the only module that imports JAX."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ixir.dialect_emitters import headroom
from ixir.frontend import signals
from ixir.frontend.ir.dtypes import NDArray
from ixir.runners.diagnostics import DeviceError

# XLA's threads need most of this, and it ends the process if they cannot start.
if "jax" not in sys.modules:
    headroom.require(1280 << 20, "load XLA")
try:
    with signals.held():
        import jax
        from jax.extend import backend
except ImportError as error:
    raise DeviceError(f'device="xla" needs JAX. Install it with: pip install "ixir[xla]" ({error})') from error

Device: TypeAlias = Any

# XLA would otherwise drop a cast to a narrower float and back.
_OPTIONS = {"xla_allow_excess_precision": False}


def devices() -> list[Device]:
    """Return the devices of every process, on JAX's default platform."""
    try:
        with signals.held():  # the first call starts the client
            return list(jax.devices())
    except RuntimeError as error:
        raise DeviceError(f"XLA has no device: {error}") from error


def default_device() -> Device:
    devices()
    return backend.get_default_device()


def process_count() -> int:
    return len({device.process_index for device in devices()})


class Loaded:
    """A StableHLO module, as text or as a portable artifact, with one replica on each device."""

    def __init__(self, module: str | bytes, replicas: Sequence[Device]) -> None:
        client, count = replicas[0].client, len(replicas)
        options = backend.get_compile_options(count, 1, [[device.id] for device in replicas], _OPTIONS)
        options.executable_build_options.use_spmd_partitioning = False
        self._executable = client.compile_and_load(module, replicas, options)
        self._local = [device for device in replicas if device.process_index == client.process_index()]
        self._sharding = jax.sharding.NamedSharding(
            jax.sharding.Mesh(replicas, "replica"), jax.sharding.PartitionSpec()
        )

    def __call__(self, inputs: Sequence[Sequence[NDArray]]) -> list[list[NDArray]]:
        """Return the outputs of each of this process's replicas, from its inputs."""
        try:
            with jax.enable_x64(True):
                arguments = [self._placed(parts) for parts in zip(*inputs)]
                outputs = self._executable.execute_sharded(arguments).disassemble_into_single_device_arrays()
                return [[*map(np.asarray, parts)] for parts in zip(*outputs)]
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
                raise MemoryError(str(error)) from None
            raise

    def _placed(self, parts: Sequence[NDArray]) -> Any:
        """Return an array that JAX takes to be the same on every device, though each holds its own."""
        buffers = [jax.device_put(part, device) for part, device in zip(parts, self._local)]
        return jax.make_array_from_single_device_arrays(parts[0].shape, self._sharding, buffers)
