import logging
import sys

import numpy as np
import pytest

import tensolve
from tensolve.report import measure


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(measure, "_MOST_RUNS", 4)


def timings(function, *args, **kwargs):
    report = tensolve.jit(function).explain(*args, **kwargs, measure=True)
    assert "Times" in str(report)
    return report.to_dict()["timings"]


def test_each_step_is_timed_beside_numpys_lines():
    def running(x):
        y = np.exp(x)
        y = np.linalg.cholesky(y @ y.T + np.eye(len(x)))
        return y + 1

    tracer, times = sys.gettrace(), timings(running, np.ones((60, 40)))
    assert sys.gettrace() is tracer
    assert "numpy.linalg.cholesky" in [step["library_call"] for step in times["steps"]]
    assert all(step["numpy_seconds"] > 0 for step in times["steps"])
    assert not times["steps"][-1]["shared"] and len(times["lines"]) == 3
    assert times["seconds"] > 0 and times["numpy_seconds"] > 0


def test_writes_go_to_copies_with_the_same_strides_and_overlaps():
    def shift(state, head):
        tail = state["tail"]
        tail += head

    x = np.arange(200.0)
    times = timings(shift, {"tail": x[2::2]}, x[:-2:2])
    assert times["omitted"] is None and times["steps"]
    np.testing.assert_array_equal(x, np.arange(200.0))


def test_an_array_outside_the_arguments_is_never_written():
    total = np.zeros(20)

    def accumulate(x):
        total[:] += x

    assert "not among its arguments" in timings(accumulate, np.ones(20))["omitted"]
    assert not total.any()


def test_jitted_helpers_run_as_numpy_on_numpys_side():
    helper = tensolve.jit(lambda x: np.log(x))
    assert timings(lambda x: helper(x) + 1, np.zeros(20))["numpy_seconds"] > 0
    assert helper.cache_info() == (0, 0)


def test_numpy_is_not_run_where_it_would_fill_the_memory():
    times = timings(lambda u, x: u @ u.T @ x, np.ones((10**6, 2)), np.ones(10**6))
    assert times["seconds"] > 0 and times["numpy_seconds"] is None


def test_values_that_are_redone_as_written_are_timed():
    u, x = np.ones((100, 10)), np.full(100, np.inf)
    assert timings(lambda u, x: u @ u.T @ x, u, x)["omitted"] is None


def test_a_parameter_called_measure_is_the_functions():
    @tensolve.jit
    def distance(x, measure):
        return np.abs(x) if measure else x * x

    report = distance.explain(np.ones(20), measure=True)
    assert report.to_dict()["timings"] is None
    assert report.to_dict()["kernels"][0]["operations"] == ["absolute"]
    assert report.measure().to_dict()["timings"]["seconds"] > 0


def test_traces_and_compiles_are_logged(caplog):
    with caplog.at_level(logging.DEBUG, "tensolve"):
        tensolve.jit(lambda x: x * 0.918273)(np.ones(20))
    assert "traced" in caplog.text and "compiling" in caplog.text
