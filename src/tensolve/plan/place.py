"""Placement: each kernel's vector axes and each temporary's memory order.

Both are variables of one problem for the layout engine. Costs are in cycles at
typical sizes, and nearly all of them come from how an access moves through memory
as the vector loop advances.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tensolve.graph.nodes import Node, Order
from tensolve.graph.strides import dense_strides
from tensolve.index import iterations, typical
from tensolve.kernel.nodes import (
    Apply,
    Fold,
    Kernel,
    Nest,
    Product,
    Read,
    Running,
    Tile,
    Value,
    Write,
    ordered,
    read_in_place,
    touches,
)
from tensolve.layout.engine import Effort, Problem, Variable
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band
from tensolve.plan.costs import (
    breaks,
    can_interleave,
    element_cycles,
    lane_count,
    operation_cost,
    vector_cycles,
)
from tensolve.plan.fuse import Fusion
from tensolve.plan.memory import Memory, Strides, continues, offset, separated
from tensolve.plan.reductions import ChunkedUpdate, is_sequential
from tensolve.symbolic import ZERO, Condition, Expr, Loop, product

_ACROSS_LANES = 12
"""Cycles to fold a vector's lanes into one, or to finish a loop with a mask."""

_DIVIDING = 3
"""Cycles to find one lane's element, if the vector runs across several axes."""

_LOOKING_UP = 0.05
"""Cycles to read an element where it lies, by tables of its row and its term."""

_STRIDING = 0.35
"""The same, if each term lies in another cache line."""

_TRANSPOSING = 0.3
"""Cycles for each element."""

_DEEPER = 16

_BRIEF = 24
"""A fold shorter than this along each of its axes gets a plan of its own."""

_WINDOW_AXES = 3


class Orientation(NamedTuple):
    """How a product runs.

    One factor is packed into vector panels, and the other streamed past them;
    ``swapped`` packs the left one. The vectors that copy the streamed factor, and
    those of the epilogue, may each run down the streamed factor's rows. One that
    ``is_thin`` has so few of those that it reads the panels where they lie.
    """

    swapped: bool
    copies_down: bool
    finishes_down: bool
    is_thin: bool = False


class Placement(NamedTuple):
    memory: Memory
    vector_loops: dict[Kernel, frozenset[Loop]]
    orientations: dict[Kernel, Orientation]
    jammed: frozenset[Kernel] = frozenset()
    """Those that take several rows at a time."""


def place(
    fusion: Fusion,
    bands: Sequence[Band],
    vector_bytes: int,
    assumptions: Assumptions,
    enabled: bool = True,
    allows: Callable[[Node, Order], bool] = lambda array, order: True,
    widens_tiles: bool = False,
    shuffles: bool = False,
    thin: Mapping[Kernel, bool] | None = None,
    deep: Collection[Kernel] = (),
) -> Placement:
    """With ``enabled`` off there are no costs, so all is row-major.

    A back end that ``widens_tiles`` can give each lane of a vector its own. One
    that ``shuffles`` can scan along them, and moves a short last axis whole. A
    ``thin`` product is known to be swapped, or not to be, and a ``deep`` one is split
    over its terms.
    """
    memory, kernels = fusion.memory, fusion.kernels
    placer = _Placer(
        memory,
        bands,
        vector_bytes,
        assumptions,
        enabled,
        allows,
        widens_tiles,
        shuffles,
        thin or {},
        deep,
    )
    nests = {k: placer.state_loops(k) for k in kernels if k.product is None}
    products = {k: placer.state_product(k, k.product) for k in kernels if k.product}
    solution = placer.problem.solve(effort=Effort.unlimited())
    return Placement(
        memory.placed({x: solution[order] for x, order in placer.orders.items()}),
        {
            kernel: frozenset(filter(None, (solution[each] for each in variables)))
            for kernel, variables in nests.items()
        },
        {kernel: solution[variable] for kernel, variable in products.items()},
    )


class _Placer:
    def __init__(
        self,
        memory: Memory,
        bands: Sequence[Band],
        vector_bytes: int,
        assumptions: Assumptions,
        priced: bool,
        allows: Callable[[Node, Order], bool],
        widens_tiles: bool,
        shuffles: bool,
        thin: Mapping[Kernel, bool],
        deep: Collection[Kernel],
    ) -> None:
        self.memory, self.vector_bytes = memory, vector_bytes
        self.assumptions, self.priced, self.allows = assumptions, priced, allows
        self.widens_tiles, self.shuffles = widens_tiles and priced, shuffles and priced
        self.thin, self.deep = thin, deep
        self.brief: set[Expr] = set()
        self.problem = Problem()
        self.orders: dict[Node, Variable[Order]] = {}
        self.bands = {kernel: band for band in bands for kernel in band.kernels}

    def charge(self, choice: Variable[Any], cost: Callable[[Any], float]) -> None:
        if self.priced:
            self.problem.cost([choice], cost)

    def charge_access(
        self,
        choice: Variable[Any],
        touch: Read | Write,
        cost: Callable[[Any, Strides], float],
    ) -> None:
        """A cost of a choice and of the array's strides, which may be a choice too."""
        array = touch.array
        if isinstance(array, Tile) or self.memory.fixed_order(array) is not None:
            self.charge(choice, lambda x: cost(x, self.memory.strides(array)))
            return
        owner = self.memory.owner(array)
        if owner not in self.orders:
            orders = [x for x in _orders(owner) if self.allows(owner, x)]
            self.orders[owner] = self.problem.variable("order", orders)
        if self.priced:
            self.problem.cost(
                [choice, self.orders[owner]],
                lambda x, order: cost(x, dense_strides(owner.shape, order)),
            )

    def state_loops(self, kernel: Kernel) -> list[Variable[Loop | None]]:
        """For each nest, the loop in it or around it that runs in vectors."""
        barred = {
            loop
            for loop in kernel.serial
            if not (self.shuffles and _allows_lanes(kernel, loop))
        }
        if all(isinstance(x.array, ChunkedUpdate) for x in kernel.writes):
            barred.clear()  # It stores lane by lane, and reads nothing that it writes.
        # Lanes share their inner loops, so they cannot differ in how long those run.
        extents = (loop.extent for nest in kernel.nests for loop in nest.loops)
        barred.update(loop for extent in extents for loop in extent.loops)
        if kernel in self.bands:
            barred.update(shared[kernel] for shared in self.bands[kernel].fixed)
        for value in kernel.values:
            if isinstance(value, Write) and isinstance(value.array, Tile):
                if not (self.widens_tiles and self._is_small(value.array)):
                    barred |= value.array.shared
            elif isinstance(value, Fold) and is_sequential(value.op, value.dtype):
                barred.update(value.nest.loops)
        lanes = lane_count(kernel.values, self.vector_bytes)
        members = _members(kernel)
        variables: dict[Nest, Variable[Loop | None]] = {}
        for nest in kernel.nests:
            loops = [*reversed(nest.loops), *sorted(nest.within)]
            options: list[Loop | None] = [x for x in loops if x not in barred]
            is_innermost = not any(c.within & {*nest.loops} for c in kernel.nests)
            options.insert(len(options) if is_innermost or self.priced else 0, None)
            variable = self.problem.variable("vector loop", options)
            around = [c for c in variables if nest.within & {*c.loops}]
            if around:
                self.problem.require(
                    [variables[around[-1]], variable],
                    partial(_agree, nest.within),
                    "one loop of a nest runs in vectors",
                )
            variables[nest] = variable
            self._price_nest(kernel, nest, members[nest], variable, lanes)
        return list(variables.values())

    def _price_nest(
        self,
        kernel: Kernel,
        nest: Nest,
        members: list[Value],
        choice: Variable[Loop | None],
        lanes: int,
    ) -> None:
        runs = {loop: self._run_length(kernel, nest, loop) for loop in nest.loops}

        stores = Counter(x.array for x in members if isinstance(x, Write))

        across = float(_ACROSS_LANES)
        is_window = nest.within and 0 < len(nest.loops) <= _WINDOW_AXES
        if is_window and all(self._is_brief(loop.extent) for loop in nest.loops):
            # Beside so little work, finishing each fold counts for much more.
            across *= 2 * iterations(nest.loops) / (_BRIEF / 2)

        def executions(loops: frozenset[Loop], vector: Loop | None) -> float:
            loops |= nest.within
            if vector is None or vector not in loops:
                return iterations(loops)
            length = runs.get(vector) or typical(vector.extent)
            # A masked tail counts double.
            steps = length // lanes + 2 * bool(length % lanes)
            return iterations(loops) * steps / max(length, 1)

        def arithmetic(vector: Loop | None) -> float:
            cycles = executions(frozenset(nest.loops), vector)
            for value in members:
                if isinstance(value, Apply):
                    cost = operation_cost(value.op, value.operands[0].dtype) / 2
                    cycles += executions(value.loops, vector) * cost
                elif isinstance(value, Running) and value.loop == vector:
                    cycles += executions(value.loops, vector) * lanes.bit_length()
            if nest is not kernel.nest and vector in nest.loops:
                cycles += iterations(nest.within) * across
            return cycles

        def moving(touch: Read | Write, vector: Loop | None, strides: Strides) -> float:
            if vector is None:
                return iterations(touch.loops | nest.within) * 0.6
            per_vector = vector_cycles(touch, strides, vector, lanes)
            if (
                isinstance(touch, Write)
                and touch.combine
                and offset(touch.access, strides).slope(vector) is None
            ):
                per_vector = 1.5 * lanes
            slope = offset(touch.access, strides).slope(vector) or ZERO
            if self.shuffles and can_interleave(touch, slope):
                step = abs(slope.constant_term)
                if isinstance(touch, Read) or stores[touch.array] == step:
                    per_vector = min(per_vector, step)
            return executions(touch.loops, vector) * per_vector

        self.charge(choice, arithmetic)
        for touch in touches(members):
            self.charge_access(choice, touch, partial(moving, touch))

    def _is_small(self, tile: Tile) -> bool:
        """Whether there is room for one in each lane."""
        size = product(tile.shape)
        return self._is_brief(size) if size.constant is None else size.constant < _BRIEF

    def _is_brief(self, extent: Expr) -> bool:
        is_open = self.priced and extent.constant is None and not extent.loops
        if is_open and self.assumptions.prefers(Condition.below(extent, _BRIEF)):
            self.brief.add(extent)
        return extent in self.brief

    def _run_length(self, kernel: Kernel, nest: Nest, loop: Loop) -> int:
        """A short loop is as long as what it merges with, if all is contiguous."""
        length = typical(loop.extent)
        if loop.extent in self.brief:
            return _BRIEF // 2 - 1
        if loop.extent.constant is None:
            return length - length % 64 or length
        for outer in nest.loops:
            if any((outer in pin) != (loop in pin) for pin in kernel.pinned):
                continue
            offsets = (
                offset(touch.access, self.memory.strides(touch.array))
                for touch in kernel.accesses
            )
            if outer != loop and all(continues(x, outer, loop) for x in offsets):
                return length * typical(outer.extent)
        return length

    def state_product(self, kernel: Kernel, node: Product) -> Variable[Orientation]:
        options = [Orientation(*x) for x in itertools.product((False, True), repeat=3)]
        if (swapped := self.thin.get(kernel)) is not None:
            options = [
                x._replace(is_thin=True) for x in options if x.swapped == swapped
            ]
        choice = self.problem.variable("product", options)
        lanes = self.vector_bytes // node.dtype.itemsize
        if kernel in self.bands:
            rows, columns = iterations(node.rows), iterations(node.columns)
            swapped = self.bands[kernel].swaps(kernel)
            reason = "a band streams its rows"
            self.problem.require([choice], lambda how: how.swapped == swapped, reason)
        else:
            rows, columns = self._proportions(node)
        # Proportions weigh a product's own choices, and not it against other kernels.
        batch = iterations(kernel.nest.loops) / max(rows * columns, 1)
        depth, copying = iterations(node.depth), 0.25
        if kernel in self.deep:
            # Few columns share each copied strip, and the result is next to nothing.
            depth, batch, copying = depth * _DEEPER, batch / _DEEPER, 0.5

        def multiplying(how: Orientation) -> float:
            tall, wide = (columns, rows) if how.swapped else (rows, columns)
            # Whole numbers of vectors matter only to an extent that is really small.
            vectors = math.ceil(wide / lanes) if wide < 64 else wide / lanes
            turned = tall * wide * _TRANSPOSING * how.finishes_down
            copied = (wide / 4 + tall * how.copies_down * copying) * depth
            return batch * (tall * depth * vectors / 2 + copied + turned)

        def factor(
            touch: Read, is_left: bool, how: Orientation, strides: Strides
        ) -> float:
            own, count = (node.rows, rows) if is_left else (node.columns, columns)
            along = own if how.swapped == is_left or how.copies_down else node.depth
            cycles = element_cycles(touch, strides, along, (own, node.depth), lanes)
            if how.swapped == is_left:
                groups = own, node.depth
                across = element_cycles(touch, strides, node.depth, groups, lanes)
                cycles = min(cycles, across + _TRANSPOSING)
            elif along is node.depth:
                position = offset(touch.access, strides)
                terms = sorted(along, key=lambda x: -typical(position.slope(x) or ZERO))
                gaps = breaks(position, terms) or position.slope(terms[0]) is None
                is_whole = touch in map(read_in_place, (node.left, node.right))
                if is_whole and separated(position, along):
                    cycles = _LOOKING_UP if gaps else min(cycles, _STRIDING)
                else:
                    cycles += _DIVIDING * gaps
            return batch * count * depth * cycles

        def epilogue(touch: Read | Write, how: Orientation, strides: Strides) -> float:
            along = node.rows if how.swapped != how.finishes_down else node.columns
            groups = (node.rows, node.columns)
            cycles = element_cycles(touch, strides, along, groups, lanes)
            return batch * rows * columns * cycles

        self.charge(choice, multiplying)
        for is_left, side in ((True, node.left), (False, node.right)):
            for touch in touches(ordered([side])):
                assert isinstance(touch, Read)
                self.charge_access(choice, touch, partial(factor, touch, is_left))
        for touch in touches(kernel.values):
            self.charge_access(choice, touch, partial(epilogue, touch))
        return choice

    def _proportions(self, node: Product) -> tuple[int, int]:
        """Typical rows and columns. If they look alike, the present call decides."""
        rows, columns = iterations(node.rows), iterations(node.columns)
        if not self.priced or not rows / 8 < columns < rows * 8:
            return rows, columns
        height = product(loop.extent for loop in node.rows)
        width = product(loop.extent for loop in node.columns)
        if self.assumptions.prefers(Condition.at_least(width, 3 * height + 32)):
            return rows, columns * 16
        return (rows * 8 if height.constant is None else rows), columns


def _allows_lanes(kernel: Kernel, loop: Loop) -> bool:
    """Whether the steps of a serial loop can be taken a vector at a time.

    Those of a scatter can if each has elements of its own, as along a row.
    """
    if scans := [x for x in kernel.values if isinstance(x, Running)]:
        return all(scan.is_associative for scan in scans)
    slopes = (
        [x.slope(loop) for x in write.access.coordinates] for write in kernel.writes
    )
    return all(None not in each and any(x in (1, -1) for x in each) for each in slopes)


def _orders(array: Node) -> list[Order]:
    """Row-major first. Past four axes, only those that matter to a vector loop."""
    axes = tuple(range(len(array.shape)))
    if len(axes) <= 4:
        return list(itertools.permutations(axes))
    lasts = [(*axes[:axis], *axes[axis + 1 :], axis) for axis in reversed(axes)]
    return [*lasts, axes[::-1]]


def _members(kernel: Kernel) -> dict[Nest, list[Value]]:
    """The values that each nest evaluates."""
    members: dict[Nest, list[Value]] = defaultdict(list)
    for value in kernel.values:
        inside = (c for c in reversed(kernel.nests) if value.loops & {*c.loops})
        members[next(inside, kernel.nest)].append(value)
    return members


def _agree(within: frozenset[Loop], outer: Loop | None, inner: Loop | None) -> bool:
    return outer == inner or (outer not in within and inner not in within)
