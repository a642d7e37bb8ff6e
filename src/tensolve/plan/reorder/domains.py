"""Where a small error of a new order could become a NaN or an infinity.

That is in an operation with a restricted domain, such as ``sqrt`` or a division, whose
operand follows from a reordered value by elementwise operations and reductions.
"""

from typing import NamedTuple

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import (
    Concatenate,
    Constant,
    Gather,
    Map,
    Node,
    Reduce,
    Reshape,
    View,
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

    def is_broken(self, write: Writer, node: Node) -> Node:
        if self.test.startswith("greater"):
            node = write.map("absolute", node)
        return write.reduce("logical_or", write.test(self.test, node, self.limit))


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

_NEVER_NEGATIVE = ("absolute", "fabs", "square", "sqrt", "hypot", "exp", "exp2", "cosh")
_BOUNDED = ("maximum", "fmax", "clip")
_SIGN_KEEPING = ("add", "multiply", "divide", "reciprocal", "minimum", "fmin", "power")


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
        has_pole = restriction.limit == 0 and restriction != _NEGATIVE
        return restriction._replace(test="equal") if has_pole else None
    return restriction


class Influence:
    """The nodes that follow from checked roots, and which may have the wrong sign."""

    def __init__(self) -> None:
        self._distances: dict[Node, int] = {}
        self._signed: set[Node] = set()

    def begin(self, root: Node) -> None:
        self._distances[root] = 0
        self._signed.add(root)

    def follow(self, node: Node) -> None:
        if not isinstance(node, Map | Reduce | View | Reshape | Gather | Concatenate):
            return
        distances = [self._distances[x] for x in operands(node) if x in self._distances]
        if distances and max(distances) < _LONGEST_PATH and kind_of(node.dtype) in "fc":
            self._distances[node] = max(distances) + 1
            if self._is_signed(node):
                self._signed.add(node)

    def may_break(self, node: Node, restriction: Restriction) -> bool:
        return node in (self._distances if restriction.limit > 0 else self._signed)

    def paths_to(self, node: Node) -> set[Node]:
        """The nodes between the roots and this one, with both ends."""
        found, pending = set[Node](), [node]
        while pending:
            node = pending.pop()
            if node in self._distances and node not in found:
                found.add(node)
                pending += operands(node)
        return found

    def _is_signed(self, node: Node) -> bool:
        """Other terms and factors, such as a small ``eps``, count as positive."""
        parts = operands(node)
        op = unqualified(node.op) if isinstance(node, Map | Reduce) else "copy"
        is_even = op == "power" and (_number(parts[1]) or 1) % 2 == 0
        is_square = op == "multiply" and len(parts) == 2 and parts[0] is parts[1]
        if op in _NEVER_NEGATIVE or is_even or is_square:
            return False
        signed = [x in self._signed or (_number(x) or 0) < 0 for x in parts]
        if op in _BOUNDED:
            return all(signed[:2])
        return any(signed) or op not in (*_SIGN_KEEPING, "where", "cast", "copy")


def _number(node: Node) -> float | None:
    node = viewed(node)
    is_real = isinstance(node, Constant) and node.dtype.kind != "c"
    return float(node.value.item()) if isinstance(node, Constant) and is_real else None
