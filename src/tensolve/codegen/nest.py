"""A kernel's loops in their final order: interchanged, merged and tiled."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tensolve.codegen.geometry import blocks, given, least
from tensolve.index import Schedule, iterations, typical
from tensolve.kernel.blocks import Block, build
from tensolve.kernel.nodes import (
    Fold,
    Kernel,
    Nest,
    Position,
    Read,
    Running,
    Value,
    Write,
    guards_of,
    touches,
)
from tensolve.plan.costs import is_short
from tensolve.plan.memory import Memory, continues, offset
from tensolve.symbolic import (
    ZERO,
    Atom,
    Condition,
    Expr,
    Loop,
    Quotient,
    Remainder,
    product,
    rejoin,
)


@dataclass(frozen=True)
class Indexing:
    """Index expressions in terms of the loops that really run.

    ``scheduled`` gives a kernel's loop variables in terms of those. Then each of
    ``resolved`` replaces a quotient or remainder, in turn.
    """

    memory: Memory
    scheduled: Mapping[Atom, Expr] = field(default_factory=dict)
    resolved: Mapping[Atom, Expr] = field(default_factory=dict)
    _known: dict[Expr, Expr] = field(default_factory=dict, init=False)

    def of(self, value: Expr) -> Expr:
        if value not in self._known:
            found = rejoin(value.substitute(self.scheduled))
            for old, new in self.resolved.items():
                found = given(found, old, new)
            self._known[value] = found
        return self._known[value]

    def guard(self, condition: Condition) -> Condition:
        """A bound on the outermost of some merged loops becomes one on them all."""
        value = self.of(condition.value)
        for digit in (x for x in value.atoms if isinstance(x, Quotient)):
            is_merged = any(digit in x.atoms for x in self.scheduled.values())
            if condition.relation == ">=" and is_merged:
                (loop, base), rest = digit.operands, value.split(digit)[1]
                if value.slope(digit) == 1:
                    return Condition.at_least(loop + rest * base, 0)
                if value.slope(digit) == -1:
                    return Condition.below(loop, (rest + 1) * base)
        return Condition(value, condition.relation)

    def running(self, loop: Loop) -> frozenset[Loop]:
        return self.of(loop.expr).loops

    def address(self, touch: Read | Write) -> Expr:
        return self.of(offset(touch.access, self.memory.strides(touch.array)))

    def positions(self, values: Iterable[Value]) -> list[Expr]:
        """Every address, guard and index that some values evaluate."""
        found: list[Expr] = []
        for value in values:
            found += (self.guard(guard).value for guard in guards_of(value))
            if isinstance(value, Position):
                found.append(self.of(value.value))
            elif isinstance(value, Read | Write):
                found.append(self.address(value))
        return found

    def then(self, more: Mapping[Atom, Expr]) -> Indexing:
        earlier = {old: new.substitute(more) for old, new in self.scheduled.items()}
        return Indexing(self.memory, {**more, **earlier})

    def merge(self, loops: Sequence[Loop]) -> tuple[Indexing, Loop]:
        """Run nested loops as one."""
        if len(loops) == 1:
            return self, loops[0]
        merged, digits = flatten(loops)
        return self.then(digits), merged


@dataclass(frozen=True)
class Part:
    """The iterations of a kernel in one block of a band.

    Some loops are ``fixed``, and ``rows`` runs ``count`` times from ``first``.
    Some sizes may be less than they are in the ``whole`` kernel.
    """

    fixed: Mapping[Atom, Expr]
    rows: Loop
    first: Expr
    count: Expr
    whole: Mapping[Atom, Expr] = field(default_factory=dict)

    @property
    def loop(self) -> Loop:
        return Loop(f"{self.rows.name}'", self.count)

    @property
    def scheduled(self) -> dict[Atom, Expr]:
        return {**self.fixed, self.rows: self.first + self.loop.expr}


def flatten(loops: Sequence[Loop]) -> tuple[Loop, dict[Atom, Expr]]:
    """One loop over all the iterations of several, and each of those in its terms."""
    extents = [loop.extent for loop in loops]
    merged = Loop("".join(loop.name for loop in loops), product(extents))
    access = Schedule.over(extents).reshape(merged.extent).access(merged)
    return merged, dict(zip(loops, access.coordinates, strict=True))


def by_stride(loops: Iterable[Loop], positions: Sequence[Expr]) -> list[Loop]:
    """The loops that take the longest steps through memory first."""

    def step(loop: Loop) -> int:
        slopes = (position.slope(loop) or ZERO for position in positions)
        return -sum(abs(typical(slope)) for slope in slopes)

    return sorted(loops, key=step)


def contiguous_runs(
    loops: Sequence[Loop], positions: Sequence[Expr], bounds: Container[Expr] = ()
) -> list[list[Loop]]:
    """Consecutive loops that no address can tell from a single loop.

    The positions that are ``bounds`` may also follow the first loop of a run alone.
    """

    def allows(position: Expr, run: list[Loop], loop: Loop) -> bool:
        if position in bounds and not run[1:] and loop not in position.loops:
            return position.slope(run[0]) in (-1, 0, 1)
        return continues(position, run[-1], loop)

    runs: list[list[Loop]] = []
    for loop in loops:
        if runs and all(allows(x, runs[-1], loop) for x in positions):
            runs[-1].append(loop)
        else:
            runs.append([loop])
    return runs


def tiled_run(
    loops: Sequence[Loop], positions: Sequence[Expr], enough: int = 32
) -> tuple[Loop, ...]:
    """The loops of a group that the tiles cover; the others become batch loops."""
    runs = contiguous_runs(by_stride(loops, positions), positions)
    # The innermost is the one that lies densely, so it wins unless it is short.
    return tuple(max(reversed(runs), key=lambda run: min(iterations(run), enough)))


def arrange(
    kernel: Kernel,
    memory: Memory,
    vector_loops: frozenset[Loop],
    part: Part | None,
    line: int = 0,
) -> tuple[Block, Indexing]:
    """Order each nest by stride, vector loop last, and merge what is contiguous.

    Given a cache's ``line``, the nest is for a CPU: a kernel that transposes goes
    through it in blocks, and one that interleaves has an inner loop to do so.
    """
    indexing = start = Indexing(memory, part.scheduled if part else {})
    vector_loops = frozenset(x for v in vector_loops for x in start.of(v.expr).loops)
    addresses = [indexing.address(touch) for touch in touches(kernel.values)]
    positions = indexing.positions(kernel.values)
    # A loop that bounds another, or that a fold must see one by one, stays apart.
    extents = (loop.extent for nest in kernel.nests for loop in nest.loops)
    apart = [loop.expr for extent in extents for loop in extent.loops]
    positions += apart
    guards = (x for value in kernel.values for x in guards_of(value) if line)
    bounds = {start.of(x.value) for x in guards if x.relation == ">="}
    bounds -= {*addresses, *apart}
    nests: dict[Nest, list[Loop]] = {}
    vectors = set()
    for nest in kernel.nests:
        nests[nest] = []
        for _, free in itertools.groupby(
            nest.loops, key=lambda loop: [loop in pin for pin in kernel.pinned]
        ):
            left = (x for loop in free for x in start.of(loop.expr).loops)
            loops = sorted(by_stride(left, addresses), key=vector_loops.__contains__)
            for run in contiguous_runs(loops, positions, bounds):
                indexing, merged = indexing.merge(run)
                nests[nest].append(merged)
                if run[-1] in vector_loops:
                    vectors.add(merged)
    if line:
        indexing = _split_interleaved(kernel, nests, vectors, indexing)
    if line and not kernel.nests[1:] and not kernel.serial:
        nests[kernel.nest], indexing = _in_blocks(
            kernel, nests[kernel.nest], vectors, indexing, line
        )
    root = build(kernel.values, nests, indexing.running, vectors, kernel.serial)
    return root, indexing


def _split_interleaved(
    kernel: Kernel,
    nests: dict[Nest, list[Loop]],
    vectors: set[Loop],
    indexing: Indexing,
) -> Indexing:
    """A vector loop over a flattened short axis leaves that axis to an inner loop."""
    searches = (x for x in kernel.values if isinstance(x, Fold) and "arg" in x.op)
    counted = {search.nest for search in searches}
    scans = (x.loop for x in kernel.values if isinstance(x, Running))
    in_order = {*kernel.serial, *scans}
    atoms = [a for x in indexing.positions(kernel.values) for a in x.atoms]
    divisions = sorted(x for x in atoms if isinstance(x, Quotient | Remainder))
    for nest, loops in nests.items():
        if nest in counted or not loops or (loop := loops[-1]) not in vectors:
            continue
        if loop in in_order:
            continue
        for dividend, base in (division.operands for division in divisions):
            if dividend == loop.expr and is_short(base) and loop.extent % base == 0:
                high = Loop(f"{loop.name} high", loop.extent // base)
                low = Loop(f"{loop.name} low", base)
                indexing = indexing.then({loop: high.expr * base + low.expr})
                loops[-1:] = high, low
                vectors.add(high)
                break
    return indexing


def _in_blocks(
    kernel: Kernel, loops: list[Loop], vectors: set[Loop], indexing: Indexing, line: int
) -> tuple[list[Loop], Indexing]:
    """If the lanes of an access fall in separate lines, use those lines up at once."""
    if not loops or loops[-1] not in vectors:
        return loops, indexing
    for touch in touches(kernel.values):
        address, height = indexing.address(touch), line // touch.dtype.itemsize
        if abs(typical(address.slope(loops[-1]) or ZERO)) < height:
            continue
        for loop in loops[:-1]:
            if address.slope(loop) in (1, -1) and typical(loop.extent) > height:
                block = Loop(f"{loop.name} block", blocks(loop.extent, height))
                first = block.expr * height
                row = Loop(f"{loop.name} row", least(height, loop.extent - first))
                outer = [block if x == loop else x for x in loops]
                return [*outer, row], indexing.then({loop: first + row.expr})
    return loops, indexing
