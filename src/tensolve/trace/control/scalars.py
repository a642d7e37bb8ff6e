"""Numbers that a loop or a branch carries."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.nodes import DType, Node
from tensolve.symbolic import Condition, Expr, as_expr
from tensolve.trace.arithmetic import WideInteger
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.control.bodies import Inner, Path
from tensolve.trace.control.forms import Merge, Transfer
from tensolve.trace.dynamic_sizes import bind_integer
from tensolve.trace.lifting.numeric import IntTracer, NumericTracer
from tensolve.trace.lifting.tracer import real_type
from tensolve.trace.numbers.intervals import (
    SIGNED,
    Interval,
    magnitude,
    restrict,
    set_magnitude,
)
from tensolve.trace.numbers.values import too_wide
from tensolve.trace.numbers.wide import exact_word
from tensolve.trace.recorder import INT64, Recorder
from tensolve.trace.rules.operands import node_as

SMALL = 2**61
_SMALL_STEP = 2**10
"""An int that starts small and takes such steps would need years to overflow."""

_UINT64 = np.dtype(np.uint64)


class Scalar(NamedTuple):
    """Of a Python int, it also says whether it is small and at least ``low``."""

    kind: type
    dtype: DType
    low: int | None = None
    is_small: bool = False

    @staticmethod
    def of(value: Any, merge: Merge) -> Scalar:
        t, kind = merge.session.t, real_type(value)
        if kind is not int:
            return Scalar(kind, np.dtype(kind))
        number = merge.session.unwrap(value)
        if isinstance(number, GraphNumber):
            return Scalar(int, number.node.dtype)
        if isinstance(number, int) and number >= 2**63:
            return Scalar(int, _UINT64)
        number = as_expr(number)
        is_small = magnitude(t, number) <= SMALL + _SMALL_STEP
        return Scalar(int, INT64, least(t, number, 1), is_small)

    def join(self, other: Scalar, merge: Merge) -> Scalar:
        if self.dtype != other.dtype:
            return Scalar(int, _UINT64)
        low = (
            None if self.low is None or other.low is None else min(self.low, other.low)
        )
        return self._replace(low=low, is_small=self.is_small and other.is_small)

    def node_of(self, value: Any, into: Transfer) -> Node:
        t, number = into.t, into.session.unwrap(value)
        if real_type(value) is not int or self.dtype not in (INT64, _UINT64):
            with t.warnings.silence():
                return node_as(t, number, self.dtype)
        if isinstance(number, int) and not -(2**63) <= number < 2**64:
            raise too_wide()
        return exact_word(t, number, self.dtype)

    def value_of(self, node: Node, path: Path, source: Transfer) -> Any:
        t, wrap = source.t, source.session.wrap
        if issubclass(self.kind, np.generic):
            scalar = Array.result(t, node)
            scalar.dtype = self.dtype
            return wrap(scalar)
        if self.kind is not int or self.dtype != INT64:
            return wrap(GraphNumber(node, self.kind))
        number = bind_integer(t, node)
        if self.low is not None:
            t.sizes.assume(Condition.at_least(number, self.low))
            restrict(t, number, Interval(self.low, SIGNED.high))
        if self.is_small:
            set_magnitude(t, number, SMALL)
        return wrap(number)

    def flatten(self, value: Any, path: Path, into: Transfer) -> None:
        raise AssertionError("its form does that")

    def rebuild(self, path: Path, source: Transfer) -> Any:
        raise AssertionError("its form does that")


class Extent(NamedTuple):
    """A size that all paths agree on, or else None and the least that it can be."""

    value: Expr | None
    low: int

    @staticmethod
    def of(value: Expr, merge: Merge) -> Extent:
        t = merge.session.t
        value = t.sizes.resolve(value)
        return Extent(
            None if merge.inner.has(value) else value, least(t, value, 2) or 0
        )

    def join(self, other: Extent, merge: Merge) -> Extent:
        sizes, low = merge.session.t.sizes, min(self.low, other.low)
        if self.value is None or other.value is None:
            return Extent(None, low)
        agree = Condition.equal(self.value, other.value)
        # A guard that two sizes differ would only lead to more traces.
        gap = sizes.resolve(agree.value)
        may_agree = sizes.depends_on_data(gap) or sizes.value(gap) == 0
        return self if may_agree and sizes.decide(agree) else Extent(None, low)

    def put(self, value: Expr | None, path: Path, into: Transfer) -> Expr:
        """The size itself, or for None any that will do."""
        if self.value is not None:
            return into.t.sizes.resolve(self.value)
        into.put_integer(path, as_expr(self.low) if value is None else value)
        return into.integers[path]

    def get(self, path: Path, source: Transfer) -> Expr:
        if self.value is not None:
            return source.t.sizes.resolve(self.value)
        size = source.get_integer(path, self.low)
        if size.atom is not None and source.t.sizes.depends_on_data(size):
            set_magnitude(source.t, size, SMALL)
        return size


def least(t: Recorder, value: Expr, most: int) -> int | None:
    """The greatest number from 0 to ``most`` that the value is known to reach."""
    reached = (
        x for x in range(most, -1, -1) if t.sizes.proves(Condition.at_least(value, x))
    )
    return next(reached, None)


def is_outer(value: Any, inner: Inner) -> bool:
    """Whether a number means the same outside the bodies."""
    if not isinstance(value, NumericTracer):
        return True
    if isinstance(value, IntTracer) and isinstance(value._exact_, WideInteger):
        return False  # It is known to fit only where it was tested.
    number = value._traced_
    if isinstance(number, Expr):
        return not inner.has(number)
    node = (
        number.storage.node
        if isinstance(number, Array)
        else getattr(number, "node", ...)
    )
    return node is not ... and node not in inner.nodes
