import pytest
from support.gpu_harness import DEVICE

import ixir as ix
from ixir.runners.cuda import hardware


@pytest.fixture(scope="session", autouse=True)
def gpu():
    """A run for real hardware ends at once where there is none."""
    if DEVICE == "cuda":
        try:
            hardware.device()
        except ix.DeviceError as error:
            pytest.exit(f"skipped: {error}", returncode=0)
