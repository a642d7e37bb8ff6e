"""Every trap of control flow gives plain Python's outcome."""

import pytest

import tensolve
from tests.control_cases import CASES
from tests.control_oracle import assert_same_calls

PARTLY_IN_PYTHON = {"containers_grow_until_an_error"}


@pytest.mark.cuts
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("strict", [True, False], ids=["strict", "default"])
def test_case_matches_python(name, strict):
    function, makers = CASES[name]
    compiled = tensolve.jit(function, strict=strict)
    assert_same_calls(compiled, function, makers)
    assert bool(compiled._dispatcher.python_lines()) == (name in PARTLY_IN_PYTHON)
