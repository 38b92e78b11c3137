"""One call on a GPU: copy in, launch, wait, copy out. Where an input is on the device, the results stay there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.gpu.schedule import schedule
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.planner import plan
from ixir.dialect_emitters.kernels.steps import Place
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import INT64, NDArray
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Extent, bounds
from ixir.frontend.ir.passes.decompositions import with_own_singular_values
from ixir.frontend.ir.primitives import Check
from ixir.frontend.memory.device_array import DeviceArray
from ixir.frontend.memory.host import address, overlap
from ixir.runners.cuda.device import Device, DeviceBlock
from ixir.runners.cuda.driver import DriverError
from ixir.runners.cuda.host import HostCode
from ixir.runners.cuda.lowering import lower
from ixir.runners.memory import allocator


class GpuExecutable:
    def __init__(self, function: Function, device: Device) -> None:
        self._function, self._device = function, device
        self._grid = grid = schedule(plan(with_own_singular_values(function)))
        results = zip(function.results, function.orders)
        self._allocators = [allocator(bounds(result.shape), result.dtype, order) for result, order in results]
        self._constants = [device.from_host(buffer.data) for buffer in grid.plan.parameters if buffer.data is not None]
        with mlir.fresh_context(), device.current():
            host, kernels, names = lower(grid)
            self._host = HostCode(host, names, device, device.load(kernels, names))

    def __call__(self, inputs: tuple[Any, ...]) -> list[Any]:
        resident = {position: array for position, array in enumerate(inputs) if isinstance(array, DeviceArray)}
        self._require_usable(resident)
        with self._device.current():
            try:
                return self._run(inputs, keep_results=bool(resident))
            except BaseException:
                with suppress(DriverError):  # the caller may free its arrays as soon as this returns
                    self._device.synchronize()
                raise

    def _require_usable(self, resident: dict[int, DeviceArray]) -> None:
        names = [given.name for given in self._function.inputs]
        for position, array in resident.items():
            if array.gpu() is not self._device and array.size:
                raise ValueError(f"`{names[position]}` is not in the memory of the device {self._device.name!r}")
            for other in resident if position in self._function.written else ():
                if other != position and array.overlaps(resident[other], overlap):
                    construct = f"a write to `{names[position]}`, a device array that overlaps `{names[other]}`"
                    raise refusal(construct, "Pass the array that they share, and take the views inside.")

    def _run(self, inputs: tuple[Any, ...], *, keep_results: bool) -> list[Any]:
        device, grid, places = self._device, self._grid, self._grid.plan.inputs
        on_host = [position for position, array in enumerate(inputs) if not isinstance(array, DeviceArray)]
        copies = {position: device.allocate(places[position].buffer.bytes) for position in on_host}
        results = [device.allocate(place.buffer.bytes) for place in grid.plan.results]
        arena = device.allocate(grid.arena.size)
        addresses = []
        for position, (array, place) in enumerate(zip(inputs, places)):
            if copy := copies.get(position):
                device.upload(copy.address, _start(array, place), place.buffer.bytes)
                addresses.append(copy.address)
            else:
                addresses.append(array.span[0] if array.size else arena.address)
        device.driver("cuMemsetD8Async", arena.address, 0, grid.header, device.stream)
        self._host([*addresses, *(x.address for x in self._constants), *(x.address for x in (*results, arena))])

        header = np.empty(grid.header // INT64.itemsize, INT64)
        device.download(address(header), arena.address, header.nbytes)

        def words(buffer: Buffer) -> list[int]:
            return [int(word) for word in header[grid.arena.offsets[buffer] // INT64.itemsize :][: buffer.size]]

        for position in copies.keys() & self._function.written:
            self._copy_back(inputs[position], places[position], copies[position])
        if status := words(grid.status)[0]:
            check = grid.checks[status - 1]
            assert isinstance(check.op, Check)
            raise check.op.exception(words(grid.plan.report)[: len(check.operands) - 1], check.location)
        return [*self._results(results, (words(count)[0] for count in grid.plan.counts), keep_results)]

    def _copy_back(self, array: NDArray, place: Place, copy: DeviceBlock) -> None:
        if array.size == place.buffer.size:
            self._device.download(_start(array, place), copy.address, place.buffer.bytes)
            return
        # What lies between the array's elements is someone else's.
        span = np.empty(place.buffer.size, array.dtype)
        self._device.download(address(span), copy.address, span.nbytes)
        array[...] = np.ndarray(array.shape, array.dtype, span, place.first * array.itemsize, _strides(place))

    def _results(
        self, blocks: Sequence[DeviceBlock], counts: Iterator[int], keep: bool
    ) -> Iterator[NDArray | DeviceArray]:
        """Yield the results, on the device if it is to `keep` them. A scalar always comes to the host."""
        for value, place, allocate, block in zip(
            self._function.results, self._grid.plan.results, self._allocators, blocks
        ):
            lengths = tuple(next(counts) if isinstance(dim, Extent) else dim for dim in value.shape)
            if keep and lengths:
                yield self._device.array(block, lengths, _strides(place), value.dtype)
                continue
            result = allocate()
            if lengths != result.shape:
                result = result[tuple(map(slice, lengths))]
            if result.size:
                first, end = np.lib.array_utils.byte_bounds(result)
                self._device.download(first, block.address, end - first)
            yield result


def _start(array: NDArray, place: Place) -> int:
    """Return the lowest address of an input."""
    return address(array) - place.first * array.itemsize


def _strides(place: Place) -> list[int]:
    return [stride * place.buffer.dtype.itemsize for stride in place.widest_strides]
