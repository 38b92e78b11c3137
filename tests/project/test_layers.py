"""A folder imports only those before it, whether at the top of a file, in a function, or for a type checker."""

import ast
import doctest
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GRAPH = """frontend frontend/ir frontend/ir/primitives frontend/ir/passes frontend/ir/autodiff frontend/ir/batching
    frontend/memory""".split()  # noqa: SIM905
TRACER = """frontend/tracing frontend/numpy frontend/transforms frontend/mirror frontend/control frontend/pybuiltins
    frontend/random frontend/rewriting frontend/capture frontend/fallback""".split()  # noqa: SIM905
BACK_ENDS = """dialect_emitters dialect_emitters/arithmetic dialect_emitters/kernels dialect_emitters/linalg
    dialect_emitters/cpu dialect_emitters/gpu dialect_emitters/stablehlo/slicing dialect_emitters/stablehlo
    dialect_emitters/importer runners runners/llvm runners/cpu/blas runners/cpu runners/cpu/stablehlo runners/cuda
    runners/cuda/simulator runners/xla""".split()  # noqa: SIM905
API = ["api/display", "api", "api/loading", "api/testing", "api/cli"]
ORDER = [*GRAPH, *TRACER, *BACK_ENDS, *API]
# These two only gather what the folders offer, so they come last and nothing else imports them.
LAST = {"ixir": "api/__init__.py", "ixir.__main__": "api/__main__.py"}


def module_name(file):
    parts = file.relative_to(ROOT).with_suffix("").parts
    return ".".join(["ixir", *parts[parts[0] == "api" :]]).removesuffix(".__init__")


FILES = [file for top in ("api", "frontend", "dialect_emitters", "runners") for file in (ROOT / top).rglob("*.py")]
FOLDERS = {module_name(file): file.parent.relative_to(ROOT).as_posix() for file in FILES} | LAST


def imported_folders(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None)
            for alias in node.names:
                name = f"{package}.{alias.name}" if package else alias.name
                if folder := FOLDERS.get(name) or FOLDERS.get(package):
                    yield folder


def test_imports_run_down_the_order_and_back_ends_never_see_the_tracer():
    order = [*ORDER, *LAST.values()]
    assert {*FOLDERS.values()} == {*order}
    wrong = []
    for file in FILES:
        own = FOLDERS[module_name(file)]
        allowed = set(order[: order.index(own) + 1]) - set(TRACER if own in BACK_ENDS else ())
        wrong += [f"{file.relative_to(ROOT)} imports {folder}" for folder in {*imported_folders(file)} - allowed]
    assert not wrong


@pytest.mark.parametrize("folder", ORDER)
def test_each_folder_opens_with_an_example_that_runs(folder):
    failed, tried = doctest.testmod(importlib.import_module(module_name(ROOT / folder / "__init__.py")))
    assert tried and not failed
