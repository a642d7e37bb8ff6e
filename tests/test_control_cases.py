"""Every trap of control flow gives plain Python's outcome."""

import pytest

import tensolve
from tests.control_cases import CASES
from tests.control_oracle import assert_same_calls


@pytest.mark.parametrize("name", CASES)
def test_case_matches_python(name):
    function, makers = CASES[name]
    assert_same_calls(tensolve.jit(function), function, makers)
