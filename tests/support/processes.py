"""Running a program in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

PRELUDE = f"import sys\nsys.path.append({str(Path(__file__).parents[1])!a})\nimport numpy as np\nimport ixir as ix\n"


def output_of(source, *arguments, **environment):
    """What a program prints. It has `np`, `ix` and `sys`, and must end well."""
    command = [sys.executable, "-c", PRELUDE + source, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=os.environ | environment)
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
    return done.stdout
