"""Functions made from text, whose source ixir can read."""

import linecache

import numpy as np


def function_of(name, parameters, lines, **scope):
    """Returns the function and its source. The name must be unique."""
    source = f"def f({parameters}):\n" + "".join(f"    {line}\n" for line in lines)
    linecache.cache[name], scope["np"] = (len(source), None, source.splitlines(True), name), np
    exec(compile(source, name, "exec"), scope)
    return scope["f"], source


def random_block(rng, depth, statements, headers, most=2):
    """Yields lines. Each template may have a `{k}`, for a small number."""
    for _ in range(rng.randint(1, most)):
        k = rng.randrange(7)
        if depth and rng.random() < 0.5:
            yield (header := rng.choice(headers).format(k=k))
            yield from (f"    {line}" for line in random_block(rng, depth - 1, statements, headers, most))
            if header.startswith("if") and rng.random() < 0.5:
                yield "else:"
                yield from (f"    {line}" for line in random_block(rng, depth - 1, statements, headers, most))
        else:
            yield rng.choice(statements).format(k=k)
