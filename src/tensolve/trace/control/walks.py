"""What a loop walks through, as a count of steps and the item of each."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.guards import Computed, Source
from tensolve.symbolic import ONE, Condition, Expr, maximum, minimum, product
from tensolve.trace.control.elements import FlatTracer
from tensolve.trace.control.flags import assume, flag_of, reject
from tensolve.trace.control.integers import integer_of
from tensolve.trace.control.letters import Letters, read_as_data
from tensolve.trace.control.lists import GrowingListTracer, LocalListTracer
from tensolve.trace.dynamic_sizes import bind_integer
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import ArrayTracer, bounded
from tensolve.trace.lifting.objects import LibraryTracer
from tensolve.trace.lifting.strings import LONGEST_CONSTANT, StringTracer
from tensolve.trace.lifting.tracer import Composite, Sources, Tracer, real_type
from tensolve.trace.numbers.intervals import magnitude, set_magnitude
from tensolve.trace.recorder import INT64


class Steps(NamedTuple):
    """A ``total`` below 0 means no steps, and None no end."""

    total: Expr | None
    item: Callable[[Expr], Any]
    finish: Callable[[], None] | None = None
    """What happens when the items run out."""
    lists: tuple[GrowingListTracer, ...] = ()
    """Those whose length it has relied on."""

    def after_first(self, session: Context) -> Steps | None:
        """None unless every call takes a first step."""
        if (total := self.total) is not None:
            with session:
                if not session.t.sizes.expect(Condition.at_least(total, 1)):
                    return None
            total -= 1
        rest = self._replace(total=total, item=lambda k: self.item(k + 1))
        return None if self.lists else rest


class RangeTracer(Tracer, Composite):
    """A range that is long, or whose bounds may change. Python sees it pinned."""

    start: Any
    stop: Any
    step: Any

    def __init__(self, session: Context, start: Any, stop: Any, step: Any) -> None:
        super().__init__(session, range(0), start=start, stop=stop, step=step)

    def _operand_(self) -> range:
        return bounded(self._session_, range(self.start, self.stop, self.step))

    def _length_(self) -> Any:
        with self._session_:
            count = _of_range(self._session_, self).total
            return self._session_.wrap(maximum(count or 0, 0))

    def _parts_(self) -> Iterator[Any]:
        return iter(())

    def _result_(self, results: Sources) -> Source:
        return Computed(
            range, tuple(map(results.source, (self.start, self.stop, self.step)))
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._operand_(), name)


def _pinned(name: str) -> Callable[..., Any]:
    def method(self: RangeTracer, *others: Any) -> Any:
        given = (x._operand_() if type(x) is RangeTracer else x for x in others)
        return getattr(self._operand_(), name)(*given)

    return method


for _name in (
    "iter",
    "reversed",
    "len",
    "getitem",
    "contains",
    "eq",
    "ne",
    "hash",
    "bool",
):
    setattr(RangeTracer, f"__{_name}__", _pinned(f"__{_name}__"))


class Walk(NamedTuple):
    """A call such as ``zip(a, b)`` that has not been made, as only a loop sees it."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def real(items: Any) -> Any:
    """An iterable that Python itself can walk through."""
    if type(items) is not Walk:
        return items
    return items.function(*map(real, items.args), **items.kwargs)


def lists_in(items: Any) -> list[Any]:
    """The function's own lists that a loop walks through."""
    if type(items) is Walk:
        return [x for argument in items.args for x in lists_in(argument)]
    return [items] if type(items) in (LocalListTracer, GrowingListTracer) else []


def steps_of(session: Context, items: Any) -> Steps | None:
    """None for what only Python can walk through, such as a list of layers."""
    if type(items) in (range, RangeTracer):
        return _of_range(session, items)
    if type(items) is ArrayTracer and items._traced_.ndim:
        return Steps(items._traced_.shape[0], lambda k: items[session.wrap(k)])
    if type(items) is str and len(items) > LONGEST_CONSTANT:
        read_as_data(session)
    if type(items) is StringTracer:
        letters, count = Letters(session, items), items._codes_._traced_.size
        return Steps(count, lambda k: letters[session.wrap(k)])
    if type(items) is FlatTracer:
        return Steps(items._array_._traced_.size, lambda k: items._at_(k))
    if type(items) is GrowingListTracer:
        return Steps(
            items._stack_.length, lambda k: items[session.wrap(k)], None, (items,)
        )
    if isinstance(items, Composite) and real_type(items) is deque:
        return _of_deque(session, items)
    if type(items) is not Walk or (walker := _WALKERS.get(_function(items))) is None:
        return None
    try:
        return walker(session, *items.args, **items.kwargs)
    except TypeError:  # The real function will say what is wrong.
        return None


def factors(session: Context, items: Any) -> list[Any] | None:
    """The iterables of the nested loops that would give the same tuples."""
    if type(items) is not Walk:
        return None
    if _function(items) is np.ndindex and not items.kwargs:
        extents = [integer_of(session, x) for x in _extents(items.args)]
        for extent in extents:
            reject(
                session.t,
                flag_of(session.t, Condition.below(extent, 0)),
                reject_ndindex,
            )
        return [RangeTracer(session, 0, session.wrap(x), 1) for x in extents]
    are_ranges = all(type(x) in (range, RangeTracer) for x in items.args)
    if _function(items) is not itertools.product or not are_ranges:
        return None
    repeat = items.kwargs.get("repeat", 1)
    is_plain = items.kwargs.keys() <= {"repeat"} and type(repeat) is int and repeat > 0
    return list(items.args) * repeat if is_plain else None


def reject_ndindex() -> None:
    np.ndindex(-1)


def _function(walk: Walk) -> Any:
    function = walk.function
    return function._traced_ if type(function) is LibraryTracer else function


def _extents(args: Sequence[Any]) -> Sequence[Any]:
    return args[0] if len(args) == 1 and isinstance(args[0], tuple) else args


def _of_range(session: Context, given: range | RangeTracer) -> Steps:
    t, bounds = session.t, (given.start, given.stop, given.step)
    start, stop, step = (integer_of(session, x) for x in bounds)
    reject(t, flag_of(t, Condition.equal(step, 0)), reject_step)
    rises = t.sizes.decide(Condition.at_least(step, 0), may_guard=False)
    if rises is None:
        sign = bind_integer(t, t.map("sign", INT64, t.size(step)))
        low, high = start * sign, stop * sign
        stride = bind_integer(t, step * sign, 1)
    else:
        low, high, stride = (start, stop, step) if rises else (stop, start, -step)
    largest = max(magnitude(t, start), magnitude(t, stop))
    # The difference of two large numbers may wrap, unless it is clamped first.
    span = high - (low if largest <= 2**62 else minimum(low, high))
    count = span if stride == 1 else (span - 1) // maximum(stride, 1) + 1

    def item(number: Expr) -> Any:
        with session:
            index = start + step * number
            if number.constant is None and (step.constant is None or largest > 2**62):
                index = bind_integer(t, index)
                set_magnitude(t, index, largest)
            if number.constant is None and rises is not None:
                way = 1 if rises else -1
                gaps = (index - start) * way, (stop - index) * way - 1
                assume(t, (Condition(gap, ">=") for gap in gaps))
            return session.wrap(index)

    return Steps(count, item)


def _of_deque(session: Context, queue: Any) -> Steps:
    items, first = queue._items_, integer_of(session, queue._first_.cell_contents)
    count = items._stack_.length - first
    return Steps(count, lambda k: items[session.wrap(first + k)], None, (items,))


def reject_step() -> None:
    range(0, 0, 0)


def _enumerated(session: Context, iterable: Any, start: Any = 0) -> Steps | None:
    if (steps := steps_of(session, iterable)) is None:
        return None
    first = session.wrap(integer_of(session, start))
    return steps._replace(item=lambda k: (first + session.wrap(k), steps.item(k)))


def _counted(session: Context, start: Any = 0, step: Any = 1) -> Steps | None:
    if not real_type(start) is real_type(step) is int:
        return None
    return Steps(None, lambda k: start + step * session.wrap(k))


def _reversed(session: Context, sequence: Any, /) -> Steps | None:
    steps = None if type(sequence) is Walk else steps_of(session, sequence)
    if steps is None or (count := steps.total) is None:
        return None
    return steps._replace(item=lambda k: steps.item(count - 1 - k))


def _zipped(session: Context, *iterables: Any, strict: Any = False) -> Steps | None:
    every = [steps for x in iterables if (steps := steps_of(session, x))]
    if not every or len(every) < len(iterables) or any(x.finish for x in every):
        return None
    counts = [steps.total for steps in every if steps.total is not None]
    if type(strict) is not bool or (strict and len(counts) < len(every)):
        return None
    return Steps(
        reduce(partial(_shorter, session), counts) if counts else None,
        lambda k: tuple([steps.item(k) for steps in every]),
        partial(_require_equal, session, counts) if strict else None,
        tuple(x for steps in every for x in steps.lists),
    )


def _shorter(session: Context, left: Expr, right: Expr) -> Expr:
    is_shorter = session.t.sizes.decide(
        Condition.at_least(right, left), may_guard=False
    )
    return minimum(left, right) if is_shorter is None else left if is_shorter else right


def _require_equal(session: Context, counts: list[Expr]) -> None:
    with session:
        first, *others = lengths = [maximum(count, 0) for count in counts]
        for other in others:
            differ = flag_of(session.t, ~Condition.equal(first, other))
            reject(session.t, differ, reject_lengths, *lengths)


def reject_lengths(*lengths: int) -> None:
    least = min(lengths)
    list(zip(*(range(min(length - least, 1)) for length in lengths), strict=True))


def _flattened(
    function: Any, session: Context, *args: Any, **kwargs: Any
) -> Steps | None:
    """Nested loops as one, for what numbers or pairs their steps."""
    ranges = factors(session, Walk(function, args, kwargs))
    if ranges is None:
        return None
    every = [_of_range(session, x) for x in ranges]
    counts = [maximum(steps.total or 0, 0) for steps in every]

    def item(number: Expr) -> tuple[Any, ...]:
        below = (maximum(product(counts[k + 1 :]), ONE) for k in range(len(counts)))
        digits = (
            number // size % maximum(count, ONE)
            for size, count in zip(below, counts, strict=True)
        )
        return tuple(
            [steps.item(digit) for steps, digit in zip(every, digits, strict=True)]
        )

    return Steps(product(counts), item)


def _with_indices(session: Context, array: Any) -> Steps | None:
    if type(array) is not ArrayTracer or not array._traced_.ndim:
        return None
    flat = FlatTracer(session, array)
    return Steps(array._traced_.size, lambda k: (flat._key_(k), flat._at_(k)))


_WALKERS: dict[Any, Callable[..., Steps | None]] = {
    enumerate: _enumerated,
    reversed: _reversed,
    zip: _zipped,
    np.ndenumerate: _with_indices,
    itertools.count: _counted,
    itertools.product: partial(_flattened, itertools.product),
    np.ndindex: partial(_flattened, np.ndindex),
}
