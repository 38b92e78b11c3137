"""Rewriting a function's syntax tree, so that what Python would decide by itself becomes calls that can be traced.

Python has no hook for `if`, `for`, `and` or `is`. So each becomes a call of `runtime.py`, with its bodies as nested
functions. Start at `twin_code.py`, which finds the source and compiles the result, and then read `statements.py` and
`expressions.py`. Hidden names, such as `<ixir>` for the runtime, are in angle brackets, so no identifier clashes.

>>> import ast
>>> from ixir.frontend.rewriting.statements import rewrite_function
>>> (definition,) = ast.parse("def f(x):\\n if x < 0: x = -x\\n return x").body
>>> print(ast.unparse(rewrite_function(definition)))  # doctest: +ELLIPSIS
def f(x):
    if False:...
    def <body>():
        nonlocal <jump>, <result>, x
        x = -x
<BLANKLINE>
    def <other>():...
    <ixir>.if_(x < 0, <body>, <other>, <ixir>.variables(lambda: [x], lambda: [], lambda: []))
    return x
"""
