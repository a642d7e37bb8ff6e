"""All the steps of a loop at once: each value that changes gains a leading axis."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import (
    BindSize,
    Check,
    Concatenate,
    Constant,
    Contract,
    Fresh,
    Gather,
    Iota,
    Map,
    Moves,
    Node,
    Reduce,
    Reshape,
    Scan,
    Shape,
    Size,
    Unused,
    Update,
    View,
)
from tensolve.graph.traverse import operands, symbols, transform
from tensolve.plan.loops.lifting.refusal import CHANGING_SHAPE, Unliftable
from tensolve.plan.reorder.writer import Writer
from tensolve.symbolic import (
    ONE,
    ZERO,
    Atom,
    Expr,
    Minimum,
    Quotient,
    Remainder,
    Symbol,
    as_expr,
    total,
)

INT64 = np.dtype(np.int64)

NO_STEPS, MAY_BE_EMPTY = "no steps", "may be empty"
"""Kinds of doubt that a loop takes a step. The second guards only its reads."""

_OPERATIONS = {Minimum: "minimum", Quotient: "floor_divide", Remainder: "remainder"}


class Batcher(Writer):
    """It is given a straight body's nodes in order, and ``made`` has what they become.

    Those that are ``batched`` have the new axis. The others are the same in each step.
    """

    def __init__(self, counter: Symbol, count: Expr) -> None:
        super().__init__()
        self.counter, self.count = counter, count
        self.made: dict[Node, Node] = {}
        self.batched: set[Node] = set()
        self._integers: dict[Atom, Node] = {counter: self.make(Iota((count,), INT64))}
        """The value in each step of the symbols that change."""

    def add(self, node: Node) -> None:
        self.location = node.location
        if any(map(self.changes, node.shape)):
            raise Unliftable(CHANGING_SHAPE)
        if isinstance(node, BindSize):
            self._bind(node)
        elif isinstance(node, Check):
            self.doubt(self.made[node.when])
        elif self._varies(node):
            self.made[node] = self._batch(node)
            if not isinstance(node, Update) or node.base in self.batched:
                self.batched.add(node)
        elif isinstance(node, Update):
            raise Unliftable("each step writes the same elements")
        else:
            self.made[node] = self.again(node)

    def again(self, node: Node) -> Node:
        """The node as it is, on what its operands have become."""
        self.keep(new := replace(transform(node, self.made)))
        return new

    def doubt(self, flags: Node, kind: str = "") -> None:
        """If any is set, the loop has to run as written."""
        self.keep(Check((), BOOL, kind, (), self.reduce("logical_or", flags)))

    def changes(self, value: Expr) -> bool:
        return not value.atoms.isdisjoint(self._integers)

    def each(self, node: Node) -> Node:
        """With the leading axis, even if it does not change."""
        new = self.made[node]
        if node in self.batched:
            return new
        shape = (self.count, *new.shape)
        if isinstance(new, Constant):
            return self.make(replace(new, shape=shape))
        return self.window(new, shape, [ZERO] * len(new.shape), [(), *_along(new)])

    def window(
        self, node: Node, shape: Shape, starts: Iterable[Expr], moves: Iterable[Moves]
    ) -> Node:
        """A view, composed with any under it so that its broadcasts show."""
        view = View(shape, node.dtype, node, tuple(starts), tuple(moves))
        if isinstance(node, View):
            origin = list(node.starts)
            for start, steps in zip(view.starts, node.moves, strict=True):
                for axis, step in steps:
                    origin[axis] += start * step
            steps_of = (_composed(own, node) for own in view.moves)
            view = View(shape, node.dtype, node.operand, tuple(origin), tuple(steps_of))
        return self.make(view)

    def _varies(self, node: Node) -> bool:
        if isinstance(node, Fresh) and not isinstance(node, Unused):
            return True  # Each step writes one of its own.
        if not self.batched.isdisjoint(operands(node)):
            return True
        return isinstance(node, View | Size) and not symbols(node).isdisjoint(
            self._integers
        )

    def _bind(self, node: BindSize) -> None:
        assert isinstance(node.value, Node)
        value = self.each(node.value)
        if node.symbol.low is not None:
            value = self.map("maximum", value, self.constant(node.symbol.low, value))
        self._integers[node.symbol] = value

    def _batch(self, node: Node) -> Node:
        shape, each = (self.count, *node.shape), self.each
        new: Node
        match node:
            case Size():
                return self.map("copy", self._number(node.value))
            case View():
                return self._view(node)
            case Map():
                new = replace(
                    node, shape=shape, operands=tuple(map(each, node.operands))
                )
            case Reshape() | Fresh():
                new = replace(node, shape=shape, operand=each(node.operand))
            case Reduce():
                axes = tuple(axis + 1 for axis in node.axes)
                new = replace(node, shape=shape, operand=each(node.operand), axes=axes)
            case Scan():
                new = replace(
                    node, shape=shape, operand=each(node.operand), axis=node.axis + 1
                )
            case Concatenate():
                parts = tuple(map(each, node.operands))
                new = replace(node, shape=shape, operands=parts, axis=node.axis + 1)
            case Gather():
                given = [
                    x + 1 if isinstance(x, int) else each(x) for x in node.coordinates
                ]
                given[:0] = [0] * (node.operand in self.batched)
                operand = self.made[node.operand]
                new = replace(
                    node, shape=shape, operand=operand, coordinates=tuple(given)
                )
            case Contract():
                new = self._contract(node)
            case _:
                assert isinstance(node, Update)
                new = self._update(node)
        self.keep(new)
        return new

    def _contract(self, node: Contract) -> Contract:
        if len(node.operands) > 2:
            raise Unliftable("it has an einsum of several arrays")
        step = 1 + max((x for labels in node.labels for x in labels), default=0)
        pairs = zip(node.operands, node.labels, strict=True)
        return replace(
            node,
            shape=(self.count, *node.shape),
            operands=tuple(self.made[x] for x in node.operands),
            labels=tuple(
                (step, *own) if x in self.batched else own for x, own in pairs
            ),
            result_labels=(step, *node.result_labels),
        )

    def _update(self, node: Update) -> Update:
        link = target = self.made[node.target]
        while isinstance(link, View | Reshape):
            link = link.operand
        if node.target not in self.batched or isinstance(link, Gather):
            raise Unliftable(
                "it writes to places that do not move evenly with its steps"
            )
        return replace(
            node, shape=link.shape, target=target, value=self.each(node.value)
        )

    def _view(self, node: View) -> Node:
        """Axes that a step does not move along evenly are left whole, and gathered."""
        if any(self.changes(step) for moves in node.moves for _, step in moves):
            raise Unliftable("the stride of a slice changes with each step")
        operand, lead = self.made[node.operand], int(node.operand in self.batched)
        starts, picked = [ZERO] * lead, list[int]()
        leading: list[tuple[int, Expr]] = [(0, ONE)] * lead
        for axis, start in enumerate(node.starts):
            slope, rest = start.split(self.counter)
            if self.changes(slope) or self.changes(rest):
                picked.append(axis)
            elif slope != 0:
                leading.append((axis + lead, slope))
            starts.append(ZERO if axis in picked else rest)
        moves = [
            tuple((a + lead, n) for a, n in x if a not in picked) for x in node.moves
        ]
        moves += (((axis + lead, ONE),) for axis in picked)
        shape = (self.count, *node.shape)
        whole = tuple(node.operand.shape[axis] for axis in picked)
        view = self.window(operand, shape + whole, starts, [tuple(leading), *moves])
        if not picked:
            return view
        places = (self._places(node, axis) for axis in picked)
        return self.make(Gather(shape, node.dtype, view, (*range(len(shape)), *places)))

    def _places(self, node: View, axis: int) -> Node:
        shape, labels = (self.count, *node.shape), tuple(range(len(node.shape) + 1))
        places = self.view(self._number(node.starts[axis]), (0,), labels, shape)
        for own, moves in enumerate(node.moves, 1):
            for step in (n for moved, n in moves if moved == axis):
                ramp: Node = self.make(Iota(shape[own : own + 1], INT64))
                ramp = self.map("multiply", ramp, self._spread(step, ramp.shape))
                places = self.map("add", places, self.view(ramp, (own,), labels, shape))
        return places

    def _number(self, value: Expr) -> Node:
        """An expression's value in each step."""
        terms, fixed = list[Node](), list[Expr]()
        for monomial, coefficient in value.terms:
            steady, factors = as_expr(coefficient), list[Node]()
            for atom in monomial:
                if self.changes(atom.expr):
                    factors.append(self._atom(atom))
                else:
                    steady *= atom.expr
            if not factors:
                fixed.append(steady)
                continue
            factors += [self._spread(steady, (self.count,))] if steady != 1 else []
            terms.append(self._chain("multiply", factors))
        if fixed or not terms:
            terms.append(self._spread(total(fixed), (self.count,)))
        return self._chain("add", terms)

    def _atom(self, atom: Atom) -> Node:
        if atom in self._integers:
            return self._integers[atom]
        return self.map(_OPERATIONS[type(atom)], *map(self._number, atom.operands))

    def _chain(self, op: str, parts: list[Node]) -> Node:
        return reduce(lambda left, right: self.map(op, left, right), parts)

    def _spread(self, value: Expr, shape: Shape) -> Node:
        if value.constant is not None:
            return self.make(Constant(shape, INT64, np.int64(value.constant).tobytes()))
        return self.view(self.make(Size((), INT64, value)), (), (0,), shape)


def _along(node: Node) -> list[Moves]:
    return [((axis, ONE),) for axis in range(len(node.shape))]


def _composed(moves: Moves, under: View) -> Moves:
    steps: dict[int, Expr] = {}
    for own, count in moves:
        for axis, step in under.moves[own]:
            steps[axis] = steps.get(axis, ZERO) + count * step
    return tuple(sorted((axis, step) for axis, step in steps.items() if step != 0))
