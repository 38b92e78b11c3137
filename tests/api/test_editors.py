"""What editors and type checkers see of the package, and of a jitted function."""

import inspect
import json
import pkgutil
import shutil
import subprocess
import sys
import typing
from importlib import resources
from pathlib import Path

import pytest

import ixir as ix

ROOT = Path(__file__).parents[2]
USER = """\
import ixir as ix

@ix.jit
def bare(x: int, *, scale: float = 1.0) -> str: return ""

@ix.jit(static_argnums=0)
def with_options(x: int) -> bytes: return b""

class Model:
    @ix.jit
    def method(self, x: int) -> float: return 0.0

first: str = bare(1, scale=2.0)
second: bytes = with_options(1)
third: float = Model().method(1)
misses: int = bare.cache_info().misses
bare("one")  # type: ignore[arg-type]
with_options(1, 2)  # type: ignore[call-arg]
wrong: str = Model().method(1)  # type: ignore[assignment]
"""


def test_the_signature_and_docstring_are_kept():
    def scale(x: list, factor: float = 2.0, *, axis: int = 0) -> list:
        """Scale it."""

    jitted = ix.jit(scale)
    assert inspect.signature(jitted) == inspect.signature(scale)
    for wrapper in (jitted, ix.vmap(scale), ix.grad(jitted)):
        assert typing.get_type_hints(wrapper) == wrapper.__annotations__ == typing.get_type_hints(scale)
    assert typing.get_type_hints(ix.jit(len)) == {}
    assert (jitted.__name__, inspect.getdoc(jitted)) == ("scale", "Scale it.")


def test_the_package_says_that_it_is_typed():
    assert (resources.files("ixir") / "py.typed").is_file()


def test_mypy_checks_calls_of_a_jitted_function(tmp_path):
    """In strict mode an `ignore` that hides nothing is an error, so each wrong call must be caught."""
    pytest.importorskip("mypy")
    (package := tmp_path / "ixir").mkdir()
    for part in [*ROOT.glob("api/*"), ROOT / "frontend", ROOT / "dialect_emitters", ROOT / "runners"]:
        (package / part.name).symlink_to(part)
    (tmp_path / "user.py").write_text(USER)
    # Leaving out the installed libraries takes most of the time off.
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--no-site-packages", "user.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which("node"), reason="pyright needs Node.js")
def test_pyright_resolves_every_module(tmp_path):
    pytest.importorskip("pyright")
    modules = [module.name for module in pkgutil.walk_packages(ix.__path__, "ixir.")]
    for part in ("frontend", "dialect_emitters", "runners"):
        modules += [module.name for module in pkgutil.walk_packages([ROOT / part], f"ixir.{part}.")]
    lines = ["# pyright: basic", *(f"import {name}" for name in modules), "from ixir import jit", "import ixir.absent"]
    (tmp_path / "user.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "pyright", "--outputjson", tmp_path / "user.py"]
    report = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout)
    errors = [
        lines[item["range"]["start"]["line"]] for item in report["generalDiagnostics"] if item["severity"] == "error"
    ]
    assert errors == ["import ixir.absent"] and "ixir.frontend.ir.graph" in modules


@pytest.mark.parametrize("name", [*ix.__all__, "testing.assert_golden", "testing.assert_matches_numpy"])
def test_every_public_name_is_in_the_reference(name):
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert any(f"{name}{end}" in reference.replace("ix.", "`") for end in "(`")
