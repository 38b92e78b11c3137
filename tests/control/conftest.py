import pytest
from support import harness


@pytest.fixture
def compiled_once(monkeypatch):
    """As `harness.check` on several sets of arguments, which one trace must serve on each back end."""

    def run(function, inputs, **options):
        compiled = {name: make(function) for name, make in harness.BACK_ENDS.items()}
        for name, one in compiled.items():
            for table in (harness.BACK_ENDS, harness.ALL_BACK_ENDS):
                monkeypatch.setitem(table, name, lambda _, one=one: one)
        for arguments in inputs:
            harness.check(function, *arguments, **options)
        if "fused" in compiled:
            assert compiled["fused"].cache_info().misses == 1

    return run
