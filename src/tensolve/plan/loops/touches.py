"""The elements that one step of a loop reads and writes in the arrays that it owns."""

from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from tensolve.graph.effects import binds, homes, predecessor, writes
from tensolve.graph.nodes import (
    BindSize,
    Constant,
    Control,
    Gather,
    Graph,
    If,
    Input,
    Map,
    Node,
    Repeat,
    Reshape,
    Result,
    Size,
    Update,
    View,
    unqualified,
)
from tensolve.graph.traverse import copied, fields, operands
from tensolve.index import Access, Position
from tensolve.symbolic import (
    ZERO,
    Atom,
    Condition,
    Expr,
    Loop,
    Symbol,
    as_expr,
    maximum,
)

FOLDS = {
    "subtract": "add",
    **{op: op for op in ("add", "multiply", "maximum", "minimum", "fmax", "fmin")},
    **{
        f"{kind}_{op}": f"{kind}_{op}"
        for kind in ("bitwise", "logical")
        for op in ("and", "or", "xor")
    },
}
"""The operations whose steps can be taken in any order, and what each is a case of."""

_DEEPEST_FORMULA = 2

_Link = View | Reshape | Gather


class Touch(NamedTuple):
    """``slot`` numbers the consumed array. A ``fold`` reads and writes, as ``+=``."""

    slot: int
    access: Access
    is_write: bool
    fold: str | None
    node: Node


class _Place(NamedTuple):
    slot: int
    links: tuple[_Link, ...] = ()


def uses(graph: Graph) -> Counter[Node]:
    found = Counter(x for node in graph.nodes for x in operands(node))
    found.update(output.node for output in graph.outputs)
    return found


def fold_of(node: Node, folded: Node) -> str | None:
    """The operation by which a node only folds something into one of its operands."""
    if not isinstance(node, Map) or node.dtype != folded.dtype:
        return None
    op = FOLDS.get(unqualified(node.op))
    places = [at for at, x in enumerate(node.operands) if x is folded]
    is_symmetric = op == unqualified(node.op)
    return op if places == [0] or (places == [1] and is_symmetric) else None


class Touches:
    """Those of a body, and the bodies inside it, in the slots that it updates."""

    def __init__(self, loop: Repeat) -> None:
        self.found: list[Touch] = []
        self.loops: dict[Symbol, Loop] = {}
        """By counter."""
        self.varying: list[Symbol] = []
        """The sizes that each step takes from data."""
        self._values: dict[Atom, Expr] = {}
        self._numbers = count()
        staying = (k for k, home in enumerate(homes(loop)) if home is not None)
        self._enter(loop, {k: _Place(k) for k in staying}, ())

    def only_overwrites(self, slot: int) -> bool:
        """Whether a step that is taken again leaves the array the same."""
        return all(
            x.is_write and isinstance(x.node, Update) and not (x.fold or x.node.combine)
            for x in self.found
            if x.slot == slot
        )

    def _enter(
        self, control: Control, given: dict[int, _Place], guards: tuple[Condition, ...]
    ) -> None:
        if isinstance(control, Repeat):
            extent = self._unknown() if control.count is None else control.count
            loop = Loop(control.counter.name, extent.substitute(self._values))
            self.loops[control.counter], self._values[control.counter] = loop, loop.expr
        test = self._test(control.condition) if isinstance(control, If) else None
        for number, body in enumerate(control.bodies):
            known = () if test is None else (~test if number else test,)
            self._read(body, given, (*guards, *known))

    def _read(
        self, body: Graph, given: dict[int, _Place], guards: tuple[Condition, ...]
    ) -> None:
        places: dict[Node, _Place] = {}
        counts = uses(body)
        updates = (x for x in body.nodes if isinstance(x, Update))
        folds = {x: found for x in updates if (found := _folding(x, counts))}
        silent = {pair for _, pair in folds.values()}

        def note(
            array: Node, node: Node, is_write: bool, op: str | None = None
        ) -> None:
            if array in places and (node, array) not in silent:
                access = Access(self._coordinates(array, places[array]), guards)
                self.found.append(Touch(places[array].slot, access, is_write, op, node))

        for node in body.nodes:
            self._bind(node)
            if isinstance(node, Input):
                if node.index in given:
                    places[node] = given[node.index]
            elif isinstance(node, _Link):
                if node.operand in places:
                    slot, links = places[node.operand]
                    places[node] = _Place(slot, (*links, node))
                for index in operands(node)[1:]:
                    note(index, node, False)
            elif isinstance(node, Update):
                note(node.value, node, False)
                op = folds[node][0] if node in folds else FOLDS.get(node.combine or "")
                note(node.target, node, True, op)
                if node.base in places:
                    places[node] = places[node.base]
            elif isinstance(node, Control):
                inner = {
                    k: places[x] for k, x in enumerate(node.arguments) if x in places
                }
                # Memory that changes slots could be any of them in a later step.
                for number in {*range(len(node.consumed))} - {*homes(node)}:
                    note(node.consumed[number], node, True)
                    inner.pop(number, None)
                if isinstance(node, If):
                    note(node.condition, node, False)
                self._enter(node, inner, guards)
            elif isinstance(node, Result):
                base = predecessor(node)
                if base in places:
                    places[node] = places[base]
            else:
                for operand in operands(node):
                    note(operand, node, operand in writes(node))
        for output in body.outputs:
            if output.node in places and places[output.node].links:
                note(output.node, output.node, False)

    def _bind(self, node: Node) -> None:
        value = node.value if isinstance(node, BindSize) else None
        value = value.value if isinstance(value, Size) else value
        for symbol in binds(node):
            if isinstance(value, Expr):
                raised = value if symbol.low is None else maximum(value, symbol.low)
                formula = raised.substitute(self._values)
                if all(atom.depth <= _DEEPEST_FORMULA for atom in formula.atoms):
                    self._values[symbol] = formula
                    continue
            self._values.pop(symbol, None)
            self.varying.append(symbol)

    def _unknown(self) -> Expr:
        self.varying.append(Symbol(f"u{next(self._numbers)}"))
        return self.varying[-1].expr

    def _test(self, flag: Node) -> Condition | None:
        """What a comparison of two sizes says."""
        sides = [_size(x) for x in flag.operands] if isinstance(flag, Map) else []
        if not isinstance(flag, Map) or flag.op not in _TESTS:
            return None
        left, right = sides
        if left is None or right is None:
            return None
        return _TESTS[flag.op](left, right).substitute(self._values)

    def _coordinates(self, array: Node, place: _Place) -> tuple[Expr, ...]:
        """Those of any one element of an array, in its slot."""

        def current(values: tuple[Expr, ...]) -> tuple[Expr, ...]:
            return tuple(x.substitute(self._values) for x in values)

        at = tuple(
            ZERO if extent == 1 else Loop(f"e{next(self._numbers)}", extent).expr
            for extent in current(array.shape)
        )
        for link in reversed(place.links):
            if isinstance(link, Reshape):
                position = Position(at, current(link.shape))
                at = position.unravel(current(link.operand.shape))
            elif isinstance(link, Gather):
                picks = link.coordinates
                at = tuple(
                    at[x] if isinstance(x, int) else self._unknown() for x in picks
                )
            else:
                moved = list(current(link.starts))
                for coordinate, moves in zip(at, link.moves, strict=True):
                    for axis, step in moves:
                        moved[axis] += coordinate * step.substitute(self._values)
                at = tuple(moved)
        return at


_TESTS: dict[str, Callable[[Expr, Expr], Condition]] = {
    "less": Condition.below,
    "less_equal": lambda a, b: Condition.at_least(b, a),
    "greater": lambda a, b: Condition.below(b, a),
    "greater_equal": Condition.at_least,
    "equal": Condition.equal,
    "not_equal": lambda a, b: ~Condition.equal(a, b),
}


def _size(node: Node) -> Expr | None:
    if isinstance(node, Constant) and node.dtype == np.int64:
        return as_expr(int(node.value.item()))
    return node.value if isinstance(node, Size) else None


def _folding(
    update: Update, counts: Counter[Node]
) -> tuple[str, tuple[Node, Node]] | None:
    """For ``x[k] += y``: the operation, and the read that serves only it."""
    value, target = update.value, update.target
    if update.combine or not isinstance(value, Map) or counts[value] > 1:
        return None
    for operand in value.operands:
        source = copied(operand) if counts[operand] == 1 else None
        reader, read = (value, operand) if source is None else (operand, source)
        is_target = read is target or (
            isinstance(read, _Link)
            and type(read) is type(target)
            and fields(read) == fields(target)
        )
        if is_target and (op := fold_of(value, operand)):
            return op, (reader, read)
    return None
