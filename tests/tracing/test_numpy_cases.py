import pytest
from support.harness import assert_like_numpy
from support.numpy_cases import CASES


@pytest.mark.parametrize(("function", "make_args"), CASES, ids=[function.__name__ for function, _ in CASES])
def test_agrees_with_numpy(function, make_args):
    assert_like_numpy(
        function,
        make_args,
        raises=... if function.__name__.endswith(("raises", "read_only", "nothing", "is_kept")) else None,
    )
