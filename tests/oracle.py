"""Plain NumPy as the judge of a compiled function, and a slow way to run one.

``assert_same_outcomes`` makes the comparison that ``semantics_cases`` describes, for
any way of compiling. ``Interpreted`` is one such way: it traces, then runs guards,
graph and result in Python, so it says what the native call entry has to do.
"""

import os
import warnings
from collections import deque
from dataclasses import dataclass, field, fields, is_dataclass
from io import StringIO

import numpy as np

from tensolve import NotCompiledError, NotCompiledWarning, jit
from tensolve.errors import Misspeculation, Replay
from tensolve.graph import guards as g
from tensolve.graph import streams
from tensolve.graph.evaluator import evaluate
from tensolve.graph.verifier import verify
from tensolve.graph.warnings import ERRORS
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import Symbol
from tensolve.trace import History, Jitted, trace

TOLERANCES = {2: 2e-3, 4: 1e-5, 8: 1e-12}
"""Relative, by the bytes of a float."""

WHOLE_GRID = bool(os.environ.get("TENSOLVE_TEST_WHOLE_GRID"))
"""Whether to compile every case of a table, and not a seeded sample."""


@dataclass
class Outcome:
    """A call's result or exception, and its arguments afterwards, all as copies."""

    error: BaseException | None
    result: object
    arguments: object


@dataclass
class Snapshot:
    kind: type
    values: np.ndarray
    layout: list = field(default_factory=list)
    sharing: tuple = ()


def fields_of(value):
    return [getattr(value, member.name) for member in fields(value)]


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict):
        yield from arrays_in(list(value.values()))
    elif is_dataclass(type(value)):
        yield from arrays_in(fields_of(value))
    elif isinstance(value, tuple | list | deque):
        for item in value:
            yield from arrays_in(item)


def snapshot(value, neighbours):
    if isinstance(value, np.ndarray):
        sharing = [(value is x, np.shares_memory(value, x)) for x in neighbours]
        axes = [axis for axis in range(value.ndim) if value.shape[axis] > 1]
        layout = sorted(axes, key=lambda axis: -abs(value.strides[axis]))
        facts = (value.flags.writeable, *sharing)
        return Snapshot(type(value), value.copy(), layout if value.size else [], facts)
    if isinstance(value, np.generic | float | complex):
        return Snapshot(type(value), np.array(value))
    if isinstance(value, dict):
        return type(value), [(k, snapshot(v, neighbours)) for k, v in value.items()]
    if isinstance(value, tuple | list | deque):
        return type(value), [snapshot(item, neighbours) for item in value]
    if isinstance(value, np.random.Generator):
        return type(value), [repr(value.bit_generator.state)]
    if isinstance(value, StringIO):
        return type(value), [value.getvalue()]
    if is_dataclass(type(value)):
        return type(value), snapshot(fields_of(value), neighbours)
    plain = isinstance(value, int | str | type | np.dtype | slice | None)
    return type(value), [value if plain else None]


def _array_snapshots(tree):
    if isinstance(tree, Snapshot) and issubclass(tree.kind, np.ndarray):
        yield tree
    elif isinstance(tree, tuple | list):
        for branch in tree:
            yield from _array_snapshots(branch)


def skip_unknown_orders(function, args, actual, expected):
    """Let two outcomes agree on each memory order that the trace marks unknown."""
    ours, theirs = (list(_array_snapshots(x.result)) for x in (actual, expected))
    if len(ours) == len(theirs) and any(
        x.layout != y.layout for x, y in zip(ours, theirs, strict=True)
    ):
        for history in (History(), _AfterOtherSizes()):
            verdict = trace(function, args, {}, history)
            for place in getattr(verdict, "unknown_orders", ()):
                ours[place].layout = theirs[place].layout


def skip_orders(actual, expected):
    pairs = (_array_snapshots(x.result) for x in (actual, expected))
    for ours, theirs in zip(*pairs, strict=False):
        ours.layout = theirs.layout


class _AfterOtherSizes(History):
    """A short loop is then no longer written out."""

    def is_constant(self, axis, extent):
        return extent < 2


def observe(function, args, kwargs=None):
    kwargs, error, result = kwargs or {}, None, None
    try:
        with warnings.catch_warnings():
            for category in (RuntimeWarning, DeprecationWarning):
                warnings.simplefilter("ignore", category)
            result = function(*args, **kwargs)
    except (NotCompiledError, AssertionError):
        raise
    except Exception as raised:
        error = raised
    neighbours = list(arrays_in([args, kwargs, result]))
    return Outcome(error, snapshot(result, neighbours), snapshot([args, kwargs], []))


def assert_same(actual, expected, *, slack=0, layout=True):
    """``slack`` widens the tolerance, and measures it from the largest element."""
    if isinstance(expected, Snapshot):
        assert isinstance(actual, Snapshot), f"{actual} is not an array"
        assert actual.kind is expected.kind, f"{actual.kind} for {expected.kind}"
        assert_close(actual.values, expected.values, slack)
        assert actual.sharing == expected.sharing, "memory is shared differently"
        assert not layout or actual.layout == expected.layout, (
            f"order {expected.layout}"
        )
    elif isinstance(expected, tuple | list):
        assert type(actual) is type(expected), f"{actual} for {expected}"
        assert len(actual) == len(expected), f"{actual} for {expected}"
        for left, right in zip(actual, expected, strict=True):
            assert_same(left, right, slack=slack, layout=layout)
    else:
        assert actual == expected, f"{actual!r} for {expected!r}"


def assert_close(actual, expected, slack=0):
    assert actual.dtype == expected.dtype, f"{actual.dtype} for {expected.dtype}"
    assert actual.shape == expected.shape, f"{actual.shape} for {expected.shape}"
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = TOLERANCES.get(expected.real.itemsize, 0)
    largest = np.abs(np.asarray(expected)[np.isfinite(expected)]).max(initial=0)
    atol = slack * rtol * float(largest) if slack else 0
    np.testing.assert_allclose(actual, expected, rtol, atol)


def assert_same_outcome(actual, expected, **options):
    if type(actual.error) is not type(expected.error):
        message = f"raised {actual.error!r}, and NumPy {expected.error!r}"
        raise AssertionError(message) from actual.error
    assert str(actual.error) == str(expected.error), f"{actual.error!r}"
    assert_same(actual.result, expected.result, **options)
    assert_same(actual.arguments, expected.arguments, **options)


def assert_same_outcomes(compiled, plain, calls, **options):
    """``calls()`` gives fresh argument tuples, and resets any state they read."""
    expected = [observe(plain, args) for args in calls()]
    for number, (args, outcome) in enumerate(zip(calls(), expected, strict=True)):
        try:
            actual = observe(compiled, args)
            skip_unknown_orders(plain, args, actual, outcome)
            assert_same_outcome(actual, outcome, **options)
        except (AssertionError, NotCompiledError) as failure:
            failure.add_note(f"in call {number}")
            raise


def jitted(function, strict=True):
    """The real thing; unless it is strict, it may run plain in silence."""
    compiled = jit(function, strict=strict)

    def call(*args, **kwargs):
        with warnings.catch_warnings(action="ignore", category=NotCompiledWarning):
            return compiled(*args, **kwargs)

    return call


class Interpreted(Jitted):
    """``jit`` without a compiler. ``traces`` and ``refusals`` are the verdicts."""

    def __init__(self, function, strict=True, known=()):
        self.__wrapped__, self.strict, self.known = function, strict, known
        self.history, self.traces, self.refusals = History(), [], []

    def __call__(self, *args, **kwargs):
        for verdict in (*self.traces, *self.refusals):
            call = GuardedCall(args, kwargs)
            if call.passes(verdict.guards):
                return self._run(verdict, call)
        try:
            verdict = trace(self.__wrapped__, args, kwargs, self.history, self.known)
            if isinstance(verdict, g.Trace):
                verify(verdict.graph)
        except Exception as fault:
            raise AssertionError("the tracer failed") from fault
        if verdict is None:
            self.__wrapped__(*args, **kwargs)
            raise AssertionError("the tracer foresaw an exception that did not come")
        call = GuardedCall(args, kwargs)
        assert call.passes(verdict.guards), "the guards fail on their own call"
        if isinstance(verdict, g.Trace):
            assert call.sizes == verdict.sizes
        (self.traces if isinstance(verdict, g.Trace) else self.refusals).append(verdict)
        return self._run(verdict, call)

    def _run(self, verdict, call):
        if isinstance(verdict, g.Trace):
            witness = Witness(verdict.warnings)
            written = (x for x in verdict.guards if isinstance(x, g.Writable))
            before = {x.index: call.inputs[x.index].copy() for x in written}
            owners = (
                streams.object_at(x.evaluate(call.sizes)) for x in verdict.streams
            )
            positions = list(map(streams.position, owners))
            try:
                call.outputs = evaluate(verdict.graph, call.inputs, call.sizes, witness)
            except Misspeculation as wrong:
                wiser = Interpreted(self.__wrapped__, self.strict, wrong.answers)
                return wiser(*call.args, **call.kwargs)
            except Replay:
                streams.rewind(*positions)
                for index, values in before.items():
                    call.inputs[index][...] = values
                return self.__wrapped__(*call.args, **call.kwargs)
            witness.report()
            return call.get(verdict.result)
        if self.strict:
            raise NotCompiledError(f"{verdict.location}: {verdict.cause}")
        return self.__wrapped__(*call.args, **call.kwargs)


class Witness:
    """Marks a table and keeps a journal, as a watchful program does."""

    def __init__(self, operations):
        self.reporter, self.journal = Reporter(operations), []
        self.table = np.zeros(self.reporter.table_bytes, np.uint8)

    def note(self, site, errors):
        self.table.reshape(-1, len(ERRORS))[site] |= [x in errors for x in ERRORS]

    def call(self, site, function):
        # Nodes run in program order here, so a replay would tell nothing more.
        return self.reporter.call(function, site, True, None, self.journal, self.table)

    def report(self):
        self.reporter.report(self.journal, self.table)


class GuardedCall:
    """The meaning of guards and sources."""

    def __init__(self, args, kwargs):
        self.args, self.kwargs = args, kwargs
        self.sizes, self.inputs, self.values, self.outputs = {}, {}, {}, []

    def passes(self, guards):
        try:
            return all(map(self.holds, guards))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return False

    def get(self, source):
        if source not in self.values:
            self.values[source] = self._fetch(source)
        return self.values[source]

    def _fetch(self, source):
        match source:
            case g.Argument(key):
                return (self.args if isinstance(key, int) else self.kwargs)[key]
            case g.Fixed(value):
                return value
            case g.Item(container, key):
                return self.get(container)[key]
            case g.Attribute(owner, name):
                return getattr(self.get(owner), name)
            case g.Computed(function, operands):
                return function(*map(self.get, operands))
            case g.Integer(value):
                return self._evaluate(value)
            case g.Packed(kind, items):
                return kind(map(self.get, items))
            case g.Produced(index):
                return self.outputs[index]

    def holds(self, guard):
        value = self.get(guard.source) if hasattr(guard, "source") else None
        match guard:
            case g.CallForm(positional, keywords, function, code):
                if function is not None and function.__code__ is not code:
                    return False
                return (len(self.args), tuple(self.kwargs)) == (positional, keywords)
            case g.Is(_, expected):
                return value is expected
            case g.HasType(_, expected):
                return type(value) is expected
            case g.Equals(_, expected):
                return type(value) is type(expected) and value == expected
            case g.BindArray():
                self.inputs[guard.index] = value
                return self._matches(value, guard)
            case g.BindScalar(_, index, dtype):
                self.inputs[index] = np.array(value)
                numeric = type(value) is float or isinstance(value, np.generic)
                return numeric and np.dtype(type(value)) == dtype
            case g.BindInteger(_, symbol):
                fits = type(value) is int and -(2**63) <= value < 2**63
                return fits and self._bind(symbol.expr, value)
            case g.Define(symbol, expr):
                return self._bind(symbol.expr, self._evaluate(expr))
            case g.Holds(condition):
                self._evaluate(condition.value)
                return condition.holds(self.sizes)
            case g.Writable(index):
                array = self.inputs[index]
                return array.flags.writeable and not _repeats_memory(array)
            case g.Disjoint(first, second):
                return not np.shares_memory(self.inputs[first], self.inputs[second])

    def _evaluate(self, expr):
        return int(np.int64(expr.evaluate(self.sizes)))

    def _bind(self, expr, value):
        if not isinstance(expr.atom, Symbol) or expr.atom in self.sizes:
            return self._evaluate(expr) == value
        self.sizes[expr.atom] = value
        return expr.atom.low is None or value >= expr.atom.low

    def _matches(self, array, guard):
        if type(array) is not np.ndarray:
            return False
        if (array.dtype, array.ndim) != (guard.dtype, len(guard.shape)):
            return False
        if array.dtype.type is not guard.dtype.type or array.dtype.metadata is not None:
            return False
        axes = zip(array.shape, array.strides, guard.strides, strict=True)
        if not all(map(self._bind, guard.shape, array.shape)):
            return False
        if not array.size:
            for stride, step in zip(guard.strides, array.strides, strict=True):
                self._bind(stride, step // array.itemsize)
            return True
        return all(
            step % array.itemsize == 0 and self._bind(stride, step // array.itemsize)
            for extent, step, stride in axes
            if extent > 1
        )


def _repeats_memory(array):
    steps = zip(np.indices(array.shape, sparse=True), array.strides, strict=True)
    return len(np.unique(sum(index * step for index, step in steps))) < array.size
