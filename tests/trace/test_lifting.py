"""Python's own semantics survive tracing, and tracing changes nothing outside."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import gc
import itertools
import math
import numbers
import operator
import sys
import threading
import types
import weakref
from typing import NamedTuple

import numpy as np
import pytest
import scipy.special

from tensolve.graph.guards import Refusal, Trace
from tensolve.trace import History, trace
from tests.oracle import WHOLE_GRID, Interpreted, assert_same_outcomes, jitted

SCALE = 2.0
LOG = []
SETTINGS = {"gain": 3, "mode": "a"}
SENTINEL = object()
VECTORIZED = np.vectorize(abs)


def vector(n=12):
    return np.arange(1.0, n + 1)


def check(function, *calls, strict=True):
    """Each call is a tuple of arguments, or a function that makes one."""
    compiled = Interpreted(function, strict)
    for way in [compiled] + [jitted(function, strict)] * WHOLE_GRID:
        assert_same_outcomes(
            way, function, lambda: [c() if callable(c) else c for c in calls]
        )
    return compiled


def refusal(function, *args):
    verdict = trace(function, args, {}, History())
    assert isinstance(verdict, Refusal)
    return verdict


class Point(NamedTuple):
    x: np.ndarray
    weight: float = 0.5


class Mode(enum.Enum):
    UP = 1
    DOWN = -1


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    bias: float = 1.0
    mode: Mode = Mode.UP
    exponent = 2

    @property
    def doubled(self):
        return self.weights * 2

    @staticmethod
    def squash(x):
        return np.tanh(x)

    @classmethod
    def raised(cls, x):
        return x**cls.exponent

    def __call__(self, x):
        y = self.squash(x * self.doubled) + self.raised(x) + self.bias
        return y * self.mode.value if self.mode == Mode.DOWN else y


NUMBERS = [(vector(), k) for k in (3, 7, 0, -4, 1, 2.5, -0.0, 0.0, True, 2**70, 1j)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: (k + 1, 2 * k - k, -k, abs(k), k * k, k**2, k / 2, x * (k - 1)),
        lambda x, k: (7 // k, 7 % k, divmod(k, 3), k // -2, len(x) % k),
        lambda x, k: 1 / k,
        lambda x, k: (k**0.5, 2 ** min(k, 5), k**-1),
        lambda x, k: (k << 2, k & 6, ~int(k), pow(k, 2, 5)),
        lambda x, k: (k < 2, k == 0, k != 2.5, bool(k), max(k, 1), k in (3, 0)),
        lambda x, k: (int(k), float(k), round(k), round(k, 1), math.floor(k)),
        lambda x, k: (math.sqrt(k), math.copysign(1, k), math.frexp(k)),
        lambda x, k: (isinstance(k, int), isinstance(k, float | complex), type(k)),
        lambda x, k: (type(k) is float, type(k) == int, isinstance(k, numbers.Real)),  # noqa: E721
        lambda x, k: (k.real, k.imag, k.conjugate(), hasattr(k, "shape")),
        lambda x, k: (k == "3", k is None, k is True, np.isscalar(k)),
        lambda x, k: x[:k] * 2,
        lambda x, k: x[+k],
        lambda x, k: x**k,
    ],
)
def test_python_numbers_keep_their_semantics(function):
    check(function, *NUMBERS)


def test_changing_numbers_need_no_new_trace():
    def function(x, rate, count):
        return x[: count + 1] * math.exp(-rate / count) + np.float32(rate) * float(
            count
        )

    calls = [(vector(20 + n), n / 7, n) for n in range(2, 15)]
    assert len(check(function, *calls).traces) == 1


def test_integers_do_not_wrap():
    calls = [(vector(), k) for k in (3, 2**21, 2**31, 2**40, -(2**61))]
    check(lambda x, k: (x * (k * k * k), k * k * k, k * k // 3), *calls)


def test_numbers_that_python_needs_are_guarded():
    def function(x, k):
        return (
            [x, -x, x * 2][k],
            f"{k:02}",
            {0: "a", 1: "b"}.get(k),
            [0] * k,
            str(k / 2),
        )

    check(function, *[(vector(), k) for k in (0, 1, 2, 1, 3)])


def test_numpy_scalars_can_be_sizes_and_conditions():
    def function(x, n):
        return np.zeros(n) if n > 2 else x[:n] ** n, list(range(n))

    check(function, *[(vector(), np.int64(n)) for n in (1, 2, 3, 5)])


def test_types_are_the_real_ones():
    def function(x):
        return (
            (isinstance(x, np.ndarray), isinstance(x.sum(), float), type(x.sum())),
            (
                isinstance(x, collections.abc.Sized),
                isinstance(len(x), int),
                callable(x),
            ),
            (x.dtype == np.float32, x.dtype == float, x.dtype.type in (np.float32,)),
            (hasattr(x, "shape"), hasattr(x, "node"), hasattr(x.sum(), "__len__")),
            (getattr(x, "values", 5), np.issubdtype(x.dtype, np.floating)),
            (x + np.finfo(x.dtype).eps, x * x.dtype.type(2), x.dtype.name),
        )

    check(function, (vector(),), (vector().astype("f4"),))


def test_identity_of_types():
    def function(x):
        return type(x) is np.ndarray, x.dtype.type is np.float32, type(len(x)) is int

    check(function, (vector(),), (vector().astype("f4"),))


def test_identity_of_arguments():
    x, y, items = vector(), vector(), [1.5]
    pairs = [(x, y), (x, x), (y, x), (items, [1.5]), (items, items), (1.5, SENTINEL)]
    pairs += [
        (SENTINEL, SENTINEL),
        (math.nan, np.nan),
        (np.nan, np.nan),
        (1, 1),
        (1, 2),
    ]
    check(lambda a, b: (a is b, b is SENTINEL, a is np.nan), *pairs)


def test_identity_of_numbers():
    def function(x, y, k):
        n = len(x)
        sizes = n is len(y), n is n, x.size is k, n + 1 is len(y) + 1
        return sizes, int(n) is n, +k is k, float(k) is k

    sizes = ((12, 12), (12, 13), (256, 256), (300, 300), (400, 12))
    check(function, *[(vector(m), vector(n), k) for m, n in sizes for k in (12, 2.5)])
    assert "`is`" in refusal(lambda x: len(x[x > 2]) is x.ndim, vector()).cause


def test_equality_of_objects_and_functions_is_identity():
    def make():
        return lambda: 0

    a, b, f, g = types.new_class("A")(), object(), make(), make()
    c = type(a)()
    check(
        lambda p, q: (p == q, p != q, p in [q]), (a, c), (a, a), (a, b), (f, g), (f, f)
    )


def test_one_array_under_two_names():
    def function(x, box):
        x += 1
        return box["y"] * 2

    def shared(view):
        x = vector()
        return x, {"y": view(x)}

    views = (np.copy, lambda x: x, lambda x: x[:], lambda x: x[3:], np.flip, np.copy)
    check(function, *[functools.partial(shared, view) for view in views])


def test_overlapping_inputs_share_one_trace_at_any_offset():
    def function(x, y, z):
        x[:] = y * 2
        z += x
        return y + z, y

    def columns(*starts):
        base = np.arange(400.0).reshape(20, 20)
        return tuple(base[start : start + 12, ::2] for start in starts)

    starts = ((0, 1, 2), (3, 0, 8), (5, 5, 4))
    compiled = check(function, *[functools.partial(columns, *s) for s in starts])
    assert len(compiled.traces) == 1


def test_interleaved_fields_are_separate_inputs():
    def add(x, y):
        x += y

    def fields():
        records = np.ones(12, "f8, i8")
        return records["f0"], records["f1"]

    check(add, fields)


def test_overlap_that_cannot_be_expressed_runs_plain():
    def add(x, y):
        x += y

    def reinterpreted():
        x = vector()
        return x, x.view(np.int64)

    def repeated():
        return np.lib.stride_tricks.as_strided(vector(), (12,), (0,)), vector()

    apart = lambda: (vector(), vector().astype(np.int64))  # noqa: E731
    compiled = check(add, reinterpreted, repeated, apart, reinterpreted, strict=False)
    assert (len(compiled.traces), len(compiled.refusals)) == (1, 2)


def test_changed_state_is_seen(monkeypatch):
    offset = 1.0

    def helper(x, shift=0.0, *, power=1):
        return x**power + shift

    def function(x):
        return abs(helper(x) * SCALE + offset) * SETTINGS["gain"]

    def agrees():
        np.testing.assert_array_equal(compiled(vector()), function(vector()))

    compiled = Interpreted(function)
    agrees()
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    monkeypatch.setitem(SETTINGS, "gain", 4)
    offset, helper.__defaults__ = 2.0, (7.0,)
    agrees()
    assert len(compiled.traces) == 1
    helper.__kwdefaults__["power"] = 2
    agrees()
    helper.__code__ = (lambda x, shift=0.0, *, power=1: x - shift).__code__
    agrees()
    helper = np.cos
    agrees()
    monkeypatch.setitem(globals(), "abs", np.negative)
    agrees()


def test_objects_are_read_afresh():
    layers = [
        Layer(vector()),
        Layer(vector() / 9, 2.0),
        Layer(vector(), mode=Mode.DOWN),
    ]
    compiled = check(lambda f, x: f(x), *[(layer, vector()) for layer in layers])
    assert len(compiled.traces) == 2
    options = [types.SimpleNamespace(a=2), types.SimpleNamespace(a=2, b=3.0)]
    check(lambda o: o.a * getattr(o, "b", 1), *zip(options))


def test_errstate_as_a_decorator():
    def function(x):
        return x / 0

    check(np.errstate(all="ignore")(function), (vector(),))
    assert not check(
        np.errstate(all="raise")(function), (vector(),), strict=False
    ).traces


def test_super_finds_the_next_method():
    class Base:
        gain = 2.0

        def apply(self, x):
            return x * self.gain

    class Shifted(Base):
        def apply(self, x):
            return super().apply(x) + 1

    class Negated(Base):
        def apply(self, x):
            return -super(Negated, self).apply(x)  # noqa: UP008

    class Both(Shifted, Negated):
        pass

    def function(model, x):
        return model.apply(x)

    compiled = check(function, *[(kind(), vector()) for kind in (Shifted, Both)])
    Base.apply = lambda self, x: x * x
    assert_same_outcomes(compiled, function, lambda: [(Both(), vector())])


def test_fresh_closures_share_a_trace():
    def scaler(factor):
        return lambda x: x * factor

    calls = [(scaler(factor), vector()) for factor in (1.0, 2.0, 3.0)]
    assert len(check(lambda f, x: f(x), *calls).traces) == 1


def test_containers_go_in_and_out():
    def function(point, table, items):
        moved = point._replace(x=point.x * point.weight)
        local = {key: value * 2 for key, value in table.items()}
        local["sum"] = sum(items[1:], start=items[0])
        return moved, Point(table[1]), local, items, sorted(map(len, items))

    def call(count):
        table = {1: vector(), "b": 2.5, Mode.UP.name: count}
        return Point(vector(), 0.25), table, [vector()] * count

    check(function, call(1), call(2), call(3))
    items = [vector()]
    assert Interpreted(lambda given: given)(items) is items


def test_keywords_and_defaults():
    def function(x, scale=2.0, *more, shift=0, **rest):
        return x * scale + shift + sum(more) + sum(rest.values())

    compiled = Interpreted(function)
    for args, kwargs in [((), {}), ((3.0, 1, 2), {}), ((), {"shift": 1, "z": 2.0})]:
        expected = function(vector(), *args, **kwargs)
        np.testing.assert_array_equal(compiled(vector(), *args, **kwargs), expected)


def test_generators_closures_imports_and_jitted_helpers():
    inner = Interpreted(lambda x: x + SCALE)
    bound = functools.partial(np.clip, a_min=2.0, a_max=SCALE * 4)

    def function(x):
        import numpy
        from numpy.linalg import norm

        total = 0

        def rows():
            nonlocal total
            for row in x.reshape(3, -1):
                total += 1
                yield row / norm(row)

        pairs = [a * b for a, b in itertools.pairwise(rows())]
        with numpy.errstate(all="ignore"):
            return functools.reduce(operator.add, pairs), total, bound(inner(x))[[0]]

    check(function, (vector(),), (vector(15),))
    inner.traces.clear()
    Interpreted(function)(vector())
    assert not inner.traces


def assigns_global(x):
    global SCALE
    SCALE = 9.0


def defines_class(x):
    class Local:
        pass


def swallows_the_end(x):
    try:  # noqa: SIM105
        x.tobytes()
    except:  # noqa: E722
        pass
    return x


def retries_for_ever(x):
    while True:
        try:
            return x + np.random.bytes(1)[0]
        except:  # noqa: E722
            continue


def returns_from_finally(x):
    try:
        print(x)
    finally:
        return x  # noqa: B012


def sets_attribute(x):
    Layer.exponent = x


def extends_in_place(x, log=LOG):
    log += [1]


class Mortal:
    def __init__(self, x):
        self.x = x

    def __del__(self):
        LOG.append("gone")


class Logged:
    x = property(fset=LOG.append)

    def __init__(self, x):
        self.x = x


def counts():
    count = 0

    def function(x):
        nonlocal count
        count += 1

    return function


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (defines_class, "defines a class"),
        (swallows_the_end, "`.tobytes`"),
        (retries_for_ever, "bare `except:`"),
        (returns_from_finally, "`print`"),
        (sets_attribute, "setting the attribute `exponent`"),
        (lambda x: list.append(LOG, x), "a list or dict"),
        (lambda x: setattr(Layer, "exponent", x), "`setattr`"),
        (lambda x: globals().update(SCALE=x), "`globals`"),
        (lambda x: sys.stdout.write("x"), "state or effects"),
        (lambda x: np.random.bytes(3), "random"),
        (lambda x: id(x), "`id`"),
        (lambda x: x.__class__, "`__class__`"),
        (lambda x: x.dtype.type(x), "cannot be traced"),
        (lambda x: x.tobytes(), "`.tobytes`"),
        (lambda x: f"{x}", "value of an array"),
        (lambda x: np.squeeze(x[x > 2]), "depends on the data"),
        (lambda x: np.pad(x, 1, "median"), "'median'"),
        (lambda x: VECTORIZED(x), "`np.vectorize`"),
        (lambda x: scipy.special.erf(x + 1j), "complex"),
        (lambda x: scipy.special.factorial(x), "it calls `factorial`, which"),
        (lambda x: x.astype(object), "dtype object"),
        (lambda x: np.errstate(all="raise"), "errstate"),
        (lambda x: (value for value in x), "returns a `generator`"),
        (lambda x: lambda: x, "returns a `function`"),
        (lambda x: Mortal(x), "class `Mortal`"),
        (lambda x: Logged(x), "state or effects"),
        (lambda x: "".join([len(x)]), "traced value"),
    ],
)
def test_effects_end_the_trace_before_they_happen(function, cause, capsys):
    state = np.random.get_state()[1:3]
    verdict = refusal(function, vector())
    assert cause in verdict.cause
    assert verdict.location.file == __file__
    assert (SCALE, LOG, SETTINGS["gain"], Layer.exponent) == (2.0, [], 3, 2)
    np.testing.assert_equal(np.random.get_state()[1:3], state)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "function",
    [
        assigns_global,
        extends_in_place,
        counts(),
        lambda x: SETTINGS.update(gain=x),
        lambda x: operator.setitem(SETTINGS, "gain", x),
    ],
)
def test_a_store_is_traced_without_being_made(function):
    assert not isinstance(trace(function, (vector(),), {}, History()), Refusal)
    assert (SCALE, LOG, SETTINGS["gain"]) == (2.0, [], 3)


def test_refusal_names_the_line():
    def function(x):
        y = x * 2
        y.tobytes()

    assert (
        refusal(function, vector()).location.line
        == function.__code__.co_firstlineno + 2
    )


def test_refusal_covers_only_calls_like_it():
    def function(x, verbose):
        if verbose and len(x) > 20:
            np.errstate(all="raise")
        return x * 2

    calls = (
        (vector(30), True),
        (vector(30), False),
        (vector(), True),
        (vector(40), True),
    )
    compiled = check(function, *calls, strict=False)
    assert (len(compiled.traces), len(compiled.refusals)) == (2, 1)


def test_array_subclasses_run_plain():
    matrix = np.arange(4.0).reshape(2, 2).view(np.matrix)
    assert "`matrix`" in refusal(lambda x: x * x, matrix).cause
    assert "`matrix`" in refusal(lambda x: np.sum(x), matrix).cause
    assert "`matrix`" in refusal(lambda x: x.T, matrix).cause


class Rejected(ValueError):
    pass


def test_exceptions_leave_no_verdict():
    def function(x):
        x += 1
        if len(x) % 2:
            raise Rejected(f"{x.shape} is odd")
        return x

    calls = [lambda n=n: (vector(n),) for n in range(9, 40)]
    compiled = check(function, *calls)
    assert (len(compiled.traces), len(compiled.refusals)) == (1, 0)


def test_handlers_around_python_errors_compile():
    def function(x, options):
        try:
            return x.values * options["scale"]
        except AttributeError:
            try:
                return x * options["scale"]
            except KeyError:
                return x + 1

    check(function, (vector(), {}), (vector(), {"scale": 2.0}))


def test_handlers_catch_no_error_that_a_stand_in_provokes():
    def named(text):
        try:
            return "-".join([text, text])
        except TypeError:
            return "caught"

    def bare(text):
        try:
            return "ab".startswith(text)
        except:  # noqa: E722
            return "caught"

    def nested(text):
        try:
            return next(map(lambda each: "ab".find(each), [text]))  # noqa: C417
        except Exception:
            return "caught"

    def returns(text):
        result = "caught"
        try:
            result = text in "ab"
        finally:
            return result  # noqa: B012

    class Text(str):
        pass

    hook = sys.gettrace()
    for function in (named, bare, nested, returns):
        assert "may catch a `TypeError`" in refusal(function, Text("a")).cause
        check(function, (Text("a"),), ("a",), strict=False)
    assert sys.gettrace() is hook


def test_a_type_error_of_its_own_may_be_caught():
    def function(x):
        try:
            raise TypeError("on purpose")
        except TypeError:
            return x + 1

    check(function, (vector(),))


def test_handlers_around_numpy_errors_run_plain():
    def catches(x, index):
        try:
            return x[index] + x[:2]
        except (IndexError, ValueError):
            return -x

    def cleans_up(x, index):
        try:
            return [x[i] for i in (index,)]
        finally:
            x += 1

    def suppresses(x, index):
        with contextlib.suppress(IndexError):
            return x[index]

    indices = (np.array([0, 1]), np.array([0, 99]), np.array([0, 1, 2]), 99)
    for function in (catches, cleans_up, suppresses):
        calls = [lambda i=index: (vector(), i) for index in indices]
        assert not check(function, *calls, strict=False).traces


def test_checks_on_data_are_made_in_order_even_if_unused():
    def function(x, matrix):
        x += 1
        np.linalg.inv(matrix)
        x += 1

    calls = [lambda k=k: (vector(), np.eye(2) * k) for k in (1, 0)]
    assert len(check(function, *calls).traces) == 1


def test_small_extents_are_constant_until_they_change():
    compiled = check(lambda x: x * 2, *[(vector(n),) for n in (3, 3, 4, 5, 50, 2)])
    shapes = [made.graph.outputs[0].node.shape for made in compiled.traces]
    assert [shape[0].constant for shape in shapes] == [3, None]


def test_a_simple_call_needs_few_guards():
    verdict = trace(lambda x, y, z: x * y + z, [vector() for _ in "xyz"], {}, History())
    assert len(verdict.guards) <= 6


def test_endless_specialising_stops():
    def function(x, copies):
        return [x] * copies

    compiled = check(function, *[(vector(), n) for n in range(30)], strict=False)
    assert (len(compiled.traces), len(compiled.refusals)) == (8, 1)


def test_time_steps_add_no_guards():
    def function(u, rate, steps):
        for _ in range(steps):
            u[1:-1] += rate * 0.5 * (u[2:] + u[:-2] - 2 * u[1:-1])

    verdict = trace(function, (vector(), 0.5, 1000), {}, History())
    assert isinstance(verdict, Trace)
    assert len(verdict.guards) < 16


def test_a_thousand_steps_of_a_long_body_are_within_the_limit():
    def function(u):
        for _ in range(1000):
            for _ in range(10):
                u = np.abs(u * 0.5) + 1
        return u

    assert isinstance(trace(function, (vector(),), {}, History()), Trace)


def test_long_chains_hit_no_recursion_limit():
    def function(x, rate):
        for _ in range(2_500):
            rate = rate * 0.5 + 0.5
            x = (x * rate)[::-1] + 1
        return x

    check(function, (vector(), 0.5))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, layer: layer(x)[1:],
        lambda x, layer: print(layer(x)),
        lambda x, layer: layer(x)[99],
    ],
)
def test_tracing_keeps_no_array_alive(function):
    args = [vector(), Layer(vector())]
    arrays = weakref.ref(args[0]), weakref.ref(args[1].weights)
    gc.disable()
    try:
        verdict = trace(function, tuple(args), {}, History())
        args.clear()
        assert [array() for array in arrays] == [None, None], verdict
    finally:
        gc.enable()


def test_threads_trace_at_once():
    history, verdicts = History(), []

    def work(steps):
        def function(x):
            for _ in [None] * steps:
                x = np.sin(x)
            return x

        verdicts.append((steps, trace(function, [vector()], {}, history)))

    threads = [threading.Thread(target=work, args=(n,)) for n in range(300, 304)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(verdicts) == 4
    for steps, verdict in verdicts:
        assert isinstance(verdict, Trace)
        assert len(verdict.graph.nodes) == steps + 1


def test_a_named_tuples_own_methods_are_inlined(monkeypatch):
    class State(NamedTuple):
        x: np.ndarray
        mass: float

        @property
        def momentum(self):
            return self.x * self.mass

        def count(self, least):
            return (self.momentum > least).sum()

    def function(state):
        return state.count(4), State(state.momentum, 2).count(9), state._asdict()

    state = copy.deepcopy(State(vector(), 0.5))
    compiled = check(function, (state,))
    monkeypatch.setattr(State, "momentum", property(lambda self: self.x * 3))
    assert compiled(state)[:2] == function(state)[:2] == (11, 11)
