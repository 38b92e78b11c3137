import numpy as np
import pytest
from support.snippets import suite

import ixir as ix

test_creation = suite(
    """
    np.zeros((k, 3), v.dtype), np.ones(3, v.dtype, "F"), np.full((2, 3), z, order="F"), np.full(k, h), np.empty(0)
    np.zeros_like(f), np.ones_like(t, float), np.full_like(m, k, order="F"), np.full_like(v, h), np.empty_like(e)
    np.full(k, None, float), np.zeros(3, like=v), np.zeros_like(v, device="cpu"), np.ones(m.shape)
    np.array(f), np.array(f, order="C"), np.array([v, w])
    np.array(v, complex, ndmin=3), np.array([z, k]), np.array(z[()])
    np.asarray(m) is m, np.asanyarray(k), np.ascontiguousarray(f), np.asfortranarray(m), np.copy(t), t.copy()
    f.astype(complex), t.astype(bool, "C")
    m.astype(m.dtype, copy=False) is m, m[:, ::2].astype(m.dtype, "A", copy=False)
    np.astype(v, np.complex64), z[()].astype(complex)
    np.arange(k), np.arange(k, k + 4), np.arange(9, k, -2), np.arange(u.max()), np.arange(len(v), dtype=np.uint8)
    np.arange(0.1, 1, 0.1), np.arange(h, 3), np.arange(1, k + 3, 0.3, np.float32)
    np.arange(3, dtype=complex), np.arange(0.5, 4, dtype=int)
    ? np.arange(1, 100, 7, v.dtype)
    np.linspace(0, 1, 7), np.linspace(h, k, 4, endpoint=False), np.linspace(z, 3, 5)
    np.linspace(k, 9, 1), np.linspace(0, h, 0)
    ~ np.linspace(v, w, 3), np.linspace(v, 9, 4, axis=1), np.linspace(0, z, u.max() + 2)
    np.linspace(-k, 9, 5, dtype=int), np.linspace(h, 2, 4, retstep=True), np.linspace(0, 5e-324, 4)
    ~ np.logspace(0, h, 4), np.logspace(k, 3, 3, base=2)
    np.arange(0, 9, u[2]), np.arange(9, 0, i[2]), np.arange(u.min(), u.max(), 0.3)
    ~ np.logspace(0, h, 3, base=[2, 3]), np.logspace(h, [1, 2], 3, base=u[2:4], axis=-1)
    ! np.zeros(-k)
    ! np.arange(0, k, 0)
    ! np.linspace(0, h, -1)
    ? v.astype(np.int8, casting="safe")
    """,
    "float32",
)

test_views = suite(
    """
    m.reshape(2, 10), np.reshape(f, (k, -1)), f.reshape(10, 2, order="F"), t.reshape(-1, order="A"), z.reshape(1, 1)
    m.ravel(), np.ravel(f), f.ravel("F"), f.flatten(), m.flatten("F")
    = t.ravel("K"), f.ravel("A"), m[::-1].ravel("K"), t.flatten("K")
    m.T, np.transpose(t, (1, 2, 0)), t.transpose(2, 0, 1), np.permute_dims(t), t.mT, np.matrix_transpose(m)
    np.moveaxis(t, 0, -1), np.moveaxis(t, (0, 1), (2, 0)), np.swapaxes(t, 0, k), m.swapaxes(0, 1), np.rollaxis(t, 2)
    np.expand_dims(m, 1), np.expand_dims(v, (0, -1)), m[:, None].squeeze(1), np.expand_dims(z[()], 0)
    = np.squeeze(m[:1, None]), z.squeeze()
    np.broadcast_to(v, (3, 7)), np.broadcast_to(z, (k,)), [x + x for x in np.broadcast_arrays(v, i[:, None])]
    np.flip(t), np.flip(m, 1), np.flip(t, (0, -1)), np.flipud(v), np.fliplr(f), np.flip(z), np.flip(e)
    np.rot90(m), np.rot90(m, 2), np.rot90(t, -1, (2, 1)), np.rot90(f, k=4), np.rot90(m, k)
    np.atleast_1d(z), np.atleast_2d(v, z), np.atleast_3d(v), np.atleast_3d(m), np.atleast_1d(v) is v, np.atleast_2d(k)
    np.split(m, 2), np.split(v, [2, 5, 9]), np.array_split(v, 3), np.split(m, [k], axis=1)
    np.hsplit(m, [1]), np.vsplit(m, 2), np.dsplit(t, 2), np.hsplit(v, 7)[3]
    = np.unstack(t, axis=1)
    tricks.sliding_window_view(v, 3), tricks.sliding_window_view(f, (2, 3)), tricks.sliding_window_view(t, k, axis=-1)
    x = v.copy(); tricks.sliding_window_view(x, 2, writeable=True)[:, 1] = 1; x
    = tricks.as_strided(v, (5, 3), v.strides * 2), tricks.as_strided(m, (4,), (sum(m.strides),), writeable=False)
    = x = v[::2]; tricks.as_strided(x, (2, 3), x.strides * 2), tricks.as_strided(f, (3, 2), (0, f.strides[1]))
    = x = m.copy(); tricks.as_strided(x[1:], (3, 2), (3 * x.itemsize, -x.itemsize))[...] = 1; x
    x = v.copy()[u[0] :]; tricks.as_strided(x, (len(x) - 2, 3), x.strides * 2).copy()
    ! m.reshape(3, -1)
    ! m.squeeze(0)
    ! np.broadcast_to(v, 3)
    ! np.split(v, 2)
    ! np.rot90(v)
    ! np.fliplr(v)
    ! tricks.sliding_window_view(v, 8)
    """,
    "int32",
)

test_joining = suite(
    """
    np.concatenate([v, w, u]), np.concatenate((m, s), 1), np.concatenate([f, f]), np.concatenate([t, t], axis=-1)
    np.concatenate([m, z, k], None), np.concatenate(t.copy()[:2, :1].reshape(2, -1)[None][:1])
    np.concatenate([e, m[:, :3]])
    np.concatenate([v, u], dtype=np.complex64), np.concatenate([v, [1, 0]], dtype=bool, casting="unsafe")
    o = np.zeros(14, complex); np.concatenate([v, w], out=o) is o, o
    np.stack([v, w]), np.stack([f, f], 1), np.stack([m, f], axis=-1), np.stack([z, z]), np.stack([v, w], dtype=complex)
    np.hstack([v, z]), np.hstack([m, s]), np.vstack([v, w])
    np.vstack([f, m[0]]), np.dstack([m, f]), np.column_stack([i, m])
    = np.apply_along_axis(np.cumsum, 0, m[:, :2]), np.apply_along_axis(lambda x, c: x[0] + c, 1, s[:2], k)
    np.concat([v, v]), np.append(v, z), np.append(m, f, axis=0)
    np.append(m, [k, 1]), np.block([[s, m], [m, s]]), np.block([v, 1])
    np.insert(v, k, 1), np.insert(m, 1, s[0], axis=1), np.insert(v, -1, w[:2]), np.insert(f, 4, z, 0)
    np.insert(v, i, w[:4]), np.insert(m, [1], s[:, :1], 1), np.insert(f, slice(1, 3), 0, 0), np.insert(v, keep, z)
    np.concatenate(t, 1), np.concatenate(f, None), np.stack(t, -1), np.hstack(m), np.vstack(v), np.dstack(f)
    np.column_stack(m[i >= 0]), np.concatenate(m[i >= 0], dtype=complex)
    ! np.concatenate(m[i > 9])
    ! np.concatenate([m, s])
    ! np.concatenate([m, v])
    ! np.concatenate([z, z])
    ! np.stack([v, i])
    ? np.concatenate([v, w], dtype=np.int8)
    """,
    "float16",
)

test_repeating = suite(
    """
    np.roll(v, 2), np.roll(f, -7), np.roll(f, 1, 0), np.roll(t, (1, -1), (2, 1)), np.roll(m, 1, (0, 1)), np.roll(v, 7)
    np.roll(m, k, axis=1), np.roll(v, i[2]), np.roll(m, (k, 1), 0), np.roll(e, 1, 0), np.roll(z, 1)
    np.repeat(v, 2), m.repeat(k, 0), np.repeat(f, [3], axis=1), np.repeat(z, 3), np.repeat(m, 0, 1), np.repeat(t, 2)
    np.repeat(v, u), np.repeat(m, [1, 0, 2, 1], 0), np.repeat(v, keep), np.repeat(v, u.max())
    np.tile(v, 2), np.tile(f, (k, 1)), np.tile(v, (2, 1, 2)), np.tile(t, 2), np.tile(z, 3), np.tile(f, 1), np.tile(m, 0)
    np.resize(v, (3, 4)), np.resize(m, 3), np.resize(e, 2)
    np.pad(v, 2), np.pad(f, ((1, 0), (0, k))), np.pad(m, 1, constant_values=((1, 0), (z, 1)))
    np.pad(e, (1, 2)), np.pad(z, 1)
    np.pad(m, (1, 2), "edge"), np.pad(m, 1, mode="wrap"), np.pad(f, (3, 1), "reflect"), np.pad(m, 2, "symmetric")
    np.pad(v[:3], 8, "wrap"), np.pad(v[:3], (9, 7), "reflect")
    np.pad(v[:3], 8, "symmetric"), np.pad(v[:1], 2, "reflect")
    np.pad(m, 1, "maximum"), np.pad(v, 2, "minimum", stat_length=(2, 3)), np.pad(m, 1, "empty")[1:-1, 1:-1].copy()
    ~ np.pad(m, 1, "mean"), np.pad(v, 1, "median"), np.pad(v, (4, 2), "linear_ramp", end_values=1)
    ?~ np.pad(m, 2, "reflect", reflect_type="odd"), np.pad(v[:3], (7, 8), "symmetric", reflect_type="odd")
    ?~ np.pad(v[:3], (9, 6), "reflect", reflect_type="odd"), np.pad(v[:1], 2, "reflect", reflect_type="odd")
    np.pad(v[keep], (0, 7 - keep.sum())), np.pad(v, u[2], "reflect"), np.pad(v, u[0], "maximum", stat_length=u[2])
    ! np.pad(v, i[2])
    ! np.repeat(v, i)
    ! np.repeat(m, i, 0)
    ! np.pad(v, -1)
    ! np.pad(v, h)
    ! np.pad(e, 1, "edge")
    ! np.pad(v, 1, "edge", constant_values=1)
    """,
    "float64",
)

test_attributes = suite(
    """
    m.shape, t.ndim, t.size, m.itemsize, m.nbytes, np.shape(f), np.ndim(k), np.size(m, 1), len(v), m.device
    = m.strides, t.strides, v[::-2].strides, f.flags["F_CONTIGUOUS"], m.flags.writeable, np.isfortran(f)
    z.item(), m.item(7), f.item(1, k), v.sum().item()
    = m[:2, :2].tolist(), z.tolist()
    x = m.copy(); x.fill(k); x[1].fill(z); x
    = x = m.copy(); x.shape = (2, -1); x
    =! x = f.copy("K"); x.shape = 20; x
    ! x = v.copy(); x.flags.writeable = False; x[0] = 1; x
    m.real, f.imag, np.real(v), np.imag(z), v[0].real, v[0].imag, m.conj(), v.conjugate(), np.real(h), np.imag(k)
    x = m.copy(); x.real = f.real; x.real[0] = 0; x
    ? x = m.copy(); x.imag = 1; x.imag[:, k] *= 3; x
    m.view(), f.view(f"u{min(m.itemsize, 8)}") if m.itemsize < 16 else m.view(float), m.view(np.ndarray)
    s.copy().view(np.uint8), v[0].view(v.dtype), np.tile(v, 16).view(np.complex128).view(np.int16)
    = x = s.copy(); x.view(np.uint8)[1, ::2] = 1; x
    x = m.byteswap(); x, x.view(x.dtype.newbyteorder()), m.astype(m.dtype.newbyteorder()).view(m.dtype)
    x = v.copy(); x.view(x.dtype.newbyteorder())[k] = 1; x.byteswap(inplace=True), v[0].byteswap()
    =? f.view(np.uint8)
    =? v.view(np.int64)
    np.result_type(v, h) == np.result_type(v.dtype, 1.0), np.can_cast(v, float), np.isscalar(v[0]), np.isscalar(k)
    np.iscomplexobj(v), np.isrealobj(v), np.iterable(v), np.iterable(z), np.isscalar(z)
    ! m.item()
    ! v.mT
    ! m.real.copy().fill(v.real)
    """,
    "complex64",
)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.lib.stride_tricks.as_strided(x, (9,)),
        lambda x: np.lib.stride_tricks.as_strided(x, (2,), (-8,)),
        lambda x: np.lib.stride_tricks.as_strided(x, (2,), (4,)),
        lambda x: x.view(np.matrix),
        lambda x: setattr(x, "shape", (2, 4)),
        lambda x: np.r_["r", x],
    ],
)
def test_what_cannot_match_numpy_is_refused(function):
    with pytest.raises(ix.TraceError, match="test_shape_functions"):
        ix.jit(function)(np.arange(8.0))
