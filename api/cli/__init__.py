"""The `ixir` command.

Start with `commands.py`, which parses the command line, runs one command and turns its failure into an exit code.
`arguments.py` reads `FILE.py:FUNC ARG...` as a call. `demo.py` and `doctor.py` are the two commands that take none.

`main` takes the words of a command line and returns the exit code:

>>> import tempfile
>>> from pathlib import Path
>>> with tempfile.TemporaryDirectory() as folder:
...     file = Path(folder, "model.py")
...     _ = file.write_text("def total(x, start): return sum(x[start:])")
...     main(["run", f"{file}:total", "[1, 2, 3]", "start=1"])
result = 5
<Exit.OK: 0>
"""

from ixir.cli.commands import Exit, main

__all__ = ["Exit", "main"]
