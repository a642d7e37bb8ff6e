"""The running state of a reduction, in registers.

An accumulator has several copies of some lanes each, so that successive vectors
do not wait for one another. ``result`` merges the copies, and the lanes too if
they ran along the reduced axis.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tensolve.codegen.elementwise import Number, apply, constant
from tensolve.codegen.elementwise.ieee import at_least, at_most, is_nan
from tensolve.codegen.ir import Function, Type, Value, Variable
from tensolve.graph.dtypes import is_half, kind_of
from tensolve.kernel.nodes import Apply, Fold, identity

_BOOL = np.dtype(bool)

State = tuple[Value, ...]
Fetch = Callable[[State], State]
Merge = Callable[[Sequence[State]], State]
"""Emits the fold's ufunc."""


class Accumulator:
    """Any associative ufunc."""

    def __init__(
        self, function: Function, fold: Fold, lanes: int, copies: int, merge: Merge
    ) -> None:
        self.function, self.op, self.lanes = function, fold.op, lanes
        self.term = fold.operands[0]
        self.dtype, self._apply = fold.operands[0].dtype, merge
        self.neutral = constant(function, identity(self.op, self.dtype))
        self.copies = [self._variables(self._initial()) for _ in range(copies)]
        self.seldom_used: list[Variable] = []

    def _initial(self) -> State:
        return self.neutral

    def _variables(self, state: State) -> list[Variable]:
        return [Variable(part.splat(self.lanes)) for part in state]

    def _merge(self, left: State, right: State) -> State:
        return self._apply([left, right])

    def _absorb(self, state: State, term: State) -> State:
        """Like ``_merge``, for a term that comes after all that is in the state."""
        return self._merge(state, term)

    def add(self, term: Number, position: Value, mask: Value | None) -> None:
        """Take in a term as wide as ``position``: one vector, or one for each copy."""
        width = max(position.type.lanes, self.lanes)
        if mask is not None:
            term = tuple(map(mask.select, term, self.neutral))
        wide = [part.splat(width) for part in self._term(term, position)]
        for copy, start in zip(self.copies, range(0, width, self.lanes), strict=False):
            piece = _lanes(wide, start, self.lanes)
            _set(copy, self._absorb(_get(copy), piece))

    def _term(self, number: Number, position: Value) -> State:
        return number

    def _gathered(self) -> State:
        return _tree([_get(copy) for copy in self.copies], self._merge)

    def result(self, across_lanes: bool, partners: Sequence[Fetch] = ()) -> Number:
        """Each of ``partners`` trades the state so far for another thread's."""
        state, width = self._gathered(), self.lanes
        while across_lanes and width > 1:
            width //= 2
            state = self._merge(_lanes(state, 0, width), _lanes(state, width, width))
        for fetch in partners:
            state = self._merge(state, fetch(state))
        return state


class FloatSum(Accumulator):
    """A sum whose error does not grow with its length.

    The copies hold only a short run of terms. ``flush`` moves them into a total,
    and keeps that addition's rounding error.
    """

    def __init__(
        self, function: Function, fold: Fold, lanes: int, copies: int, merge: Merge
    ) -> None:
        super().__init__(function, fold, lanes, copies, merge)
        self.total = self._variables(self.neutral)
        self.error = self._variables(self.neutral)
        self.seldom_used = [*self.total, *self.error]

    def flush(self) -> None:
        run = super()._gathered()
        sums = self._merge(_get(self.total), run)
        for total, error, term, new in zip(
            self.total, self.error, run, sums, strict=True
        ):
            old = total.get()
            taken = new - old
            lost = (old - (new - taken)) + (term - taken)
            # Once the total is not finite, what was lost is NaN and means nothing.
            error.set(lost.eq(lost).select(error.get() + lost, 0))
            total.set(new)
        for copy in self.copies:
            _set(copy, self.neutral)

    def _gathered(self) -> State:
        small = self._merge(_get(self.error), super()._gathered())
        return self._merge(_get(self.total), small)


class Peak(Accumulator):
    """The greatest magnitude. Their bits compare as integers do, with NaN on top."""

    def _merge(self, left: State, right: State) -> State:
        bits = Type("int", 8 * self.dtype.itemsize).times(left[0].type.lanes)
        ours, theirs = (x.bitcast(bits) for (x,) in (left, right))
        return (ours.intrinsic("smax", theirs).bitcast(left[0].type),)


class NanSkipping(Accumulator):
    """``fmax`` or ``fmin``: the state is the best number, and any term but NaN.

    With NaN kept out of it, the best takes one quick instruction and raises no flag.
    """

    def _initial(self) -> State:
        return self._split(*self.neutral)

    def _term(self, number: Number, position: Value) -> State:
        return self._split(*number)

    def _split(self, x: Value) -> State:
        return is_nan(x).select(-np.inf if self.op == "fmax" else np.inf, x), x

    def _merge(self, left: State, right: State) -> State:
        better = at_least if self.op == "fmax" else at_most
        return better(right[0], left[0]), is_nan(right[1]).select(left[1], right[1])

    def result(self, across_lanes: bool, partners: Sequence[Fetch] = ()) -> Number:
        best, term = super().result(across_lanes, partners)
        return (is_nan(term).select(term, best),)


class Search(Accumulator):
    """``argmax`` or ``argmin``: the state is the best value and then its position."""

    def __init__(
        self, function: Function, fold: Fold, lanes: int, copies: int, merge: Merge
    ) -> None:
        self.positions = Type.of(fold.dtype)
        super().__init__(function, fold, lanes, copies, merge)

    def _initial(self) -> State:
        return (*self.neutral, self.function.constant(self.positions, 0))

    def _term(self, number: Number, position: Value) -> State:
        return (*number, position.resize(self.positions))

    def _beats(self, challenger: State, holder: State) -> Value:
        """NaN beats any number, and nothing beats NaN."""
        ours, theirs = challenger[:-1], holder[:-1]
        if self.dtype.kind == "f" and not is_half(self.dtype):
            (new,), (old,) = ours, theirs
            return ~(new <= old if self.op == "argmax" else new >= old) & old.eq(old)
        op = "greater" if self.op == "argmax" else "less"
        (better,) = apply(op, [ours, theirs], [self.dtype] * 2, _BOOL)
        if kind_of(self.dtype) not in "fc":
            return better
        new, old = (apply("isnan", [x], [self.dtype], _BOOL)[0] for x in (ours, theirs))
        return (better | new) & ~old

    def _absorb(self, state: State, term: State) -> State:
        return tuple(map(self._beats(term, state).select, term, state))

    def _merge(self, left: State, right: State) -> State:
        earlier = ~self._beats(left, right) & (right[-1] < left[-1])
        return tuple(map((self._beats(right, left) | earlier).select, right, left))

    def result(self, across_lanes: bool, partners: Sequence[Fetch] = ()) -> Number:
        return super().result(across_lanes, partners)[-1:]


def accumulator(
    function: Function, fold: Fold, lanes: int, copies: int, merge: Merge
) -> Accumulator:
    kind = Accumulator
    if fold.op.startswith("arg"):
        kind = Search
    elif fold.op == "add" and fold.dtype.kind in "fc" and not fold.is_rough:
        kind = FloatSum
    elif fold.op == "maximum" and _is_magnitude(fold) and not function.module.gpu:
        kind = Peak
    elif fold.op in ("fmax", "fmin") and kind_of(fold.dtype) == "f":
        kind = Accumulator if function.module.gpu else NanSkipping
    return kind(function, fold, lanes, copies, merge)


def _is_magnitude(fold: Fold) -> bool:
    (term,) = fold.operands
    if not isinstance(term, Apply) or term.op != "absolute":
        return False
    return term.operands[0].dtype in (np.float32, np.float64)


def _get(variables: Sequence[Variable]) -> State:
    return tuple(variable.get() for variable in variables)


def _set(variables: Sequence[Variable], state: State) -> None:
    for variable, part in zip(variables, state, strict=True):
        variable.set(part)


def _lanes(state: Sequence[Value], start: int, count: int) -> State:
    picks = range(start, start + count)
    return tuple(x if x.type.lanes == count else x.shuffle(picks) for x in state)


def _tree(states: list[State], merge: Callable[[State, State], State]) -> State:
    while len(states) > 1:
        states = [*states[2:], merge(*states[:2])]
    return states[0]
