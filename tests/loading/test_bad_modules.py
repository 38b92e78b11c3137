"""Damaged files and wrong signatures get a clear error."""

from pathlib import Path

import numpy as np
import pytest

import ixir as ix

ARTIFACT = (Path(__file__).parents[1] / "released/fb0ea18/step.mlirbc").read_bytes()


@pytest.fixture(scope="module")
def text():
    def take(x, i):
        x[i] = 0
        return {"large": x[x > 1]}

    return ix.trace(take, np.ones(4), 0).mlir("stablehlo")


def test_damaged_bytecode():
    for content in (
        ARTIFACT[:3],
        ARTIFACT[:4],
        ARTIFACT[:900],
        ARTIFACT[:-1],
        ARTIFACT[:400] + bytes(64) + ARTIFACT[464:],
    ):
        with pytest.raises(ValueError, match="cannot read <module>"):
            ix.load(content)


def test_text_cut_anywhere(text):
    for end in range(20, len(text.rstrip()), 97):
        with pytest.raises(ValueError, match="cannot read <module>: line"):
            ix.load(text[:end])


def test_what_is_no_module(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(3))
    for source, error in {
        "": ValueError, "module {}": ValueError, b"\xff\xfe": ValueError, tmp_path / "x.npy": ValueError,
        "missing.mlir": FileNotFoundError, tmp_path: OSError, 3: TypeError, None: TypeError,
    }.items():  # fmt: skip
        with pytest.raises(error):
            ix.load(source)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "the version 2"),
        ("shape = array<i64: 4>", "shape = array<i64: 5>", r"f64\[5\] for input 0, which is f64\[4\]"),
        ('"float64"', '"float32"', r"f32\[4\] for input 0"),
        ('"float64"', '"O"', "cannot be read"),
        (', {kind = "status"}', "", "has 3 outputs, and @main has 4"),
        ("input = 0", "input = 1", r"i64\[\] for output 2"),
        ("input = 0", "input = -1", "cannot be read"),
        ("axis = 0", "axis = 1", "cannot be read"),
        ('{kind = "result", result = 0', '{kind = "result", result = 1', "cannot be read"),
        ('keys = ["large"]', "keys = []", "cannot be read"),
        ('kind = "dict"', 'kind = "eval"', "cannot be read"),
        ("errors =", "mistakes =", "no list of errors"),
    ],
)
def test_a_wrong_signature(text, old, new, message):
    assert old in text
    with pytest.raises(ValueError, match=f"ixir.signature .*{message}"):
        ix.load(text.replace(old, new, 1))


def test_a_name_in_the_file_is_never_imported_or_called(text):
    for name in ("exit", "os.system", "open"):
        with pytest.raises(RuntimeError, match="out of bounds"):
            ix.load(text.replace('"IndexError"', f'"{name}"'))(np.ones(4), 9)


def test_unknown_keys_are_ignored_and_an_unknown_status_is_an_error():
    text = ix.trace(np.negative, np.ones(2)).mlir("stablehlo").replace("version = 1", "colour = 2.5, version = 1")
    assert ix.load(text)(np.ones(2)).tolist() == [-1, -1]
    with pytest.raises(RuntimeError, match="status 7"):
        ix.load(text.replace("dense<0> : tensor<i32>", "dense<7> : tensor<i32>"))(np.ones(2))


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        ("tensor<*xf32>", "func.call @main(%x) : (KIND) -> KIND", r"dynamic shape of `tensor<\*xf32>`"),
        ("tensor<2xbf16>", "stablehlo.abs %x : KIND", "the type `tensor<2xbf16>`"),
        ("tensor<2x2xf32>", "chlo.zeta %x, %x : KIND, KIND -> KIND", r"`chlo.zeta`(.|\n)*<module>:2"),
        ("tensor<2xf32>", "stablehlo.custom_call @system(%x) : (KIND) -> KIND", "`stablehlo.custom_call` of @system"),
        ("tensor<2xf32>", '"mine.op"(%x) : (KIND) -> KIND', "`mine.op`"),
        ("tensor<2xf32>", "func.call @main(%x) : (KIND) -> KIND", "recursive"),
    ],
)
def test_what_cannot_run_is_refused_by_name(kind, body, message):
    with pytest.raises(ix.TraceError, match=message):
        ix.load(f"func.func @main(%x: KIND) -> KIND {{\n%0 = {body}\nreturn %0 : KIND }}".replace("KIND", kind))
