"""A loop that sums up independent work becomes one loop for each of the two.

For a block of steps at a time, the first loop does the work and stores what the
carried variables need of it. The second updates them in the written order, so even a
sum of floats keeps its bits.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tensolve.graph.effects import binds, homes
from tensolve.graph.nodes import (
    BAIL_OUT,
    BindSize,
    Blank,
    Call,
    Check,
    Constant,
    Fresh,
    Gather,
    Graph,
    HostOp,
    Input,
    Iota,
    Node,
    Output,
    Repeat,
    Reshape,
    Result,
    Size,
    Update,
    View,
)
from tensolve.graph.traverse import operands, substitute, symbols, transform, walk
from tensolve.plan.control.small import is_small
from tensolve.plan.loops.building import Body, Header
from tensolve.plan.loops.kinds import Auxiliary
from tensolve.symbolic import ONE, Atom, Expr, Symbol, as_expr, minimum

BLOCK = 1 << 14
"""In steps. Their values stay in cache, and are enough to share among threads."""

_INT64 = np.dtype(np.int64)

_Writer = Callable[[list[Node], Expr], Graph]


def split(loop: Repeat) -> Repeat | None:
    """A loop over blocks, of which only the first inner loop is not ``Auxiliary``.

    The loop runs directly. Whether the work is independent is left to the caller.
    """
    if type(loop) is not Repeat or loop.count is None or loop.is_conditional:
        return None
    parts = _Parts(loop)
    if not parts.can_part():
        return None
    blocks = (loop.count - 1) // BLOCK + 1
    return Body(loop).loop(Header(Auxiliary, blocks, loop.location), parts.fill)


class _Parts:
    def __init__(self, loop: Repeat) -> None:
        self._loop, (self._body,) = loop, loop.bodies
        self._carried = [k for k, home in enumerate(homes(loop)) if home is None]
        self._written = [k for k, home in enumerate(homes(loop)) if home is not None]
        self._binders = {x: node for node in self._body.nodes for x in binds(node)}
        self._later: set[Node] = set()
        """What follows from the carried variables."""
        for node in self._body.nodes:
            is_carried = isinstance(node, Input) and node.index in self._carried
            if is_carried or not self._later.isdisjoint(self._needs(node)):
                self._later.add(node)
        self._work = [x for x in self._body.nodes if x not in self._later]
        wanted = {*self._later, *(self._body.outputs[k].node for k in self._carried)}
        self._passed: list[Node] = []
        for node in reversed(self._body.nodes):
            if node in wanted and (node in self._later or self._is_free(node)):
                wanted.update(self._needs(node))
            elif node in wanted:
                self._passed.append(node)
        self._summary = [x for x in self._body.nodes if x in wanted]

    def _needs(self, node: Node) -> list[Node]:
        own = binds(node)
        sizes = (x for x in symbols(node) if x in self._binders and x not in own)
        return [*operands(node), *map(self._binders.__getitem__, sizes)]

    def _is_free(self, node: Node) -> bool:
        """Whether the second loop can have it without a store."""
        if isinstance(node, Input):
            return node.index >= len(self._loop.consumed)
        if isinstance(node, View):
            return isinstance(node.operand, Input) and self._is_free(node.operand)
        return isinstance(node, Constant | Size | Iota) or type(node) is Fresh

    def can_part(self) -> bool:
        loop, outputs = self._loop, self._body.outputs
        work, later = (
            list(walk(Graph(tuple(x), ()))) for x in (self._work, self._later)
        )
        if not self._carried or not any(isinstance(x, Repeat) for x in work):
            return False
        if any(isinstance(x, Repeat | Call) or _raises(x) for x in later):
            return False
        # An error would lose the warnings of the block's earlier steps.
        warns = any(x.site is not None and not isinstance(x, HostOp) for x in later)
        if warns and any(map(_raises, work)):
            return False
        carried = (outputs[k].node for k in self._carried)
        return (
            set(self._carried).isdisjoint(loop.by_reference)
            and all(is_small(x.shape) for x in carried)
            and all(is_small(loop.consumed[k].shape) for k in self._carried)
            and all(outputs[k].node not in self._later for k in self._written)
            and all(map(_is_scalar, self._passed))
        )

    def fill(self, block: Body, number: Expr) -> None:
        loop, first = self._loop, BLOCK * number
        assert loop.count is not None
        steps, shape = minimum(loop.count - first, BLOCK), (as_expr(BLOCK),)
        stores: list[Node] = []
        for node in self._passed:
            dtype = _INT64 if isinstance(node, BindSize) else node.dtype
            zeros = Constant(shape, dtype, bytes(dtype.itemsize))
            stores.append(Blank(shape, dtype, zeros))
            block.nodes += zeros, stores[-1]
        captured = block.arrays[len(loop.consumed) :]

        def append(
            kind: type[Repeat], write: _Writer, consumed: list[Node], more: list[Node]
        ) -> list[Node]:
            counter = Symbol(f"{loop.counter.name}_{kind.__name__.lower()}")
            body = write(stores, counter.expr)
            body = substitute(body, {}, {loop.counter: first + counter.expr})
            parts = tuple(consumed), (*captured, *more), (body,), (), counter, steps
            made = kind((), loop.dtype, *parts, False, location=loop.location)
            results = [
                Result(x.shape, x.dtype, made, k) for k, x in enumerate(consumed)
            ]
            block.nodes += made, *results
            return list(results)

        written = [block.arrays[k] for k in self._written]
        done = append(Repeat, self._working, written + stores, [])
        carried, stores = [block.arrays[k] for k in self._carried], done[len(written) :]
        summed = append(Auxiliary, self._summing, carried, stores)
        for k, array in zip(self._written, done, strict=False):
            block.arrays[k] = array
        for k, array in zip(self._carried, summed, strict=True):
            block.arrays[k] = array

    def _working(self, stores: list[Node], step: Expr) -> Graph:
        owned, places = len(self._written), self._places(self._written, len(stores))
        arrays = _inputs(stores, owned)
        nodes, made = list(arrays), dict[Node, Node]()
        for node in self._work:
            nodes.append(made.setdefault(node, _moved(node, made, places)))
            if node in self._passed:
                at, value = self._passed.index(node), made[node]
                if isinstance(node, BindSize):
                    nodes.append(value := Size((), _INT64, node.symbol.expr))
                target = _element(arrays[at], step)
                arrays[at] = Update(arrays[at].shape, value.dtype, target, value)
                nodes += target, arrays[at]
        outputs = self._outputs(self._written, made)
        return Graph(tuple(nodes), (*outputs, *(Output(x, (0,)) for x in arrays)))

    def _summing(self, stores: list[Node], step: Expr) -> Graph:
        places = self._places(self._carried, 0)
        arrays = _inputs(stores, len(places))
        nodes, made = list(arrays), dict[Node, Node]()
        names: dict[Atom, Expr] = {}
        for node in self._summary:
            if node not in self._passed:
                new = transform(_moved(node, made, places), {}, names)
            else:
                nodes.append(
                    element := _element(arrays[self._passed.index(node)], step)
                )
                new = Fresh((), element.dtype, element)
                if isinstance(node, BindSize):
                    symbol = Symbol(f"{node.symbol.name}_stored", node.symbol.low)
                    names[node.symbol] = symbol.expr
                    new = replace(node, symbol=symbol, value=element)
            nodes.append(made.setdefault(node, new))
        return Graph(tuple(nodes), self._outputs(self._carried, made))

    def _places(self, slots: list[int], gap: int) -> dict[int, int]:
        """Where the loop's arguments are among those of one that consumes these."""
        places = {old: new for new, old in enumerate(slots)}
        captured = range(len(self._loop.consumed), len(self._loop.arguments))
        return places | {x: len(slots) + gap + n for n, x in enumerate(captured)}

    def _outputs(self, slots: list[int], made: dict[Node, Node]) -> tuple[Output, ...]:
        outputs = (self._body.outputs[k] for k in slots)
        return tuple(Output(made[x.node], x.order) for x in outputs)


def _element(array: Node, at: Expr) -> View:
    return View((), array.dtype, array, (at,), ())


def _inputs(arrays: list[Node], first: int) -> list[Node]:
    return [Input(x.shape, x.dtype, k, (ONE,)) for k, x in enumerate(arrays, first)]


def _moved(node: Node, made: dict[Node, Node], places: dict[int, int]) -> Node:
    if isinstance(node, Input):
        return replace(node, index=places[node.index])
    return replace(transform(node, made))


def _raises(node: Node) -> bool:
    """Whichever step bails out first, all that was written is put back."""
    return isinstance(node, Check) and node.function != BAIL_OUT


def _is_scalar(node: Node) -> bool:
    """A view is not, since it may stand before the check of its index."""
    return not (node.shape or isinstance(node, Input | View | Reshape | Gather))
