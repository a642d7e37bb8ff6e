"""A loop's step as it is away from the edges, where no index wraps or is clamped.

Indices such as ``(i + 1) % n`` or ``c - w[k]`` then move evenly with the counter, so
vectors need not gather, and tests such as ``i > 0`` have one answer, so they need no
masks. Any other step is outside the interior's bounds, or makes a check fire, and
scalar code takes it.
"""

from collections.abc import Mapping, Set
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import binds
from tensolve.graph.nodes import (
    BAIL_OUT,
    BindSize,
    Check,
    Constant,
    Control,
    Graph,
    Input,
    Map,
    Node,
    Repeat,
    Size,
    View,
)
from tensolve.graph.traverse import operands, symbols, transform, walk
from tensolve.index.decisions import TYPICAL_EXTENT
from tensolve.symbolic import (
    ZERO,
    Atom,
    Expr,
    Minimum,
    Remainder,
    Symbol,
    as_expr,
    is_nonnegative,
    maximum,
    minimum,
)

_INT64 = np.dtype(np.int64)
_COMPARISONS = "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"

_EDGE = 8
"""The steps at either end in which a test may have its other answer."""


class Interior(NamedTuple):
    """The ``loop`` is right for the steps from ``low`` and below ``high``."""

    loop: Repeat
    low: Expr
    high: Expr


def interior(loop: Repeat) -> Interior:
    rewriter = _Rewriter(loop)
    usual = replace(loop, bodies=(rewriter.body(loop.bodies[0], set(), {}),))
    return Interior(usual, rewriter.low, rewriter.high)


class _Rewriter:
    def __init__(self, loop: Repeat) -> None:
        assert loop.count is not None
        self._counter, self._count, self._names = loop.counter, loop.count, count()
        self.low, self.high = ZERO, loop.count
        self._inner = {x for node in walk(loop.bodies[0]) for x in binds(node)}
        self._varying: set[Node | Symbol] = {loop.counter}
        inner = [x.counter for x in walk(loop.bodies[0]) if isinstance(x, Repeat)]
        self._inner.update(inner)
        extents = (a for x in loop.arguments for n in x.shape for a in n.atoms)
        self._middle = dict.fromkeys(_symbols(loop.count), TYPICAL_EXTENT // 3)
        """The sizes in a typical step."""
        self._middle |= {x: TYPICAL_EXTENT for x in extents if isinstance(x, Symbol)}
        self._middle |= dict.fromkeys(inner, 0)
        self._middle[loop.counter] = loop.count.evaluate(self._middle) // 2

    def body(self, body: Graph, varying: Set[int], outer: Mapping[Atom, Expr]) -> Graph:
        nodes, made, sizes = list[Node](), dict[Node, Node](), dict(outer)
        for node in body.nodes:
            new = transform(node, made, sizes)
            if isinstance(new, Control):
                assert isinstance(node, Control)
                taken = {k for k, x in enumerate(new.arguments) if x in self._varying}
                taken.update(range(len(new.consumed) * isinstance(new, Repeat)))
                bodies = tuple(self.body(x, taken, sizes) for x in node.bodies)
                new = replace(new, bodies=bodies)
            elif isinstance(new, View):
                starts = tuple(self._even(x, nodes) or x for x in new.starts)
                new = replace(new, starts=starts)
            elif (value := self._position(new, nodes)) is not None:
                if isinstance(new, BindSize):
                    sizes[new.symbol] = value
                    continue
                new = Size((), _INT64, value, location=new.location)
            elif (answer := self._usual_answer(new, nodes)) is not None:
                new = Constant((), BOOL, np.bool(answer).tobytes())
            is_given = isinstance(new, Input) and new.index in varying
            is_given |= isinstance(new, Control)
            if is_given or not self._varying.isdisjoint(
                (*operands(new), *symbols(new))
            ):
                self._varying.update((new, *binds(new)))
            nodes.append(made.setdefault(node, new))
        outputs = tuple(replace(x, node=made[x.node]) for x in body.outputs)
        return Graph(tuple(nodes), outputs)

    def _position(self, node: Node, nodes: list[Node]) -> Expr | None:
        """The even value of a binding, or of an index that might have wrapped."""
        if isinstance(node, BindSize):
            given, low = node.value, node.symbol.low
        elif isinstance(node, Map) and node.op == "wrap" and not node.shape:
            given, low = node.operands[0], 0
        else:
            return None
        needed: list[Node] = []
        formula = given if isinstance(given, Expr) else self._formula(given, needed)
        if formula is None or (value := self._even(formula, needed)) is None:
            return None
        nodes += needed
        if low is not None:
            self._require(value - low, nodes)
        return value

    def _usual_answer(self, node: Node, nodes: list[Node]) -> bool | None:
        """Of a comparison that changes only near the ends of the loop, if it is one."""
        if not (isinstance(node, Map) and node.op in _COMPARISONS and not node.shape):
            return None
        if not all(_is_integer(x) for x in node.operands):
            return None
        left, right = (self._formula(x, []) for x in node.operands)
        assert left is not None and right is not None
        gap, answers = left - right, set()
        slope = gap.slope(self._counter)
        if slope is None or not slope.constant or _symbols(gap) - self._middle.keys():
            return None
        for scale in (1, TYPICAL_EXTENT):
            sizes = {x: scale * size for x, size in self._middle.items()}
            last = self._count.evaluate(sizes) - 1
            for step in (_EDGE, last - _EDGE):
                answers.add(np.sign(gap.evaluate(sizes | {self._counter: step})))
        if answers not in ({1}, {-1}):
            return None
        sign, compare = int(answers.pop()), getattr(np, node.op)
        self._require(gap * sign - int(compare(sign, 0) != compare(0, 0)), nodes)
        return bool(compare(sign, 0))

    def _formula(self, node: Node, nodes: list[Node]) -> Expr | None:
        """With a symbol for each number that all steps share."""
        if isinstance(node, Size):
            return node.value
        if isinstance(node, Constant):
            return as_expr(int(node.value.item()))
        if node not in self._varying:
            symbol = Symbol(f"{self._counter.name}_shared{next(self._names)}", None)
            nodes.append(BindSize((), _INT64, symbol, node))
            self._inner.add(symbol)
            return symbol.expr
        if not isinstance(node, Map) or node.op not in ("add", "subtract"):
            return None
        left, right = (self._formula(x, nodes) for x in node.operands)
        if left is None or right is None:
            return None
        return left + right if node.op == "add" else left - right

    def _even(self, value: Expr, nodes: list[Node]) -> Expr | None:
        """Its usual form, if that moves by a constant with each step."""
        margins: list[Expr] = []
        while moving := [x for x in value.atoms if x.operands and self._moves(x)]:
            atom = min(moving, key=lambda x: (x.depth, x.key))
            if (usual := self._usual(atom, margins)) is None:
                return None
            value = value.substitute({atom: usual})
        slope = value.slope(self._counter)
        if slope is None or not slope.constant:
            return None
        if (value.atoms & self._varying) != {self._counter}:
            return None
        for margin in margins:
            self._require(margin, nodes)
        return value

    def _moves(self, atom: Atom) -> bool:
        return self._counter in atom.expr.atoms

    def _usual(self, atom: Atom, margins: list[Expr]) -> Expr | None:
        """Its value where the ``margins`` that this adds are not negative."""
        left, right = atom.operands
        if not _symbols(atom.expr) <= self._middle.keys():
            return None
        gap = (right - left).evaluate(self._middle)
        if isinstance(atom, Minimum):
            margins.append(right - left if gap >= 0 else left - right)
            return left if gap >= 0 else right
        if (
            isinstance(atom, Remainder)
            and min(gap - 1, left.evaluate(self._middle)) >= 0
        ):
            margins += left, right - left - 1
            return left
        return None

    def _require(self, margin: Expr, nodes: list[Node]) -> None:
        """That it is not negative."""
        if is_nonnegative(margin):
            return
        slope, rest = margin.split(self._counter)
        is_steady = rest.atoms.isdisjoint({self._counter, *self._inner})
        if is_steady and slope == 1:
            self.low = maximum(self.low, -rest)
        elif is_steady and slope == -1:
            self.high = minimum(self.high, rest + 1)
        else:
            sides = Size((), _INT64, margin), Size((), _INT64, ZERO)
            is_edge = Map((), BOOL, "less", sides)
            nodes += *sides, is_edge, Check((), BOOL, BAIL_OUT, (), is_edge)


def _is_integer(node: Node) -> bool:
    return isinstance(node, Size | Constant) and node.dtype == _INT64


def _symbols(value: Expr) -> set[Atom]:
    return {x for x in value.atoms if isinstance(x, Symbol)}
