"""One call on a GPU: copy in, launch, wait, copy out. Where an input is on the device, the results stay there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.gpu.schedule import plan_for_gpu
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.frontend.errors import CapacityExceeded, refusal
from ixir.frontend.ir.dtypes import INT64, NDArray
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Extent, bounds, capacity
from ixir.frontend.ir.primitives import Check
from ixir.frontend.ir.strides import dense_strides
from ixir.frontend.memory.device_array import DeviceArray
from ixir.frontend.memory.host import address, overlap
from ixir.runners.cuda.device import Device, DeviceBlock
from ixir.runners.cuda.driver import DriverError
from ixir.runners.cuda.host import HeapBlocks, HostCode
from ixir.runners.cuda.lowering import lower
from ixir.runners.memory import allocator


class GpuExecutable:
    def __init__(self, function: Function, device: Device) -> None:
        self._function, self._device = function, device
        self._grid = grid = plan_for_gpu(function)
        self._sparse = {slot: buffer.bytes for buffer, slot in grid.heap.slots.items() if buffer.is_sparse}
        if self._sparse and not device.can_map_sparsely:
            raise CapacityExceeded(CapacityExceeded.OPEN, 0)
        self._constants = [device.from_host(buffer.data) for buffer in grid.plan.parameters if buffer.data is not None]
        with mlir.fresh_context(), device.current():
            host, kernels, names = lower(grid)
            self._host = HostCode(host, names, device, device.load(kernels, names))

    def __call__(self, inputs: tuple[Any, ...]) -> list[Any]:
        resident = {position: array for position, array in enumerate(inputs) if isinstance(array, DeviceArray)}
        self._require_usable(resident)
        with self._device.current(), ExitStack() as lent:
            try:
                sparse = {k: lent.enter_context(self._device.sparse_block(size)) for k, size in self._sparse.items()}
                return self._run(inputs, HeapBlocks(self._device, sparse), keep_results=bool(resident))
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

    def _run(self, inputs: tuple[Any, ...], heap: HeapBlocks, *, keep_results: bool) -> list[Any]:
        device, grid = self._device, self._grid
        on_host = [position for position, array in enumerate(inputs) if not isinstance(array, DeviceArray)]
        spans = {position: _span(inputs[position]) for position in on_host}
        copies = {position: device.allocate(len(span)) for position, span in spans.items()}
        given = {x.buffer: device.allocate(x.buffer.bytes) for x in grid.plan.results if not x.buffer.length}
        arena = device.allocate(grid.arena.size)
        addresses = []
        for position, array in enumerate(inputs):
            if copy := copies.get(position):
                device.upload(copy.address, spans[position].start, len(spans[position]))
                addresses.append(copy.address)
            else:
                addresses.append(array.span[0] if array.size else arena.address)
        addresses += [*(x.address for x in self._constants), *(x.address for x in (*given.values(), arena))]
        lengths = (int(x.item()) for x, place in zip(inputs, grid.plan.inputs) if place.buffer.holds_size)
        device.driver("cuMemsetD8Async", arena.address, 0, grid.header, device.stream)
        self._host([*addresses, *lengths], heap)

        header = np.empty(grid.header // INT64.itemsize, INT64)
        device.download(address(header), arena.address, header.nbytes)

        def words(buffer: Buffer) -> list[int]:
            return [int(word) for word in header[grid.arena.offsets[buffer] // INT64.itemsize :][: buffer.size]]

        for position in copies.keys() & self._function.written:
            self._copy_back(inputs[position], spans[position], copies[position])
        if status := words(grid.status)[0]:
            check = grid.checks[status - 1]
            assert isinstance(check.op, Check)
            raise check.op.exception(words(grid.plan.report)[: len(check.operands) - 1], check.location)
        results = [given.get(x.buffer) or heap.get(grid.heap.slots[x.buffer]) for x in grid.plan.results]
        return [*self._results(results, (words(count)[0] for count in grid.plan.counts), keep_results)]

    def _copy_back(self, array: NDArray, span: range, copy: DeviceBlock) -> None:
        if array.nbytes == len(span):
            self._device.download(span.start, copy.address, len(span))
            return
        # What lies between the array's elements is someone else's.
        whole = np.empty(len(span), np.uint8)
        self._device.download(address(whole), copy.address, len(span))
        array[...] = np.ndarray(array.shape, array.dtype, whole, address(array) - span.start, array.strides)

    def _results(
        self, blocks: Sequence[DeviceBlock | None], counts: Iterator[int], keep: bool
    ) -> Iterator[NDArray | DeviceArray]:
        """Yield the results, on the device if it is to `keep` them. A scalar always comes to the host.

        One has no block if the arm that writes it has not run.
        """
        function = self._function
        for value, order, place, block in zip(function.results, function.orders, self._grid.plan.results, blocks):
            lengths = tuple(next(counts) if isinstance(dim, Extent) else dim for dim in value.shape)
            room = lengths if place.buffer.length else bounds(value.shape)
            if keep and lengths:
                strides = [stride * value.dtype.itemsize for stride in dense_strides(room, order)]
                block = block or self._device.allocate(capacity(room) * value.dtype.itemsize, may_stay_unused=True)
                yield self._device.array(block, lengths, strides, value.dtype)
                continue
            result = allocator(room, value.dtype, order)()
            if lengths != result.shape:
                result = result[tuple(map(slice, lengths))]
            if block and (span := _span(result)):
                self._device.download(span.start, block.address, len(span))
            yield result


def _span(array: NDArray) -> range:
    """Return the addresses from an array's lowest byte to its highest."""
    return range(*np.lib.array_utils.byte_bounds(array)) if array.size else range(0)
