"""A kernel's values as IR, for any back end, which adds loops, loads and stores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import assert_never

import numpy as np

from tensolve.codegen import elementwise, ir
from tensolve.codegen.elementwise import Number
from tensolve.codegen.folds import Accumulator, FloatSum, accumulator
from tensolve.codegen.frame import Frame
from tensolve.codegen.nest import Accumulate, Block, Indexing
from tensolve.index import Lookup
from tensolve.plan.kernel import (
    Apply,
    Choose,
    Fold,
    Literal,
    Position,
    Product,
    Read,
    Running,
    Value,
    Write,
)
from tensolve.plan.reductions import identity
from tensolve.records import dataclass
from tensolve.symbolic import ONE, Atom, Condition, Expr, Loop

_TERMS_BETWEEN_FLUSHES = 16
"""As many terms as NumPy's pairwise sum adds one after another."""


@dataclass(frozen=True)
class Vector:
    """``width`` consecutive iterations of a loop, as the lanes of a vector."""

    loop: Loop
    width: int
    mask: ir.Value | None = None


class ValueEmitter(ABC):
    """``bindings`` holds the running loops, and ``numbers`` what is computed so far.

    Whatever follows the ``vector`` loop is a vector; everything else stays scalar.
    """

    def __init__(
        self,
        frame: Frame,
        indexing: Indexing,
        lookups: Mapping[Lookup, Value],
        bindings: Mapping[Atom, ir.Value] | None = None,
    ) -> None:
        self.frame, self.function, self.indexing = frame, frame.function, indexing
        self.lookups = {indexing.of(x.expr).atom: v for x, v in lookups.items()}
        self.bindings = dict(bindings or {})
        self.numbers: dict[Value, Number] = {}
        self.vector: Vector | None = None
        self.settled: dict[Condition, bool | ir.Value] = {}
        """Guards that have one answer for all lanes, in the code being written."""
        self.accumulators: dict[Fold, Accumulator] = {}
        self._terms: dict[Fold, ir.Variable] = {}
        self._around: dict[Fold, Vector | None] = {}
        self._scans: dict[Running, list[ir.Variable]] = {}

    @abstractmethod
    def read(self, read: Read) -> Number: ...

    @abstractmethod
    def write(self, write: Write) -> None: ...

    def known(self, value: Value) -> np.generic | None:
        """The number that the code may take ``value`` for, if any."""
        return value.value if isinstance(value, Literal) else None

    def literal(self, literal: Literal) -> Number:
        return elementwise.constant(self.function, literal.value)

    def compute(self, value: Value) -> None:
        """Emit a value whose operands are in ``numbers``."""
        self.numbers[value] = self._number(value)

    def combined(self, write: Write, old: Number) -> Number:
        """What a write that combines makes of the element that it finds."""
        assert write.combine is not None
        value = write.operands[0]
        wide, narrow = value.dtype, write.dtype
        if wide != narrow:
            old = elementwise.apply("cast", [old], [narrow], wide)
        operands = [old, self.numbers[value]]
        new = elementwise.apply(write.combine, operands, [wide] * 2, wide)
        if wide != narrow:
            new = elementwise.apply("cast", [new], [wide], narrow)
        return new

    def begin_scan(self, scan: Running) -> None:
        """Call this before the scan's loop."""
        width = self.vector.width if self.vector else 1
        start = elementwise.constant(self.function, identity("add", scan.dtype))
        self._scans[scan] = [ir.Variable(part.splat(width)) for part in start]

    def begin_folds(self, block: Block, lanes: int, copies: int) -> None:
        """Call this before the folds' outermost loop."""
        terms = ir.Variable(self.function.index(0))
        for fold in block.folds:
            self._terms[fold], self._around[fold] = terms, self.vector
            self.accumulators[fold] = accumulator(self.function, fold, lanes, copies)

    def state(self, block: Block) -> tuple[list[ir.Variable], list[ir.Variable]]:
        """What a loop carries: that which every iteration uses, and the rest."""
        folds = [self.accumulators[fold] for fold in block.folds]
        busy = [x for fold in folds for copy in fold.copies for x in copy]
        busy += (x for scan in block.scans for x in self._scans[scan])
        busy += (self._terms[fold] for fold in block.folds[:1])
        return busy, [x for fold in folds for x in fold.seldom_used]

    def accumulate(self, fold: Fold, block: Block) -> None:
        position, mask = self.bindings[block.loop], None
        # Lanes of a vector loop around the fold are separate folds, and need no mask.
        if self.vector is not None and self._around[fold] is None:
            position, mask = self.spread()[self.vector.loop], self.vector.mask
        self.accumulators[fold].add(self.numbers[fold.operands[0]], position, mask)

    def flush(self, block: Block) -> None:
        """Call this at the end of a loop's body."""
        folds = [x.fold for x in block.items if isinstance(x, Accumulate)]
        states = (self.accumulators[fold] for fold in folds)
        if sums := [state for state in states if isinstance(state, FloatSum)]:
            terms = self._terms[folds[0]]
            terms.set(terms.get() + 1)
            with self.function.when(terms.get().eq(_TERMS_BETWEEN_FLUSHES), rare=True):
                terms.set(0)
                for state in sums:
                    state.flush()

    def _number(self, value: Value) -> Number:
        match value:
            case Literal():
                return self.literal(value)
            case Position():
                position = self.indexing.of(value.value)
                return (self.frame.evaluate(position, self.spread(position)),)
            case Read():
                return self.read(value)
            case Write():
                self.write(value)
                return ()
            case Apply():
                return elementwise.apply(
                    value.op,
                    _widened([self.numbers[x] for x in value.operands]),
                    [x.dtype for x in value.operands],
                    value.dtype,
                    [self.known(x) for x in value.operands],
                )
            case Choose():
                return self._choose(value)
            case Running():
                return self._scan(value)
            case Fold() | Product():
                raise AssertionError("made by loops of their own")
            case _:
                assert_never(value)

    def _choose(self, choice: Choose) -> Number:
        pieces = list(zip(choice.guards, choice.operands, strict=False))
        possible = [piece for piece in pieces if not self.never_hold(piece[0])]
        *earlier, (_, last) = possible or pieces[:1]
        chosen = self.numbers[last]
        for guards, piece in reversed(earlier):
            test, number = self.holds(guards), self.numbers[piece]
            chosen = number if test is None else tuple(map(test.select, number, chosen))
        return chosen

    def _scan(self, scan: Running) -> Number:
        before = tuple(variable.get() for variable in self._scans[scan])
        operands = _widened([before, self.numbers[scan.operands[0]]])
        after = elementwise.apply(scan.op, operands, [scan.dtype] * 2, scan.dtype)
        after = tuple(map(self.bindings[scan.loop].eq(0).select, operands[1], after))
        for variable, part in zip(self._scans[scan], after, strict=True):
            variable.set(part)
        return after

    def holds(
        self, guards: Sequence[Condition], mask: ir.Value | None = None
    ) -> ir.Value | None:
        """Where the guards and the mask all hold, or None if there are none."""
        undecided = (
            x for x in self.scheduled(guards) if self.settled.get(x) is not True
        )
        tests = [*map(self._test, undecided), *([] if mask is None else [mask])]
        return reduce(ir.Value.__and__, tests) if tests else None

    def never_hold(self, guards: Sequence[Condition]) -> bool:
        return any(self.settled.get(x) is False for x in self.scheduled(guards))

    def scheduled(self, guards: Sequence[Condition]) -> list[Condition]:
        return [replace(x, value=self.indexing.of(x.value)) for x in guards]

    def _test(self, condition: Condition) -> ir.Value:
        known = self.settled.get(condition)
        if known is None:
            return self.frame.test(condition, self.spread(condition.value))
        if isinstance(known, bool):
            return self.function.constant(ir.BOOL, known)
        return known

    def evaluate(self, value: Expr) -> ir.Value:
        """An index expression, at the vector's first lane."""
        return self.frame.evaluate(value, self.bound(value))

    def bound(self, value: Expr) -> dict[Atom, ir.Value]:
        """The running loops, at their first lane, and what ``value`` looks up."""
        lookups = (atom for atom in value.atoms if isinstance(atom, Lookup))
        return self.bindings | {x: self.numbers[self.lookups[x]][0] for x in lookups}

    def spread(self, value: Expr = ONE) -> dict[Atom, ir.Value]:
        """Like ``bound``, with the vector loop's value in every lane."""
        bindings = self.bound(value)
        if self.vector is not None:
            lanes = self.function.vector(ir.I64, range(self.vector.width))
            bindings[self.vector.loop] = lanes + bindings[self.vector.loop]
        return bindings


def _widened(numbers: Sequence[Number]) -> list[Number]:
    lanes = max(number[0].type.lanes for number in numbers)
    return [tuple(part.splat(lanes) for part in number) for number in numbers]
