"""Reductions along a vector's lanes whose state is one scalar.

They see a vector of flags as a word of bits. So a count or a position takes no lanes,
and a loop over narrow elements stays as wide as those allow.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensolve.codegen.elementwise import Number, constant
from tensolve.codegen.elementwise.ieee import at_least, at_most, is_nan
from tensolve.codegen.folds import Accumulator, Fetch
from tensolve.codegen.ir import BOOL, I64, U64, Function, Type, Value, Variable
from tensolve.kernel import nodes
from tensolve.kernel.blocks import Accumulate, Block
from tensolve.kernel.nodes import Apply, Fold, Write, identity
from tensolve.plan.reductions import is_decidable

_NOWHERE = (1 << 63) - 1


class ScalarFold(Accumulator):
    """``any`` or ``all``. It is ``decided`` once it meets the flag that it seeks."""

    def __init__(self, function: Function, fold: Fold) -> None:
        self.function, self.term = function, _term_of(fold)
        self.kind, self.seeks = Type.of(fold.dtype), not _neutral(fold)
        self.state = Variable(self._start())

    def _start(self) -> Value:
        return self.function.constant(BOOL, False)

    def add(self, term: Number, position: Value, mask: Value | None) -> None:
        found = term[0].splat(position.type.lanes)
        found = found if self.seeks else ~found
        self.state.set(self._after(found if mask is None else found & mask, position))

    def _after(self, found: Value, position: Value) -> Value:
        return self.state.get() | found.any()

    def decided(self) -> Value:
        return self.state.get()

    def result(self, across_lanes: bool, partners: Sequence[Fetch] = ()) -> Number:
        return (self.state.get() if self.seeks else ~self.state.get(),)


class _First(ScalarFold):
    """``argmax`` or ``argmin`` of flags."""

    def _start(self) -> Value:
        return self.function.index(_NOWHERE)

    def _after(self, found: Value, position: Value) -> Value:
        place = found.any().select(_first(found, position), _NOWHERE)
        return self.state.get().intrinsic("smin", place)

    def decided(self) -> Value:
        return self.state.get().ne(_NOWHERE)

    def result(self, across_lanes: bool, partners: Sequence[Fetch] = ()) -> Number:
        return (self.decided().select(self.state.get(), 0).resize(self.kind),)


class _Extreme(ScalarFold):
    """``argmax`` or ``argmin`` of numbers. Few vectors hold a new best."""

    def __init__(self, function: Function, fold: Fold) -> None:
        self.function, self.term, self.kind = (
            function,
            *fold.operands,
            Type.of(fold.dtype),
        )
        self.is_max, self.state = fold.op == "argmax", Variable(function.index(0))
        (self.worst,) = constant(function, identity(fold.op, self.term.dtype))
        self.best = Variable(self.worst)

    def add(self, term: Number, position: Value, mask: Value | None) -> None:
        x, best = term[0].splat(position.type.lanes), self.best.get()
        x = x if mask is None else mask.select(x, self.worst)
        if x.type.kind != "float":
            with self.function.when((x > best if self.is_max else x < best).any()):
                self._take(x.eq(top := self._top(x)), top, position)
            return
        # NaN beats any number, and nothing beats NaN.
        beats = ~(x <= best if self.is_max else x >= best)
        with self.function.when(beats.any()), self.function.when(~is_nan(best)):
            self._take(x.eq(top := self._top(x)), top, position)
            with self.function.when(is_nan(x).any(), rare=True):
                self._take(is_nan(x), top.like(math.nan), position)

    def _top(self, x: Value) -> Value:
        while (half := x.type.lanes // 2) > 0:
            low, high = x.shuffle(range(half)), x.shuffle(range(half, 2 * half))
            x = (at_least if self.is_max else at_most)(low, high)
        return x

    def _take(self, found: Value, top: Value, position: Value) -> None:
        self.state.set(_first(found, position))
        self.best.set(top)

    def result(self, across_lanes: bool, partners: Sequence[Fetch] = ()) -> Number:
        return (self.state.get().resize(self.kind),)


class _Count(ScalarFold):
    def _start(self) -> Value:
        return self.function.index(0)

    def _after(self, found: Value, position: Value) -> Value:
        return self.state.get() + _bits(found).intrinsic("ctpop")

    def result(self, across_lanes: bool, partners: Sequence[Fetch] = ()) -> Number:
        return (self.state.get().resize(self.kind),)


class _Best(ScalarFold):
    """The ``maximum`` or ``minimum`` that a search beside it finds anyway."""

    def __init__(self, search: _Extreme) -> None:
        self.term, self.state = search.term, search.best

    def add(self, term: Number, position: Value, mask: Value | None) -> None:
        pass

    def result(self, across_lanes: bool, partners: Sequence[Fetch] = ()) -> Number:
        return (self.state.get(),)


def scalar_folds(
    function: Function, folds: Sequence[Fold], stops: bool
) -> dict[Fold, ScalarFold]:
    """In a loop that never ``stops``, a vector serves ``any`` and ``all`` as well."""
    states: dict[Fold, ScalarFold] = {}
    for fold in folds:
        if _counts(fold):
            states[fold] = _Count(function, fold)
        elif _searches(fold) and fold.operands[0].dtype == bool:
            states[fold] = _First(function, fold)
        elif _searches(fold):
            states[fold] = search = _Extreme(function, fold)
            twin = "maximum" if search.is_max else "minimum", fold.operands
            states |= {x: _Best(search) for x in folds if (x.op, x.operands) == twin}
        elif stops:
            states[fold] = ScalarFold(function, fold)
    return states


def stops_early(block: Block) -> bool:
    """Whether its folds may be decided before it ends, and nothing else shows."""
    decidable = (is_decidable(x.op, x.operands[0].dtype) for x in block.folds)
    shows = (isinstance(x, Write) or x.site is not None for x in block.values())
    return all(decidable) and not any(shows)


def in_lanes(block: Block) -> list[nodes.Value]:
    """The values of a vector loop, but for the integers that only a scalar holds."""
    folds = [x.fold for x in block.items if isinstance(x, Accumulate)]
    scalars = {x for x in folds if _counts(x) or _searches(x)}
    values = [x for x in block.values() if x not in scalars]
    read = {operand for x in values for operand in x.operands}
    widened = {x.operands[0] for x in folds if _counts(x)} - read
    return [x for x in values if x not in widened] + [*map(_term_of, scalars)]


def _counts(fold: Fold) -> bool:
    match fold.operands:
        case (Apply(op="cast", operands=(flags,)),) if fold.op == "add":
            return flags.dtype.kind == "b" and fold.dtype.kind in "iu"
    return False


def _searches(fold: Fold) -> bool:
    dtype = fold.operands[0].dtype
    return fold.op.startswith("arg") and (dtype.kind in "biu" or dtype.char in "fd")


def _term_of(fold: Fold) -> nodes.Value:
    return fold.operands[0].operands[0] if _counts(fold) else fold.operands[0]


def _neutral(fold: Fold) -> bool:
    return bool(identity(fold.op, fold.operands[0].dtype))


def _first(found: Value, position: Value) -> Value:
    function = found.function
    may_be_zero = function.constant(BOOL, False)
    lane = function.call("llvm.cttz.i64", I64, _bits(found), may_be_zero)
    return position.extract(0) + lane


def _bits(flags: Value) -> Value:
    return flags.bitcast(Type("uint", flags.type.lanes)).resize(U64)
