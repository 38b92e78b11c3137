"""Running a function as replicas, one on each device, in one process or several."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters.stablehlo import artifact, prepare
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.passes.checkify import StaticFunction, make_payload_function
from ixir.runners.diagnostics import DeviceError
from ixir.runners.tensor_executable import packed
from ixir.runners.xla import client
from ixir.runners.xla.client import Device, process_count

__all__ = ["Replicated", "process_count"]


class Replicated:
    """Each process runs an equal share of the replicas, the first process the first share."""

    def __init__(self, function: Function, replicas: int) -> None:
        self._function, self._devices = function, _devices(replicas)
        self.static = prepare(function, replicas)
        self._loaded = self._load(self.static)

    def __call__(self, inputs: Sequence[Sequence[NDArray]]) -> list[list[NDArray]]:
        """Return `@main`'s outputs for each of this process's replicas, from its inputs. All give one status."""
        return self._loaded(_packed(inputs))

    def error(self, status: int, inputs: Sequence[Sequence[NDArray]]) -> BaseException:
        """Return the exception for inputs that gave this status, on whichever replica. Every process must ask."""
        check, location = self.static.checks[status - 1]
        *details, _ = self._load(make_payload_function(self._function, status, len(self._devices)))(_packed(inputs))[0]
        return check.exception([*map(int, details)], location)

    def _load(self, static: StaticFunction) -> client.Loaded:
        return client.Loaded(artifact.serialize(self._function, static), self._devices)


def _packed(inputs: Sequence[Sequence[NDArray]]) -> list[list[NDArray]]:
    return [[*map(packed, arrays)] for arrays in inputs]


def _devices(replicas: int) -> list[Device]:
    by_process: dict[int, list[Device]] = {}
    for device in sorted(client.devices(), key=lambda device: device.process_index):
        by_process.setdefault(device.process_index, []).append(device)
    share, fewest = replicas // len(by_process), min(map(len, by_process.values()))
    if share > fewest:
        where = " in each process" if len(by_process) > 1 else ""
        raise DeviceError(
            f'pmap on "xla" needs {share} devices{where}, one for each replica, and XLA has {fewest}. To divide a CPU, '
            f"set XLA_FLAGS=--xla_force_host_platform_device_count={share} before JAX starts."
        )
    return [device for devices in by_process.values() for device in devices[:share]]
