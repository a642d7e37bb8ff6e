import copy
import functools
import inspect
import io
import logging
import pdb
import pickle
import sys
import traceback
import warnings
import weakref
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest

import tensolve
from tensolve import CompilerFaultWarning, NotCompiledError, NotCompiledWarning, jit
from tensolve.codegen.cpu.machine import Unit
from tensolve.pipeline import Compiler
from tensolve.runtime import abi, cache, dispatch
from tensolve.symbolic import Condition

pytestmark = pytest.mark.filterwarnings("error")

X = np.arange(20.0)


@pytest.fixture(autouse=True)
def empty_disk(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path))


@jit(strict=True)
def affine(x, scale=2.0, *, shift=0.0):
    """Scale, then shift."""
    return x * scale + shift


class Model:
    def __init__(self, weight):
        self.weight = weight

    @jit(strict=True)
    def apply(self, x):
        return x * self.weight

    @jit(strict=True)
    def twice(self, x):
        return self.apply(self.apply(x))

    @jit(strict=True)
    @staticmethod
    def negate(x):
        return -x


def boxes(x):
    boxed = x.astype(object)
    return x if len(boxed) else -x


def test_it_looks_like_the_function():
    assert (affine.__name__, affine.__doc__) == ("affine", "Scale, then shift.")
    assert str(inspect.signature(affine)) == "(x, scale=2.0, *, shift=0.0)"
    assert "affine" in repr(affine)
    assert set(vars(functools.wraps(affine)(lambda: None))) <= set(vars(affine))
    assert {"jit", "set_num_threads", "order"} <= set(dir(tensolve))


def test_inspect_sees_the_functions_parameters():
    assert inspect.getfullargspec(affine) == inspect.getfullargspec(affine.__wrapped__)
    assert inspect.getfullargspec(Model.apply).args == ["self", "x"]
    assert str(inspect.signature(Model(1.0).apply)) == "(x)"
    assert "strict" in inspect.signature(type(affine)).parameters


@pytest.mark.parametrize(("setting", "traces"), [("1", 0), ("0", 1), ("", 1)])
def test_a_variable_turns_compiling_off(monkeypatch, setting, traces):
    monkeypatch.setenv("TENSOLVE_DISABLE_JIT", setting)
    f = jit(np.negative, strict=True)
    assert f(X)[1] == f(X)[1] == -1
    assert f.cache_info().traces == traces


def test_one_trace_serves_every_size_and_value():
    f = jit(affine, strict=True)
    assert f.cache_info() == (0, 0)
    for n in range(20, 60):
        x = np.arange(float(n))
        np.testing.assert_array_equal(f(x, n / 2, shift=n / 4), x * n / 2 + n / 4)
    assert f.cache_info().traces == 1


def test_compiles_count_runs_of_llvm():
    first, second = (jit(lambda x: x * 12345 - 678) for _ in range(2))
    first(X), second(X)
    assert (first.cache_info(), second.cache_info()) == ((1, 1), (1, 0))


def test_keywords_may_be_named_like_our_parameters():
    assert jit(lambda self, place: self + place, strict=True)(self=X, place=X)[1] == 2


def test_methods():
    for weight in (2.0, 3.0, 4.0):
        model = Model(weight)
        assert model.apply(X)[1] == Model.apply(model, X)[1] == weight
        assert model.twice(X)[1] == weight**2
        assert model.negate(X)[1] == -1
    assert model.twice.cache_info().traces == 1
    assert str(inspect.signature(model.apply)) == "(x)"
    assert (model.apply.__name__, model.apply.__self__) == ("apply", model)
    assert jit(model.twice).cache_info() == (0, 0)
    assert model.apply.explain(X).to_dict()["kernels"]


def test_bound_methods_compare_as_pythons_do():
    class Counter(list):
        @tensolve.jit
        def step(self, x):
            return x + 1

    one, equal = Counter(), Counter()
    assert one.step == one.step != equal.step
    assert len({one.step, one.step, equal.step}) == 2
    assert weakref.WeakMethod(one.step)() == one.step


def test_a_bound_method_is_passed_on_like_a_function():
    apply = Model(3.0).apply
    assert (apply.__doc__, apply.__module__) == (Model.apply.__doc__, __name__)
    assert jit(lambda f, x: f(x) + 1, strict=True)(apply, X)[1] == 4
    assert copy.deepcopy(apply)(X)[1] == 3
    assert functools.wraps(apply)(lambda x: x).__qualname__ == "Model.apply"


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="'tpu'"):
        jit(device="tpu")
    with pytest.raises(TypeError, match="function"):
        jit(True)
    assert jit(device="cpu")(np.negative)(X)[1] == -1


def test_a_plain_run_warns_once_at_the_users_line():
    f = jit(boxes)
    with pytest.warns(NotCompiledWarning) as caught:
        results = [f(X), f(X), f(X.astype("f4"))]
    [warning] = caught
    line = boxes.__code__.co_firstlineno + 1
    assert (warning.filename, warning.lineno) == (__file__, line)
    assert f"{__file__}:{line}" in str(warning.message)
    assert results[0] is X and f.cache_info() == (2, 0)


def test_strict_raises_every_time_without_tracing_again():
    f = jit(boxes, strict=True)
    for _ in range(3):
        with pytest.raises(NotCompiledError, match="boxes is not compiled"):
            f(X)
    assert f.cache_info().traces == 1


@pytest.mark.parametrize("strict", [False, True])
def test_numpys_error_comes_with_the_users_frames_alone(strict):
    f = jit(lambda x, y: x + y, strict=strict)
    for _ in range(2):
        with pytest.raises(ValueError, match="broadcast") as caught:
            f(X, X[:3])
        assert {frame.filename for frame in traceback.extract_tb(caught.tb)} == {
            __file__
        }
    assert f.cache_info().traces == 0


def test_a_call_that_does_not_fit_is_pythons_type_error():
    with pytest.raises(TypeError, match="missing 1 required"):
        affine()


def test_an_error_state_that_raises_is_honoured():
    f = jit(lambda x: 1 / x, strict=True)
    for _ in range(2):
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
            f(X)
        with pytest.warns(RuntimeWarning, match="divide by zero"):
            assert f(X)[0] == np.inf
    assert f.cache_info().traces == 1


def test_a_function_that_keeps_specialising_stops_being_traced():
    f = jit(lambda x, label: x + len(label))
    with pytest.warns(NotCompiledWarning) as caught:
        for n in range(300):
            assert f(X, f"{n:03}")[0] == 3
    assert len(caught) == 1 and f.cache_info().traces <= dispatch.MOST_ALIKE


def test_many_kinds_of_array_are_not_specialising(monkeypatch):
    f = jit(lambda x: x, strict=True)
    arrays = [np.ones((9,) * rank, dtype) for rank in range(4) for dtype in "bhilfd"]
    assert all(f(x) is x for x in arrays)
    monkeypatch.setattr(dispatch, "MOST_TRACES", len(arrays))
    with pytest.raises(NotCompiledError, match="limit"):
        f(np.ones(9, bool))
    assert all(f(x) is x for x in arrays)


def test_programs_are_bounded_and_need_no_new_trace(monkeypatch):
    original, asked = Compiler.program_for, []

    def for_these_sizes_only(compiler, sizes, *rest):
        asked.append(sizes)
        exact = tuple(Condition.equal(s.expr, n) for s, n in sizes.items())
        return replace(original(compiler, sizes, *rest), conditions=exact)

    monkeypatch.setattr(Compiler, "program_for", for_these_sizes_only)
    f, sizes = jit(np.negative, strict=True), range(10, 11 + cache.MOST_PROGRAMS)
    for n in [*sizes, *sizes[1:]]:
        assert f(np.ones(n)).tolist() == [-1] * n
    assert len(asked) == len(sizes)
    f(np.ones(sizes[0]))
    assert (len(asked), f.cache_info().traces) == (len(sizes) + 1, 1)


_UNSEEN = count(987)
"""Constants that no cached routine has."""


def explode(*args):
    raise IndexError("a bug of ours")


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (dispatch, "trace", explode),
        (dispatch, "runtime", explode),
        (dispatch.assemble.Compiled, "finish", explode),
        (Compiler, "program_for", explode),
        (Unit, "generate", explode),
        (Unit, "image", lambda unit: b"not an object file"),
    ],
)
def test_a_fault_of_ours_runs_plain_and_says_so_once(monkeypatch, owner, name, broken):
    affine(X)
    monkeypatch.setattr(owner, name, broken)
    f = jit(eval(f"lambda x: x * {next(_UNSEEN)} * 0 + 333"))
    with pytest.warns(CompilerFaultWarning, match="Please report") as caught:
        assert [f(X)[1] for _ in range(30)] == [333] * 30
    assert len(caught) == 1
    with pytest.raises(NotCompiledError, match="fault in tensolve"):
        jit(f, strict=True)(X)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (dispatch, "trace"),
        (Compiler, "program_for"),
        (Unit, "image"),
        (dispatch.Dispatcher, "_end_with"),
    ],
)
def test_an_interrupted_compilation_can_be_taken_up_again(monkeypatch, owner, name):
    def interrupt(*args):
        raise KeyboardInterrupt

    f = jit(eval(f"lambda x: x * {next(_UNSEEN)} * 0 - 1"), strict=True)
    with monkeypatch.context() as pressed, pytest.raises(KeyboardInterrupt):
        pressed.setattr(owner, name, interrupt)
        f(X)
    assert f(X)[1] == f(X)[1] == -1


def test_a_time_loop_compiles_its_body_once():
    def diffuse(u, steps):
        for _ in range(steps):
            u[1:-1] = 0.4375 * (u[2:] + u[:-2])

    short, long = jit(diffuse, strict=True), jit(diffuse, strict=True)
    ours, numpys = X.copy(), X.copy()
    short(ours, 4), long(ours, 40), diffuse(numpys, 44)
    np.testing.assert_array_equal(ours, numpys)
    assert short.cache_info().compiles > long.cache_info().compiles == 0


def test_an_unknown_binary_layout_is_refused(monkeypatch):
    monkeypatch.setattr(abi, "WRITEABLE", 0x800)
    with pytest.warns(NotCompiledWarning, match="arrays have an unknown layout"):
        assert jit(np.negative)(X)[1] == -1
    with pytest.raises(NotCompiledError, match="unknown layout"):
        jit(np.negative, strict=True)(X)


@pytest.mark.parametrize("function", [affine.__wrapped__, lambda x: affine(x) + 1])
def test_a_breakpoint_shows_real_arrays(function, monkeypatch):
    # A jitted helper is called for real, and must not insist on compiling.
    monkeypatch.setitem(globals(), "affine", jit(affine))
    code, compiled, shown = affine.__wrapped__.__code__, jit(function), io.StringIO()
    commands = f"break {code.co_filename}:{code.co_firstlineno + 3}\nc\np x[:3]\nc\n"
    debugger = pdb.Pdb(
        stdin=io.StringIO(commands), stdout=shown, nosigint=True, readrc=False
    )
    try:
        with pytest.warns(NotCompiledWarning, match="breakpoint in `affine`"):
            debugger.runcall(lambda: compiled(X))
    finally:
        debugger.clear_all_breaks()
    assert "array([0., 1., 2.])" in shown.getvalue()
    np.testing.assert_array_equal(compiled(X), function(X))
    assert compiled.cache_info().traces == 2


def test_a_breakpoint_in_an_editor_keeps_the_function_plain(monkeypatch):
    compiled = jit(affine.__wrapped__)
    code = compiled.__wrapped__.__code__
    marked = {code.co_filename: {code.co_firstlineno + 3: object()}}
    debugger = SimpleNamespace(breakpoints=marked)
    pydevd = SimpleNamespace(get_global_debugger=lambda: debugger)
    monkeypatch.setitem(sys.modules, "pydevd", pydevd)
    with pytest.warns(NotCompiledWarning, match="breakpoint in `affine`"):
        expected = compiled(X)
    marked.clear()
    np.testing.assert_array_equal(compiled(X), expected)
    assert compiled.cache_info().traces == 2


def test_traces_and_compiles_are_logged(caplog):
    with caplog.at_level(logging.DEBUG, "tensolve"):
        jit(lambda x: x * 24680)(X)
    assert "traced" in caplog.text and "compiling routine" in caplog.text


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_pickling(pickler):
    def again(thing):
        return pickle.loads(pickler.dumps(thing))

    assert again(affine) is affine and copy.deepcopy(affine) is affine
    assert again(Model(3.0).apply)(X)[1] == 3
    with pytest.raises(NotCompiledError):
        again(jit(boxes, strict=True))(X)


def test_a_local_recursive_function_travels_by_value():
    offset = np.ones(20)

    @jit(strict=True)
    def power(x, steps):
        return x + offset if steps == () else x * power(x, steps[1:])

    power(X, (None,))
    sent = cloudpickle.dumps(power)
    arrived = pickle.loads(sent)
    assert arrived.cache_info() == (0, 0) and b"ELF" not in sent
    assert arrived(X, (None,))[2] == 6


def test_a_warning_in_a_plain_run_points_at_the_caller():
    def old(x):
        return warnings.warn("old", FutureWarning, stacklevel=2)

    f = jit(old)
    with pytest.warns((NotCompiledWarning, FutureWarning)):
        f(X)
    with pytest.warns(FutureWarning) as caught:
        f(X)
    assert caught[0].filename == __file__


def test_calls_that_keep_raising_are_not_traced_each_time(monkeypatch):
    traces, trace = [], dispatch.trace
    monkeypatch.setattr(dispatch, "trace", lambda *x: traces.append(1) or trace(*x))
    add = tensolve.jit(lambda x, y: x + y)
    for _ in range(30):
        with pytest.raises(ValueError, match="broadcast") as caught:
            add(np.ones(20), np.ones(30))
        assert len(caught.traceback) == 2
    assert len(traces) == 8
    assert all(add(np.ones(20), np.ones(20)).sum() == 40 for _ in range(2))
    assert add.cache_info().traces == 1
