"""Every Python block of the manual runs. A page's blocks are one script, run in an empty directory."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


def script(page):
    """The blocks on the lines that they have in the page, so that a traceback points into it."""
    code = ""
    for block in BLOCK.finditer(page):
        code += "\n" * (page.count("\n", 0, block.start(2)) - code.count("\n")) + textwrap.dedent(block[2])
    return code


def test_only_python_blocks_are_taken_and_they_keep_their_lines():
    page = "# Title\n```python\na = 1\n```\n```sh\nls\n```\n- item\n  ```python\n  b = 2\n  ```\n"
    assert script(page).splitlines() == ["", "", "a = 1", *[""] * 6, "b = 2"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    file = tmp_path / f"page_{page.stem.replace('-', '_')}.py"
    file.write_text(script(page.read_text("utf-8")), "utf-8")
    done = subprocess.run([sys.executable, file.name], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{page.name} failed; the line numbers are the page's:\n{done.stderr}"


def test_the_readmes_excerpt_is_a_line_that_its_example_prints(tmp_path):
    """White space is free, and `...` stands for any text."""
    readme = (ROOT / "README.md").read_text("utf-8")
    (tmp_path / "example.py").write_text(script(readme), "utf-8")
    printed = subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path, text=True)
    (excerpt,) = re.findall(r"```mlir\n(.*?)```", readme, re.DOTALL)
    pattern = " *".join(".*" if word == "..." else re.escape(word) for word in excerpt.split())
    assert re.search(pattern, printed), [line for line in printed.splitlines() if "ixir.index" in line]
