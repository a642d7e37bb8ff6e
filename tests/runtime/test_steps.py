import ctypes
import sys
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pytest

import tensolve
from tensolve.codegen.cpu.machine import compile_assembly
from tensolve.codegen.cpu.target import Target
from tensolve.codegen.ir import F64, I64, U8
from tensolve.graph.guards import (
    Argument,
    BindInteger,
    BindScalar,
    CallForm,
    Integer,
    Packed,
    Produced,
    Writable,
)
from tensolve.program.steps import (
    THREADS,
    Allocate,
    Buffer,
    Call,
    Pointer,
    Release,
    Window,
)
from tensolve.runtime.entry import runtime
from tensolve.runtime.native.interpreter import runtime_ir
from tensolve.runtime.native.memory import SPARE_BYTES
from tensolve.symbolic import ONE, Condition, as_expr, symbol
from tests.runtime.handmade import (
    DOUBLE,
    F8,
    FAULT,
    I8,
    NO_PROGRAM,
    PLAIN,
    N,
    function,
    launch,
    program,
    routine,
    start,
    takes_vector,
    vector,
)

X, OUT, T = vector("input"), vector("output"), vector("temporary")
RESULT = Produced(0)
TAKES_N = [CallForm(1, ()), BindInteger(Argument(0), N.atom)]

hook = None


def hooked(*args, **kwargs):
    return hook(*args, **kwargs)


@pytest.fixture
def library(monkeypatch):
    """Makes a step that calls a Python function."""

    def call(function, *arguments, returns=(), keywords=(), when=None):
        monkeypatch.setattr(sys.modules[__name__], "hook", function)
        return Call(f"{__name__}:hooked", arguments, keywords, returns, when)

    return call


@pytest.fixture(params=[1, 2, 5])
def threads(request):
    before = tensolve.get_num_threads()
    tensolve.set_num_threads(request.param)
    yield request.param
    tensolve.set_num_threads(before)


def whole(buffer):
    return Window(start(buffer), buffer.shape, buffer.strides)


def of_vector(*steps, result=RESULT, **more):
    return function(takes_vector(), result, [program(*steps, **more)])


def quadruple(*between):
    return [
        Allocate(T),
        launch(DOUBLE, X, T),
        *between,
        Allocate(OUT),
        launch(DOUBLE, T, OUT),
        Release(T),
    ]


@pytest.mark.parametrize("n", [0, 1, 17, 300_001])
def test_a_program_with_a_temporary(n, threads):
    x = np.arange(float(n))
    result = of_vector(*quadruple())(x)
    np.testing.assert_array_equal(result, 4 * x)
    assert result.flags.owndata and result.flags.writeable


def test_an_output_has_the_strides_asked_for():
    matrix = Buffer("output", 0, F8, (N, N + 1), (ONE, N))
    result = function(TAKES_N, RESULT, [program(Allocate(matrix))])(3)
    assert (result.shape, result.flags.f_contiguous) == ((3, 4), True)


def test_a_scalar_is_an_input_in_memory():
    guards = [CallForm(1, ()), BindScalar(Argument(0), 0, F8)]
    out = vector("output", length=1)
    steps = Allocate(out), launch(DOUBLE, X, out, units=1, work=1)
    f = function(guards, RESULT, [program(*steps)])
    assert (f(1.5)[0], f(np.float64(-4))[0]) == (3, -8)


def test_the_first_program_whose_conditions_hold_runs():
    programs = [
        program(Allocate(vector("output", length=k)), conditions=[condition])
        for k, condition in enumerate(
            [
                Condition.below(N, 5),
                Condition.below(N, 9),
                Condition.at_least(N * N, 400),
            ]
        )
    ]
    f = function(TAKES_N, RESULT, programs)
    assert [len(f(n)) for n in (4, 5, 20, 2**40)] == [0, 1, 2, 2]
    assert f(10) == NO_PROGRAM


def test_impossible_sizes():
    for role in ("output", "temporary"):
        square = Buffer(role, 0, F8, (N, N), (N, ONE))
        f = function(TAKES_N, programs=[program(Allocate(square))])
        with pytest.raises(MemoryError):
            f(2**28)
        assert f(3) is True
    assert f(2**40) == PLAIN


def test_nothing_runs_again_after_a_write():
    write = replace(launch(DOUBLE, X, X), writes_input=True)
    steps = write, Call("builtins:print", (N * 2**61,), (), (), None)
    f = function([*takes_vector(), Writable(0)], programs=[program(*steps)])
    x = np.ones(8)
    with pytest.raises(MemoryError):
        f(x)
    assert x.tolist() == [2] * 8


def test_sizes_are_remembered_only_while_they_stay_the_same():
    f = function(
        [*takes_vector(), Writable(0)], programs=[program(launch(DOUBLE, X, X))]
    )
    for n in (8, 8, 3, 8, 0, 0, 9, 9):
        x = np.ones(10)
        f(x[:n])
        assert x.tolist() == [2] * n + [1] * (10 - n)


def test_an_estimate_of_work_may_overflow():
    f = of_vector(Allocate(OUT), launch(DOUBLE, X, OUT, work=N * N * 2**62 + 2**70))
    assert f(np.ones(4)).tolist() == [2] * 4


def test_thousands_of_steps():
    steps = [Allocate(OUT), launch(DOUBLE, X, OUT)]
    for index in range(3000):
        between = vector("temporary", index)
        steps += [Allocate(between), launch(DOUBLE, X, between), Release(between)]
    assert of_vector(*steps)(np.ones(2)).tolist() == [2, 2]


@routine
def VISIT(f, parameter, i, scratch):
    """Counts visits, and notes the scratch memory and the size of the pool."""
    count = parameter(0).at(i, I64)
    f.emit(I64, f"atomicrmw add {count}, i64 1 seq_cst")
    parameter(1).at(i, I64).store(scratch.convert("ptrtoint", I64))
    parameter(2).at(i, I64).store(parameter(3, I64))


@pytest.mark.parametrize("cost", [1, 10**4, 10**9])
def test_each_unit_runs_once_with_scratch_of_its_own(threads, cost, library):
    counts, places, sizes = (vector("output", n, dtype=I8) for n in range(3))
    steps = [
        library(lambda n: np.zeros(n, int), N, returns=(counts,)),
        Allocate(places),
        Allocate(sizes),
        launch(VISIT, counts, places, sizes, THREADS.expr, work=N * cost, scratch=1000),
    ]
    result = Packed(tuple, tuple(map(Produced, range(3))))
    f = function(TAKES_N, result, [program(*steps, routines=[VISIT])])
    for n in [1, 2, 3, 7, 100, 1001, 100_000] * 5:
        counts, places, sizes = f(n)
        assert (counts == 1).all() and (sizes == threads).all()
        places = np.unique(places)
        assert len(places) <= threads
        assert (places % 64 == 0).all() and (np.diff(places) >= 1000).all()


@routine
def THIRD(f, parameter, i, scratch):
    parameter(1).at(i, F64).store(parameter(0).at(i, F64).load(F64) / 3)


@pytest.mark.skipif(sys.platform != "linux", reason="uses glibc's constants")
def test_kernels_neither_see_nor_change_the_callers_float_state(threads):
    libm = ctypes.CDLL("libm.so.6")
    x, every_flag = np.full(200_000, 1e-310), 0xFF
    toward_zero = 0xC00 if "x86" in sys.implementation._multiarch else 0xC00000
    x[::2] = 5
    expected = x / 3
    f = of_vector(Allocate(OUT), launch(THIRD, X, OUT), routines=[THIRD])
    assert libm.fesetround(toward_zero) == 0
    try:
        libm.feclearexcept(every_flag)
        results = f(x), f(x[:8])
        assert (libm.fetestexcept(every_flag), libm.fegetround()) == (0, toward_zero)
    finally:
        libm.fesetround(0)
    for result in results:
        np.testing.assert_array_equal(result, expected[: len(result)])


def test_temporaries_are_reused_within_a_bound():
    f = function(TAKES_N, programs=[program(Allocate(T), Release(T))])
    runtime().free_spares()
    tracemalloc.start()
    try:
        for _ in range(5):
            f(1_000_000)
        assert 8e6 < tracemalloc.get_traced_memory()[1] < 9e6
        for n in np.geomspace(1, 2e8, 400).astype(int).tolist():
            f(n)
            assert tracemalloc.get_traced_memory()[0] < SPARE_BYTES + 1e5
        runtime().free_spares()
        assert tracemalloc.get_traced_memory()[0] < 1e5
    finally:
        tracemalloc.stop()


def test_a_call_inside_a_call_has_its_own_temporaries(library):
    def reenter(window):
        if window[0] == 2:
            assert f(np.full(50, 7.0)).tolist() == [28] * 50

    f = of_vector(*quadruple(library(reenter, whole(T))))
    assert f(np.ones(50)).tolist() == [4] * 50


def test_a_window_that_is_kept_stays_valid(library):
    kept = []
    f = of_vector(*quadruple(library(kept.append, whole(T))))
    for value in range(4):
        f(np.full(50, float(value)))
    assert [window[0] for window in kept] == [0, 2, 4, 6]
    assert not kept[0].flags.writeable


def test_arguments_of_a_library_call(library):
    seen = []
    backwards = Window(Pointer(X, N - 1), (N,), (as_expr(-1),))
    step = library(
        lambda *args, **kwargs: seen.append((args, kwargs)),
        ("text", (N + 1, backwards)),
        keywords=(("axis", None), ("k", N)),
    )
    function(takes_vector(), programs=[program(step)])(np.arange(3.0))
    [(((text, (size, window)),), keywords)] = seen
    assert (text, size, window.tolist()) == ("text", 4, [2, 1, 0])
    assert keywords == {"axis": None, "k": 3}


def test_what_a_library_returns_is_brought_into_shape(library):
    found = symbol("found")
    table = Buffer("output", 0, F8, (found, N), (ONE, found))
    same, number = vector("output", 1), Buffer("output", 2, F8, (), ())
    step = library(
        lambda x: (np.arange(6).reshape(2, 3), x, np.float32(2)),
        whole(X),
        returns=(table, same, number),
    )
    result = Packed(tuple, (*map(Produced, range(3)), Integer(found)))
    x = np.ones(3)
    table, same, number, rows = of_vector(step, result=result)(x)
    assert (table.dtype, table.flags.f_contiguous, rows) == (F8, True, 2)
    assert table.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert same.flags.writeable and not np.shares_memory(same, x)
    assert (number.shape, number.dtype, number) == ((), F8, 2)


@pytest.mark.parametrize("wrong", [np.ones(2), np.ones((3, 1))])
def test_a_broken_shape_rule_is_a_fault(library, wrong):
    assert of_vector(library(lambda: wrong, returns=(OUT,)))(np.ones(3)) == FAULT


def test_library_calls_give_no_float_warnings(library):
    f = of_vector(library(np.log, whole(X), returns=(OUT,)))
    with warnings.catch_warnings(action="error"):
        assert f(np.zeros(1))[0] == -np.inf


@routine
def NEGATIVE(f, parameter, i, scratch):
    parameter(1).store((parameter(0).load(F64) < 0).resize(U8))


def test_a_check_runs_only_when_its_flag_is_up(library):
    def complain(window):
        raise IndexError(window[0])

    flag = Buffer("temporary", 1, np.dtype(bool), (), ())
    check = library(complain, whole(T), when=start(flag))
    steps = quadruple(Allocate(flag), launch(NEGATIVE, X, flag, units=1), check)
    f = of_vector(*steps, routines=[DOUBLE, NEGATIVE])
    good, bad = np.ones(1000), -np.ones(1000)
    tracemalloc.start()
    try:
        for _ in range(200):
            assert f(good)[0] == 4
            with pytest.raises(IndexError, match="-2") as caught:
                f(bad)
        assert tracemalloc.get_traced_memory()[0] < 200 * 8000 / 2
    finally:
        tracemalloc.stop()
    assert not any("tensolve/runtime" in str(entry.path) for entry in caught.traceback)


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_the_runtime_compiles_for_arm(triple):
    target = Target(triple, "generic", "+neon")
    assert "FPCR" in "".join(compile_assembly(ir, target) for ir in runtime_ir(target))
