from support.snippets import suite

test_keywords = suite(
    """
    np.add(m, f), f * f, t + 1, np.add(f, 1, order="C")
    np.add(m, 1, order="F"), np.add(f, f, order="A"), z + z, np.add(k, h)
    np.add(v, w, dtype=complex), np.less(v, w, dtype=bool), np.add(v.real, h, dtype=np.int16, casting="unsafe")
    o = np.zeros((4, 5), complex); np.add(m, f, out=o, where=mask) is o, np.multiply(m, 2, o), np.add(z, 1, out=(o,))
    x = v.copy(); np.add(x[1:], x[:-1], out=x[1:]); np.maximum(x, w, out=x, where=keep); x
    ? a, b = np.zeros((2, 7)); np.divmod(v, 2, a, b), np.modf(v, out=(None, b))
    ? v + k, v * h, v + 1j, k - v, v // k, v % k, v ** k, v ** 2, v < k * 200, v == -k, np.float32(h) * v
    ?~ v ** h, v ** 0.5, k ** v, v ** 3, v ** 4.0, v ** -1.0
    ? v + k * 200
    ? v ** -k
    ? v << k, v & w, ~v, v ^ 1
    ? np.add(v, h, out=v.copy())
    np.add(f, f[0], order="A"), np.add(f[:, ::2], 1, order="A")
    np.add(v, w, signature="DD->D"), np.add(v, k, signature=(None, None, np.complex128))
    ? np.add(v, h, casting="equiv")
    ! np.add(v, w, axes=[0])
    ! np.add(v, i)
    ! np.add(m, f, out=v.copy())
    ! np.add(v, w, where=u)
    """,
    "uint8",
)

test_methods = suite(
    """
    np.add.reduce(m), np.multiply.reduce(s, 1, keepdims=True), np.maximum.reduce(t, (0, 1)), np.fmin.reduce(m, None)
    np.logical_xor.reduce(m, 1), np.logical_and.accumulate(v)
    np.minimum.accumulate(f, 1), np.add.accumulate(m, 0, complex)
    ? np.bitwise_and.reduce(m, where=mask), np.bitwise_xor.accumulate(v), np.gcd.reduce(m, None), np.lcm.accumulate(v)
    ? np.subtract.reduce(m, 1), np.subtract.reduce(m, initial=k, where=mask), np.subtract.accumulate(f)
    ?~ np.hypot.reduce(t, (0, 2)), np.logaddexp.reduce(v), np.logaddexp.accumulate(m, 1), np.hypot.reduce(e)
    ?~ np.divide.reduce(v[v != 0]), np.floor_divide.accumulate(v), np.copysign.reduce(m)
    np.equal.reduce(keep), np.not_equal.accumulate(mask, 1)
    np.add.reduceat(v, u), np.maximum.reduceat(m, [0, 2, 3], 1)
    np.maximum.reduceat(np.tile(v, 40), [3, 0, 65, 130, 131]), np.logical_or.reduceat(mask, [1, 0])
    np.add.reduceat(v[:0], u[:0])
    np.multiply.outer(v, m), np.less.outer(z, v), np.add.outer(v, k), np.add.outer(v, i, out=np.zeros((7, 4), complex))
    x = v.copy(); np.add.at(x, u, w); np.maximum.at(x, i, z); np.multiply.at(x, [1, 1], 2); x
    ? x = m.copy(); np.negative.at(x, (i, 1)); np.square.at(x.T, k); x
    ?~ x = v.copy(); np.logaddexp.at(x, u, w); x
    ? x = v.copy(); np.gcd.at(x, u, w); np.ldexp.at(x, i, 1); x
    ! np.subtract.reduce(m, None)
    ! np.subtract.reduce(e * 1.0)
    ! np.negative.reduce(v)
    ! np.add.accumulate(z)
    ! np.add.accumulate(m, None)
    ! np.add.reduceat(v, i)
    ! np.negative.outer(v, v)
    ! np.square.at(v.copy(), i * 9)
    """,
    "float32",
)

test_other_elementwise_functions = suite(
    """
    np.clip(f, 0, 1), v.clip(w, 2), np.clip(v, None, h), v.clip(min=k)
    np.clip(z, 1, 0), np.clip(v, max=z), np.clip(k, v, w)
    np.clip(v, -1000, 1000), np.clip(v, -k * 500, k * 500)
    o = np.zeros(7, complex); np.clip(v, 0, 1, out=o, where=keep)
    ? np.clip(v, k * 500, None)
    x = -np.sqrt(0 * abs(v)); np.clip(x, 0, 0), np.clip(x, -x, -x)
    ! np.clip(v, 1)
    np.round(v), z.round(), np.around(f * 1.25, 1), np.round(v * 7.0, -1), np.round(h * 3)
    ? np.round(v * 7, -k + 1), v.round(k), np.round(z, 1), np.round(v, 1, out=np.zeros(7, complex))
    np.isclose(v, w), np.isclose(m, f, 0.5, h), np.isclose(z, k)
    np.isclose(h, 0.5), np.allclose(v, v), np.allclose(m, f)
    np.array_equal(v, w), np.array_equal(m, m), np.array_equal(v, m)
    np.array_equal(v, v[keep]), np.array_equal(v[u >= 0], v)
    np.nan_to_num(f), np.nan_to_num(z), np.isreal(v), np.iscomplex(v), np.polyval([1, 0, k], v)
    ?~ np.angle(v), np.angle(m, deg=True), np.sinc(v)
    ? np.fix(v * h), np.isposinf(v)
    np.shares_memory(m, m.T), np.shares_memory(v, v.copy()), np.shares_memory(v, v + 1)
    = np.shares_memory(m[::2], m[1::2]), np.shares_memory(v[:3], v[2:])
    """,
    "float32",
)
