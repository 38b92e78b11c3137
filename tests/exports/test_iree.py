"""IREE as a judge of both dialects. It takes a share of the programs, or all with IXIR_TEST_COMPILE_ALL=1."""

import os

import pytest
from support.export_programs import PROGRAMS
from support.harness import assert_like_numpy

pytest.importorskip("iree.compiler")
pytest.importorskip("support.iree_judge")

CASES = [(name, dialect) for name in PROGRAMS for dialect in ("linalg", "stablehlo")]


@pytest.mark.parametrize(("name", "dialect"), CASES[:: 1 if os.environ.get("IXIR_TEST_COMPILE_ALL") else 7])
def test_iree_gives_numpys_answer(name, dialect):
    if (name, dialect) == ("mixed_types", "stablehlo"):
        pytest.xfail("IREE 3.14 fails to compile it")
    assert_like_numpy(*PROGRAMS[name], rtol=1e-5, atol=1e-5, back_ends=[f"iree-{dialect}"], raises=...)
