"""A kernel's values as IR, for any back end, which adds loops, loads and stores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import assert_never

import numpy as np

from tensolve.codegen import elementwise, ir
from tensolve.codegen.elementwise import Number
from tensolve.codegen.elementwise.ieee import fabs, is_finite, is_nan
from tensolve.codegen.folds import Accumulator, Fetch, FloatSum, accumulator
from tensolve.codegen.frame import Frame
from tensolve.codegen.nest import Indexing
from tensolve.codegen.watch import Step, Watch
from tensolve.graph.float_errors import possible_errors
from tensolve.graph.nodes import DType, unqualified
from tensolve.index import Lookup
from tensolve.kernel.blocks import Accumulate, Block
from tensolve.kernel.nodes import (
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
    identity,
    ordered,
)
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
        self.watch: Watch | None = None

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
        self.numbers[value] = number = self._number(value)
        if self.watch:
            self.watch.passes(value, number)

    def apply(self, value: Apply, operands: Sequence[Number]) -> Number:
        form = [operand.dtype for operand in value.operands], value.dtype
        known = [self.known(operand) for operand in value.operands]
        result = elementwise.apply(value.op, operands, *form, known)
        if value.site is not None:
            active = self.active_lanes(operands, value.guards) if self.watch else None
            op = unqualified(value.op)
            self.report(value, Step(value.site, op, *form, operands, result, active))
        return result

    def report(self, value: Value, step: Step) -> None:
        """Called for each operation of a value that has a site."""
        if self.watch:
            self.watch.examine(value, step)

    def active_lanes(
        self, operands: Sequence[Number], guards: Sequence[Condition] = ()
    ) -> ir.Value | None:
        """Where an operation is on real elements, or None for everywhere."""
        is_vector = self.vector is not None and operands[0][0].type.lanes > 1
        return self.holds(
            guards, self.vector.mask if self.vector and is_vector else None
        )

    def _step(
        self,
        value: Value,
        op: str,
        operands: Sequence[Number],
        dtypes: Sequence[DType],
        to: DType,
        active: ir.Value | None,
    ) -> Number:
        """One of the operations of a fold, a scan or a write that combines."""
        result = elementwise.apply(op, operands, dtypes, to)
        if value.site is not None and possible_errors(op, dtypes, to):
            self.report(
                value, Step(value.site, op, dtypes, to, operands, result, active)
            )
        return result

    def examine_product(self, product: Product, sums: Number) -> None:
        """A sum that is not finite is an error, unless its own terms explain it."""
        if self.watch is None or product.site is None:
            return
        function, watch, numbers = self.function, self.watch, dict(self.numbers)
        (term,) = {
            x for loop in product.depth for x in self.indexing.of(loop.expr).loops
        }
        (total,), dtype, bindings = sums, product.dtype, dict(self.bindings)
        with watch.if_not_finite(sums):
            self.watch, wrong = None, ~is_finite(total)
            if (active := self.active_lanes([sums])) is not None:
                wrong &= active
            at, peak = ir.Variable(function.index(0)), ir.Variable(total.like(0))
            length = self.evaluate(term.extent)
            with function.loop_while(
                lambda: (at.get() < length) & (wrong & ~is_nan(peak.get())).any()
            ):
                self.bindings[term] = at.get()
                at.set(at.get() + 1)
                for value in ordered([product.left, product.right]):
                    self.compute(value)
                for factor in (product.left, product.right):
                    both = widened([(peak.get(),), (fabs(*self.numbers[factor]),)])
                    peak.set(*elementwise.apply("maximum", both, [dtype] * 2, dtype))
            self.bindings = bindings
            over = wrong & is_finite(peak.get())
            invalid = wrong & is_nan(total) & ~is_nan(peak.get())
            watch.record(product.site, {"over": over, "invalid": invalid})
        self.watch, self.numbers = watch, numbers

    def combined(self, write: Write, old: Number) -> Number:
        """What a write that combines makes of the element that it finds."""
        assert write.combine is not None
        value = write.operands[0]
        wide, narrow = value.dtype, write.dtype
        if wide != narrow:
            old = elementwise.apply("cast", [old], [narrow], wide)
        operands = [old, self.numbers[value]]
        active = self.active_lanes(operands)
        new = self._step(write, write.combine, operands, [wide] * 2, wide, active)
        if wide != narrow:
            new = self._step(write, "cast", [new], [wide], narrow, active)
        return new

    def begin_scan(self, scan: Running, lanes: int = 1) -> None:
        """Call this before the scan's loop, which may itself run in ``lanes``."""
        width = self.vector.width if self.vector else lanes
        neutral = _neutral(scan)
        first = identity("add", scan.dtype) if neutral is None else neutral
        start = elementwise.constant(self.function, first)
        self._scans[scan] = [ir.Variable(part.splat(width)) for part in start]

    def begin_folds(self, block: Block, lanes: int, copies: int) -> None:
        """Call this before the folds' outermost loop."""
        terms = ir.Variable(self.function.index(0))
        active = self.vector.mask if self.vector else None
        for fold in block.folds:
            self._terms[fold], self._around[fold] = terms, self.vector
            dtype = fold.operands[0].dtype
            merge = partial(
                self._step, fold, fold.op, dtypes=[dtype] * 2, to=dtype, active=active
            )
            self.accumulators[fold] = accumulator(
                self.function, fold, lanes, copies, merge
            )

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
        state = self.accumulators[fold]
        state.add(self.numbers[state.term], position, mask)
        self._settle()

    def finish_fold(
        self, fold: Fold, across_lanes: bool, partners: Sequence[Fetch] = ()
    ) -> None:
        self.numbers[fold] = self.accumulators[fold].result(across_lanes, partners)
        self._settle()

    def _settle(self) -> None:
        if self.watch:
            self.watch.settle()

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
                self._settle()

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
                operands = widened([self.numbers[x] for x in value.operands])
                return self.apply(value, operands)
            case Choose():
                return self._choose(value)
            case Running() if self.vector and self.vector.loop == value.loop:
                return self._scan_lanes(value, self.vector)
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
        operands = widened([before, self.numbers[scan.operands[0]]])
        is_later, mask = self.bindings[scan.loop].ne(0), self.active_lanes(operands)
        active = is_later if mask is None else is_later & mask
        after = self._step(
            scan, scan.op, operands, [scan.dtype] * 2, scan.dtype, active
        )
        if _neutral(scan) is None:
            after = tuple(map(is_later.select, after, operands[1]))
        for variable, part in zip(self._scans[scan], after, strict=True):
            variable.set(part)
        return after

    def _scan_lanes(self, scan: Running, vector: Vector) -> Number:
        """Each lane takes in those before it, twice as many at every step."""
        (carried,), width, dtype = self._scans[scan], vector.width, scan.dtype
        (neutral,) = elementwise.constant(self.function, identity(scan.op, dtype))

        def merge(a: ir.Value, b: ir.Value) -> ir.Value:
            return elementwise.apply(scan.op, [(a,), (b,)], [dtype] * 2, dtype)[0]

        x, padding = (
            self.numbers[scan.operands[0]][0].splat(width),
            neutral.splat(width),
        )
        x = x if vector.mask is None else vector.mask.select(x, padding)
        for shift in (1 << k for k in range(width.bit_length() - 1)):
            x = merge(padding.shuffle(range(width - shift, 2 * width - shift), x), x)
        before = carried.get()
        carried.set(merge(before, x.shuffle([width - 1] * width)))
        return (merge(before, x),)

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
        return list(map(self.indexing.guard, guards))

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


def _neutral(scan: Running) -> np.generic | None:
    """A start that changes no first element, so that no step has to test for that."""
    if scan.dtype.kind == "f" and scan.op == "add":
        zero: np.generic = scan.dtype.type(-0.0)
        return zero
    is_exact = scan.is_associative or (scan.dtype.kind, scan.op) == ("f", "multiply")
    return identity(scan.op, scan.dtype) if is_exact else None


def widened(numbers: Sequence[Number]) -> list[Number]:
    lanes = max(number[0].type.lanes for number in numbers)
    return [tuple(part.splat(lanes) for part in number) for number in numbers]
