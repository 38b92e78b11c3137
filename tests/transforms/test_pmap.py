"""`pmap` on threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.pmap_checks import CHECKS, CUBE, nested

import ixir as ix


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_on_the_cpu(check):
    check("cpu")


def test_the_whole_nest_is_one_program():
    mapped = nested(lambda x: x * ix.axis_index("j"), "ijk", "cpu")
    assert_array_equal(mapped(CUBE), CUBE * np.arange(3)[:, None, None])
    assert mapped.cache_info().misses == 1 and mapped.args[0].cache_info().misses == 0
    plan = ix.trace(mapped, ix.Spec((2, 3, 4, 100_000), float)).explain()
    assert "1 kernel," in plan and "- threaded" in plan


def test_the_outermost_device_holds():
    inner = ix.pmap(lambda x: ix.psum(x, "j"), "j", device="xla")
    assert_array_equal(ix.pmap(inner, "i")(np.ones((40, 50))), 50)
    assert_array_equal(ix.jit(inner)(np.ones(50)), 50)


def test_an_unbound_name():
    with pytest.raises(NameError, match="'i' is unbound"):
        ix.axis_index("i")
    with pytest.raises(NameError, match=r"'k' is unbound\. The names here are 'i', 'j'"):
        nested(lambda x: ix.psum(x, ("i", "k")), "ij", "cpu")(CUBE)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: ix.psum(x, ("i", "i")), ValueError, "none twice"),
        (lambda x: ix.all_gather(x, ("i",)), TypeError, "one axis name"),
        (lambda x: ix.ppermute(x, "i", [(0, 1), (1, 1)]), ValueError, "distinct"),
        (lambda x: ix.ppermute(x, "i", [(0, 2)]), ValueError, r"range\(2\)"),
        (lambda x: ix.pmax(x * 1j, "i"), TypeError, "real values"),
    ],
)
def test_bad_collectives(function, error, message):
    with pytest.raises(error, match=message):
        ix.pmap(function, "i")(CUBE)


def test_bad_options():
    with pytest.raises(ValueError, match="device must be"):
        ix.pmap(np.sum, "i", device="tpu")
    with pytest.raises(TypeError, match="axis name"):
        ix.pmap(np.sum, ("i", "j"))
