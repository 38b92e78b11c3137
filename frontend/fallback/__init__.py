"""`fallback=True`: compiling what can be compiled, and running the rest in Python.

A compiled function does just what the plain one does, or nothing at all. So any run of statements may be outlined into
a function, a *piece*, and compiled without changing the program. A piece that is refused, that fails at run time or
that would not pay is undone, and its statements run in Python.

Start with `dispatcher.py`, which decides for each function, statement and call. `outlining.py` makes the code.

>>> import numpy as np, ixir as ix
>>> __name__ = "__main__"
>>> @ix.jit(fallback=True)
... def digits_of_total(x):
...     total = np.sqrt(x * x + 1).sum()
...     return len(str(int(total)))
>>> digits_of_total(np.zeros(100_000))
6
>>> [line.split()[1] for line in digits_of_total.explain().splitlines()[1:3]]
['compiled', 'Python']
"""
