"""What users keep outside a function, and arrays of other kinds, through ``jit``."""

import dataclasses
import functools
import operator
import traceback
import types

import numpy as np
import pandas as pd
import pytest

import tensolve
from tensolve.trace.lifting.tracer import StandIn
from tests.oracle import assert_same_outcomes, jitted

strict = tensolve.jit(strict=True)
SCALE = 2.0
X = np.arange(17.0)


def helper(x):
    return x + 1


def test_changed_state_is_seen_by_the_next_call(monkeypatch):
    class Model:
        bias = np.ones(17)

        @strict
        def apply(self, x, shift=1.0):
            return helper(x) * SCALE + cell + self.bias + shift

    def agrees():
        expected = Model.apply.__wrapped__(model, X)
        np.testing.assert_array_equal(model.apply(X), expected)
        seen.add(expected.sum())

    model, cell, seen = Model(), 3.0, set()
    agrees()
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    agrees()
    cell = 4.0
    agrees()
    model.bias = X * 2
    agrees()
    model.bias[0] = 99
    agrees()
    Model.apply.__wrapped__.__defaults__ = (7.0,)
    agrees()
    monkeypatch.setitem(globals(), "helper", lambda x: -x)
    agrees()
    assert len(seen) == 7


def test_effects_happen_once_a_call_and_no_stand_in_escapes(capsys):
    rng, twin, log, count = np.random.default_rng(1), np.random.default_rng(1), [], 0

    def counts(x):
        nonlocal count
        count += 1

    for function in (counts, lambda x: log.append(x * 2), lambda x: print("once")):
        compiled = jitted(function, strict=False)
        compiled(X), compiled(X)
    draws = jitted(lambda x: x + rng.random(), strict=False)
    assert [draws(X)[0], draws(X)[0]] == list(twin.random(2))
    assert (count, capsys.readouterr().out) == (2, "once\nonce\n")
    assert [type(item) for item in log] == [np.ndarray] * 2


def test_an_exception_carries_no_stand_in():
    @strict
    def function(x):
        raise ValueError(x * 2, len(x))

    with pytest.raises(ValueError) as caught:
        function(X)
    assert not any(isinstance(arg, StandIn) for arg in caught.value.args)


def test_functions_without_source_compile():
    scope = {"np": np}
    exec(compile("def f(x):\n return np.sin(x) * 2", "<stdin>", "exec"), scope)
    for function in (scope["f"], eval("lambda x: np.sin(x) * 2", scope)):
        np.testing.assert_allclose(strict(function)(X), np.sin(X) * 2)


def test_wrappers_compile_and_keep_their_metadata():
    @strict
    @functools.wraps(helper)
    def wrapper(*args, **kwargs):
        return helper(*args, **kwargs) * 2

    assert (wrapper.__name__, wrapper.__module__) == ("helper", __name__)
    np.testing.assert_array_equal(wrapper(X), (X + 1) * 2)


@pytest.mark.parametrize(
    "function",
    [lambda x: x + x[:2], lambda x: x.astype(object), lambda x: x[x.astype(int) + 1]],
    ids=["in the trace", "refused", "in the data"],
)
def test_errors_come_without_a_page_of_our_frames(function):
    with pytest.raises((ValueError, IndexError, tensolve.NotCompiledError)) as caught:
        strict(function)(X)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert len(frames) <= 3
    if caught.type is not IndexError:
        line = f"{__file__}:{function.__code__.co_firstlineno}"
        assert line in f"{caught.value} {frames[-1].filename}:{frames[-1].lineno}"


FOREIGN = (
    lambda x: x * x,
    lambda x: x**2 + x.T,
    lambda x: np.sum(x, axis=0),
    lambda x: np.exp(x) - x.mean(),
    lambda x: np.asarray(x) * 2,
    lambda x: np.ones(3) * x,
    lambda x: np.float64(2) * x,
    lambda x: x[0],
    lambda x: (len(x), x.shape, isinstance(x, np.ndarray), type(x).__name__),
)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("function", FOREIGN)
def test_a_matrix_gives_what_numpy_gives(function):
    table = np.arange(9.0).reshape(3, 3)
    calls = [(table,), (np.matrix(table),), (table,)]
    assert_same_outcomes(jitted(function, strict=False), function, lambda: calls)


@pytest.mark.parametrize("function", FOREIGN)
def test_pandas_gives_what_numpy_gives(function):
    series = pd.Series([1.0, np.nan, 3.0], index=[2, 0, 1])
    frame = pd.DataFrame(np.arange(9.0).reshape(3, 3), index=[2, 0, 1])
    compiled = jitted(function, strict=False)
    for value in (series, frame, series):
        actual, expected = compiled(value), function(value)
        assert type(actual) is type(expected)
        if isinstance(expected, pd.Series | pd.DataFrame):
            assert actual.equals(expected)
        else:
            np.testing.assert_equal(actual, expected)


@pytest.fixture
def mapped(tmp_path):
    def make(mode="r+"):
        (tmp_path / "x").write_bytes(np.arange(170.0).tobytes())
        return np.memmap(tmp_path / "x", float, mode, shape=(10, 17))

    return make


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.exp(-x) @ x.T / x.sum(1, keepdims=True),
        lambda x: (x, x[1:], x.T[0], x[[0, 1]], np.asarray(x), np.asarray(x) is x),
        lambda x: (x.astype("f4").mean(), x.copy() + 1, isinstance(x, np.ndarray)),
        lambda x: np.add(x[:-1], 1, out=x[1:]),
    ],
)
def test_a_memmap_compiles(function, mapped):
    def calls():
        yield from ((mapped(mode),) for mode in ("r+", "r"))
        yield (np.array(mapped()),)

    assert_same_outcomes(strict(function), function, calls)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.copy(),
        lambda x: type(x[0]),
        lambda x: isinstance(x, np.memmap),
        lambda x: hasattr(x, "flush"),
        lambda x: getattr(x, "offset", None),
    ],
)
def test_a_memmap_runs_plain_where_its_type_shows(function, mapped):
    with pytest.raises(tensolve.NotCompiledError, match="memmap"):
        strict(function)(mapped())


def test_updating_an_outside_array_in_place_compiles():
    @dataclasses.dataclass(slots=True)
    class Slotted:
        u: np.ndarray

    class Plain:
        def __init__(self, u):
            self.u = u

    def step(state, params, layers):
        state.u += 0.5
        for key in params:
            params[key] -= state.u
        layers[-1] *= 2

    compiled = strict(step)
    for kind in (Slotted, Plain, types.SimpleNamespace):
        state, params, layers = kind(u=X.copy()), {"w": X.copy()}, [X.copy()]
        compiled(state, params, layers)
        found = state.u, params["w"], layers[0]
        np.testing.assert_array_equal(found, [X + 0.5, X * 0 - 0.5, X * 2])


def test_a_store_that_changes_or_raises_runs_plain():
    @dataclasses.dataclass(frozen=True)
    class Frozen:
        u: np.ndarray

    class Shared:
        u = X.copy()

    def step(state):
        state.u += 1

    compiled, own, inherits = jitted(step, strict=False), Shared(), Shared()
    own.u = X.copy()
    compiled(own), compiled(inherits)
    assert vars(inherits)["u"] is Shared.u
    with pytest.raises(dataclasses.FrozenInstanceError):
        compiled(Frozen(X.copy()))
    items = [X, X + 1]
    jitted(lambda items: operator.setitem(items, 0, items[1]), strict=False)(items)
    assert items[0] is items[1]
