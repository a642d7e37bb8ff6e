"""From Python's numbers to scalar nodes."""

from typing import Any, TypeAlias

import numpy as np

from tensolve.graph.nodes import DType, Node
from tensolve.symbolic import Expr
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arithmetic import WideInteger
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.eager import EagerValue
from tensolve.trace.recorder import FLOAT64, INT64, Recorder

UINT64, COMPLEX128 = np.dtype(np.uint64), np.dtype(np.complex128)

Integer: TypeAlias = int | Expr | GraphNumber | WideInteger


def type_of(number: Any) -> type:
    if isinstance(number, Expr | WideInteger):
        return int
    if isinstance(number, EagerValue):
        return type(number.value)
    return number.kind if isinstance(number, GraphNumber) else type(number)


def is_integer(number: Any) -> bool:
    return type_of(number) in (int, bool)


def node_of(t: Recorder, number: Any) -> Node:
    """Its exact value. An int is an int64 unless it needs a uint64."""
    if isinstance(number, GraphNumber):
        return number.node
    if isinstance(number, EagerValue):
        return t.scalar(number)
    if isinstance(number, Expr):
        return t.size(number, fits=t.sizes.depends_on_data(number))
    if type(number) is not int:
        return t.constant(number, np.dtype(type(number)))
    if not -(2**63) <= number < 2**64:
        raise too_wide()
    return t.constant(number, INT64 if number < 2**63 else UINT64)


def too_wide() -> Unsupported:
    return Unsupported(
        "an int that depends on the data needs more than 64 bits",
        "reduce it with `%` or `&`, or use floats",
    )


def converted(t: Recorder, number: Any, dtype: DType) -> Node:
    """An int wraps, and a float rounds to nearest."""
    if type(number) is int and dtype.kind in "fc":
        number = float(number)
    return t.cast(node_of(t, number), dtype)


def real(t: Recorder, op: str, *numbers: Any) -> GraphNumber:
    """An operation on float64, as IEEE 754 and C define it."""
    nodes = (converted(t, number, FLOAT64) for number in numbers)
    return GraphNumber(t.map(op, FLOAT64, *nodes), float)


def choice(t: Recorder, flag: bool | GraphNumber, first: Any, second: Any) -> Any:
    """``first if flag else second``, for floats."""
    if isinstance(flag, bool):
        return first if flag else second
    nodes = (converted(t, number, FLOAT64) for number in (first, second))
    return GraphNumber(t.map("where", FLOAT64, flag.node, *nodes), float)
