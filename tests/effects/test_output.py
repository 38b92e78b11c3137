"""`print` shows the real values, on every call and in program order."""

# ruff: noqa: UP031

import contextlib
import dataclasses
import io
import pprint
import sys
from collections import namedtuple

import numpy as np
import pytest
from support.effects import ON_CPU, assert_same_effects

import ixir as ix

Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass
class Boxed:
    item: object


class Named:
    def __init__(self, item):
        self.item = item

    def __str__(self):
        return f"number {self.item:.2f}"


def arguments():
    return np.array([3.25, -1.5, 1e-9, 40.0]), 7


def values(x, n):
    print(x, x[0], x[::-2], x.reshape(2, 2).T, x[x > 0], x[:0], x > 0, x[0] > 0, x[0].item(), n, n / 2, n > 1, n * 1j)
    print(x.astype(np.float32)[1], x.astype(np.float16), x.astype("i1"), x * 1j, np.array(x[0]), x.astype(">f8"))
    print([x[0], (n, x)], {"loss": x[1]}, x.tolist(), x[x > 0].tolist(), x[x > 0].shape, x.dtype, None, type(x[0]))
    print(x[0] if x[1] > 0 else None, n if x[1] < 0 else x, sep=" | ", end="!\n", flush=True)
    print()


def formats(x, n):
    line = f"{x[0]:8.3f}|{x[1]!r:>20}|{n:03d}|{x[2]:.{n}e}|{x=}|{x.argmax():{x.argmin() + 3}}"
    print(line, line.upper().center(140, "."), f"{line!r}", (line + "+") * 2, "a" + line)
    print("%5.1f %d %s %r %%" % (x[0], x[3], x, n), "%(k).2e" % {"k": x[2]}, "%s" % x[0], "%6s" % str(x[1]))
    print("{0:+.1f} {name} {0}".format(x[0], name=x), format(x[1], "9"), repr(x), str(x[0]).rjust(9), "#" * 2)
    print(", ".join(f"{item:.1f}" for item in x), " ".join(map(str, x)), "a b".replace("b", str(x[0])))


def pictures(x, n):
    print("".join("#" if item > 0 else "." for item in x), np.array2string(x, precision=2, separator=", "))
    print(np.array_str(x), np.array_repr(x), np.format_float_positional(x[2]), np.format_float_scientific(x[0], 1))


def objects(x, n):
    print(Boxed(x[0]), Named(x[1]), Pair(x, n), [Boxed(n)], f"{Named(x[0])!s:>20}", "%s %.1f" % (Named(x[0]), x[1]))
    for template, given in (("%s", (Named(x[0]), n)), ("%s %s %s", (Named(x[0]), x[1]))):
        try:
            print(template % given)
        except TypeError as error:
            print(error)
    try:
        raise ValueError(f"bad {x[0]}")
    except ValueError as error:
        print(error)


def streams(x, n):
    print(x[0], file=sys.stderr)
    sys.stdout.write(f"{x[1]}\n")
    sys.stdout.flush()
    print("between")
    sys.stderr.writelines(["a", str(x[2])])
    pprint.pprint({"b": x[0], "a": [x] * 4}, width=50)
    with contextlib.redirect_stdout(sys.stderr):
        print(x[3])
    with np.printoptions(precision=1, suppress=True):
        text = str(x)
        print(x)
    print(text, x)


def text_is_of_its_moment(x, n):
    before, items = f"{x}", [x[0]]
    x += 1
    print(before, x, items)
    items.append(n)
    print("same"), print("same")


def converging(x, n):
    steps = 0
    while x.max() > 1:
        x /= 2
        steps += 1
        if steps % 2:
            print(f"step {steps}: {x.max():.3f}", x[x > 1])
        else:
            print("even")
    for k in range(n):
        print(k, end=" ")


@pytest.mark.parametrize("function", [values, formats, pictures, objects, streams, text_is_of_its_moment, converging])
def test_output(function):
    assert_same_effects(function, arguments, back_ends=None if function in (values, converging) else ON_CPU[:2])


def test_what_follows_an_error_is_not_printed():
    def function(x, n):
        for k in range(n):
            print("at", k)
            print(x[k])
        print("done")

    assert_same_effects(function, arguments, raises=IndexError)


def test_a_check_of_an_array_does_not_wait_beyond_an_output():
    def function(x, n):
        first = x[np.arange(4) + n]
        print("unreachable")
        return first + x[np.arange(4) - n]

    assert_same_effects(function, arguments, raises=IndexError, back_ends=["fused"])


def test_printing_a_number_compiles_once(capsys):
    def step(x, k):
        print(k, f"{k} {x[0]}", "%d %s" % (k, x[0]))

    jitted = ix.jit(step)
    for k in range(3):
        jitted(np.ones(1), k)
    assert jitted.cache_info().misses == 1 and capsys.readouterr().out.split("\n")[2] == "2 2 1.0 2 1.0"


def test_output_appears_as_the_loop_runs_and_its_error_stops_it():
    x, seen = np.zeros(1), []

    class Full(io.StringIO):
        def write(self, text):
            seen.append(x[0])
            if len(seen) > 2:
                raise OSError("no space")

    def count(x):
        while x[0] >= 0:
            x += 1
            print(x, end="")

    jitted = ix.jit(count)
    with contextlib.redirect_stdout(Full()), pytest.raises(OSError, match="no space"):
        jitted(x)
    assert seen == [1, 1, 2] and x[0] == 2


def test_each_call_writes_to_its_own_file():
    jitted = ix.jit(lambda x, file: print(x, file=file))
    for number in (1, 2):
        jitted(np.array([number]), file := io.StringIO())
        assert file.getvalue() == f"[{number}]\n"
    assert jitted.cache_info().misses == 1


def test_without_source():
    exec("def f(x, n):\n print(f'a {x[0]:.1f}', x, '%s' % x[1])\ndef g(x, n):\n print(str(x).rjust(50))", names := {})
    assert_same_effects(names["f"], arguments, back_ends=ON_CPU[:1])
    with pytest.raises(ix.TraceError):
        ix.jit(names["g"])(*arguments())


def test_a_refusal_prints_nothing(capsys):
    with pytest.raises(ix.TraceError, match="print on a GPU"):
        ix.jit(lambda x: print(x), device="cuda-sim")(np.ones(2))
    with pytest.raises(ix.TraceError):
        ix.jit(lambda x: (print("first"), len(str(x))))(np.ones(2))
    assert not capsys.readouterr().out


@pytest.mark.parametrize("limit", [1e-3, 1e-12])
def test_numpys_assertions_run_with_the_program(limit):
    def function(x, n):
        np.testing.assert_array_less(x, 99)
        np.testing.assert_equal({"shape": x.shape, "n": n}, {"shape": (4,), "n": 7})
        for k in range(n):
            x += 1e-6
            np.testing.assert_allclose(x, arguments()[0], rtol=0, atol=limit, err_msg=f"in step {k}")

    assert_same_effects(function, arguments, raises=AssertionError if limit < 1e-6 else None, back_ends=ON_CPU[:2])
    with (
        pytest.raises(AssertionError, match=r"in step 0\nMismatched elements: 4 / 4")
        if limit < 1e-6
        else contextlib.nullcontext()
    ):
        ix.jit(function)(*arguments())
