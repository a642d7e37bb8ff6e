"""One rounding for each function, on Python's numbers as on arrays.

Python and NumPy work out the scalars that no array's data went into, and their
``log`` or ``pow`` may differ from ours in the last bit. That shows only if the graph
applies the same function. Such a scalar then gets a node too, and arrays meet the
node. Branches, sizes and returned Python numbers still take Python's value.
"""

import cmath
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tensolve.graph.guards import Fixed
from tensolve.graph.nodes import Constant, Input, Map, Node
from tensolve.graph.traverse import operands
from tensolve.trace.aborts import Retrace
from tensolve.trace.arithmetic import REAL_FUNCTIONS
from tensolve.trace.arrays import Array
from tensolve.trace.eager import Call, EagerValue, Method, Property
from tensolve.trace.recorder import FLOAT64, Recorder, Routine
from tensolve.trace.rules.operands import node_as, weak_kind
from tensolve.trace.sizes import MAX_INTEGER

_MATH: dict[Any, str] = {
    **REAL_FUNCTIONS,
    **{x: x.__name__ for x in (math.hypot, math.erf, math.erfc)},
    math.atan2: "arctan2",
    math.pow: "power",
}
_INEXACT = frozenset(
    {*_MATH.values(), "float_power", "logaddexp", "logaddexp2"}
    | {"expit", "logit", "xlogy", "gammaln"}
) - {"sqrt"}
_INEXACT_IF_COMPLEX = frozenset({"sqrt", "absolute", "sign"})
_ONE_STEP_EXPONENTS = (-1, 0, 0.5, 1, 2)

_OPERATIONS: dict[Any, str] = {
    **_MATH,
    **{getattr(cmath, x.__name__, x): op for x, op in _MATH.items()},
    **dict.fromkeys([operator.pow, pow], "power"),
    **dict.fromkeys([operator.abs, math.fabs], "absolute"),
    **dict.fromkeys([operator.pos, float, complex, Method("item")], "positive"),
    **{x: x.__name__ for x in (math.copysign, math.fmod, math.radians, math.degrees)},
    **{Property(name): name for name in ("real", "imag")},
    Method("conjugate"): "conjugate",
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
    operator.neg: "negative",
}
_TO_REAL = ("absolute", "real", "imag")


def note_routines(t: Recorder, nodes: Iterable[Node]) -> None:
    """The graph is going to compute these."""
    t.routines.update(filter(None, map(_routine_of, nodes)))


def require_one_rounding(t: Recorder) -> None:
    """Start again if the graph took up a function after a scalar had needed it."""
    if not t.routines.isdisjoint(t.eager_routines):
        raise Retrace


def may_fold(t: Recorder, scalar: Array, call: Call) -> bool:
    """Whether NumPy's value can stand for a scalar that is made from constants."""
    if _is_computed((*call.args, *call.kwargs.values())):
        return False
    if scalar.dtype.kind == "c" and call.function in (np.multiply, np.square):
        return False  # Unlike the operator and the graph, these may fuse.
    routines = filter(None, map(_routine_of, _steps(scalar.node)))
    return not any(_is_shared(t, routine) for routine in routines)


def _steps(result: Node) -> Iterator[Node]:
    pending, seen = [result], {result}
    while pending:
        yield (node := pending.pop())
        pending += set(operands(node)) - seen
        seen.update(operands(node))


def with_node(t: Recorder, call: Call, number: Any) -> Any:
    """A Python float or complex that ``call`` gave, with a node if it needs one."""
    op = _OPERATIONS.get(call.function)
    if op is None or call.kwargs or not all(map(_is_number, call.args)):
        return number
    has_complex = complex in map(_kind, (number, *call.args))
    dtype = np.dtype(complex) if has_complex else FLOAT64
    exponent = call.args[-1] if type(call.args[-1]) in (int, float) else None
    routine = _routine(op, dtype, exponent)
    if _is_shared(t, routine) if routine else _is_computed(call.args):
        node = _apply(t, op, [node_as(t, x, dtype) for x in call.args])
        if node is not None:
            eager = (
                number
                if type(number) is EagerValue
                else EagerValue(Fixed(number), number)
            )
            return EagerValue(eager.source, eager.value, node)
    return number


def _apply(t: Recorder, op: str, nodes: list[Node]) -> Node | None:
    dtype = nodes[0].dtype
    if op == "log" and len(nodes) == 2:
        return t.map("divide", dtype, *(t.map(op, dtype, x) for x in nodes))
    if len(nodes) != getattr(getattr(np, op, None), "nin", 1):
        return None
    return t.map(op, FLOAT64 if op in _TO_REAL else dtype, *nodes)


def _kind(value: Any) -> type | None:
    if type(value) is Array:
        return complex if value.dtype.kind == "c" else float
    return weak_kind(value)


def _is_number(value: Any) -> bool:
    if type(value) is int:
        return abs(value) < MAX_INTEGER
    return _kind(value) is not None


def _is_computed(number: Any) -> bool:
    """Whether the graph has a value of its own for an operand, or for an item."""
    if isinstance(number, tuple | list):
        return any(map(_is_computed, number))
    if type(number) is Array:
        return not isinstance(number.node, Constant | Input)
    return type(number) is EagerValue and number.node is not None


def _routine_of(node: Node) -> Routine | None:
    if not isinstance(node, Map):
        return None
    last = node.operands[-1]
    return _routine(node.op, last.dtype, last.value if type(last) is Constant else None)


def _routine(op: str, dtype: Any, exponent: Any) -> Routine | None:
    """None if IEEE 754 says how the operation rounds."""
    is_complex = dtype.kind == "c"
    is_inexact = op in _INEXACT or (is_complex and op in _INEXACT_IF_COMPLEX)
    if not is_inexact or dtype.kind in "biu":
        return None
    if is_complex or not op.endswith("power"):
        return op, dtype, None
    if exponent in _ONE_STEP_EXPONENTS:
        return None
    return "power", dtype, None if exponent is None else float(exponent)


def _is_shared(t: Recorder, routine: Routine) -> bool:
    """Whether the graph has this routine. If not, it is noted as eager."""
    op, dtype, _ = routine
    alike = {routine, (op, dtype, None)}
    if t.routines.isdisjoint(alike):
        t.eager_routines |= alike
        return False
    return True
