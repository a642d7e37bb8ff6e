"""Every trap of control flow gives plain Python's outcome."""

import pytest

import tensolve
from tests.control_cases import CASES
from tests.control_oracle import assert_same_calls

MAY_RUN_PLAIN = {
    "attributes_written_before_an_error",
    "two_names_for_one_object",
    "containers_grow_until_an_error",
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("strict", [True, False], ids=["strict", "default"])
def test_case_matches_python(name, strict):
    function, makers = CASES[name]
    compiled = tensolve.jit(function, strict=strict and name not in MAY_RUN_PLAIN)
    assert_same_calls(compiled, function, makers)
