"""Values that are the same object when they compute the same thing."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import TypeVar, cast

import numpy as np

from tensolve.graph.dtypes import is_half
from tensolve.graph.nodes import DType, Map
from tensolve.kernel.nodes import Apply, Fold, Literal, Nest, Read, Value
from tensolve.symbolic import Loop

SINGLE = np.dtype(np.float32)

V = TypeVar("V", bound=Value)


class Terms:
    """Makes the values of kernels that share the loops ``outer``."""

    def __init__(self, outer: tuple[Loop, ...]) -> None:
        self.outer = frozenset(outer)
        self._known: dict[object, Value] = {}
        self._nests: dict[Loop, Nest] = {}

    def unique(self, value: V) -> V:
        parts = (getattr(value, field.name) for field in fields(value))
        # As numbers, NaN would differ from itself and -0.0 would equal 0.0.
        key = tuple(x.tobytes() if isinstance(x, np.generic) else x for x in parts)
        return cast(V, self._known.setdefault((type(value), key), value))

    def rebuilt(self, value: V, operands: tuple[Value, ...]) -> V:
        return self.unique(replace(value, operands=operands))

    def apply(self, op: str, dtype: DType, *operands: Value) -> Value:
        loops = frozenset().union(*(operand.loops for operand in operands))
        return self.unique(Apply(dtype, loops, operands, op))

    def cast(self, value: Value, dtype: DType) -> Value:
        return value if value.dtype == dtype else self.apply("cast", dtype, value)

    def single(self, op: str, *operands: Value) -> Value:
        """An operation in float32, whatever its operands are."""
        return self.apply(op, SINGLE, *(self.cast(x, SINGLE) for x in operands))

    def number(self, number: float) -> Value:
        return self.unique(Literal(SINGLE, frozenset(), (), np.float32(number)))

    def fold(self, op: str, dtype: DType, term: Value, axis: Loop) -> Fold:
        nest = self._nests.setdefault(axis, Nest((axis,), self.outer))
        return self.unique(Fold(dtype, self.outer, (term,), op, nest))

    def narrowed(self, factor: Value) -> Value | None:
        """The 16-bit value that a float32 factor holds, if it is known to hold one."""
        match factor:
            case Apply(op="cast", operands=(narrow,)) if is_half(narrow.dtype):
                return narrow
            case Read(array=Map(op="cast", operands=(node,))) if is_half(node.dtype):
                return self.cast(factor, node.dtype)
        return None
