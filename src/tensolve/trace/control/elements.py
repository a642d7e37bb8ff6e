"""An array's elements one by one: ``x.flat`` and ``x.tolist()``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensolve.graph.dtypes import kind_of
from tensolve.symbolic import ONE, Expr, maximum, product
from tensolve.trace.arrays import Array
from tensolve.trace.control.integers import position_in
from tensolve.trace.control.lists import (
    LONGEST_UNPACKED,
    GrowingListTracer,
    LocalListTracer,
)
from tensolve.trace.control.scalars import Scalar
from tensolve.trace.control.stacks import Stack
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import ArrayTracer, steps
from tensolve.trace.lifting.tracer import Tracer

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


class FlatTracer(Tracer):
    """It can be indexed by one integer, or walked through once."""

    _array_: ArrayTracer

    def __init__(self, session: Context, array: ArrayTracer) -> None:
        super().__init__(session, np.empty(0).flat, _array_=array)

    def _key_(self, position: Expr) -> tuple[Any, ...]:
        sizes = [maximum(extent, ONE) for extent in self._array_._traced_.shape]
        digits = [position // product(sizes[k + 1 :]) for k in range(len(sizes))]
        rest = (digit % size for digit, size in zip(digits[1:], sizes[1:], strict=True))
        return tuple(map(self._session_.wrap, (digits[0], *rest)))

    def _at_(self, position: Expr) -> Any:
        return self._array_[self._key_(position)]

    def _position_(self, index: Any) -> Expr:
        session, size = self._session_, self._array_._traced_.size
        if (
            isinstance(index, slice | tuple | list)
            or getattr(index, "ndim", False)
            or index is ...
        ):
            session.refuse(
                "`.flat` compiles with a single integer only", "use `.ravel()`"
            )
        with session:
            return position_in(session, index, size, read_past_the_end)

    def __getitem__(self, index: Any) -> Any:
        return self._at_(self._position_(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(value, tuple | list) or getattr(value, "ndim", False):
            self._session_.refuse("it assigns an array to an element of `.flat`")
        self._array_[self._key_(self._position_(index))] = value

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, steps(self._session_, self._array_.size))

    def __getattr__(self, name: str) -> Any:
        self._session_.refuse(f"`.flat.{name}` does not compile", "use `.ravel()`")


def read_past_the_end() -> None:
    np.empty(0).flat[0]


def to_list(session: Context, array: ArrayTracer) -> Any:
    x: Array = array._traced_
    length = x.shape[0].constant
    if x.ndim > 1 or (length is not None and length <= LONGEST_UNPACKED):
        rows = (array[k] for k in steps(session, len(array)))
        return LocalListTracer.of(
            session,
            [to_list(session, row) if x.ndim > 1 else row.item() for row in rows],
        )
    with session:
        t, kind = session.t, _PYTHON_TYPES[kind_of(x.dtype)]
        dtype = x.dtype if x.dtype == np.uint64 else np.dtype(kind)
        empty = Stack({kind: Scalar(kind, dtype)}, x.shape[0], x.shape[0], {})
        stack = empty.with_rows(t, {(dtype,): t.cast(x.node, dtype)}, x.shape[0])
        return GrowingListTracer.holding(session, stack)
