"""A finished trace, and how a later call uses it."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from ixir.frontend.capture.effects import Sessions
from ixir.frontend.errors import CapacityExceeded, Undone
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Executable, Function
from ixir.frontend.memory.host import Group
from ixir.frontend.mirror.guards import Bind
from ixir.frontend.mirror.outputs import CallOutputs, MutationReplay, Recipe
from ixir.frontend.tracing.length_history import Length

# Picks some of a call's objects by their registers.
Picker: TypeAlias = Callable[[list[Any]], tuple[Any, ...]]


@dataclass(eq=False, slots=True)
class Traced:
    """A function's graph, with all that ties it to the Python objects of a call.

    A call whose arguments pass `bind` gets its objects from it. `call` on those then does all that the function would:
    its writes, its changes to Python objects, and its result or its exception.
    """

    function: Function
    exported: Function  # the same, with the value of each returned array as a result, even that of a view
    bind: Bind
    argument_count: int
    inputs: Picker  # the program's
    copies: list[tuple[int, int]]  # for each written input that is a copy, its register and that of the caller's array
    epilogue: list[Callable[[list[Any]], None]]  # what ends each call, given its objects, even after a failure
    saved: tuple[int, ...]  # written inputs whose old contents a failure needs
    arrays: Picker  # all the arrays on the host that the function reaches
    overlaps: tuple[Group, ...]
    result: Recipe
    # Where the call only returns outputs as they are, or None, the same as `result`, straight from the outputs.
    plain_result: Callable[[list[NDArray]], Any] | None
    mutations: list[MutationReplay]
    # After a failed check, makes the changes to Python objects that came before it. It gets the
    # arguments, and by name the old contents of each written input, or None where they are gone.
    recover: Callable[[Sequence[Any], dict[str, NDArray | None]], None]
    recoverable: Container[type]  # the checks' exceptions that need it
    undone: Container[type]  # the exceptions after which the call has done nothing, and may be made again
    # An exception that tracing met. The graph holds what came before it.
    failure: BaseException | None
    notes: list[str]
    argument_types: list[str]
    specialised_on: dict[str, Any]
    arguments_overlap: bool
    free_lengths: list[Length]
    sessions: Sessions | None = field(init=False)  # if the graph has effects
    # The same as `plain_result`, if nothing else stands around the executable, even after a failure.
    direct_result: Callable[[list[NDArray]], Any] | None = field(init=False)

    def __post_init__(self) -> None:
        graph = self.function.graph
        self.sessions = Sessions(graph, [self.undone, self.recoverable]) if graph.has_effects else None
        undoes = self.saved or self.recoverable or self.undone != {CapacityExceeded}
        self.direct_result = None if undoes or self.sessions or self.copies or self.epilogue else self.plain_result

    def call(self, executable: Executable, objects: list[Any], has_session: bool = False) -> Any:
        """Run the compiled program on a call's objects, replay the mutations, and build the result."""
        if self.sessions is not None and not has_session:
            return self.sessions.run(partial(self.call, executable, objects, True), objects)
        inputs = self.inputs(objects)
        saved = {position: inputs[position].copy() for position in self.saved} if self.saved else {}
        try:
            outputs = executable(inputs)
        except BaseException as error:
            if type(error) in self.undone:
                for position, before in saved.items():
                    inputs[position][...] = before
                if isinstance(error, CapacityExceeded):
                    raise
                raise Undone(error) from None
            try:
                if type(error) in self.recoverable:
                    names = {position: self.function.inputs[position].name for position in self.function.written}
                    self.recover(objects[: self.argument_count], {names[k]: saved.get(k) for k in names})
            finally:
                self._finish(objects)
            raise
        if self.copies or self.epilogue:
            self._finish(objects)
        if self.plain_result is not None:
            return self.plain_result(outputs)
        call = CallOutputs(outputs, objects)
        for replay in self.mutations:
            replay(call)
        if self.failure is not None:
            raise self.failure
        return self.result(call)

    def _finish(self, objects: list[Any]) -> None:
        for copy, real in self.copies:
            objects[real][...] = objects[copy]
        for finish in self.epilogue:
            finish(objects)
