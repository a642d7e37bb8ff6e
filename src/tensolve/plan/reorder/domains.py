"""Where a small error of a new order could become a NaN or an infinity.

That is in an operation with a restricted domain, such as ``sqrt`` or a division, whose
operand follows from a reordered value.
"""

from collections.abc import Iterable
from enum import IntEnum
from math import inf
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.dtypes import kind_of
from tensolve.graph.effects import RETAINING, binds, writes
from tensolve.graph.nodes import (
    Call,
    Constant,
    Contract,
    HostOp,
    Map,
    Node,
    Reduce,
    Result,
    Scan,
    unqualified,
    viewed,
)
from tensolve.graph.traverse import operands
from tensolve.plan.reorder.writer import Writer

_LONGEST_PATH = 24
"""It keeps the pass linear in the size of the graph."""


class Restriction(NamedTuple):
    """Operand ``place`` is outside the domain where this comparison holds."""

    place: int
    test: str
    limit: float

    @property
    def has_pole(self) -> bool:
        return self.test.endswith("equal")

    def is_broken(self, write: Writer, node: Node) -> Node:
        if self.test.startswith("greater"):
            node = write.map("absolute", node)
        return write.reduce("logical_or", write.test(self.test, node, self.limit))

    def excludes(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        values = abs(values) if self.test.startswith("greater") else values
        return np.asarray(getattr(np, self.test)(values, self.limit))


_NEGATIVE, _ZERO = Restriction(0, "less", 0), Restriction(0, "equal", 0)
_NOT_POSITIVE = Restriction(0, "less_equal", 0)
_RESTRICTIONS = {
    "sqrt": _NEGATIVE,
    "reciprocal": _ZERO,
    "log1p": Restriction(0, "less_equal", -1),
    "arccosh": Restriction(0, "less", 1),
    "arctanh": Restriction(0, "greater_equal", 1),
    **dict.fromkeys(["arcsin", "arccos"], Restriction(0, "greater", 1)),
    **dict.fromkeys(["log", "log2", "log10", "power", "float_power"], _NOT_POSITIVE),
    **dict.fromkeys(
        ["divide", "floor_divide", "remainder", "fmod"], _ZERO._replace(place=1)
    ),
}

_NEVER_NEGATIVE = ("absolute", "fabs", "square", "sqrt", "hypot")
_POSITIVE = ("exp", "exp2", "cosh")
_BOUNDED = ("maximum", "fmax", "clip")
_SIGN_KEEPING = ("add", "multiply", "divide", "reciprocal", "minimum", "fmin", "power")


def is_factorisation(node: Node) -> TypeGuard[Call]:
    """Whether it needs a matrix that is positive definite."""
    return isinstance(node, Call) and node.function == "numpy.linalg:cholesky"


def restriction_of(node: Node) -> Restriction | None:
    if not isinstance(node, Map):
        return None
    op = unqualified(node.op)
    restriction = _RESTRICTIONS.get(op)
    if op.endswith("power") and (exponent := _number(node.operands[1])) is not None:
        if exponent % 1 == 0:
            restriction = _ZERO if exponent < 0 else None
        elif exponent > 0:
            restriction = _NEGATIVE
    if restriction is not None and node.dtype.kind == "c":
        is_at_zero = restriction.has_pole and restriction.limit == 0
        return restriction._replace(test="equal") if is_at_zero else None
    return restriction


class Harm(IntEnum):
    """The worst that a new order's error can make of a positive value."""

    POSITIVE, ZERO, NEGATIVE = range(3)


class Influence:
    """The nodes that follow from checked roots, and which may have the wrong sign."""

    def __init__(self) -> None:
        self.written: dict[Node, Node] = {}
        """For each checked value, its written form."""
        self._distances: dict[Node, int] = {}
        """From the nearest root."""
        self._harms: dict[Node, Harm] = {}

    def begin(self, root: Node, written: Node, harm: Harm = Harm.NEGATIVE) -> None:
        self.written[root] = written
        self._distances[root], self._harms[root] = 0, harm

    def pass_through(self, guarded: Node, source: Node) -> None:
        self.written[guarded] = source
        self._distances[guarded] = self._distances[source]
        self._harms[guarded] = self._harms[source]

    def follow(self, node: Node) -> None:
        distances = [self._distances[x] for x in operands(node) if x in self._distances]
        if min(distances, default=_LONGEST_PATH) < _LONGEST_PATH and _can_redo(node):
            self._distances.setdefault(node, min(distances) + 1)
            self._harms.setdefault(node, self._harm(node))

    def reaches(self, node: Node) -> bool:
        return node in self._distances

    def harms(self, nodes: Iterable[Node]) -> list[Harm]:
        """Of those that it reaches."""
        return [self._harms[node] for node in nodes if node in self._harms]

    def may_break(self, node: Node, restriction: Restriction) -> bool:
        if restriction.limit > 0:
            return self.reaches(node)
        is_at_zero = restriction.has_pole and restriction.limit == 0
        least = Harm.ZERO if is_at_zero else Harm.NEGATIVE
        return self._harms.get(node, Harm.POSITIVE) >= least

    def paths_to(self, node: Node) -> set[Node]:
        """The nodes between the roots and this one, with both ends."""
        found, level = set[Node](), {node}
        for left in range(_LONGEST_PATH, -1, -1):
            level = {x for x in level - found if self._distances.get(x, inf) <= left}
            found |= level
            level = {
                part
                for x in level
                for part in ([self.written[x]] if x in self.written else operands(x))
            }
        return found

    def _harm(self, node: Node) -> Harm:
        """Other terms and factors, such as a small ``eps``, count as positive."""
        parts = operands(node)
        op = unqualified(node.op) if isinstance(node, Map | Reduce | Scan) else "copy"
        if isinstance(node, Call | Result):
            return Harm.NEGATIVE
        if op in _POSITIVE or node.dtype.kind == "b":
            return Harm.POSITIVE
        harms = [self._harm_of(part) for part in parts]
        worst = max(harms)
        if op in _BOUNDED:
            return min(harms[:2])
        if op in _NEVER_NEGATIVE or _is_square(node):
            worst = min(worst, Harm.ZERO)
        elif op not in (*_SIGN_KEEPING, "where", "cast", "copy"):
            return Harm.NEGATIVE
        if worst is Harm.ZERO and isinstance(node, Reduce | Contract):
            # A result that is zero throughout has not passed its own check.
            return worst if node.shape or op == "minimum" else Harm.POSITIVE
        return min(harms) if worst is Harm.ZERO and op == "add" else worst

    def _harm_of(self, node: Node) -> Harm:
        if (number := _number(node)) is None or number > 0:
            return self._harms.get(node, Harm.POSITIVE)
        return Harm.NEGATIVE if number else Harm.ZERO


def _can_redo(node: Node) -> bool:
    """Sizes and positions stay as the call has found and checked them."""
    if isinstance(node, Call):
        return not (binds(node) or writes(node) or node.function in RETAINING)
    return not isinstance(node, HostOp) and kind_of(node.dtype) in "fcb"


def is_never_negative(node: Node) -> bool:
    op = unqualified(node.op) if isinstance(node, Map) else None
    return op in (*_NEVER_NEGATIVE, *_POSITIVE) or _is_square(node)


def _is_square(node: Node) -> bool:
    match node:
        case Contract(operands=(left, right), labels=(ours, theirs)):
            return left is right and ours == theirs
        case Map(op="multiply", operands=(left, right)):
            return left is right
        case Map(operands=(_, exponent)) if unqualified(node.op) == "power":
            return (_number(exponent) or 1) % 2 == 0
    return False


def _number(node: Node) -> float | None:
    node = viewed(node)
    is_real = isinstance(node, Constant) and node.dtype.kind != "c"
    return float(node.value.item()) if isinstance(node, Constant) and is_real else None
