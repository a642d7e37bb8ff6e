"""Rows of a sweep run side by side, each a few steps behind the one above.

A recurrence along a row waits for its last result at every step. With several rows
in one body the processor has other work meanwhile. Each element is computed from the
same values as before, so the results are the same to the bit.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from tensolve.graph.effects import homes, is_pure, reads
from tensolve.graph.nodes import (
    BAIL_OUT,
    BindSize,
    Call,
    Check,
    Control,
    Graph,
    Input,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Size,
    View,
)
from tensolve.graph.traverse import copied, operands, symbols, transform
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.control.small import runs_directly
from tensolve.plan.costs import operation_cost
from tensolve.plan.kinds import Abreast, Across, Along, Auxiliary, Piece, Skewed
from tensolve.plan.loops.building import Body, Header, inline, updates_in_place
from tensolve.plan.loops.fission import split_nest
from tensolve.plan.loops.touches import Touches
from tensolve.plan.loops.verdicts import meetings
from tensolve.symbolic import (
    ZERO,
    Condition,
    Expr,
    as_expr,
    is_nonnegative,
    minimum,
)

ROWS = 6
SHORTEST_ROW = 48
FEWEST_ROWS = 2 * ROWS

_ROWS_SUMMED = 4 * ROWS
_MOST_NODES = 80
"""A longer step has enough independent work of its own."""
_MOST_SHARED_COST = 8
"""Of what a row computes before its loop, and each of its steps will repeat."""
_LONGEST_LAG = 4
_SLACK = 2
"""More lag, so that no row waits for a store that the last has just made."""


def skew(outer: Repeat, assumptions: Assumptions) -> Repeat | None:
    if not runs_directly(outer):
        return None
    if not updates_in_place(outer):
        return _beside_summary(outer, assumptions)
    if (inner := _only_inner(outer)) is None:
        return None
    step = _one_step(outer, inner)
    if len(step.nodes) > _MOST_NODES or not all(map(_may_move, step.nodes)):
        return None
    pairs = list(meetings(Touches(outer), [outer, inner], assumptions))
    # Integers take too short a time for their latency to matter.
    inexact = (x for touch, _, x in pairs if touch.node.dtype.kind in "fc")
    if not any(x.distance in ((0, 1), (0, -1)) for x in inexact):
        return None
    lag = _lag([meeting.solved for *_, meeting in pairs])
    if lag is None or _is_brief(outer, inner, assumptions):
        return None
    return _Schedule(outer, inner, step, lag).loop()


def _is_brief(outer: Repeat, inner: Repeat, assumptions: Assumptions) -> bool:
    """The processor overlaps short rows by itself."""
    limits = (inner.count, SHORTEST_ROW), (outer.count, FEWEST_ROWS)
    return any(n is None or assumptions.holds(Condition.below(n, k)) for n, k in limits)


def _beside_summary(outer: Repeat, assumptions: Assumptions) -> Repeat | None:
    """For a sweep that also keeps a residual, or the best so far."""
    (body,) = outer.bodies
    controls = [x for x in body.nodes if isinstance(x, Control)]
    inner = controls[0] if len(controls) == 1 else None
    if type(outer) is not Repeat or type(inner) is not Repeat:
        return None
    if any(x.count is None or x.is_conditional for x in (outer, inner)):
        return None
    if not (_only_hands_on(outer, inner) and any(x is not None for x in homes(inner))):
        return None
    flat = replace(outer, bodies=(_one_step(outer, inner),))
    made = split_nest(flat, inner, _ROWS_SUMMED, partial(skew, assumptions=assumptions))
    return None if made is None or _is_brief(outer, inner, assumptions) else made


def _only_hands_on(outer: Repeat, inner: Repeat) -> bool:
    """Whether the nest is all the inner steps in a row, with nothing between them."""
    (body,), slots = outer.bodies, range(len(outer.consumed))
    sources: dict[object, Node] = {}
    """The input or the result whose value a node or a symbol has."""
    for node in (x for x in body.nodes if x is not inner):
        given = node.value if isinstance(node, BindSize) else copied(node)
        original = node.value.atom if isinstance(node, Size) else given
        is_value = is_pure(node) and (isinstance(node, Input) or not node.shape)
        if isinstance(node, Result) or (
            isinstance(node, Input) and node.index in slots
        ):
            sources[node] = node
        elif original in sources and not node.shape:
            sources[node.symbol if isinstance(node, BindSize) else node] = sources[
                original
            ]
        elif not is_value or sources.keys() & {*operands(node), *symbols(node)}:
            return False
    starts = [x.index for x in map(sources.get, inner.consumed) if isinstance(x, Input)]
    ends = (sources.get(x.node) for x in body.outputs)
    assert inner.count is not None
    return (
        len(starts) == len(inner.consumed) == len(slots)
        and [starts[x.index] for x in ends if isinstance(x, Result)] == list(slots)
        and not sources.keys() & {*inner.captured, *symbols(inner)}
        and outer.counter not in inner.count.atoms
    )


def _only_inner(outer: Repeat) -> Repeat | None:
    """Its inner loop, if all else is cheap and reads nothing that the nest writes."""
    (body,), slots = outer.bodies, len(outer.consumed)
    loops = [x for x in body.nodes if isinstance(x, Repeat)]
    if len(loops) != 1 or not all(map(updates_in_place, (outer, *loops))):
        return None
    (inner,) = loops
    owned: set[Node] = {
        x for x in body.nodes if isinstance(x, Input) and x.index < slots
    }
    owned.update(x for x in body.nodes if isinstance(x, Result))
    shared = [
        x for x in body.nodes if x is not inner and not isinstance(x, Input | Result)
    ]
    if not all(map(is_pure, shared)) or not owned.issuperset(inner.consumed):
        return None
    if any(
        x.shape or reads(operands(x)) & owned for x in shared if not isinstance(x, View)
    ):
        return None
    maps = (x for x in shared if isinstance(x, Map))
    cost = sum(operation_cost(x.op, x.operands[0].dtype) for x in maps)
    return inner if cost <= _MOST_SHARED_COST else None


def _one_step(outer: Repeat, inner: Repeat) -> Graph:
    """The outer body, with one step of the inner loop in that loop's place."""
    (body,), made = outer.bodies, dict[Node, Node]()
    nodes: list[Node] = []
    for node in body.nodes:
        if node is inner:
            arguments = [made[x] for x in inner.arguments]
            results = inline(inner.bodies[0], arguments, {}, nodes, {})
        elif isinstance(node, Result):
            made[node] = results[node.index]
        else:
            nodes.append(made.setdefault(node, transform(node, made)))
    return Graph(
        tuple(nodes), tuple(Output(made[x.node], x.order) for x in body.outputs)
    )


def _may_move(node: Node) -> bool:
    """Whichever step bails out first, all that was written is put back."""
    if isinstance(node, Check):
        return node.function == BAIL_OUT
    return not isinstance(node, Call | Control)


def _lag(gaps: list[tuple[Expr, ...]]) -> int | None:
    """How far a row must stay behind the last, if any short lag will do."""
    behind = []
    for down, along in gaps:
        if down.constant is None:
            return None
        if down != 0:
            sign = 1 if down.constant > 0 else -1
            behind.append((sign * down, sign * along))
    for lag in range(_LONGEST_LAG + 1):
        if all(is_nonnegative(along + lag * down) for down, along in behind):
            return lag + _SLACK if behind else 0
    return None


class _Schedule(NamedTuple):
    """Row ``r`` of a block takes its step ``j`` at the time ``j + lag * r``.

    While all rows have a step to take, they take them in turn. The steps before that,
    and those after it, are taken in their written order.
    """

    outer: Repeat
    inner: Repeat
    step: Graph
    lag: int

    def loop(self) -> Repeat:
        blocks = (self._rows + ROWS - 1) // ROWS
        own = Skewed if self.lag else Abreast
        kind = Across if isinstance(self.outer, Across) else own
        return Body(self.outer).loop(
            Header(kind, blocks, self.outer.location), self._block
        )

    @property
    def _rows(self) -> Expr:
        assert self.outer.count is not None
        return self.outer.count

    def _piece(self, steps: Expr) -> Header:
        kind = Along if isinstance(self.inner, Along) else Piece
        return Header(kind, steps, self.inner.location)

    def _length(self, row: Expr) -> Expr:
        assert self.inner.count is not None
        return self.inner.count.substitute({self.outer.counter: row})

    def _lead(self, place: Expr | int) -> Expr:
        """The steps that a row takes before the last one of its block begins."""
        return as_expr(self.lag * (ROWS - 1 - place))

    def _block(self, body: Body, block: Expr) -> None:
        top = ROWS * block
        height = body.bind(minimum(self._rows - top, ROWS))
        room = (self._length(top + r) - self._lead(r) for r in range(ROWS))
        together = body.bind(reduce(minimum, room)) * (height // ROWS)

        def before(body: Body, place: Expr) -> None:
            steps = minimum(self._lead(place), self._length(top + place))
            self._part_of_row(body, top + place, ZERO, steps)

        def in_turn(body: Body, time: Expr) -> None:
            for place in range(ROWS):
                self._take(body, top + place, time + self._lead(place))

        def after(body: Body, place: Expr) -> None:
            taken = self._lead(place) + together
            self._part_of_row(
                body, top + place, taken, self._length(top + place) - taken
            )

        rows = Header(Auxiliary, height, self.outer.location)
        if self.lag:
            body.repeat(rows, before)
        body.repeat(self._piece(together), in_turn)
        body.repeat(rows, after)

    def _part_of_row(self, body: Body, row: Expr, first: Expr, steps: Expr) -> None:
        def fill(body: Body, column: Expr) -> None:
            self._take(body, row, first + column)

        body.repeat(self._piece(steps), fill)

    def _take(self, body: Body, row: Expr, column: Expr) -> None:
        body.run(self.step, {self.outer.counter: row, self.inner.counter: column})
