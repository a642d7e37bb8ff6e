"""The benchmark's scientific kernels, at small sizes."""

import pytest

import tensolve
from benchmarks.cases import Case
from benchmarks.kernels.inputs import KERNELS
from tests.control_oracle import assert_same_calls


@pytest.mark.parametrize("name", KERNELS)
def test_compiles_and_agrees(name):
    case = Case(name, "small")
    plain = case.workload.function
    assert_same_calls(tensolve.jit(plain, strict=True), plain, [case.inputs], slack=100)
