"""Selections by a mask, without the list of their positions.

The list takes 8 bytes for each element, where NumPy reads and writes under a mask
with no list at all.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeGuard

import numpy as np

from tensolve.graph.effects import is_stale, writes
from tensolve.graph.float_errors import harmless_operands, possible_errors
from tensolve.graph.nodes import (
    LIST_POSITIONS,
    BindSize,
    Call,
    Constant,
    Gather,
    Graph,
    Map,
    Node,
    Reduce,
    Reshape,
    Result,
    Shape,
    Size,
    Update,
    View,
    unqualified,
)
from tensolve.graph.traverse import operands, prune, rewrite, symbols
from tensolve.kernel.nodes import identity
from tensolve.plan.costs import operation_cost
from tensolve.symbolic import (
    Expr,
    Symbol,
    is_nonnegative,
    product,
)

LONG_MASK = 1 << 20
POSITION_BYTES = 8

_LISTING_COST = 12
"""The simple vector operations that take as long as making a list and reading by it."""


@dataclass(eq=False, repr=False)
class MaskedUpdate(Update):
    """Its value is a ``where`` whose last operand is the target."""


def avoid_lists(graph: Graph) -> Graph:
    """Work on whole arrays under the mask, in place of work on selections.

    ``x[m] = f(x[m], y[m])`` becomes ``x[...] = where(m, f(x, y), x)``, and
    ``f(x[m]).sum()`` becomes ``where(m, f(x), 0).sum()``.
    """
    if not any(map(makes_list, graph.nodes)):
        return graph
    consumed: set[Node] = set()
    lists: dict[Shape, Result] = {}

    def rule(node: Node) -> Iterator[Node]:
        made: Node | None = None
        if is_list(node):
            lists[node.shape] = node
        elif isinstance(node, Update) and (listed := list_in(node.target)):
            made = _Expansion(listed).of_update(node, consumed)
        elif isinstance(node, Reduce) and (listed := lists.get(node.operand.shape)):
            made = _Expansion(listed).of_reduction(node, consumed)
        yield made or node
        consumed.update(writes(node))

    return _without_unused_lists(rewrite(graph, rule))


def makes_list(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == LIST_POSITIONS


def is_list(node: Node) -> TypeGuard[Result]:
    return isinstance(node, Result) and makes_list(node.call)


def flags_of(listed: Result) -> Node:
    return operands(listed.call)[0]


def list_in(node: Node) -> Result | None:
    """The list, if the node is what a mask selects from an array of its own size."""
    match node:
        case Gather(coordinates=(Result() as listed,)) if is_list(listed):
            flags = flags_of(listed)
            return listed if node.operand.shape == (product(flags.shape),) else None
    return None


def shaped(node: Node, shape: Shape) -> Node:
    under = node.operand if isinstance(node, Reshape) else node
    if under.shape == shape:
        return under
    return Reshape(shape, node.dtype, under, location=node.location)


class _Expansion:
    """Elementwise work on selections, respelt as work on the whole arrays."""

    def __init__(self, listed: Result) -> None:
        self.listed, self.flags = listed, operands(listed.call)[0]

    def of_update(self, update: Update, consumed: set[Node]) -> Update | None:
        """None if it needs the list."""
        whole = self._whole([update.value, update.target], consumed)
        if whole is None or update.combine:
            return None
        old = whole[update.target]
        value = self._where(whole[update.value], old)
        return replace(MaskedUpdate(**vars(update)), target=old, value=value)

    def of_reduction(self, node: Reduce, consumed: set[Node]) -> Reduce | None:
        """None also if few may be selected, and the others would cost too much."""
        whole = self._whole([node.operand], consumed)
        if whole is None or node.op.startswith("arg") or not node.axes:
            return None
        if sum(map(self._cost, whole)) > _LISTING_COST:
            return None
        terms = self._filled(whole[node.operand], identity(node.op, node.dtype))
        return replace(node, operand=terms, axes=tuple(range(len(terms.shape))))

    def _cost(self, node: Node) -> int:
        if isinstance(node, Map):
            return operation_cost(node.op, node.operands[0].dtype)
        return _LISTING_COST + 1 if self._elements_in(node) else 0

    def _whole(self, stack: list[Node], consumed: set[Node]) -> dict[Node, Node] | None:
        """What stands for these selections, and for all that they are made of."""
        whole: dict[Node, Node] = {}
        while stack:
            node = stack[-1]
            if waiting := [x for x in self._elements_in(node) if x not in whole]:
                stack += waiting
            elif stack.pop() not in whole:
                if (expanded := self._expanded(node, whole)) is None:
                    return None
                whole[node] = expanded
        return None if is_stale((self.flags, *whole.values()), consumed) else whole

    def _elements_in(self, node: Node) -> tuple[Node, ...]:
        """The operands that have one element for each of the node's."""
        if isinstance(node, Gather) and list_in(node) is not self.listed:
            return operands(node)[1:]
        return node.operands if isinstance(node, Map) else ()

    def _expanded(self, node: Node, whole: dict[Node, Node]) -> Node | None:
        shape = self.flags.shape
        given = [whole[x] for x in self._elements_in(node)]
        match node:
            case Constant():
                return replace(node, shape=shape)
            case View(moves=((),)):
                return replace(node, shape=shape, moves=((),) * len(shape))
            case Map():
                return replace(node, shape=shape, operands=self._harmless(node, given))
            case Gather() if list_in(node) is self.listed:
                return shaped(node.operand, shape)
            case Gather() if len(given) == len(node.coordinates) and all(
                is_nonnegative(extent - 1) for extent in node.operand.shape
            ):
                inside = tuple(self._filled(x, 0) for x in given)
                return replace(node, shape=shape, coordinates=inside)
        return None

    def _harmless(self, node: Map, given: list[Node]) -> tuple[Node, ...]:
        """Operands that give no floating-point error where nothing is selected."""
        op, dtypes = unqualified(node.op), [x.dtype for x in given]
        if not possible_errors(op, dtypes, node.dtype):
            return tuple(given)
        numbers = harmless_operands(op)
        match given:
            case [_, Constant(value=divisor)] if node.dtype.kind in "iu" and divisor:
                numbers = numbers[:1]  # Dividing by a known number is much quicker.
        return *map(self._filled, given, numbers), *given[len(numbers) :]

    def _filled(self, node: Node, number: int | np.generic) -> Node:
        bits = np.array(number, node.dtype).tobytes()
        rest = Constant(node.shape, node.dtype, bits, location=node.location)
        return self._where(node, rest)

    def _where(self, selected: Node, rest: Node) -> Node:
        form = rest.shape, rest.dtype, "where", (self.flags, selected, rest)
        return Map(*form, location=selected.location)


def _without_unused_lists(graph: Graph) -> Graph:
    """Only count what a mask selects if no node reads the list, or not even that."""
    live = {output.node for output in graph.outputs}
    sizes: set[Symbol] = set()
    numbers: set[Expr] = set()
    unbound: set[Symbol] = set()
    nodes = []
    for node in reversed(graph.nodes):
        made = [node]
        if makes_list(node) and node not in live:
            is_counted = node.binds[0].expr in numbers or node.binds[0] in sizes
            made = _counting(node) if is_counted else []
            unbound.update(set(node.binds) - sizes)
        for each in reversed(made):
            live.update(operands(each))
            if isinstance(each, Size) and isinstance(each.value.atom, Symbol):
                numbers.add(each.value)
            else:
                sizes |= symbols(each)
            nodes.append(each)
    counts: dict[Expr, Node] = {}

    def rule(node: Node) -> Iterator[Node]:
        """A count that is only a number can share a kernel with the other sums."""
        if isinstance(node, BindSize) and node.symbol in unbound:
            yield counts.setdefault(node.symbol.expr, operands(node)[0])
        else:
            yield counts.get(node.value, node) if isinstance(node, Size) else node

    graph = replace(graph, nodes=tuple(reversed(nodes)))
    return rewrite(prune(graph, keep_warnings=True), rule)


def _counting(call: Call) -> list[Node]:
    (flags,), where, int64 = call.arguments, call.location, np.dtype(np.int64)
    ones = Map(flags.shape, int64, "cast", (flags,), location=where)
    axes = tuple(range(len(flags.shape)))
    count = Reduce((), int64, "add", ones, axes, location=where)
    return [ones, count, BindSize((), int64, call.binds[0], count, location=where)]
