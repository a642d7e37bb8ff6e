"""A loop of array steps that runs along memory moves inside the steps' own axes.

``out[:, k] = w * out[:, k - 1]`` uses one element of each cache line at a step. If no
two elements of a step ever meet, each can take all of its steps before the next.
"""

from dataclasses import replace
from functools import partial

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
from tensolve.plan.control.small import is_small
from tensolve.plan.costs import operation_cost
from tensolve.plan.loops.building import Body, updates_in_place
from tensolve.plan.loops.kinds import Across, Along
from tensolve.plan.loops.verdicts import judge
from tensolve.plan.memory import window_on
from tensolve.symbolic import ZERO, Atom, Expr, Symbol

_DEAREST = 5
"""A costlier operation gains more from vectors than it loses to the strides."""

_Memory = Input | Update
_Level = tuple[type[Repeat], Symbol, Expr]
"""A new loop, the symbol that it gives a value, and its count."""


def by_columns(loop: Repeat, assumptions: Assumptions) -> Repeat | None:
    if not updates_in_place(loop) or (shape := _one_shape(loop)) is None:
        return None
    if not (order := _order_if_strided(loop, shape)):
        return None
    assert loop.count is not None
    places = [Symbol(f"{loop.counter.name}_{axis}") for axis in range(len(shape))]
    at = tuple(ZERO if n == 1 else x.expr for n, x in zip(shape, places, strict=True))
    step = _one_element(loop.bodies[0], at)
    across = ((Across, places[axis], shape[axis]) for axis in order)
    levels: list[_Level] = [*across, (Along, loop.counter, loop.count)]

    def fill(level: int, sizes: dict[Atom, Expr], body: Body, counter: Expr) -> None:
        sizes = sizes | {levels[level][1]: counter}
        if level == len(order):
            return body.run(step, sizes)
        kind, _, steps = levels[level + 1]
        return body.repeat(kind, steps, partial(fill, level + 1, sizes), loop.location)

    nest = Body(loop).loop(Across, levels[0][2], partial(fill, 0, {}), loop.location)
    outer = (x for x in (nest, *walk(nest.bodies[0])) if isinstance(x, Across))
    return nest if all(judge(x, assumptions).is_independent for x in outer) else None


def _one_shape(loop: Repeat) -> Shape | None:
    """That of all its arrays, if all its work is elementwise and cheap."""
    nodes = loop.bodies[0].nodes
    if not all(map(_is_elementwise, nodes)):
        return None
    arrays = (x.target if isinstance(x, Update) else x for x in nodes)
    shapes = {x.shape for x in arrays if x.shape and not isinstance(x, Input)}
    shapes.update(x.value.shape for x in nodes if isinstance(x, Update))
    if len(shapes) != 1 or is_small(shape := shapes.pop()):
        return None
    inner = {loop.counter, *(symbol for node in nodes for symbol in binds(node))}
    return shape if all(inner.isdisjoint(extent.atoms) for extent in shape) else None


def _is_elementwise(node: Node) -> bool:
    match node:
        case View(operand=operand):
            return isinstance(operand, _Memory) or not operand.shape
        case Map(op=op, operands=(first, *_)):
            return operation_cost(op, first.dtype) <= _DEAREST
        case Update():
            return isinstance(node.base, _Memory) and node.combine is None
    return isinstance(node, Input | Constant | Size | BindSize | Unused)


def _order_if_strided(loop: Repeat, shape: Shape) -> list[int]:
    """The long axes, slowest first, if steps lie closer in memory than elements do."""
    (body,), axes = loop.bodies, [a for a, extent in enumerate(shape) if extent != 1]
    owner, votes, weights = owners(body), 0, dict.fromkeys(axes, 0)
    for view in (x for x in body.nodes if isinstance(x, View) and x.shape):
        array = owner.get(view.operand, view.operand)
        if not isinstance(array, Input) or not array.shape:
            continue
        start, strides = window_on(view.operand, array.strides, view)
        lengths = {axis: _length(strides[axis]) for axis in axes}
        for axis in axes:
            weights[axis] += lengths[axis]
        if (slope := start.slope(loop.counter)) is not None and slope != 0:
            is_strided = _length(slope) < min(filter(None, lengths.values()), default=0)
            votes += 1 if is_strided else -1
    return sorted(axes, key=weights.__getitem__, reverse=True) if votes > 0 else []


def _length(stride: Expr) -> int:
    sizes = (x for x in stride.atoms if isinstance(x, Symbol))
    return abs(stride.evaluate(dict.fromkeys(sizes, TYPICAL_EXTENT)))


def _one_element(body: Graph, at: tuple[Expr, ...]) -> Graph:
    nodes: list[Node] = []
    made: dict[Node, Node] = {}

    def element(node: Node) -> Node:
        if isinstance(node, _Memory) and node.shape:
            nodes.append(
                View((), node.dtype, made[node], at, (), location=node.location)
            )
            return nodes[-1]
        return made[node]

    for node in body.nodes:
        new: Node
        if isinstance(node, View):
            starts = list(node.starts)
            for coordinate, moves in zip(at, node.moves, strict=False):
                for axis, step in moves:
                    starts[axis] += coordinate * step
            new = replace(
                node,
                shape=(),
                operand=made[node.operand],
                starts=tuple(starts),
                moves=(),
            )
        else:
            new = transform(node, {x: element(x) for x in operands(node)})
            new = new if isinstance(node, _Memory) else replace(new, shape=())
        nodes.append(made.setdefault(node, new))
    return Graph(
        tuple(nodes), tuple(Output(made[x.node], x.order) for x in body.outputs)
    )
