"""Every graph and plan that a test makes is verified after each pass, in subprocesses too."""

import os
import signal

os.environ.setdefault("IXIR_VERIFY", "1")
# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
