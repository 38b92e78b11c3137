"""Every graph and plan that a test makes is verified after each pass, in subprocesses too."""

import os

os.environ.setdefault("IXIR_VERIFY", "1")
