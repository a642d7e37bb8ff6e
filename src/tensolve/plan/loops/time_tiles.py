"""Several steps of a stencil in one pass over memory.

The statements of some steps run on one block of rows, and then on the next. Each lags
behind the one before it by the most rows that any reaches, so it finds all that it
reads just as the loop would have left it, and every element gets the same bits.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from tensolve.graph.effects import is_pure, owners
from tensolve.graph.nodes import (
    Contract,
    Gather,
    HostOp,
    Input,
    Node,
    Reduce,
    Repeat,
    Scan,
    Update,
    View,
)
from tensolve.graph.safe_points import unstoppable
from tensolve.graph.traverse import operands, prune, uncopied
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.costs import BEYOND_CACHE
from tensolve.plan.kinds import Auxiliary, Blocks, Indivisible, Tiled
from tensolve.plan.loops.building import Body, Header, updates_in_place
from tensolve.plan.loops.rows import BLOCK_BYTES, Rows, Uneven
from tensolve.plan.loops.stopping import between_blocks
from tensolve.plan.memory import bytes_of, input_order
from tensolve.symbolic import (
    ONE,
    ZERO,
    Condition,
    Expr,
    as_expr,
    maximum,
    minimum,
    product,
    total,
)

_MOST_REACH = 8
_LONGEST_ROUND = 3
_FEWEST_STEPS, _MOST_STEPS = 3, 16
_TRAIL_BYTES = 8 << 20
"""The rows between the first statement of a pass and its last stay in a cache too."""


def in_time_tiles(original: Repeat, assumptions: Assumptions) -> Repeat | None:
    """What stands for the loop, if it is a stencil on large arrays."""
    loop = unstoppable(original)
    (body,) = loop.bodies
    if loop.is_conditional or loop.count is None:
        return None
    if not updates_in_place(loop):
        return _in_rounds(original, maximum(loop.count, 0), assumptions)
    if not all(map(_may_be_cut, body.nodes)) or not loop.consumed:
        return None
    fields = [x for x in body.nodes if isinstance(x, Input) and len(x.shape) > 1]
    is_large = Condition.at_least(total(map(bytes_of, fields)), BEYOND_CACHE)
    if not fields or any(input_order(x)[0] for x in fields):
        return None
    try:
        tiles = _Tiles(
            loop, total(product(x.shape[1:]) * x.dtype.itemsize for x in fields)
        )
    except Uneven:
        return None
    gains = (Condition.at_least(x, _FEWEST_STEPS) for x in (tiles.steps, loop.count))
    if not (assumptions.holds(is_large) and all(map(assumptions.holds, gains))):
        return None
    return between_blocks(tiles.passes(loop.count), original)


def _in_rounds(
    original: Repeat, count: Expr, assumptions: Assumptions
) -> Repeat | None:
    """For steps that swap their arrays, of which a few put each back in its slot."""
    loop = unstoppable(original)
    (step,), where = loop.bodies, loop.location
    if any(isinstance(x, HostOp) for x in step.nodes) or not (period := _period(loop)):
        return None

    def one_round(body: Body, number: Expr) -> None:
        before = list(body.arrays)
        for k in range(period):
            body.run(step, {loop.counter: period * number + k})
        body.arrays = [
            x if x.shape else y for x, y in zip(body.arrays, before, strict=True)
        ]

    def one_more(body: Body, k: Expr) -> None:
        body.run(step, {loop.counter: count - count % period + k})

    outer = Body(loop)
    rounds = outer.loop(Header(Repeat, count // period, where), one_round)
    rounds = replace(rounds, bodies=(prune(rounds.bodies[0]),))
    if (tiled := in_time_tiles(rounds, assumptions)) is None:
        return None

    def all_steps(body: Body, _: Expr) -> None:
        body.append(between_blocks(tiled, original))
        body.repeat(Header(Auxiliary, count % period, where), one_more)

    return outer.loop(Header(Auxiliary, ONE, where), all_steps)


def _period(loop: Repeat) -> int | None:
    """The steps after which all its arrays are back, if they only change places."""
    (body,), slots = loop.bodies, list(range(len(loop.consumed)))
    # The numbers that say which argument each array is are copied along with them.
    results, owner = (x.node for x in body.outputs), owners(body)
    roots = [owner.get(x, x) if x.shape else uncopied(x) for x in results]
    sources = [x.index for x in roots if isinstance(x, Input)]
    if sorted(sources) != slots or [x.shape for x in roots] != [
        x.shape for x in loop.consumed
    ]:
        return None
    places = sources
    for period in range(2, _LONGEST_ROUND + 1):
        if (places := [places[k] for k in sources]) == slots:
            return period
    return None


def _may_be_cut(node: Node) -> bool:
    if isinstance(node, Update):
        target = node.target
        is_window = isinstance(target, View) and target.operand is node.base
        return (
            (is_window or target is node.base)
            and not node.combine
            and len(node.shape) > 1
        )
    return is_pure(node) and not isinstance(node, Reduce | Scan | Contract | Gather)


def _rows_written(update: Update) -> tuple[Expr, Expr | None]:
    """The first, and how many. None is for a single row, which has no axis for them."""
    target = update.target
    if not isinstance(target, View):
        return ZERO, target.shape[0]
    is_row = all(axis for moves in target.moves for axis, _ in moves)
    return target.starts[0], None if is_row else target.shape[0]


class _Tiles:
    def __init__(self, loop: Repeat, row_bytes: Expr) -> None:
        (body,) = loop.bodies
        self._loop, self._owners = loop, owners(body)
        self._updates = [x for x in body.nodes if isinstance(x, Update)]
        for node in body.nodes:
            rows = node.starts[:1] if isinstance(node, View) and node.shape else ()
            # A window that moves meets new memory in each step anyway.
            target = node.target if isinstance(node, Update) else None
            rows = target.starts if isinstance(target, View) else rows
            if any(loop.counter in x.atoms for x in (*node.shape, *rows)):
                raise Uneven
        self._reach = self._find_reach()
        self._lag = self._reach * len(self._updates)
        """The rows by which each step follows the one before."""
        row_bytes = maximum(row_bytes, 1)
        self._rows = maximum(as_expr(BLOCK_BYTES) // row_bytes, 4)
        self.steps = minimum(
            as_expr(_TRAIL_BYTES) // (row_bytes * max(self._lag, 1)), _MOST_STEPS
        )

    def _slot(self, node: Node) -> int | None:
        owner = self._owners.get(node, node)
        return owner.index if isinstance(owner, Input) else None

    def _find_reach(self) -> int:
        """Also that statements read arrays only as they are by then, and row by row."""
        reach, replaced = 0, set[Node]()
        spans: dict[Node, list[tuple[Expr, Expr]]] = {}
        for update in self._updates:
            first, count = _rows_written(update)
            for array, row in self._reads(update, spans):
                slot = self._slot(array)
                assert slot is not None
                if slot >= len(self._loop.consumed):
                    continue
                gap = None if row is None else (row - first).constant
                if gap is None or abs(gap) > _MOST_REACH or array in replaced:
                    raise Uneven
                # Its own earlier block would have overwritten such a row.
                if gap and array is update.base and count is not None:
                    raise Uneven
                reach = max(reach, abs(gap))
            replaced.add(update.base)
        # A row that no statement reads would no longer give its warnings.
        for node, taken in spans.items():
            starts, stops = zip(*taken, strict=True)
            if not (isinstance(node, View) or (0 in starts and node.shape[0] in stops)):
                raise Uneven
        return reach

    def _reads(
        self, update: Update, spans: dict[Node, list[tuple[Expr, Expr]]]
    ) -> Iterator[tuple[Node, Expr | None]]:
        """Each array, and the row that the statement's first row needs of it."""
        if (count := _rows_written(update)[1]) is not None:
            rows = Rows([], lambda x: None if self._slot(x) is None else x, ZERO, count)
            rows.block(update.target)
            rows.block(update.value)
            for node, offsets in rows.spans.items():
                spans.setdefault(node, []).extend((x, x + count) for x in offsets)
            yield from rows.reads
            return
        pending, seen = [update.value], set[Node]()
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if self._slot(node) is not None:
                yield node, None
            elif isinstance(node, View) and self._slot(node.operand) is not None:
                is_row = node.starts and all(
                    a for moves in node.moves for a, _ in moves
                )
                yield node.operand, node.starts[0] if is_row else None
            else:
                pending += operands(node)

    def passes(self, count: Expr) -> Repeat:
        where, most = self._loop.location, maximum(self.steps, 1)
        written = map(_rows_written, self._updates)
        end = reduce(
            maximum, (first + (ONE if n is None else n) for first, n in written)
        )
        blocks = (end + most * self._lag) // self._rows + 1

        def one_pass(body: Body, number: Expr) -> None:
            before, rows = body.bind(number * most), body.bind(self._rows)
            steps = Header(Tiled, body.bind(minimum(most, count - before)), where)

            def one_block(body: Body, block: Expr) -> None:
                body.repeat(steps, partial(self._step, before, block * rows, rows))

            body.repeat(Header(Indivisible, blocks, where), one_block)

        passes = Header(Blocks, (count - 1) // most + 1, where)
        return Body(self._loop).loop(passes, one_pass)

    def _step(
        self, before: Expr, front: Expr, rows: Expr, body: Body, step: Expr
    ) -> None:
        for number, update in enumerate(self._updates):
            first, count = _rows_written(update)
            start = front - step * self._lag - number * self._reach - first
            extent = ONE if count is None else count
            low = body.bind(minimum(start, extent))
            length = body.bind(minimum(start + rows, extent) - low)
            write = partial(self._statement, update, before + step, low, length)
            if count is None:
                body.repeat(Header(Blocks, length, update.location), write)
            else:
                write(body, None)

    def _statement(
        self,
        update: Update,
        time: Expr,
        low: Expr,
        length: Expr,
        body: Body,
        counter: Expr | None,
    ) -> None:
        """With a ``counter``, it is of a single row, in a loop of one step or none."""

        def given(node: Node) -> Node | None:
            return None if (slot := self._slot(node)) is None else body.arrays[slot]

        rows = Rows(body.nodes, given, low, length, {self._loop.counter: time})
        copy = rows.block if counter is None else rows.whole
        new = replace(update, target=copy(update.target), value=copy(update.value))
        body.nodes.append(new)
        body.arrays[self._slot(update) or 0] = new
