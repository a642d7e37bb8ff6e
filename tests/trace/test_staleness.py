"""Whatever a trace has read may change, and the next call sees it."""

import abc
import builtins
import collections
import dataclasses
import enum
import math
import sys
import types

import numpy as np
import pytest

import tensolve
from tests.oracle import assert_same_outcome, jitted, observe

X = np.arange(1.0, 21.0)
CASES = {}


def case(strict=True):
    """A generator that yields a function of ``X``, then again after each change."""
    return lambda steps: CASES.setdefault(steps.__name__, (steps, strict))


def fresh(*bases, **members):
    return type("Fresh", bases, members)


@case()
def own_code(patch):
    def function(x, shift=1.0, *, scale=2.0):
        return x * scale + shift

    yield function
    function.__code__ = (lambda x, shift=0, *, scale=0: x * shift - scale).__code__
    yield
    function.__defaults__ = (5.0,)
    yield
    function.__kwdefaults__ = {"scale": 9.0}
    yield
    function.__defaults__ = None
    yield


@case()
def code_of_helpers_and_methods(patch):
    def method(self, x):
        return x + 1

    helper, model = tensolve.jit(lambda x: x * 2), fresh(apply=method)()
    yield lambda x: helper(model.apply(x))
    method.__code__ = (lambda self, x: x - 1).__code__
    yield
    helper.__wrapped__.__code__ = (lambda x: x * 3).__code__
    yield
    model.apply = np.negative
    yield


@case(strict=False)
def library_functions(patch):
    yield lambda x: np.exp(-x) * np.linalg.norm(x) + math.sqrt(len(x)) + np.sum(x)
    for module, name, value in [
        (np, "exp", np.expm1),
        (np, "sum", np.ptp),
        (np.linalg, "norm", lambda x: 3.0),
        (math, "sqrt", math.log),
    ]:
        with patch.context() as inner:
            inner.setattr(module, name, value)
            yield
        yield


@case()
def library_values(patch):
    yield lambda x: np.ones(20) * np.pi + math.e + getattr(np, "tau", 0) + round(2.5)
    patch.setattr(np, "pi", 3.0)
    yield
    patch.setattr(math, "e", 2)
    yield
    patch.setattr(np, "tau", 6.0, raising=False)
    yield
    patch.setattr(np, "ones", np.arange)
    yield
    patch.setattr(builtins, "round", math.ceil)
    yield
    patch.setitem(globals(), "round", float)
    yield


@case()
def imported_module(patch):
    def function(x):
        from settings_of_a_test import gain

        return x * gain

    for gain in (2.0, 3.0):
        module = types.ModuleType("settings_of_a_test")
        module.gain = gain
        patch.setitem(sys.modules, module.__name__, module)
        yield function


@case()
def subclasses(patch):
    abstract, old, new = abc.ABCMeta("Abstract", (), {}), fresh(), fresh()
    kind = fresh(old)
    model = kind()

    def function(x):
        asked = isinstance(model, abstract), issubclass(kind, (int, new))
        return *asked, isinstance(x, abstract), isinstance(model, old)

    yield function
    abstract.register(kind)
    yield
    abstract.register(np.ndarray)
    yield
    kind.__bases__ = (new,)
    yield
    model.__class__ = old
    yield


def special_method(function, name, method):
    def steps(patch):
        base = fresh(size=1.0)
        model = fresh(base)()
        yield lambda x: x * function(model)
        setattr(base, name, method)
        yield
        delattr(base, name)
        yield

    CASES[f"{name}_{len(CASES)}"] = steps, False


special_method(bool, "__bool__", lambda self: False)
special_method(bool, "__len__", lambda self: 0)
special_method(callable, "__call__", lambda self: 0)
special_method(lambda m: m == 3, "__eq__", lambda self, other: True)
special_method(lambda m: m != 3, "__ne__", lambda self, other: False)
special_method(lambda m: len({m}), "__hash__", None)
special_method(lambda m: hasattr(m, "fit"), "fit", lambda self: 0)
special_method(lambda m: hasattr(type(m), "fit"), "fit", lambda self: 0)
special_method(lambda m: getattr(m, "gain", 1), "gain", property(lambda self: 4))
special_method(lambda m: getattr(m, "gain", 1), "__getattr__", lambda self, name: 5)
special_method(lambda m: m.size, "__getattribute__", lambda self, name: 6.0)


@case()
def in_place_operator(patch):
    kind = fresh(__add__=lambda self, x: x + 1)

    def function(x):
        total = model
        total += x
        return total

    model = kind()
    yield function
    kind.__iadd__ = lambda self, x: x - 1
    yield


@case(strict=False)
def reflected_operator(patch):
    base = fresh(__add__=lambda self, other: 1)
    left, right = base(), fresh(base)()
    yield lambda x: x * (left + right)
    type(right).__radd__ = lambda self, other: 2
    yield


@case(strict=False)
def exception_classes(patch):
    old, new = fresh(Exception), fresh(Exception)
    kind = fresh(old)

    def function(x):
        try:
            raise kind
        except old:
            return x
        except new:
            return -x * getattr(kind, "code", 1)

    yield function
    kind.__bases__ = (new,)
    yield
    new.code = 3
    yield


@case()
def named_tuples(patch):
    kind = collections.namedtuple("Pair", "a b", defaults=[1.0])
    yield lambda x: (kind(x).b * x, hasattr(kind(x), "norm"), kind(2, 2).count(2))
    kind.__new__.__defaults__ = (X,)
    yield
    kind.norm = kind.count = lambda self, value: 7
    yield
    kind.b = property(lambda self: 8.0)
    yield


@case(strict=False)
def named_tuple_operator(patch):
    pair = collections.namedtuple("Pair", "a b")(1.0, 2.0)
    yield lambda x: x * bool(pair)
    type(pair).__bool__ = lambda self: False
    yield


@case()
def frozen_defaults(patch):
    @dataclasses.dataclass(frozen=True)
    class Settings:
        gain: float = 2.0

    yield lambda x: x * Settings().gain
    Settings.__init__.__defaults__ = (3.0,)
    yield


@case(strict=False)
def metadata(patch):
    box = types.SimpleNamespace(x=X, dtype=X.dtype)
    marked = np.dtype(float, metadata={"unit": "km"})
    yield lambda x: (bool(box.x.dtype.metadata), bool(box.dtype.metadata))
    box.x = X.view(marked)
    yield
    box.x, box.dtype = X, marked
    yield


@pytest.mark.parametrize("name", CASES)
def test_a_change_is_seen(name, monkeypatch):
    make, strict = CASES[name]
    steps = make(monkeypatch)
    function = next(steps)
    compiled = jitted(function, strict)
    outcomes = [(observe(compiled, (X,)), observe(function, (X,)))]
    for _ in steps:
        outcomes.append((observe(compiled, (X,)), observe(function, (X,))))
    monkeypatch.undo()
    for actual, expected in outcomes:
        assert_same_outcome(actual, expected)


def test_new_code_is_seen_on_a_gpu():
    def function(x):
        return x + 1

    compiled = tensolve.jit(function, device="cuda-sim")
    compiled(X)
    function.__code__ = (lambda x: x + 2).__code__
    np.testing.assert_array_equal(compiled(X), X + 2)


def test_a_class_value_that_changes_needs_no_new_trace():
    model = fresh(gain=1.0)()
    compiled = tensolve.jit(lambda m, x: x * m.gain, strict=True)
    for type(model).gain in (2.0, 3.0, 4.0):
        np.testing.assert_array_equal(compiled(model, X), X * model.gain)
    assert compiled.cache_info().traces == 1


def test_no_guard_runs_a_property_that_was_added_later():
    model, reads = fresh()(), []
    model.gain = 2.0
    compiled = jitted(lambda x: x * model.gain, strict=False)
    compiled(X)
    type(model).gain = property(lambda self: reads.append(1) or 3)
    np.testing.assert_array_equal(compiled(X), X * 3)
    assert reads == [1]


def test_a_member_of_a_string_enum_finds_its_string():
    mode = enum.StrEnum("Mode", ["up"]).up
    assert jitted(lambda table: table.get(mode), strict=False)({"up": 1}) == 1


@pytest.mark.parametrize("kind", [float, np.float32, complex])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: [a, 1.0].count(b),
        lambda a, b: ([b, a].index(a), a in (b,), bool(a == b), bool(a != b)),
        lambda a, b: ([a] == [b], (a, 1) < (b, 2), {0: a} == {0: b}),
        lambda a, b: ([a, b].count(np.nan), math.nan in [a]),
        lambda a, b: (len({a, b}), {a: 1}.get(b), np.nan in {a}),
        lambda a, b: [a * 2].count(a * 2),
        lambda a, b: ([float("nan")].count(float("nan")), float(np.nan) in [np.nan]),
    ],
)
def test_containers_find_a_nan_by_identity(function, kind):
    one, nan, other = map(kind, ("1", "nan", "nan"))
    pairs = [(one, kind(2)), (nan, nan), (nan, other), (np.nan, nan), (np.nan, np.nan)]
    for calls in (pairs, pairs[::-1]):
        compiled = jitted(function)
        for pair in calls:
            assert_same_outcome(observe(compiled, pair), observe(function, pair))


def test_a_dict_with_a_nan_for_a_key():
    compiled, nan = jitted(lambda table, key: table.get(key, 0)), float("nan")
    calls = [({nan: 1}, nan), ({nan: 2}, np.nan), ({np.nan: 3}, np.nan)]
    assert [compiled(*call) for call in calls] == [1, 0, 3]
