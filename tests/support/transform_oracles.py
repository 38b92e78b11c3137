"""What the transforms must agree with: finite differences, and a Python loop."""

import numpy as np

from support.harness import ALL_BACK_ENDS

interpreted = ALL_BACK_ENDS["interpreter"]


def fresh(args):
    return [x.copy("K") if isinstance(x, np.ndarray) else x for x in args]


def floats(args):
    return tuple(i for i, x in enumerate(args) if np.asarray(x).dtype.kind in "fc")


def weighted(function):
    """A real scalar that depends differently on every element of the function's result."""

    def loss(*args):
        out = np.ravel(function(*args))
        weights = np.cos(np.arange(out.size) + 0.3)
        return (out.real * weights).sum() + ((out.imag * weights**2).sum() if out.dtype.kind == "c" else 0)

    return loss


def finite_differences(loss, args, step=1e-6):
    """One gradient for each float argument. That of `a + ib` is `d/da - i d/db`."""

    def slope(position, place, direction):
        ends = []
        for sign in (1, -1):
            moved = fresh(args)
            moved[position] = np.array(moved[position])
            moved[position][place] += sign * step * direction
            with np.errstate(all="ignore"):
                ends.append(loss(*moved))
        return (ends[0] - ends[1]) / (2 * step)

    gradients = []
    for position in floats(args):
        gradients.append(gradient := np.zeros_like(args[position]))
        for place in np.ndindex(gradient.shape):
            gradient[place] = slope(position, place, 1)
            if gradient.dtype.kind == "c":
                gradient[place] -= 1j * slope(position, place, 1j)
    return gradients


def looped(function, in_axes):
    def run(*args):
        size = next(x.shape[axis] for x, axis in zip(args, in_axes) if axis is not None)
        rows = [[x if a is None else np.moveaxis(x, a, 0)[i] for x, a in zip(args, in_axes)] for i in range(size)]
        with np.errstate(all="ignore"):
            results = [function(*row) for row in rows]
        if isinstance(results[0], list | tuple):
            return [np.stack(column) for column in zip(*results)]
        return None if results[0] is None else np.stack(results)

    return run


def assert_close(got, expected, tolerance=1e-6):
    if isinstance(expected, list | tuple):
        assert len(got) == len(expected)
        for part, wanted in zip(got, expected):
            assert_close(part, wanted, tolerance)
    elif expected is None:
        assert got is None
    else:
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
