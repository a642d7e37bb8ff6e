"""The semantics cases, traced and compiled, and the workloads, traced."""

import pytest

from benchmarks.workloads import WORKLOADS
from tests.oracle import Interpreted, assert_same_outcomes, jitted
from tests.semantics_cases import CASES

MAY_RUN_PLAIN = {
    "value_dependent_branch",
    "input_masked_array",
    "layout_byte_order",
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.parametrize(
    ("way", "strict"),
    [(Interpreted, True), (jitted, True), (jitted, False)],
    ids=["traced", "strict", "default"],
)
def test_case_matches_numpy(case, way, strict):
    compiled = way(case.function, strict and case.name not in MAY_RUN_PLAIN)
    assert_same_outcomes(compiled, case.function, case.calls)


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_workload_matches_numpy_and_stops_tracing_as_it_grows(workload):
    compiled = Interpreted(workload.function)

    def check(*growths):
        assert_same_outcomes(
            compiled,
            workload.function,
            lambda: [workload.make_inputs("small", grow) for grow in growths],
            slack=10,
            layout=workload.name != "four_index_transform",
        )

    check(0, 9)
    traces = len(compiled.traces)
    check(10, 13)
    assert len(compiled.traces) == traces <= 2
