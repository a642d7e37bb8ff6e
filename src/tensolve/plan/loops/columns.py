"""A loop of array steps that runs along memory moves inside the steps' own axes.

``out[:, k] = w * out[:, k - 1]`` uses one element of each cache line at a step. If no
two elements of a step ever meet, each can take all of its steps before the next. Steps
with much arithmetic keep one axis for their vectors, and so stay in cache row by row.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from tensolve.graph.effects import binds, owners
from tensolve.graph.nodes import (
    BindSize,
    Constant,
    Graph,
    Input,
    Map,
    Node,
    Output,
    Repeat,
    Shape,
    Size,
    Unused,
    Update,
    View,
)
from tensolve.graph.traverse import operands, transform, walk
from tensolve.index.decisions import TYPICAL_EXTENT
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.costs import operation_cost
from tensolve.plan.kinds import Across, Along
from tensolve.plan.loops.building import Body, Header, overwriting, updates_in_place
from tensolve.plan.loops.verdicts import judge
from tensolve.plan.memory import window_on
from tensolve.symbolic import ONE, ZERO, Condition, Expr, Symbol, product

FEWEST_STEPS = 16
"""Fewer use most of each cache line while it is at hand."""
FEWEST_ELEMENTS = 512
"""A step with fewer finds its lines in the first cache."""
SHORTEST_ROW = 32

_ARITHMETIC_PER_ACCESS = 2
"""With more, vectors gain more than they lose to the strides."""
_ARITHMETIC_PER_MISS = 8
"""The same, for a step along one axis, which has no rows to keep in cache."""
_ROWS_IN_CACHE = 16

_T = TypeVar("_T")
_Memory = Input | Update


class _Strides(NamedTuple):
    order: list[int]
    """The long axes of a step, the slowest first."""
    across: int
    """How many views lie closer in memory from step to step than within one."""
    others: int


def by_columns(loop: Repeat, assumptions: Assumptions) -> Repeat | None:
    loop = overwriting(loop)
    if not updates_in_place(loop) or (shape := _one_shape(loop)) is None:
        return None
    if not (axes := _axes_to_leave(loop, shape, assumptions)):
        return None
    assert loop.count is not None
    places = {axis: Symbol(f"{loop.counter.name}_axis{axis}") for axis in axes}
    at = {axis: ZERO for axis, extent in enumerate(shape) if extent == 1}
    step = _part(loop.bodies[0], at | {a: x.expr for a, x in places.items()})
    first, *headers = (
        *(Header(Across, shape[a], loop.location, places[a]) for a in axes),
        Header(Along, loop.count, loop.location, loop.counter),
    )

    def fill(inner: list[Header], body: Body, _: Expr) -> None:
        if inner:
            body.repeat(inner[0], partial(fill, inner[1:]))
        else:
            body.run(step, {})

    nest = Body(loop).loop(first, partial(fill, headers))
    outer = (x for x in (nest, *walk(nest.bodies[0])) if isinstance(x, Across))
    return nest if all(judge(x, assumptions).is_independent for x in outer) else None


def _one_shape(loop: Repeat) -> Shape | None:
    """That of all its arrays, if all its work is elementwise."""
    nodes = loop.bodies[0].nodes
    if not all(map(_is_elementwise, nodes)):
        return None
    arrays = (x.target if isinstance(x, Update) else x for x in nodes)
    shapes = {x.shape for x in arrays if x.shape and not isinstance(x, Input)}
    shapes.update(x.value.shape for x in nodes if isinstance(x, Update))
    inner = {loop.counter, *(symbol for node in nodes for symbol in binds(node))}
    is_steady = all(inner.isdisjoint(n.atoms) for shape in shapes for n in shape)
    return shapes.pop() if len(shapes) == 1 and is_steady else None


def _is_elementwise(node: Node) -> bool:
    if isinstance(node, View):
        return isinstance(node.operand, _Memory) or not node.operand.shape
    if isinstance(node, Update):
        return isinstance(node.base, _Memory) and node.combine is None
    return isinstance(node, Input | Constant | Size | Map | BindSize | Unused)


def _axes_to_leave(loop: Repeat, shape: Shape, assumptions: Assumptions) -> list[int]:
    """Those that become loops around it, the outermost first."""

    def is_below(size: Expr | None, limit: int) -> bool:
        return size is None or assumptions.holds(Condition.below(size, limit))

    order, across, others = _strides(loop, shape)
    if across <= others or is_below(loop.count, FEWEST_STEPS):
        return []
    maps = (x for x in loop.bodies[0].nodes if isinstance(x, Map))
    cost = sum(operation_cost(x.op, x.operands[0].dtype) for x in maps)
    slow = order[:-1]
    if cost <= (_ARITHMETIC_PER_ACCESS if slow else _ARITHMETIC_PER_MISS) * across:
        return [] if is_below(product(shape), FEWEST_ELEMENTS) else order
    if not slow or is_below(product(shape), _ROWS_IN_CACHE * FEWEST_ELEMENTS):
        return []
    return [] if is_below(shape[order[-1]], SHORTEST_ROW) else slow


def _strides(loop: Repeat, shape: Shape) -> _Strides:
    (body,), axes = loop.bodies, [a for a, extent in enumerate(shape) if extent != 1]
    owner, weights, lie_across = owners(body), dict.fromkeys(axes, 0), []
    for view in (x for x in body.nodes if isinstance(x, View) and x.shape):
        array = owner.get(view.operand, view.operand)
        if not isinstance(array, Input) or not array.shape:
            continue
        start, strides = window_on(view.operand, array.strides, view)
        lengths = {axis: _length(strides[axis]) for axis in axes}
        for axis in axes:
            weights[axis] += lengths[axis]
        if (slope := start.slope(loop.counter)) is not None and slope != 0:
            shortest = min(filter(None, lengths.values()), default=0)
            lie_across.append(_length(slope) < shortest)
    order = sorted(axes, key=weights.__getitem__, reverse=True)
    return _Strides(order, lie_across.count(True), lie_across.count(False))


def _length(stride: Expr) -> int:
    sizes = (x for x in stride.atoms if isinstance(x, Symbol))
    return abs(stride.evaluate(dict.fromkeys(sizes, TYPICAL_EXTENT)))


def _part(body: Graph, at: Mapping[int, Expr]) -> Graph:
    """The body on the elements that have these coordinates."""
    nodes: list[Node] = []
    made: dict[Node, Node] = {}

    def kept(values: tuple[_T, ...]) -> tuple[_T, ...]:
        return tuple(x for axis, x in enumerate(values) if axis not in at)

    def narrowed(view: View) -> View:
        starts = list(view.starts)
        for axis, moves in enumerate(view.moves):
            for along, step in moves:
                starts[along] += at.get(axis, ZERO) * step
        form = made[view.operand], tuple(starts), kept(view.moves)
        return View(kept(view.shape), view.dtype, *form, location=view.location)

    def given(node: Node) -> Node:
        if not isinstance(node, _Memory) or not node.shape:
            return made[node]
        moves = tuple(((axis, ONE),) for axis in range(len(node.shape)))
        whole = View(node.shape, node.dtype, node, (ZERO,) * len(moves), moves)
        nodes.append(narrowed(whole))
        return nodes[-1]

    for node in body.nodes:
        new: Node
        if isinstance(node, View):
            new = narrowed(node)
        else:
            new = transform(node, {x: given(x) for x in operands(node)})
            new = (
                new
                if isinstance(node, _Memory)
                else replace(new, shape=kept(new.shape))
            )
        nodes.append(made.setdefault(node, new))
    outputs = tuple(Output(made[x.node], x.order) for x in body.outputs)
    return Graph(tuple(nodes), outputs)
