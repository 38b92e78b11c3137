"""Functions of one array, on the operands that are not quite ordinary arrays."""

import pytest
from support.snippets import agree

CALLS = """
    sum(x)  prod(x,0)  max(x)  min(x,-1)  any(x,0)  mean(x)  mean(x,0)  var(x)  std(x,-1)  argmax(x)  argmin(x,0)
    cumsum(x)  cumprod(x,0)  count_nonzero(x)  diff(x)  sort(x)  sort(x,None)  argsort(x,stable=True)  unique(x)
    median(x)  ptp(x)  average(x)  nansum(x)  nanmax(x)  nanmean(x)  linalg.norm(x)  cov(x)  searchsorted([0,1],x)
    interp(x,[0,1],[1,2])  histogram(x,2)  isin(x,[1])  take(x,0)  take(x,[0],-1)  compress([1],x)  flatnonzero(x)
    choose(0,[x,x])  where(x,x,0)  select([True],[x])  clip(x,0,1)  round(x)  round(x,1)  isclose(x,1)  nan_to_num(x)
    real(x)  imag(x)  ravel(x)  reshape(x,-1)  transpose(x)  squeeze(x)  expand_dims(x,0)  atleast_2d(x)
    broadcast_to(x,(2,*np.shape(x)))  flip(x)  roll(x,1)  roll(x,1,0)  repeat(x,2)  tile(x,2)  tile(x,())  pad(x,1)
    resize(x,3)  append(x,x)  concatenate([x,x])  stack([x,x])  hstack([x,x])  vstack([x,x])  column_stack([x])
    array_split(np.array(x),2)  meshgrid(x,x)  diag(x)  diagonal(x)  trace(x)  tril(x)  dot(x,2)  outer(x,x)
    vdot(x,x)  inner(x,x)  kron(x,x)  tensordot(x,x,0)  einsum("...->",x)  einsum("...,...",x,x)  array(x)  asarray(x)
    copy(x)  zeros_like(x)  full_like(x,1)  ascontiguousarray(x)  linspace(x,x,3)  add(x,x)  add.reduce(x)
    add.accumulate(x)  multiply.outer(x,x)
""".split()  # noqa: SIM905

OPERANDS = {
    "0-d": "z",
    "scalar": "v[1]",
    "Python int": "k",
    "Python float": "h",
    "list": "[v[0], h, k]",
    "empty": "e",
    "byte-swapped": "m.astype(m.dtype.newbyteorder())",
    "reversed": "f[::-1, ::2]",
    "broadcast": "np.broadcast_to(v, (2, 7))",
}


@pytest.mark.parametrize("operand", OPERANDS.values(), ids=OPERANDS)
def test_like_numpy(operand):
    agree("\n".join(f"?~ x = {operand}; np.{call}" for call in CALLS), "float32", compiled=0)
