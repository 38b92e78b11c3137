"""Each test is a Python file that prints IR, with FileCheck directives in its comments."""

import os
import sys
from pathlib import Path

import lit.formats

here = Path(__file__).parent
config = globals()["config"]
config.name = "ixir"
config.test_format = lit.formats.ShTest()
config.suffixes = [".py"]
config.excludes = ["lit.cfg.py", "golden.py"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parents[1] / "build" / "golden")
config.environment["PYTHONPATH"] = os.pathsep.join(map(str, [here, here.parent]))
config.environment["IXIR_VERIFY"] = "1"
config.substitutions += [("%python", f'"{sys.executable}"'), ("FileCheck", f'"{sys.executable}" -m filecheck')]
