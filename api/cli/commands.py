"""The parser of the command line, the commands, and their exit codes."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from enum import IntEnum
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ixir.cli.arguments import Call, UsageError, parse_arguments, parse_call
from ixir.files import replacing
from ixir.frontend.capture.request import signature_of
from ixir.frontend.errors import Cited, CompilerError, raised_at
from ixir.frontend.provenance import entry_point
from ixir.jitted import Jitted
from ixir.leaves import named_leaves
from ixir.loading import load
from ixir.program import ArgumentMismatch, Program, trace
from ixir.runners import DEVICES, DIALECTS, Target
from ixir.version import __version__


class Exit(IntEnum):
    OK = 0
    FAILED = 1  # the function raised or was refused, or a device is missing
    USAGE = 2
    BUG = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


@entry_point
def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as on stderr, for a name that the encoding lacks
    try:
        options = _parse(argv)
        status: Exit = options.command(options) or Exit.OK
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # Python flushes once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.BROKEN_PIPE
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except Exception as error:
        print(f"ixir: {_describe(error)}", file=sys.stderr)
        return {UsageError: Exit.USAGE, CompilerError: Exit.BUG}.get(type(error), Exit.FAILED)


def _describe(error: Exception) -> str:
    message = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    location = raised_at(error)
    is_cited = isinstance(error, UsageError | CompilerError) or any(isinstance(item, Cited) for item in error.args)
    return message if is_cited or location is None else location.cite(message)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    # An ARG may follow an option, or be a number such as -1e-3, and argparse leaves both over.
    options, rest = parser.parse_known_args(argv)
    rest = [word for word in rest if word != "--"]
    for word in rest:
        if "arguments" not in options or re.match(r"-[-A-Za-z].*", word):
            parser.error(f"unrecognised argument: {word}")
    if rest:
        options.arguments += rest
    return options


def _parser() -> _Parser:
    parser = _Parser(
        prog="ixir",
        description="Compile NumPy code through MLIR.",
        epilog="Exit codes: 0 success, 1 the function failed or was refused, 2 a wrong command line, 3 a bug in ixir.",
    )
    parser.add_argument("--version", action="version", version=f"ixir {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    made = {}
    for command in (_demo, _emit, _explain, _run, _doctor):
        name, about = command.__name__.lstrip("_"), command.__doc__ or ""
        made[name] = commands.add_parser(name, help=about, description=about)
        made[name].set_defaults(command=command)
    for name in ("emit", "explain", "run"):
        kinds = "a .npy file or a Python literal" + ("" if name == "run" else ", or a type such as 'f32[4,8]'")
        what = "a Python file and a function in it" + (name == "run") * ", or a module: a .mlir or .mlirbc file"
        made[name].add_argument("function", metavar="FILE.py:FUNC" + (name == "run") * "|MODULE", help=what)
        made[name].add_argument("arguments", metavar="ARG", nargs="*", default=[], help=f"{kinds}; NAME=ARG by keyword")
    emit, run = made["emit"], made["run"]
    emit.add_argument("--dialect", choices=[*DIALECTS, "graph", "ptx"], help="default: linalg")
    emit.add_argument("-o", "--output", metavar="FILE", help="write to a file; a .mlirbc is a StableHLO artifact")
    emit.add_argument("--no-checks", dest="checks", action="store_false", help="leave out the checks and the status")
    emit.add_argument("--fuse", action="store_true", help="the fused kernels that jit runs")
    emit.add_argument("--locations", action="store_true", help="add each operation's source line")
    run.add_argument("-o", "--output", metavar="OUT.npz", help="save the results and the written arguments")
    run.add_argument("--dialect", choices=DIALECTS, help="default: the device's own")
    run.add_argument("--device", choices=DEVICES, help="default: the function's own if it is jitted, else cpu")
    run.add_argument("--no-signature", dest="signature", action="store_false", help="call a module's @main as it is")
    return parser


def _trace(options: argparse.Namespace, *, allow_types: bool = True) -> tuple[Call, Program]:
    # What the user's file prints must not end up in the module that is piped on.
    with redirect_stdout(sys.stderr):
        call = parse_call(options.function, options.arguments, allow_types=allow_types)
        return call, trace(call.function, *call.args, **call.kwargs)


def _demo(options: argparse.Namespace) -> None:
    """Compile a small function, show each step, and check it against NumPy."""
    from ixir.cli import demo

    demo.run()


def _emit(options: argparse.Namespace) -> None:
    """Print or save a function's MLIR."""
    is_artifact = (options.output or "").lower().endswith(".mlirbc")
    dialect = options.dialect or ("stablehlo" if is_artifact else "linalg")
    if is_artifact and (dialect != "stablehlo" or options.locations):
        raise UsageError("a .mlirbc file is a StableHLO artifact: for another dialect or --locations, write a .mlir")
    if not options.checks and (dialect not in DIALECTS or (options.fuse and dialect == "linalg")):
        raise UsageError("--no-checks is for modules on tensors: linalg without --fuse, or stablehlo")
    _, program = _trace(options)
    if is_artifact:
        with _writing(options.output):
            return program.save(options.output, checks=options.checks)
    if dialect in DIALECTS:
        text = program.mlir(dialect, fuse=options.fuse, locations=options.locations, checks=options.checks)
    else:
        text = program.ptx() if dialect == "ptx" else str(program)
    if options.output in (None, "-"):
        return print(text.rstrip("\n"))
    with _writing(options.output), replacing(options.output) as file:
        file.write(text.rstrip("\n").encode() + b"\n")


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _explain(options: argparse.Namespace) -> None:
    """Print a function's kernels and buffers."""
    print(_trace(options)[1].explain())


def _run(options: argparse.Namespace) -> None:
    """Compile and run a function or a module, and print or save what it gives."""
    is_module = options.function.lower().endswith((".mlir", ".mlirbc"))
    result, written = _run_module(options) if is_module else _run_function(options)
    outputs = [*((name, leaf) for name, leaf in named_leaves(result, "result") if leaf is not None), *written.items()]
    if options.output:
        _save(options.output, outputs)
    else:
        for name, leaf in outputs:
            print(f"{name} = " + repr(leaf).replace("\n", "\n" + " " * (len(name) + 3)))


def _run_module(options: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    from ixir.dialect_emitters.importer.reading import ModuleError

    if options.dialect:
        raise UsageError("a module has its dialect already, so it takes no --dialect")
    args, kwargs = parse_arguments(options.arguments, allow_types=False)
    try:
        loaded = load(Path(options.function), device=options.device or "cpu", signature=options.signature)
    except OSError as error:
        raise UsageError(f"cannot read {options.function}: {error.strerror}") from None
    except ModuleError as error:
        raise UsageError(str(error)) from None
    try:
        return loaded.call(tuple(args), kwargs)
    except ArgumentMismatch as error:
        raise UsageError(str(error)) from None


def _run_function(options: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    """Return the result, and the arguments that were written to."""
    if not options.signature:
        raise UsageError("--no-signature is for a module, and not for a function")
    call, program = _trace(options, allow_types=False)
    if isinstance(call.function, Jitted) and not (options.dialect or options.device):
        dialect, device = call.function.target
    else:
        try:
            dialect, device = Target.of(options.dialect, options.device or "cpu")
        except ValueError as error:
            raise UsageError(str(error)) from None
    result = program.compile(dialect=dialect, device=device)(*call.args, **call.kwargs)
    given = signature_of(call.function).bind(*call.args, **call.kwargs).arguments if program.writes else {}
    leaves = (leaf for name, argument in given.items() for leaf in named_leaves(argument, name))
    return result, {name: leaf for name, leaf in leaves if name in program.writes}


def _save(path: str, outputs: list[tuple[str, Any]]) -> None:
    """Write an .npz archive. `np.savez` will not do, since it cannot take an array named `file`."""
    arrays: dict[str, Any] = {}
    for name, leaf in outputs:
        key = f"argument {name}" if name in arrays else name  # an argument may be called `result`
        array = arrays[key] = np.asarray(leaf)
        if array.dtype.hasobject:
            raise TypeError(f"cannot save {name} without pickling it: its type is {type(leaf).__name__}")
    with _writing(path), replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _doctor(options: argparse.Namespace) -> Exit:
    """Report versions, threads, and why each device is or is not usable."""
    from ixir.cli import doctor

    return Exit.OK if doctor.run() else Exit.FAILED
