"""Sums of exponentials in one pass: the online softmax.

A term such as ``exp(x - r) / s``, where ``r`` and ``s`` come from folds over the very
axis that is being summed, cannot be known until the axis ends. But it equals
``exp(x - m) * (exp(m - r) / s)`` for any ``m``, and the bracket can wait. With the
maximum so far as ``m``, the sum only needs rescaling whenever that grows.

``m`` is kept finite and the bracket is computed as written, so a row with a NaN, an
infinity or nothing but ``-inf`` gives what NumPy gives.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from tensolve.codegen.cuda.hopper.stitch import Stitched
from tensolve.codegen.cuda.hopper.terms import SINGLE
from tensolve.codegen.cuda.hopper.unfit import Unfit
from tensolve.graph.dtypes import is_half
from tensolve.kernel.nodes import Apply, Fold, Product, Value, Write, ordered
from tensolve.symbolic import Loop

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(eq=False)
class Weight(Apply):
    """``exp(x - shift)`` for its two operands. ``shift`` is ``peak``, kept finite.

    Here the fold ``peak`` stands for the maximum of ``x`` up to the present tile.
    """

    peak: Fold

    @property
    def shift(self) -> Value:
        return self.operands[1]


def is_weight(term: Value) -> bool:
    """Whether a term is a weight and nothing more, apart from rounding."""
    match term:
        case Apply(op="cast", operands=(operand,)):
            return isinstance(operand, Weight)
    return isinstance(term, Weight)


def weight_in(term: Value) -> Weight | None:
    """The weight that leads a rewritten term."""
    while isinstance(term, Apply) and not isinstance(term, Weight):
        term = term.operands[0]
    return term if isinstance(term, Weight) else None


def in_one_pass(group: Stitched, axis: Loop) -> Stitched:
    """The same results, with nothing along ``axis`` waiting for a fold over it."""
    rewriter = _Rewriter(group, axis)
    products = tuple(map(rewriter.product, group.products))
    writes = [rewriter.value(write) for write in group.writes]
    lookups = {x: rewriter.done.get(value, value) for x, value in group.lookups.items()}
    return replace(
        group,
        products=products,
        writes=tuple(write for write in writes if isinstance(write, Write)),
        lookups=lookups,
    )


@dataclass
class _Factors:
    """A term as ``exp(exponent)`` times values along the axis and values of a row."""

    exponents: list[Value] = field(default_factory=list)
    along: list[Value] = field(default_factory=list)
    of_row: list[tuple[str, Value]] = field(default_factory=list)


class _Rewriter:
    def __init__(self, group: Stitched, axis: Loop) -> None:
        self.terms, self.axis = group.terms, axis
        self.later = set(group.axes[group.axes.index(axis) :])
        self.done: dict[Value, Value] = {}

    def product(self, node: Product) -> Product:
        left = self.value(node.left)
        if node.depth != (self.axis,) or not self._waits(left):
            self.done[node] = new = replace(node, left=left)
            return new
        factors = self._factors(left)
        # Rounded to 16 bits before it is normalised, any other term might be lost.
        if factors.along:
            raise Unfit
        weight, scale = self._weigh(factors)
        new = replace(node, left=self.terms.cast(weight, left.dtype))
        self.done[node] = self.terms.single("multiply", new, scale)
        return new

    def value(self, root: Value) -> Value:
        for value in ordered([root]):
            if value not in self.done:
                operands = tuple(self.done[operand] for operand in value.operands)
                self.done[value] = self._rewrite(self.terms.rebuilt(value, operands))
        return self.done[root]

    def _rewrite(self, value: Value) -> Value:
        if isinstance(value, Write) and self.axis in value.loops and self._waits(value):
            raise Unfit
        if not isinstance(value, Fold) or value.nest.loops != (self.axis,):
            return value
        if not self._waits(value.operands[0]):
            return value
        if (value.op, value.dtype) != ("add", SINGLE):
            raise Unfit
        factors = self._factors(value.operands[0])
        term, scale = self._weigh(factors)
        for factor in factors.along:
            term = self.terms.single("multiply", term, factor)
        total = self.terms.fold("add", SINGLE, term, self.axis)
        return self.terms.single("multiply", total, scale)

    def _waits(self, value: Value) -> bool:
        """Whether it is known only once the axis has ended."""
        return any(
            isinstance(x, Fold) and x.nest.loops[0] in self.later
            for x in ordered([value])
        )

    def _factors(self, term: Value) -> _Factors:
        found, stack = _Factors(), [term]
        while stack:
            value = stack.pop()
            if self.axis not in value.loops:
                found.of_row.append(("multiply", _roundable(value)))
            elif not self._waits(value):
                found.along.append(_roundable(value))
            else:
                match _roundable(value):
                    case Apply(op="cast" | "multiply"):
                        stack += value.operands
                    case Apply(op="divide", operands=(a, b)) if (
                        self.axis not in b.loops
                    ):
                        found.of_row.append(("divide", b))
                        stack.append(a)
                    case Apply(op="exp"):
                        found.exponents += value.operands
                    case _:
                        raise Unfit
        return found

    def _weigh(self, factors: _Factors) -> tuple[Value, Value]:
        """The exponential as a weight, and what a sum of such terms is scaled by."""
        terms = self.terms
        if len(factors.exponents) != 1:
            raise Unfit
        x, rest = self._parts(factors.exponents[0])
        assert x is not None
        assert rest is not None
        peak = terms.fold("maximum", x.dtype, x, self.axis)
        shift = terms.single("maximum", peak, terms.number(-_LARGEST))
        shift = terms.single("minimum", shift, terms.number(_LARGEST))
        loops = terms.outer | {self.axis}
        weight = terms.unique(Weight(SINGLE, loops, (x, shift), "exp", peak))
        scale = terms.single("exp", terms.single("add", shift, rest))
        for op, factor in factors.of_row:
            scale = terms.single(op, scale, factor)
        return weight, scale

    def _parts(self, value: Value) -> tuple[Value | None, Value | None]:
        """A value as the sum of one that does not wait and one for the whole row."""
        single = self.terms.single
        if self.axis not in _roundable(value).loops:
            return None, value
        if not self._waits(value):
            return value, None
        match value:
            case Apply(op="cast", operands=(a,)):
                return self._parts(a)
            case Apply(op="negative", operands=(a,)):
                x, rest = self._parts(a)
                return x and single("negative", x), rest and single("negative", rest)
            case Apply(op="add" | "subtract" as op, operands=(a, b)):
                (x, rest), (y, more) = self._parts(a), self._parts(b)
                return self._combine(op, x, y), self._combine(op, rest, more)
            case Apply(op="multiply" | "divide" as op, operands=(a, b)):
                if op == "multiply" and self.axis in b.loops:
                    a, b = b, a
                if self.axis not in b.loops and not self._waits(b):
                    x, rest = self._parts(a)
                    return x and single(op, x, b), rest and single(op, rest, b)
        raise Unfit

    def _combine(self, op: str, a: Value | None, b: Value | None) -> Value | None:
        if a and b:
            return self.terms.single(op, a, b)
        return self.terms.single("negative", b) if b and op == "subtract" else a or b


def _roundable(value: Value) -> Value:
    """The rewriting works in float32, which must hold the value."""
    if value.dtype != SINGLE and not is_half(value.dtype):
        raise Unfit
    return value
