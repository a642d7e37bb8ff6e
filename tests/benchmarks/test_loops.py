"""The benchmark's programs with loops, at small sizes."""

from functools import partial

import pytest

import tensolve
from benchmarks.cases import Case
from benchmarks.loops.workloads import GROWTHS, LOOPS
from benchmarks.worker import runs_source
from tests.control_oracle import assert_same_calls


@pytest.mark.parametrize("name", LOOPS)
def test_one_trace_serves_every_size_and_number_of_steps(name):
    case = Case(name, "small")
    plain = case.workload.function
    compiled = tensolve.jit(plain, strict=True)
    makers = [partial(case.inputs, grow) for grow in GROWTHS]
    assert_same_calls(compiled, plain, makers, slack=100)
    assert compiled.cache_info().traces == 1
    assert not runs_source(case, compiled, case.inputs())
