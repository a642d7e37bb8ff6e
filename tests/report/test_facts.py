"""A report is true to what a call runs."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

import tensolve
from benchmarks.workloads import WORKLOADS
from tensolve.program.steps import THREADS, Allocate
from tensolve.runtime.cache import ProgramCache


def facts(function, *args, **kwargs):
    return tensolve.jit(function).explain(*args, **kwargs).to_dict()


def workload(name, size="medium"):
    return facts(WORKLOADS[name].function, *WORKLOADS[name].make_inputs(size))


def labels(found):
    lines = (line for listing in found["source"] for line in listing["lines"])
    return {x["text"].strip(): (x["kernels"], x["library_calls"]) for x in lines}


@pytest.mark.parametrize(
    "name", ["softmax", "layer_norm", "gelu", "black_scholes", "haversine"]
)
def test_one_kernel_and_no_temporary(name):
    found = workload(name)
    assert (len(found["kernels"]), found["temporaries"]) == (1, [])
    assert found["tally"]["traffic"] < found["numpy_tally"]["traffic"] / 3


@pytest.mark.parametrize("name", ["gemm", "kalman_update", "diffusion_2d"])
def test_temporaries_are_what_a_call_allocates(name, monkeypatch):
    allocated, load = [], ProgramCache.load

    def spy(store, graph, sizes):
        program = load(store, graph, sizes)
        sizes = {**sizes, THREADS: tensolve.get_num_threads()}
        allocated.extend(
            math.prod(n.evaluate(sizes) for n in x.shape) * x.dtype.itemsize
            for step in program.steps
            if isinstance(step, Allocate) and (x := step.buffer).role == "temporary"
        )
        return program

    monkeypatch.setattr(ProgramCache, "load", spy)
    tensolve.jit(WORKLOADS[name].function)(*WORKLOADS[name].make_inputs("medium"))
    found = json.loads(json.dumps(workload(name)))
    ours = [x["bytes"] for x in found["temporaries"] if x["kind"] != "library"]
    assert ours == list(filter(None, allocated)) != []


def test_blocks_are_listed_apart_from_temporaries():
    found = workload("rbf_kernel_matvec")
    assert [550, 600] in [array["shape"] for array in found["never_whole"]]
    assert found["tally"]["largest"] < found["numpy_tally"]["largest"] / 10


def test_a_cut_names_the_array_and_the_indices_that_disagree():
    def symmetrise(a):
        e = np.exp(np.sin(a))
        return e + e.T

    found = facts(symmetrise, np.ones((20, 20)))
    (cut,) = found["temporaries"]
    assert cut["bytes"] == 3200 and cut["extents"] == ["a.shape[0]"] * 2
    assert all(word in cut["reason"] for word in ("tmp1", "[i, j]", "[j, i]"))
    assert labels(found)["e = np.exp(np.sin(a))"] == ([1], [])
    assert labels(found)["return e + e.T"] == ([2], [])
    lanes = {touch["lanes"] for touch in found["kernels"][1]["reads"]}
    assert lanes == {"contiguous", "strided"}


def test_counts_of_a_small_formula():
    found = facts(lambda x, y: np.sqrt(x * y + 1), np.ones(100), np.ones(100))
    assert list(found["tally"].values()) == [0, 0, 0, 2400, 300]
    assert list(found["numpy_tally"].values()) == [2, 1600, 800, 5600, 300]


def test_a_gather_has_a_check_that_numpy_makes_no_arrays_for():
    found = facts(lambda table, rows: table[rows], np.ones((20, 20)), np.arange(15))
    assert [check["kind"] for check in found["checks"]] == ["error"]
    assert found["numpy_tally"]["temporaries"] == 0


def test_orders_and_checks_use_the_users_names():
    u, v, x = np.ones((500, 10)), np.ones((500, 10)), np.ones(500)
    found = facts(lambda n0, t0, v1: n0 @ t0.T @ np.exp(v1), u, v, x)
    (order,) = found["orders"]
    assert (order["written"], order["winner"]) == ("((n0 t0) t0_)", "(n0 (t0 t0_))")
    assert "n0.shape[0]" in order["candidates"][0]["cost"]
    assert order["computed"]["t0_"].startswith("the exp on line")
    assert [check["kind"] for check in found["checks"]] == ["accuracy"]
    assert found["library_calls"] == []


def test_library_calls_and_helpers_appear_in_the_source():
    def shifted(a):
        return a + np.eye(len(a))

    def solve(a, b):
        return np.linalg.solve(shifted(a), b)

    found = facts(solve, np.ones((20, 20)), np.ones(20))
    assert [x["function"] for x in found["library_calls"]] == ["numpy.linalg.solve"]
    assert labels(found)["return a + np.eye(len(a))"] == ([1], [])
    assert labels(found)["return np.linalg.solve(shifted(a), b)"][1] != []


def test_guards_name_inputs_wherever_they_are_found():
    captured = np.ones(20)

    def mix(model, table, *rest, out):
        out[:] = model.weights * table["bias"] + rest[0] + captured

    model, table = SimpleNamespace(weights=np.ones(20)), {"bias": np.ones(40)[::2]}
    guards = facts(mix, model, table, np.ones(20), out=np.ones(20))["guards"]
    names = {"model.weights", "table['bias']", "rest[0]", "captured", "out"}
    assert names <= guards["inputs"].keys()
    assert "strides" in guards["inputs"]["table['bias']"]
    assert any(text.startswith("out is writable, and") for text in guards["conditions"])


def test_sizes_that_depend_on_the_data_are_unknown():
    report = tensolve.jit(lambda x: np.diff(x[x > 0] * 2) + 1).explain(np.ones(20))
    assert None in [array["bytes"] for array in report.to_dict()["temporaries"]]
    assert "[?]" in str(report) and "[?]" in report._repr_html_()


def test_explaining_changes_nothing():
    @tensolve.jit
    def double(x):
        x *= 2

    x = np.ones((20, 3))
    for _ in range(300):
        double.explain(x[0, 0])
    double.explain(np.ones((20, 5)))
    report = double.explain(x)
    assert (x == 1).all() and double.cache_info() == (0, 0)
    assert report.to_dict()["guards"]["inputs"]["x"].startswith("float64[any, 3]")


def test_a_report_follows_the_trace_that_a_call_would_take():
    double = tensolve.jit(lambda x: x * 2)
    double(np.ones(3)), double(np.ones(5))
    assert double.explain(np.ones(3)).to_dict()["sizes"] == {}
    assert double.explain(np.ones(4)).to_dict()["sizes"] == {"x.shape[0]": 4}


def test_a_plain_run_shows_the_line_and_the_way_forward():
    def checksum(x):
        return sum(x.tobytes())

    report = tensolve.jit(checksum, strict=True).explain(np.ones(20), measure=True)
    assert report.to_dict()["kernels"] == []
    assert "tobytes" in report.to_dict()["plain"]
    assert any("here" in x and "x.tobytes()" in x for x in str(report).splitlines())
    with pytest.raises(ValueError, match="no generated code"):
        report.source()


def test_other_calls_that_do_not_compile():
    add = tensolve.jit(lambda x, y: x + y)
    assert "raises" in str(add.explain(np.ones(20), np.ones(30)))
    with np.errstate(all="raise"):
        assert "errstate" in str(add.explain(np.ones(20), 1.0))


def test_generated_code():
    report = tensolve.jit(lambda x: x + 1).explain(np.ones(20))
    assert "fadd" in report.source() and "run" in report.source("asm")
    with pytest.raises(ValueError, match="'llvm' or 'asm' or 'ptx'"):
        report.source("c")


def test_a_gpu_report_has_launches_and_their_layouts():
    function = tensolve.jit(lambda a, b: np.maximum(a @ b, 0), device="cuda-sim")
    report = function.explain(*np.ones((2, 256, 256), np.float16))
    (launch,) = json.loads(json.dumps(report.to_dict()))["launches"]
    assert "WGMMA" in launch["layouts"].values()
    assert "thread:register" in report._repr_html_()
