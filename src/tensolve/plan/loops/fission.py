"""A loop that sums up independent work becomes one loop for each of the two.

For a block of steps at a time, the first loop does the work and stores what the
carried variables need of it. The second updates them in the written order, so even a
sum of floats keeps its bits. Arrays in which steps meet may count as carried too.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tensolve.graph.effects import homes
from tensolve.graph.nodes import (
    BAIL_OUT,
    BindSize,
    Blank,
    Call,
    Check,
    Constant,
    Graph,
    HostOp,
    Input,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Shape,
    Update,
    View,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import substitute, transform, walk
from tensolve.plan.control.small import is_small
from tensolve.plan.costs import operation_cost
from tensolve.plan.kinds import Auxiliary
from tensolve.plan.loops.building import Body, Header
from tensolve.plan.loops.slicing import (
    Slice,
    form_of,
    restored,
    to_store,
    with_branches_parted,
)
from tensolve.symbolic import (
    ONE,
    ZERO,
    Atom,
    Expr,
    Symbol,
    as_expr,
    maximum,
    minimum,
    product,
)

BLOCK = 1 << 14
"""In steps. Their values stay in cache, and are enough to share among threads."""

_PADDING = 24
"""Keeps the components of a stored vector in different sets of the cache."""

_LEAST_COST, _PASSING_COST = 12, 3
"""In simple operations: of work with no inner loop, and more for each stored number."""

_Writer = Callable[[list[Node], Shape], Graph]


def splits(loop: Repeat, is_seen: bool) -> Iterator[Repeat]:
    """Loops over blocks, of which only the first inner loop is not ``Auxiliary``.

    The loop runs directly, and ``is_seen`` if it may write the caller's arrays. Whether
    the work is independent is left to the caller.
    """
    if type(loop) is not Repeat or loop.count is None or loop.is_conditional:
        return
    every = list(range(len(loop.consumed)))
    moved = [k for k, home in enumerate(homes(loop)) if home is None]
    blocks = Header(Auxiliary, (loop.count - 1) // BLOCK + 1, loop.location)
    for carried in (moved, every) if 0 < len(moved) < len(every) else (every,):
        parts = _Parts(loop, carried)
        if parts.gains() and parts.can_part(is_seen and carried != moved):
            yield Body(loop).loop(blocks, parts.fill)


def split_nest(
    outer: Repeat, inner: Repeat, rows: int, reorder: Callable[[Repeat], Repeat | None]
) -> Repeat | None:
    """By blocks of so many ``rows``, if the work can then be reordered.

    The outer loop's body is one step of the inner loop, whose length never changes.
    """
    assert outer.count is not None
    moved = [k for k, home in enumerate(homes(outer)) if home is None]
    parts = _Parts(outer, moved, inner, rows)
    if not parts.can_part(is_seen=False):
        return None
    header = Header(Auxiliary, (outer.count - 1) // rows + 1, outer.location)
    blocks = Body(outer).loop(header, parts.fill)
    (body,) = blocks.bodies
    work = next(x for x in body.nodes if type(x) is Repeat)
    if (reordered := reorder(work)) is None:
        return None
    return replace(blocks, bodies=(substitute(body, {work: reordered}),))


class _Parts:
    """The slots that are ``carried`` go to the second loop, and others to the first."""

    def __init__(
        self,
        loop: Repeat,
        carried: list[int],
        inner: Repeat | None = None,
        steps: int = 0,
    ) -> None:
        self._loop, self._carried = loop, carried
        self._inner, self._steps = inner, steps or BLOCK
        self._written = [k for k in range(len(loop.consumed)) if k not in carried]
        self._body = with_branches_parted(loop.bodies[0], carried)
        outputs = [self._body.outputs[k].node for k in carried]
        self._slice = Slice(self._body, carried, outputs, hidden=self._written)
        self._passed = self._slice.passed
        self._work, self._later = (
            list(walk(Graph(tuple(x), ())))
            for x in (self._slice.work, self._slice.later)
        )

    def gains(self) -> bool:
        if any(isinstance(x, Repeat) for x in self._work):
            return True
        cost = sum(
            _size(x) * operation_cost(x.op, x.operands[0].dtype)
            for x in self._work
            if isinstance(x, Map)
        )
        return cost >= _LEAST_COST + _PASSING_COST * sum(map(_size, self._passed))

    def can_part(self, is_seen: bool) -> bool:
        loop, outputs, later = self._loop, self._body.outputs, self._later
        if any(isinstance(x, Repeat | Call) or _raises(x) for x in later):
            return False
        # An error would lose the warnings and the writes of the block's earlier steps.
        warns = any(x.site is not None and not isinstance(x, HostOp) for x in later)
        if (warns or is_seen) and any(map(_raises, self._work)):
            return False
        moved = [k for k, home in enumerate(homes(loop)) if home is None]
        return (
            set(moved).isdisjoint(loop.by_reference)
            and all(is_small(outputs[k].node.shape) for k in moved)
            and all(is_small(loop.consumed[k].shape) for k in moved)
            and all(outputs[k].node not in self._slice.later for k in self._written)
            and self._slice.can_pass()
        )

    def fill(self, block: Body, number: Expr) -> None:
        loop, inner, first = self._loop, self._inner, self._steps * number
        assert loop.count is not None
        steps = minimum(loop.count - first, self._steps)
        room: tuple[Expr, ...] = (as_expr(BLOCK + _PADDING),)
        if inner is not None and inner.count is not None:
            room = as_expr(self._steps), maximum(inner.count, 0)
        stores: list[Node] = []
        for node in self._passed:
            shape, dtype = form_of(node)
            shape += room
            zeros = Constant(shape, dtype, bytes(dtype.itemsize))
            stores.append(Blank(shape, dtype, zeros))
            block.nodes += zeros, stores[-1]
        captured = block.arrays[len(loop.consumed) :]

        def append(
            kind: type[Repeat], write: _Writer, consumed: list[Node], more: list[Node]
        ) -> list[Node]:
            counter = Symbol(f"{loop.counter.name}_{kind.__name__.lower()}")
            body = write(
                stores, (counter.expr, *[x.counter.expr for x in (inner,) if x])
            )
            body = substitute(body, {}, {loop.counter: first + counter.expr})
            parts = tuple(consumed), (*captured, *more), (body,), (), counter, steps
            made = kind((), loop.dtype, *parts, False, location=loop.location)
            if inner is not None:
                row = replace(
                    made,
                    counter=inner.counter,
                    count=inner.count,
                    location=inner.location,
                )
                header = Header(kind, steps, loop.location, counter)
                made = Body(made).loop(header, lambda rows, _: rows.append(row))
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

    def _working(self, stores: list[Node], step: Shape) -> Graph:
        owned, places = len(self._written), self._places(self._written, len(stores))
        arrays = _inputs(stores, owned)
        nodes, made = list(arrays), dict[Node, Node]()
        for node in self._slice.work:
            nodes.append(made.setdefault(node, _moved(node, made, places)))
            if node in self._passed:
                at, value = self._passed.index(node), to_store(made[node], nodes)
                target = _element(arrays[at], step)
                arrays[at] = Update(arrays[at].shape, value.dtype, target, value)
                nodes += target, arrays[at]
        outputs = self._outputs(self._written, made)
        stored = (Output(x, tuple(range(len(x.shape)))) for x in arrays)
        return Graph(tuple(nodes), (*outputs, *stored))

    def _summing(self, stores: list[Node], step: Shape) -> Graph:
        places = self._places(self._carried, 0)
        arrays = _inputs(stores, len(places))
        nodes, made = list(arrays), dict[Node, Node]()
        names: dict[Atom, Expr] = {}
        for node in self._slice.summary:
            if node not in self._passed:
                new = transform(_moved(node, made, places), {}, names)
            else:
                nodes.append(
                    element := _element(arrays[self._passed.index(node)], step)
                )
                if isinstance(new := restored(node, element), BindSize):
                    symbol = Symbol(f"{new.symbol.name}_stored", new.symbol.low)
                    names[new.symbol] = symbol.expr
                    new = replace(new, symbol=symbol)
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


def _element(array: Node, at: Shape) -> View:
    shape = array.shape[: -len(at)]
    moves = tuple(((axis, ONE),) for axis in range(len(shape)))
    return View(shape, array.dtype, array, (*[ZERO] * len(shape), *at), moves)


def _inputs(arrays: list[Node], first: int) -> list[Node]:
    return [
        Input(x.shape, x.dtype, k, dense_strides(x.shape))
        for k, x in enumerate(arrays, first)
    ]


def _moved(node: Node, made: dict[Node, Node], places: dict[int, int]) -> Node:
    if isinstance(node, Input):
        return replace(node, index=places[node.index])
    return replace(transform(node, made))


def _raises(node: Node) -> bool:
    """Whichever step bails out first, all that was written is put back."""
    return isinstance(node, Check) and node.function != BAIL_OUT


def _size(node: Node) -> int:
    return product(node.shape).constant or 0
