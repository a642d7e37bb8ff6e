"""State, output and foreign calls against plain Python."""

import json
import os
import random
import signal
import sys
import time
import warnings
from functools import lru_cache, partial

import numpy as np
import pytest

from tensolve import NotCompiledWarning, jit
from tensolve.errors import unwinding
from tests.control_oracle import assert_same_calls
from tests.trace.state.programs import CUT, WHOLE, Model

pytestmark = pytest.mark.cuts

COUNTS = 7, 0, 2, 12


def arguments(seed, count):
    return Model(seed), count


def runs_in_python(function, compiled):
    """Whether any frame of the function's own name appears in a call."""
    names = set()
    sys.setprofile(lambda frame, *_: names.add(frame.f_code.co_name))
    try:
        compiled(Model(0), 1)
    finally:
        sys.setprofile(None)
    return function.__name__ in names


@pytest.mark.parametrize("function", WHOLE + CUT)
def test_it_does_what_python_does_with_no_warning(function, capsys, caplog):
    compiled = jit(function, strict=True)
    for seed, count in enumerate(COUNTS):
        assert_same_calls(
            compiled, function, [partial(arguments, seed, count)], slack=100
        )
        printed, logged = capsys.readouterr().out, list(caplog.records)
        # Once for the plain call, and twice for the compiled one.
        assert printed == printed[: len(printed) // 3] * 3
        places = [(x.getMessage(), x.funcName, x.lineno, x.module) for x in logged]
        assert places == places[: len(places) // 3] * 3
        caplog.clear()


@pytest.mark.filterwarnings("ignore:positive")
@pytest.mark.parametrize("function", [x for x in WHOLE if "message" not in x.__name__])
def test_stores_and_output_need_no_python_frame(function):
    compiled = jit(function, strict=True)
    compiled(Model(0), 1)
    has_output = function.__name__.startswith(("progress_", "warns_", "output_"))
    assert has_output or not runs_in_python(function, compiled)
    assert compiled._dispatcher.splits is None


@pytest.mark.parametrize("function", CUT)
def test_the_rest_of_a_cut_function_is_compiled_once(function):
    compiled = jit(function, strict=True)
    for _ in range(4):
        compiled(Model(0), 7)
    settled = compiled.cache_info()
    compiled(Model(0), 7)
    assert compiled.cache_info() == settled
    assert compiled._dispatcher.splits.lines
    assert any(x.verdicts for x in compiled._dispatcher._parts)


def test_a_list_that_only_some_calls_append_to_costs_no_trace():
    def step(x, history, keeps, reads=False):
        if keeps:
            history.append(x * 2)
        return x + sum(history) if reads else x + 1

    compiled, history, x = jit(step, strict=True), [], np.ones(3)
    for k in range(20):
        compiled(x, history, k % 2 == 0)
    assert compiled.cache_info().traces == 2
    np.testing.assert_array_equal(compiled(x, history, False, True), x * 21)


def test_a_function_that_an_optimiser_calls_back_is_compiled():
    optimize = pytest.importorskip("scipy.optimize")

    def decay(x, height, rate):
        return height * np.exp(-rate * x) + x / 9

    def fit(x, y):
        return optimize.curve_fit(decay, x, ydata=y)[0]  # It counts the parameters.

    x, entered = np.linspace(0, 5, 3000), set()
    compiled, y = jit(fit, strict=True), decay(x, 2, 0.5)
    compiled(x, y)
    sys.setprofile(lambda frame, *_: entered.add(frame.f_code))
    try:
        found = compiled(x, y)
    finally:
        sys.setprofile(None)
    np.testing.assert_allclose(found, [2, 0.5])
    assert decay.__code__ not in entered


def test_a_report_lists_every_line_for_python_and_runs_none(tmp_path, capsys):
    def function(x, path):
        start = time.perf_counter()
        y = np.sin(x) * 2
        np.save(path, y)
        for _ in range(len(x)):
            y = y + os.getpid()
        print(y.sum())
        return y, start

    report = jit(function).explain(np.ones(20), tmp_path / "y.npy")
    first = function.__code__.co_firstlineno
    lines = [int(x["line"].rpartition(":")[2]) for x in report.to_dict()["python"]]
    assert [line - first for line in lines] == [1, 3, 5, 6]
    assert "`time.perf_counter`" in str(report)
    assert not [*tmp_path.iterdir(), *capsys.readouterr().out]


def test_a_measured_report_leaves_objects_and_generators_alone():
    def stores(model, x):
        model.calls += 1
        return x * 2

    def guesses(rng):
        return np.linalg.eigvals(rng.normal(size=(5, 5)))

    model, rng = Model(0), np.random.default_rng(0)
    model.calls = 5
    jit(stores).explain(model, np.ones(20), measure=True)
    jit(guesses).explain(rng, measure=True)
    assert (model.calls, rng.random()) == (5, np.random.default_rng(0).random())


@pytest.mark.filterwarnings("error")
def test_a_warning_that_raises_leaves_the_stores_before_it():
    def function(log, x):
        for i in range(len(x)):
            log.append(i)
            inverse = 1 / x[i]
        return inverse

    with pytest.raises(RuntimeWarning):
        jit(function)(log := [], np.arange(12.0) - 2)
    assert log == [0, 1, 2]


def test_a_loop_that_is_left_to_python_warns():
    def function(count):
        random.seed(3)
        inside = 0
        for _ in range(count):
            x, y = random.random(), random.random()
            inside += x * y < 2
        return inside

    with pytest.warns(NotCompiledWarning, match="the whole loop"):
        assert jit(function)(1000) == 1000


def test_objects_that_share_their_attributes():
    def function(a, b):
        a.count += 1
        b.count += 10
        return a.count

    compiled = jit(function)
    for shares in (False, True):
        a, b = Model(0), Model(0)
        a.count = b.count = 5
        b.__dict__ = a.__dict__ if shares else b.__dict__
        with warnings.catch_warnings(action="ignore", category=NotCompiledWarning):
            assert compiled(a, b) == a.count == (16 if shares else 6)


def test_a_file_of_the_users_own_may_change_what_is_read():
    class Sink:
        written = 0

        def write(self, text):
            self.written += len(text)

    def function(sink, x):
        print("abc", file=sink)
        return np.cos(x) * x * sink.written

    x = np.arange(2000.0)
    assert np.allclose(jit(function)(Sink(), x), function(Sink(), x))


def test_cached_helpers_and_archives_are_inputs(tmp_path):
    computed = []

    @lru_cache
    def window(count, power=1):
        computed.append(count)
        return np.hanning(count) ** power

    def function(x, archive):
        for _ in range(100):
            shift = archive["shift"]
            shift += 1
            x = x * window(len(x), power=2) + shift
        return x

    np.savez(tmp_path / "weights.npz", shift=[0.5])
    compiled = jit(function, strict=True)
    with np.load(tmp_path / "weights.npz") as archive:
        for x in map(np.ones, (20, 30, 20)):
            assert np.allclose(compiled(x, archive), function(x, archive))
    assert (computed, compiled.cache_info().traces) == ([20, 30], 1)
    assert not compiled._dispatcher.python_lines()


def test_stores_that_an_interrupt_left_pending_are_dropped():
    stale = []
    unwinding.writes, unwinding.call = [(stale.append, 1)], []
    with pytest.raises(np.linalg.LinAlgError):
        jit(lambda a: np.linalg.inv(a - a))(np.eye(20))
    assert not stale


def test_a_cached_helper_sees_what_came_before_it():
    table = np.zeros(3)

    @lru_cache
    def noise(count):
        return np.random.rand(count)

    @lru_cache
    def total():
        return table.sum()

    def function(x):
        table[:] = 2
        first = total()
        np.random.seed(1)
        return x * noise(len(x)) + first

    expected = np.random.RandomState(1).rand(20) + 6
    assert np.allclose(jit(function)(np.ones(20)), expected)


def test_a_handler_around_a_loop_catches_an_interrupt():
    def interrupt(*_):
        raise KeyboardInterrupt

    def function(x):
        try:
            while x[0] > 0:
                x[1] = np.sqrt(x[1] + 2)
        except KeyboardInterrupt:
            return "caught"

    compiled, before = jit(function), signal.signal(signal.SIGVTALRM, interrupt)
    try:
        compiled(np.zeros(20))
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        assert compiled(np.ones(20)) == "caught"
    finally:
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_a_warning_points_where_its_level_says(level):
    def check(x):
        if x.min() < 0:
            warnings.warn("negative", UserWarning, stacklevel=level)

    def function(x):
        check(x)
        return x * 2

    lines = []
    for each in (function, jit(function, strict=True)):
        with pytest.warns(UserWarning, match="negative") as caught:
            each(-np.ones(3))
        lines.append((caught[0].filename, caught[0].lineno))
    assert lines[0] == lines[1]


def test_a_long_list_after_a_cut_is_not_traced_for_each_length():
    def function(x):
        values = json.loads(json.dumps((x * 2).tolist()))
        return np.array(values) * 2 + 1

    compiled, counts = jit(function), []
    for length in range(300, 308):
        x = np.arange(length) - 7.0
        np.testing.assert_array_equal(compiled(x), function(x))
        counts.append(compiled.cache_info().traces)
    assert counts[-1] == counts[-2]
