"""Sums of products that must round alike.

NumPy's ``sum`` and ``einsum`` add up each element in one way, whatever the shape of
the result. So the sum over a row of ``a * a`` is, bit for bit, the one that the table
of all pairs has for two equal rows, and distances made from both are exactly 0.

Here a table is a matrix product, which adds in another order than a loop does. So the
sums that go with one are made by the product's core too, as a batch of tiny products.
A table of one column is a loop, and shares it with the sums that go with it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

from tensolve.graph.dtypes import is_half
from tensolve.graph.effects import writes
from tensolve.graph.nodes import (
    Concatenate,
    Contract,
    Fresh,
    Graph,
    Map,
    Node,
    Reduce,
    Reshape,
    View,
    viewed,
)
from tensolve.graph.traverse import operands, rewrite
from tensolve.plan.costs import UNROLLED, is_short
from tensolve.plan.inplace import Snapshot
from tensolve.plan.reorder.audits import audited
from tensolve.plan.reorder.estimate import Estimate
from tensolve.plan.reorder.stacks import can_stack, first_or, stacked_sums, substitute
from tensolve.plan.reorder.writer import Value, Writer
from tensolve.symbolic import ONE, ZERO, Expr, as_expr, product

_SIDE = as_expr(8)
"""The rows and columns of a tiny product."""

_MOST_FACTORS = 4

_TERMWISE = ("add", "subtract", "equal", "not_equal", "negative", "cast", "copy")


@dataclass(eq=False, repr=False)
class InOrder(Contract):
    """A matrix product whose sums no pass may regroup."""


class _Sum(NamedTuple):
    """Over the labels not in ``result``. The ``weights`` go with the left factor."""

    left: Value
    right: Value
    weights: tuple[Value, ...]
    result: tuple[int, ...]
    extents: dict[int, Expr]

    @property
    def depth(self) -> Expr:
        return product(n for x, n in self.extents.items() if x not in self.result)

    @property
    def sources(self) -> set[Node]:
        """The arrays of which its terms are products."""
        found, pending = set(), [x.node for x in (self.left, self.right, *self.weights)]
        for _ in range(_MOST_FACTORS):
            found |= set(nodes := list(map(viewed, pending)))
            pending = [x for node in nodes if _is_product(node) for x in operands(node)]
        return {node for node in found if not _is_product(node)}

    @property
    def sides(self) -> tuple[Expr, Expr]:
        """Its rows and its columns."""
        left, right = set(self.left.labels), set(self.right.labels)
        rows, columns = (
            map(self.extents.__getitem__, x) for x in (left - right, right - left)
        )
        return product(rows), product(columns)


def align_sums(graph: Graph) -> Graph:
    sums: dict[Node, _Sum] = {}
    consumed: set[Node] = set()
    for node in graph.nodes:
        consumed.update(writes(node))
        if (found := _read(node)) and consumed.isdisjoint(found.sources):
            sums[node] = found
    squares = {node: found for node, found in sums.items() if found.sides == (ONE, ONE)}
    groups: list[list[Node]] = []
    for table, pairs in sums.items():
        alike = [
            node
            for node, own in (squares.items() if table not in squares else ())
            if own.depth == pairs.depth and own.sources <= pairs.sources
            if 1 not in pairs.sides or _meet(graph, table, node)
        ]
        groups += [[table, *alike]] if alike else []
    aligned = Counter(node for group in groups for node in group)
    stacked: dict[Node, Node] = {}
    for group in groups:
        members = {node: sums[node] for node in group}
        is_apart = all(aligned[node] == 1 for node in group)
        if is_apart and _are_row_sums(members) and can_stack(graph, group):
            stacked |= _in_one_loop(members)
    if stacked:
        return align_sums(substitute(graph, stacked))
    if not aligned:
        return graph
    verdicts = (node in aligned for node in graph.nodes)

    def rule(node: Node) -> Iterator[Node]:
        if next(verdicts) and (found := _read(node)):
            yield from _by_the_core(node, found)
        else:
            yield node

    return rewrite(graph, rule)


def _meet(graph: Graph, first: Node, second: Node) -> bool:
    """Whether multiples of both are terms of one sum, or are compared."""
    ours, theirs = {first}, {second}
    for node in graph.nodes:
        op = node.op if isinstance(node, Map) else None
        if isinstance(node, View | Reshape) or op in (*_TERMWISE, "multiply"):
            reached = [x for x in (ours, theirs) if not x.isdisjoint(operands(node))]
            if len(reached) == 1:
                reached[0].add(node)
            elif reached and op != "multiply":
                return True
    return False


def _read(node: Node) -> _Sum | None:
    """The node as a sum of products, if NumPy makes it in a loop."""
    if node.dtype.kind != "f" or is_half(node.dtype):
        return None
    if isinstance(node, Contract) and node.in_loops:
        factors = list(map(Value, node.operands, node.labels))
        result = node.result_labels
    elif isinstance(node, Reduce) and node.op == "add" and _is_product(node.operand):
        axes = tuple(range(len(node.operand.shape)))
        factors = [Value(factor, axes) for factor in _factors(node.operand)]
        result = tuple(axis for axis in axes if axis not in node.axes)
    else:
        return None
    extents = {
        x: n for f in factors for x, n in zip(f.labels, f.node.shape, strict=True)
    }
    summed = {label for label in extents if label not in result}
    # Equal terms must come from equal factors, so each sum picks the same two.
    factors = [without_broadcasts(factor) for factor in factors]
    factors.sort(key=lambda x: (not {*x.labels} <= summed, len(x.labels) > 0))
    *weights, left, right = factors
    found = _Sum(left, right, tuple(weights), result, extents)
    is_plain = summed <= {*left.labels} & {*right.labels} and all(
        {*weight.labels} <= {*left.labels} for weight in weights
    )
    return found if is_plain and not is_short(found.depth) else None


def _is_product(node: Node) -> bool:
    return isinstance(node, Map) and node.op in ("multiply", "square")


def _factors(node: Node) -> list[Node]:
    factors = [node]
    while len(factors) < _MOST_FACTORS and any(map(_is_product, factors)):
        at = list(map(_is_product, factors)).index(True)
        parts = operands(factors[at])
        factors[at : at + 1] = parts[0], parts[-1]
    return factors


def without_broadcasts(value: Value) -> Value:
    node, labels = value
    if not isinstance(node, View) or all(node.moves):
        return value
    axes = [axis for axis, moves in enumerate(node.moves) if moves]
    shape, moves = (
        tuple(node.shape[x] for x in axes),
        tuple(node.moves[x] for x in axes),
    )
    return Value(
        replace(node, shape=shape, moves=moves), tuple(labels[x] for x in axes)
    )


def _are_row_sums(members: Mapping[Node, _Sum]) -> bool:
    """Whether each runs along one axis, and gives a number or one for each row."""
    shapes = [tuple(n for n in node.shape if n != 1) for node in members]
    along = (len(x.extents) - len(x.result) for x in members.values())
    fit = len(members) <= UNROLLED and len({node.dtype for node in members}) == 1
    return (
        fit and len(shapes[0]) == 1 and {*shapes} <= {shapes[0], ()} and {*along} == {1}
    )


def _in_one_loop(members: Mapping[Node, _Sum]) -> dict[Node, Node]:
    """What takes the place of each. A lone number is found again for every row."""
    write, table = Writer(), next(iter(members))
    shape = ONE, product(table.shape), members[table].depth
    terms, rows = [], []
    for node, found in members.items():
        row = next((x for x in found.result if found.extents[x] != 1), None)
        (summed,) = found.extents.keys() - found.result
        write.location = node.location
        factors = (
            write.view(*x, (None, row, summed), shape)
            for x in (*found.weights, found.left, found.right)
        )
        terms.append(reduce(partial(write.map, "multiply"), factors))
        rows.append(row)
    write.location = table.location
    made, sums = {}, stacked_sums(write, terms)
    for (node, found), row, own in zip(members.items(), rows, sums, strict=True):
        if row is None:
            own = first_or(write, own, replace(node))
        if _warns(node):
            own = _after_warnings(write, own, node, [own])
        made[node] = write.view(own, (row,) * len(own.shape), found.result, node.shape)
    return made


def _warns(node: Node) -> bool:
    """An einsum is silent."""
    return isinstance(node, Reduce) and {node.site, node.operand.site} != {None}


def _after_warnings(
    write: Writer, value: Node, total: Node, factors: Sequence[Node], terms: Expr = ONE
) -> Node:
    """The value, after the warnings of a sum, which so many such products bound."""
    estimate = Estimate(write, lambda _: 0)
    peaks = (estimate.plus(1.0, estimate.peak(x)) for x in factors)
    bound = estimate.times(estimate.count(terms), estimate.count(terms), *peaks)
    reason, where = "waits for the warnings of a sum", write.location
    write.keep(
        fresh := Snapshot(value.shape, value.dtype, value, reason, location=where)
    )

    def is_given(node: Node) -> bool:
        return not (node is total or _is_product(node) or viewed(node) is not node)

    return audited(write, fresh, total, bound, is_given)


def _by_the_core(node: Node, found: _Sum) -> list[Node]:
    write = Writer()
    write.location = node.location
    factors = [x.node for x in (found.left, found.right, *found.weights)]
    write.nodes += factors
    if _warns(node):
        left = _after_warnings(write, found.left.node, node, factors, found.depth)
        found = found._replace(left=Value(left, found.left.labels))
    for weight in found.weights:
        found = found._replace(
            left=write.multiply(weight, found.left, found.left.labels)
        )
    batch = [x for x in found.left.labels if x in found.result]
    long = [label for label in batch if not is_short(found.extents[label])]
    if found.sides == (ONE, ONE) and long:
        sums = _as_diagonals(write, node, found, long[-1])
    else:
        sums = _as_product(write, node, found)
    write.view(*sums, found.result, node.shape)
    return write.nodes


def _as_product(write: Writer, node: Node, found: _Sum) -> Value:
    """A side that is too short for a tile is repeated, and only one copy is read."""
    factors, repeats = [], []
    for label, value, side in zip((-1, -2), found[:2], found.sides, strict=True):
        if is_short(side):
            repeats.append(label)
            wanted, shape = (label, *value.labels), (_SIDE, *value.node.shape)
            value = Value(write.view(*value, wanted, shape), wanted)
        factors.append(value)
    held = {label for factor in factors for label in factor.labels}
    kept = tuple(label for label in found.result if label in held)
    sums = _contract(write, node, factors, (*kept, *repeats))
    shape, labels = sums.shape[: len(kept)], (*kept, *[None] * len(repeats))
    return Value(write.view(sums, labels, kept, shape), kept)


def _as_diagonals(write: Writer, node: Node, found: _Sum, along: int) -> Value:
    """Each product serves several evenly spaced rows. The last part is the longest."""
    rows = found.extents[along]
    step = rows // _SIDE
    groups, factors = rows - step * (_SIDE - 1), []
    for label, (factor, labels) in zip((-1, -2), found[:2], strict=True):
        axis, axes = labels.index(along), range(len(labels))
        shape = (_SIDE, *factor.shape[:axis], groups, *factor.shape[axis + 1 :])
        moves = (((axis, step),), *(((x, ONE),) for x in axes))
        view = View(shape, node.dtype, factor, (ZERO,) * len(labels), moves)
        factors.append(Value(write.make(view), (label, *labels)))
    others = [x for x in found.left.labels if x in found.result and x != along]
    sums = _contract(write, node, factors, (along, *others, -1, -2))
    labels, rest = (along, *others, -1, -1), sums.shape[1:-2]
    parts = write.view(sums, labels, (-1, along, *others), (_SIDE, groups, *rest))
    moves = tuple(((axis, ONE),) for axis in range(len(parts.shape)))
    starts = (ZERO,) * len(moves)
    head: Node = write.make(
        View((_SIDE - 1, step, *rest), node.dtype, parts, starts, moves)
    )
    head = write.make(Reshape((rows - groups, *rest), node.dtype, head))
    last = View((groups, *rest), node.dtype, parts, (_SIDE - 1, *starts[1:]), moves[1:])
    whole = Concatenate((rows, *rest), node.dtype, (head, write.make(last)), 0)
    return Value(
        write.make(Fresh(whole.shape, node.dtype, write.make(whole))), (along, *others)
    )


def _contract(
    write: Writer, node: Node, factors: Sequence[Value], labels: tuple[int, ...]
) -> Node:
    extents = {
        x: n for f in factors for x, n in zip(f.labels, f.node.shape, strict=True)
    }
    number = {label: at for at, label in enumerate(extents)}.__getitem__
    return write.make(
        InOrder(
            tuple(extents[label] for label in labels),
            node.dtype,
            tuple(factor.node for factor in factors),
            tuple(tuple(map(number, factor.labels)) for factor in factors),
            tuple(map(number, labels)),
        )
    )
