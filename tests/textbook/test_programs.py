"""Programs as textbooks and tutorials write them compile, loops and all."""

from functools import partial

import pytest

import tensolve
from tests.control_oracle import assert_same_calls
from tests.textbook import discrete, linear, numerical  # noqa: F401
from tests.textbook.inputs import PROGRAMS


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_trace_matches_python_at_every_size(name):
    function, make_arguments = PROGRAMS[name]
    compiled = tensolve.jit(function, strict=True)
    makers = [partial(make_arguments, size) for size in (12, 19, 30)]
    assert_same_calls(compiled, function, makers, slack=1000)
    assert compiled.cache_info().traces == 1
