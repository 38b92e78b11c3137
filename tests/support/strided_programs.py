"""Random reads and writes of views that no single slice describes. None of them names an index array."""

import numpy as np

SCOPE = {"np": np, "tricks": np.lib.stride_tricks, "__name__": __name__}


def argument(rng):
    """Makes an array in any order, perhaps reversed and with gaps."""
    shape = [rng.choice([1, 2, 3, 4, 6, 8]) for _ in range(rng.randint(1, 3))]
    perm, dtype = rng.sample(range(len(shape)), len(shape)), rng.choice("ffdiBF?")
    steps = [rng.choice([1, 1, 1, 2, -1]) for _ in shape]
    whole = [n * abs(step) + rng.choice([0, 0, 1]) for n, step in zip(shape, steps)]

    def make():
        base = (np.arange(np.prod(whole)) * 7 % (3 if dtype == "?" else 251)).astype(dtype).reshape(whole)
        return base[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))].transpose(perm)

    return make


def _strided(rng, x):
    shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
    strides = [rng.randint(-6, 6) for _ in shape]
    start = -sum(min(stride * (n - 1), 0) for stride, n in zip(strides, shape)) + rng.randint(0, 2)
    if start + sum(max(stride * (n - 1), 0) for stride, n in zip(strides, shape)) >= x.size:
        return "x"
    return f"tricks.as_strided(base[{start}:], {shape}, {[stride * x.itemsize for stride in strides]})"


def _view(rng, x):
    axis, other = rng.choices(range(x.ndim), k=2)
    n, whole = x.shape[axis], ":, " * axis
    part = rng.choice([d for d in range(1, n + 1) if n % d == 0])
    return rng.choice(
        [
            f"x.diagonal({rng.choice([0, 1, -1, 'k', '-k'])}, {axis}, {other})",
            f"tricks.sliding_window_view(x, {rng.randint(1, n)}, {axis}, writeable=True)",
            f"tricks.sliding_window_view(x, {rng.randint(1, n)}, {axis}, writeable=True)[{whole}::2]",
            f"x.reshape(*x.shape[:{axis}], {part}, -1, *x.shape[{axis + 1}:])",
            f"x.reshape(-1)[{rng.randint(0, 2)}:][:6].reshape({rng.choice([2, 3])}, -1)",
            f"x[{whole}{rng.choice(['k', '-k', 'k:', 'k:k + 2', '1:', '::-1', '::2', 'k::-1'])}, ...]",
            f"x.swapaxes({axis}, {other})",
            "np.einsum('ii...->i...', x)",
        ]
    )


def _use(rng, x):
    axis, widths = rng.randrange(x.ndim), (rng.randint(0, 9), rng.randint(0, 9))
    new = "(np.arange(x.size) + 2).reshape(x.shape).astype(x.dtype)"
    return rng.choice(
        [
            *["return x.copy()"] * 3,
            *[f"x.flags.writeable and assign(x, {new})"] * 3,
            "x[True] = 1",
            "return x[True]",
            f"return np.roll(x, {rng.choice(['k', '-k', '7 * k', 1, -2])}, {axis})",
            f"return np.delete(x, k, {axis})",
            f"return np.pad(x, {widths}, {rng.choice(['wrap', 'reflect', 'symmetric'])!r})",
            f"return np.resize(x, {rng.randint(1, 30)})",
            f"x.flat[{rng.randint(0, 2)}::{rng.choice([1, 2, 3, -1])}] = [1, 0, 5]",
        ]
    )


def draw(rng):
    """A function's source, and what makes its arguments."""
    make, k = argument(rng), rng.randint(0, 2)
    lines = ["base = x = x.flatten()", _strided(rng, make())] if rng.random() < 0.3 else ["pass", "x"]
    lines[1] = f"x = {lines[1]}"
    scope = {**SCOPE, "x": make(), "k": k}
    exec("\n".join(lines), scope)
    for _ in range(rng.randint(0, 3)):
        view = _view(rng, scope["x"])
        try:
            found = eval(view, scope)
        except (ValueError, IndexError):
            continue
        if found.ndim and 0 < found.size < 300:
            scope["x"] = found
            lines.append(f"x = {view}")
    lines += [_use(rng, scope["x"]), "return base" if "base" in scope else "return"]
    source = "def program(x, k):\n" + "".join(f"    {line}\n" for line in lines)
    return source, lambda: [make(), k]


def load(source, assign=np.copyto):
    scope = {**SCOPE, "assign": assign}
    exec(source, scope)
    return scope["program"]


def in_c_order(view, new):
    """Where a view overlaps itself, NumPy's own order of writes depends on the strides."""
    view.flat = new
