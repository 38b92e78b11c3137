from support.snippets import suite

test_take_and_put = suite(
    """
    np.take(m, i), m.take(j, 1), np.take(f, j, axis=0), np.take(t, [0, 0, 1], -1)
    np.take(v, k), v.take(-1), np.take(z, 0), np.take(v, keep), np.take(v, []), np.take(e, [1], 1)
    np.take(e, i, 1), np.take(m[i > 9], i * 9, 1).shape
    np.take(v, i * 5, mode="wrap"), np.take(m, i * 5, 1, mode="clip"), v.take(k * 50, mode="wrap")
    o = np.zeros_like(m, shape=(4, 4)); np.take(m, i, 1, out=o) is o, o
    ! np.take(v, i * 5)
    ! np.take(e, [0], 0)
    ! np.take(v, i * 1.0)
    ! np.take(m, i, 2)
    ! np.take(v, i, mode="other")
    x = f.copy("K"); np.put(x, i, v); x
    x = m.copy(); x.put(i * 9, [1, 0], mode="wrap"); np.put(x[::2], k, z); x
    x = v.copy(); np.put(x, i * 9, w, mode="clip"); np.put(x, i, []); x
    ! np.put(v.copy(), i * 9, 1)
    np.take_along_axis(m, i[:, None], 1), np.take_along_axis(f, i, None), np.take_along_axis(t, j[:, None], axis=-1)
    x = m.copy(); np.put_along_axis(x, i[:, None], s[:, :1], 1); np.put_along_axis(x, i, 1, axis=None); x
    ! np.take_along_axis(m, i, 0)
    ! np.take_along_axis(v, i * 9, 0)
    = np.choose(u, [v, w, 1, z]), u.choose(v, w, v, w), np.choose(j, s[:, :2]), np.choose(k, v)
    np.choose(i * 3, [1, z, s], mode="wrap"), np.choose(i, s, mode="clip")
    o = np.zeros(7, complex); np.choose(keep, [v, w], out=o)
    ! np.choose(i, [1, 2, 3, 4])
    np.select([keep, v > w], [v, w]), np.select([mask], [f], h), np.select([keep], [w], default=z)
    np.piecewise(v, [keep, u > 1], [lambda x: x * x, 1, z]), np.piecewise(m, [mask], [np.square])
    ! np.select([u], [v])
    np.where(mask, m, f), np.where(v, w, 1), np.where(keep, k, h), np.where(z, z, z), np.where(mask.T, f.T, 0)
    x = m.copy(); np.putmask(x, mask, v); np.putmask(x.T, ~mask, z); x
    x = m.copy(); np.place(x, mask, v); x
    ! np.putmask(m.copy(), keep, 1)
    x = m.copy(); np.copyto(x, f, where=mask); np.copyto(x[0], h, casting="unsafe"); np.copyto(x[1:], x[:-1]); x
    ? x = v.copy(); np.copyto(x, h); x
    ? x = v.copy(); np.copyto(x, k * 100); x
    ? x = v.copy(); np.copyto(x, u); x
    ! np.copyto(v.copy(), m)
    """,
    "float32",
)

test_masks = suite(
    """
    np.nonzero(v), m.nonzero(), np.where(t), np.flatnonzero(f), np.nonzero(e)
    np.argwhere(m).copy(), np.argwhere(z).copy(), np.argwhere(v).copy()
    np.compress(keep, v), m.compress(keep[:3], axis=1), np.compress(u, f), np.extract(mask, f)
    o = np.zeros_like(v, shape=4); np.compress(keep, v, out=o)
    np.count_nonzero(m), np.count_nonzero(m, 0), np.count_nonzero(t, (0, 2), keepdims=True)
    np.delete(v, k), np.delete(f, 0, 1), np.delete(m, slice(1, 3), 0), np.delete(v, i), np.delete(v, keep)
    [np.delete(v, part) for part in (slice(1, None, 2), slice(None, None, -3), slice(k, 6, 3), slice(u[0], u[2]))]
    ! np.nonzero(z)
    ! np.compress(keep, m, 0)
    ! np.delete(v, 7)
    """,
    "int16",
)

test_flat = suite(
    """
    f.flat[3], f.flat[k], m.flat[::3], f.flat[i], t.flat[j], m.flat[...], f.flat[mask.ravel()], t.flat.copy()
    = list(f[:2, :2].flat), len(t.flat)
    x = f.copy("K"); x.flat[k] = 1; x.flat[::3] = v[:2]; x.flat[i] = w; x
    x = m.copy(); x.flat[::6] = z; x.flat[mask.ravel()] = v; x.flat[k : k + 3] = 0; x
    x = t.copy("K"); x.flat = v; x
    x = m.copy(); x.flat = f.flat; x[0] = f[1].flat; x, f.flat == 1, np.sum(t.flat), np.cumsum(f.flat), v + w.flat
    ! m.flat[20]
    ! m.flat[1, 1]
    ! x = f.copy("K"); x.flat[i * 9] = 1; x
    """,
    "uint8",
)

test_grids_and_index_forms = suite(
    """
    m[np.ix_(i, u)], np.ix_(keep, i, [])[0].copy(), np.ix_(v, w)
    np.indices((k, 3)), np.indices(m.shape, v.dtype, sparse=True), np.indices(())
    np.meshgrid(v, i), np.meshgrid(v, i, w, indexing="ij"), np.meshgrid(v, m, sparse=True), np.meshgrid(v)
    np.meshgrid(v, i, copy=False)[0] + 0
    np.mgrid[0:k, 1:4], np.mgrid[:3], np.mgrid[0:1:0.25, 0:k:3j], np.mgrid[-1:h:5j], np.ogrid[:k, 1:7:2]
    np.r_[v, 1, w], np.r_[0:k, h], np.r_[0:1:3j, z], np.c_[v, w], np.c_[m, i]
    np.fromfunction(lambda a, b: a * k + b, (2, 3)), np.fromfunction(lambda a: v[a], (3,), dtype=int)
    np.ravel_multi_index((u, u[::-1]), (4, 5)), np.ravel_multi_index((j[0], j[1]), (3, 3), order="F")
    np.ravel_multi_index((k, 1), m.shape)
    np.ravel_multi_index((i, i * 2), (2, 5), mode=("clip", "wrap"))
    np.unravel_index(u * 5, (4, 5)), np.unravel_index(k, m.shape, order="F"), np.unravel_index(m.argmax(), m.shape)
    ! np.ravel_multi_index((i, i), (4, 5))
    ! np.unravel_index(u * 9, (4, 5))
    ! np.unravel_index(u * 1.0, (4, 5))
    ! np.ix_(m)
    """,
    "int64",
    dtypes=["int64", "uint8", "float32", "complex128"],
)

test_diagonals_and_triangles = suite(
    """
    np.diagonal(m), m.diagonal(1), np.diagonal(f, -2), np.diagonal(t, 1, 2, 0)
    m.diagonal(k), m.diagonal(9), e.diagonal()
    np.diag(v), np.diag(v, -1), np.diag(v, k=k), np.diag(m, 1), np.diagflat(j), np.linalg.diagonal(t)
    np.trace(m), m.trace(k), np.trace(t, -1, 1, 2), np.trace(s, dtype=complex), np.linalg.trace(t)
    o = np.zeros(4, complex); np.trace(t, out=o)
    x = m.copy(); np.fill_diagonal(x, z); np.fill_diagonal(x[:, ::-1], v[:3]); x
    x = m.reshape(10, 2).copy(); np.fill_diagonal(x, v, wrap=True); x
    x = np.zeros((3, 3, 3), v.dtype); np.fill_diagonal(x, w); x
    np.eye(k, dtype=v.dtype), np.eye(3, 4, k), np.eye(2, 3, -1, order="F"), np.identity(len(v), v.dtype)
    np.tri(3), np.tri(3, 4, -k, v.dtype), np.tril(m), np.triu(f, 1), np.tril(t, k=-k), np.triu(v)
    m[np.tril_indices(4, 0, 5)], np.triu_indices(k + 1, 1), np.tril_indices_from(m, -1), np.triu_indices_from(s)
    s[np.diag_indices(4)], np.diag_indices(k, 3), np.diag_indices_from(s)
    np.diag(v, i[2]), np.triu_indices(3, u[0]), np.mgrid[: u.max(), :2]
    np.vander(v, 3), np.vander(i, increasing=True)
    ! np.diagonal(v)
    ! np.diagonal(m, 0, 1, 1)
    ! np.diag(t)
    ! m.diagonal().fill(0)
    ! np.fill_diagonal(t.copy(), 0)
    ! np.diag_indices_from(m)
    """,
    "float64",
)
