"""The workloads, and programs that compilers tend to get wrong, on the interpreter."""

import numpy as np
import pytest

import tensolve
from benchmarks.derivatives.workloads import DERIVATIVES
from benchmarks.gpu import LOSSES
from benchmarks.loops.workloads import LOOPS
from benchmarks.workloads import WORKLOADS
from tests.cuda.running import assembled  # noqa: F401
from tests.oracle import assert_same_outcomes
from tests.semantics_cases import CASES
from tests.trace.test_cases import MAY_RUN_PLAIN

AROUND_KERNELS = ["loop_wave", "loop_conjugate_gradient", "back_substitution"]
AROUND_KERNELS += ["householder", "maxwell", "collatz_lengths", "band_means"]
AROUND_KERNELS += ["similarities", "widest_paths", "potentials", "landweber"]


@pytest.fixture
def on_hardware(request):
    return request.config.pluginmanager.has_plugin("tests.cuda.on_hardware")


@pytest.mark.usefixtures("assembled")
@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_workload(workload, on_hardware):
    sizes = ("small", "medium", "large") if on_hardware else ("small",)
    assert_same_outcomes(
        tensolve.jit(workload.function, strict=True, device="cuda-sim"),
        workload.function,
        lambda: [workload.make_inputs(size) for size in sizes],
        slack=10,
        layout=workload.name != "four_index_transform",
    )


@pytest.mark.parametrize("name", AROUND_KERNELS)
def test_loops_around_kernels(name, on_hardware):
    function, make = LOOPS[name].function, LOOPS[name].make_inputs
    sizes = ("small", *["large"] * 4 * on_hardware)  # The third run is a CUDA graph.
    compiled = tensolve.jit(function, strict=True, device="cuda-sim")
    assert_same_outcomes(compiled, function, lambda: list(map(make, sizes)), slack=1000)


@pytest.mark.parametrize("name", LOSSES)
def test_gradients(name, on_hardware):
    loss = DERIVATIVES[name].function
    given = DERIVATIVES[name].make_inputs("large" if on_hardware else "small")
    derived = tensolve.value_and_grad(loss)
    value, gradient = tensolve.jit(derived, strict=True, device="cuda-sim")(*given)
    np.testing.assert_allclose(value, loss(*given), rtol=1e-9)
    expected = derived(*given)[1]
    np.testing.assert_allclose(gradient, expected, atol=1e-9 * abs(expected).max())


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if case.name not in MAY_RUN_PLAIN],
    ids=lambda case: case.name,
)
def test_semantics(case, on_hardware):
    if case.name.startswith(("huge", "accuracy", "promote")) and not on_hardware:
        pytest.skip("too slow to interpret")
    compiled = tensolve.jit(case.function, strict=True, device="cuda-sim")
    assert_same_outcomes(compiled, case.function, case.calls)
