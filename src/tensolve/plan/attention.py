"""Masked attention skips the keys to which a whole block of queries gives no weight.

In ``softmax(f(q @ k.T)) @ v``, the magnitudes of ``q`` and ``k`` bound every score. If
``f`` is monotonic, as scaling and masking are, its values at those bounds show which
weights are exactly 0. That takes one pass over the mask, whatever its pattern, and
gives each query its *reach*: how many keys come before its last zeros.

The key axis gets a size of its own, which a band may lower to its rows' reach.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeGuard

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import (
    Constant,
    Contract,
    Fresh,
    Graph,
    HostOp,
    Iota,
    Map,
    Node,
    Reduce,
    Shape,
    Size,
    Update,
    View,
    unqualified,
)
from tensolve.graph.traverse import copied, operands, rewrite, transform
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import BindKeys
from tensolve.plan.cones import broadcasts
from tensolve.plan.prepare import extents_of
from tensolve.plan.reorder.writer import Writer
from tensolve.symbolic import ONE, ZERO, Condition, Expr, Symbol, product

_INDEX = np.dtype(np.int64)

_MONOTONIC = {
    "add": (0, 1),
    "subtract": (0, 1),
    "multiply": (0, 1),
    "divide": (0,),
    "where": (1, 2),
    "negative": (0,),
    "tanh": (0,),
    "cast": (0,),
}
"""In each of these operands."""

_FEWEST_KEYS, _FEWEST_SCORES = 192, 1 << 17
_FEWEST_SHARERS = 4
"""A mask in memory must serve so many heads, for a pass over it to cost little."""

_DEEPEST_MASK = 8

_NO_WEIGHT = 800
"""So far below the greatest score, an exponential is 0 in any dtype."""

_GREATEST_SCORE = 1e30
"""To subtract more could overflow."""


class _Attention(NamedTuple):
    """``steps`` lead from the product of the scores to the softmax's argument."""

    scores: Contract
    steps: list[Node]
    axis: int
    nodes: set[Node]
    """All that has the key axis or folds it, apart from the factors and the masks."""
    values: Node
    result: Contract


def skip_masked_keys(graph: Graph, assumptions: Assumptions) -> Graph:
    finder = _Finder(graph)
    candidates = filter(None, map(finder.attention_at, graph.nodes))
    found: dict[Node, _Attention] = {
        x.result: x for x in candidates if _pays(x, assumptions)
    }
    if not found:
        return graph
    originals, made = iter(graph.nodes), dict[Node, Node]()
    narrowed: dict[Node, Node] = {}

    def rule(node: Node) -> Iterator[Node]:
        original = next(originals)
        if attention := found.get(original):
            keys = attention.scores.shape[attention.axis]
            symbol = assumptions.alias(f"keys{[*found].index(original) + 1}", keys)
            reach = _reach(attention, made)
            yield BindKeys((), BOOL, symbol, keys, reach, location=node.location)
            nodes = sorted(attention.nodes, key=finder.position.__getitem__)
            narrowed.update(_with_key_size(nodes, attention.axis, symbol, made))
        made[original] = narrowed.get(original, node)
        yield made[original]

    return rewrite(graph, rule)


class _Finder:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.position = graph, {x: k for k, x in enumerate(graph.nodes)}
        self.outputs = {output.node for output in graph.outputs}
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for operand in operands(node):
                self.users[operand].append(node)

    def attention_at(self, weights: Node) -> _Attention | None:
        """If the node is the exponential in one."""
        if not (
            _is(weights, "exp") and _is(shifted := operands(weights)[0], "subtract")
        ):
            return None
        logits, peak = operands(shifted)
        axis = _folded_axis(peak, "maximum")
        if axis is None or operands(operands(peak)[0])[0] is not logits:
            return None
        scores, *steps = _from_product(logits) or [logits]
        if type(scores) is not Contract or not steps or scores.dtype.char not in "fd":
            return None
        nodes = {scores, *steps, *operands(peak), peak, shifted}
        products = list(self._spread(weights, axis, nodes))
        if len(products) != 1 or type(result := products[0]) is not Contract:
            return None
        values = [x for x in result.operands if x not in nodes]
        if len(values) != 1 or not _sums_over(result, axis, nodes):
            return None
        nodes.add(result)
        attention = _Attention(scores, steps, axis, nodes, values[0], result)
        return attention if self._can_move(attention) else None

    def _spread(self, weights: Node, axis: int, nodes: set[Node]) -> Iterator[Node]:
        """Add what keeps zeros as they are, or sums them. Yields the other users."""
        nodes.add(weights)
        for user in self.users[weights]:
            if _is(user, "divide") and _folded_axis(user.operands[1], "add") == axis:
                total = user.operands[1]
                if operands(operands(total)[0])[0] is weights:
                    nodes.add(total)
                    yield from self._spread(user, axis, nodes)
                    continue
            if copied(user) or (_is(user, "cast") and user.dtype.char in "fd"):
                yield from self._spread(user, axis, nodes)
            elif type(user) is Reduce and (user.op, user.axes) == ("add", (axis,)):
                nodes.add(user)
            else:
                yield user

    def _can_move(self, attention: _Attention) -> bool:
        """Whether all of it can wait for the values, and no other needs every key."""
        first, last = (self.position[x] for x in (attention.scores, attention.result))
        if any(isinstance(x, HostOp | Update) for x in self.graph.nodes[first:last]):
            return False
        for node in attention.nodes - {attention.result}:
            others = [x for x in self.users[node] if x not in attention.nodes]
            if not isinstance(node, Reduce):
                if others or node in self.outputs:
                    return False
            elif self.position[node] < last and (others or node in self.outputs):
                return False
        return True


def _is(node: Node, op: str) -> TypeGuard[Map]:
    return isinstance(node, Map) and unqualified(node.op) == op


def _folded_axis(node: Node, op: str) -> int | None:
    """If the node repeats a reduction along the one axis that this folded."""
    if not (isinstance(node, View) and type(fold := node.operand) is Reduce):
        return None
    if fold.op != op or len(fold.axes) != 1 or fold.operand.shape != node.shape:
        return None
    (axis,) = fold.axes
    for k, (extent, moves) in enumerate(zip(node.shape, node.moves, strict=True)):
        if extent != 1 and moves != (() if k == axis else ((k - (k > axis), ONE),)):
            return None
    return axis


def _from_product(node: Node) -> list[Node]:
    """A product and the monotonic steps from it to the node, or nothing."""
    path = [node]
    while not isinstance(node, Contract):
        if node.dtype.char not in "fd":
            return []
        computed = [k for k, x in enumerate(operands(node)) if _has_sums(x)]
        op = unqualified(node.op) if isinstance(node, Map) else ""
        allowed = (0,) if copied(node) else _MONOTONIC.get(op, ())
        if len(computed) != 1 or computed[0] not in allowed:
            return []
        path.append(node := operands(node)[computed[0]])
    return path[::-1]


def _has_sums(node: Node) -> bool:
    """Whether each element takes a sum of its own, unlike those of a mask."""
    pending, seen = [node], set[Node]()
    while pending:
        if isinstance(node := pending.pop(), Contract | Reduce):
            return True
        is_whole = isinstance(node, View) and not broadcasts(node)
        if node not in seen and (is_whole or isinstance(node, Map | Fresh)):
            seen.add(node)
            pending += operands(node)
    return False


def _sums_over(node: Contract, axis: int, weights: set[Node]) -> bool:
    pairs = zip(node.operands, node.labels, strict=True)
    (label,) = (labels[axis] for operand, labels in pairs if operand in weights)
    return label not in node.result_labels


def _masks(attention: _Attention) -> list[Node]:
    """The other operands of the steps."""
    given = (x for step in attention.steps for x in operands(step))
    return [x for x in given if x not in attention.nodes]


def _varying_shape(attention: _Attention) -> Shape:
    """The scores' shape, with 1 for each axis along which no mask changes."""

    def varies(mask: Node, axis: int) -> bool:
        if isinstance(mask, View):
            return bool(mask.moves[axis])
        return not isinstance(mask, Constant)

    return tuple(
        extent if any(varies(mask, axis) for mask in _masks(attention)) else ONE
        for axis, extent in enumerate(attention.scores.shape)
    )


def _pays(attention: _Attention, assumptions: Assumptions) -> bool:
    whole, varying = attention.scores.shape, _varying_shape(attention)
    scores, keys = product(whole), varying[attention.axis]
    if keys == 1 or not assumptions.knows(scores):
        return False
    tests = [(keys, _FEWEST_KEYS), (scores, _FEWEST_SCORES)]
    if not any(map(_is_a_mask, _masks(attention))):
        sharers = (n for n, m in zip(whole, varying, strict=True) if m == 1)
        tests.append((product(sharers), _FEWEST_SHARERS))
    return all(assumptions.prefers(Condition.at_least(*test)) for test in tests)


def _is_a_mask(node: Node, depth: int = _DEEPEST_MASK) -> bool:
    """Whether it is made from flags, and so is no mere bias."""
    if node.dtype == BOOL:
        return True
    behind = operands(node) if depth and isinstance(node, Map | View) else ()
    return any(_is_a_mask(x, depth - 1) for x in behind)


def _window(node: Node, shape: Shape) -> Node:
    """The first elements along each axis."""
    if shape == node.shape:
        return node
    moves = tuple(((axis, ONE),) for axis in range(len(shape)))
    starts = (ZERO,) * len(shape)
    return View(shape, node.dtype, node, starts, moves, location=node.location)


class _OwnIota(Iota):
    """Equal to no other, so that a formula on it is computed where it is read."""


def _formula(mask: Node, depth: int = _DEEPEST_MASK) -> Node | None:
    """A copy of a mask that reads no array, and need not warn again."""
    if isinstance(mask, Iota):
        return _OwnIota(mask.shape, mask.dtype, location=mask.location)
    if isinstance(mask, Constant | Size):
        return mask
    if not (depth and isinstance(mask, Map | View)):
        return None
    parts = {x: part for x in operands(mask) if (part := _formula(x, depth - 1))}
    if len(parts) < len({*operands(mask)}):
        return None
    return replace(transform(mask, parts), site=None)


def _with_key_size(
    nodes: Sequence[Node], axis: int, keys: Symbol, made: Mapping[Node, Node]
) -> dict[Node, Node]:
    """The attention's nodes again, on windows of its factors and masks."""
    narrowed: dict[Node, Node] = {}

    def narrow(shape: Shape, axes: Sequence[int]) -> Shape:
        return tuple(keys.expr if k in axes else n for k, n in enumerate(shape))

    def operand(node: Node, axes: Sequence[int]) -> Node:
        if node in narrowed:
            return narrowed[node]
        return _window(_formula(made[node]) or made[node], narrow(node.shape, axes))

    for node in nodes:
        new: Node
        if isinstance(node, Contract):
            pairs = list(zip(node.operands, node.labels, strict=True))
            known = [labels for x, labels in pairs if x in narrowed]
            key = (known[0] if known else node.result_labels)[axis]
            factors = tuple(
                operand(x, [k for k, label in enumerate(labels) if label == key])
                for x, labels in pairs
            )
            shape = node.shape if known else narrow(node.shape, [axis])
            new = replace(node, shape=shape, operands=factors)
        else:
            new = transform(node, {x: operand(x, [axis]) for x in operands(node)})
            if not isinstance(node, Reduce):
                new = replace(new, shape=narrow(node.shape, [axis]))
        narrowed[node] = new
    return narrowed


def _reach(attention: _Attention, made: Mapping[Node, Node]) -> Node:
    """For each query, along the axes on which the masks differ."""
    writer, shape, axis = Writer(), _varying_shape(attention), attention.axis
    writer.location = attention.scores.location
    axes, test = tuple(range(len(shape))), partial(writer.map, dtype=BOOL)
    bound = writer.view(_greatest_score(writer, attention, made), (), axes, shape)
    ends, doubts = [bound, writer.map("negative", bound)], [test("isnan", bound)]
    for step in attention.steps:
        for side, end in enumerate(ends if not copied(step) else ()):
            assert isinstance(step, Map)
            given = [
                end if x in attention.nodes else _window(made[x], shape)
                for x in step.operands
            ]
            ends[side] = value = writer.map(step.op, *given, dtype=step.dtype)
            if step.site is not None:
                # A key stays if its score may warn. Adding an infinity does not.
                causes = given if step.op in ("add", "subtract") else [end]
                flags = [test("isinf", value), *(test("isfinite", x) for x in causes)]
                doubts += (
                    reduce(partial(test, "logical_and"), flags),
                    test("isnan", value),
                )

    def greatest(node: Node) -> Node:
        others = tuple(k for k in axes if k != axis)
        return writer.view(writer.reduce("maximum", node, [axis]), others, axes, shape)

    high, floor = writer.map("maximum", *ends), greatest(writer.map("minimum", *ends))
    gap = writer.map("subtract", floor, high)
    is_tame = writer.test("less", greatest(high), _GREATEST_SCORE)
    is_zero = test("logical_and", writer.test("greater", gap, _NO_WEIGHT), is_tame)
    stays = reduce(partial(test, "logical_or"), doubts, test("logical_not", is_zero))
    keys = writer.view(writer.make(Iota((shape[axis],), _INDEX)), (axis,), axes, shape)
    count = writer.map("add", keys, writer.constant(1, keys))
    last = writer.map("where", stays, count, writer.constant(0, keys))
    return writer.reduce("maximum", last, [axis])


def _greatest_score(
    writer: Writer, attention: _Attention, made: Mapping[Node, Node]
) -> Node:
    """A bound on the product's magnitudes. NaN if it, or a value, is not finite."""
    scores, dtype = attention.scores, attention.scores.dtype

    def peak(node: Node) -> Node:
        greatest = writer.reduce("maximum", writer.map("absolute", made[node]))
        return (
            writer.map("cast", greatest, dtype=dtype)
            if node.dtype != dtype
            else greatest
        )

    extents = extents_of(scores).items()
    terms: Expr = product(n for x, n in extents if x not in scores.result_labels)
    # Twice the terms allows for rounding.
    count = writer.map("cast", writer.make(Size((), _INDEX, 2 * terms)), dtype=dtype)
    bound = reduce(partial(writer.map, "multiply"), map(peak, scores.operands), count)
    both = writer.map("add", bound, peak(attention.values))
    return writer.map("add", bound, writer.map("subtract", both, both))
