"""Kernels that agree on their leading loops share an outer loop over blocks of rows.

What passes between them then shrinks to a block, which each thread keeps in its
cache: attention never holds its scores, nor a stencil a copy of its array.
As in a polyhedral schedule tree, a band is those outer loops with what they enclose.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensolve.graph.nodes import BindSize, HostOp, Node, Update
from tensolve.index import Access, typical
from tensolve.kernel.nodes import Kernel, Read, Tile, Write, ordered, touches
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.costs import SPARE_PACKED_BYTES
from tensolve.plan.fuse import Fusion
from tensolve.plan.inplace import Snapshot
from tensolve.plan.interrupts import is_long
from tensolve.plan.memory import arrays_given
from tensolve.symbolic import ZERO, Condition, Expr, Loop, Symbol, product, total

_MOST_KERNELS = 12
WIDEST_HALO = 16
_FEWEST_ROWS = 24
_FEWEST_ROWS_IN_ALL = 192

SharedLoop = dict[Kernel, Loop]
"""One shared loop, as each kernel calls it."""


@dataclass(eq=False, repr=False)
class BindKeys(BindSize):
    """Names the length of attention's key axis. Each query needs only its ``reach``."""

    reach: Node


class Reach(NamedTuple):
    """A block may lower the size ``keys`` to the greatest element at its rows' places.

    The ``place`` is in the loops of the band's first kernel.
    """

    keys: Symbol
    whole: Expr
    array: Node
    place: Access


@dataclass(eq=False)
class Band:
    """Consecutive kernels run one iteration of ``fixed`` and some ``rows`` at a time.

    ``tiles`` are the arrays that then exist only in blocks. A band with a ``halo``
    is an update in place, whose rows need old values from that many rows away.
    """

    kernels: tuple[Kernel, ...]
    fixed: tuple[SharedLoop, ...]
    rows: SharedLoop
    tiles: tuple[Node, ...]
    halo: int | None = None
    reach: Reach | None = None

    def swaps(self, kernel: Kernel) -> bool:
        """Whether the rows are the columns of a product, which then packs its left."""
        node = kernel.product
        return node is not None and self.rows[kernel] in node.columns

    def packed_bytes(self, kernel: Kernel) -> Expr:
        """What the rows of a product stream past, in one iteration of ``fixed``."""
        if (node := kernel.product) is None:
            return ZERO
        side = node.rows if self.swaps(kernel) else node.columns
        return product(x.extent for x in (*node.depth, *side)) * node.dtype.itemsize

    def axis(self, tile: Node, shared: SharedLoop) -> int:
        """The axis of a tile that a shared loop runs along."""
        kernel, write = next(
            (k, w) for k in self.kernels for w in k.writes if w.array is tile
        )
        return write.access.coordinates.index(shared[kernel].expr)


def find_bands(fusion: Fusion, assumptions: Assumptions) -> list[Band]:
    readers = Counter(node for step in fusion.steps for node in arrays_read(step))
    candidates = []
    for start, (first, second) in enumerate(itertools.pairwise(fusion.steps)):
        if isinstance(first, Kernel) and isinstance(second, Kernel):
            following = fusion.steps[start : start + _MOST_KERNELS]
            band = _in_place(first, second, fusion) or _grow(following, fusion, readers)
            candidates += [band] if band else []
    bands: list[Band] = []
    taken: set[Kernel] = set()
    for band in sorted(candidates, key=_saving, reverse=True):
        if taken.isdisjoint(band.kernels) and _pays(band, assumptions):
            taken.update(band.kernels)
            bands.append(band)
    for step in fusion.steps:
        if isinstance(step, BindKeys):
            for band in bands:
                band.reach = band.reach or _reach_in(band, step)
    return bands


def _reach_in(band: Band, bind: BindKeys) -> Reach | None:
    """There is one if all that has the key axis exists only within a block."""
    accesses = [touch for kernel in band.kernels for touch in kernel.accesses]
    keyed = [
        touch
        for touch in accesses
        if not isinstance(touch.array, Tile)
        and any(bind.symbol in extent.atoms for extent in touch.array.shape)
    ]
    if not keyed or any(touch.array not in band.tiles for touch in keyed):
        return None
    first, scores = band.kernels[0], next(x for x in keyed if isinstance(x, Write))
    writer = next(kernel for kernel in band.kernels if scores in kernel.writes)
    loops = {x[writer].expr: x[first].expr for x in (*band.fixed, band.rows)}
    axes = zip(scores.access.coordinates, scores.array.shape, strict=True)
    places = [at for at, extent in axes if extent != bind.symbol.expr]
    if len(places) != len(bind.reach.shape):
        return None
    pairs = list(zip(places, bind.reach.shape, strict=True))
    if any(extent != 1 and at not in loops for at, extent in pairs):
        return None
    place = Access(tuple(ZERO if extent == 1 else loops[at] for at, extent in pairs))
    assert isinstance(bind.value, Expr)
    return Reach(bind.symbol, bind.value, bind.reach, place)


def arrays_read(step: Kernel | HostOp) -> set[Node | Tile]:
    if isinstance(step, HostOp):
        return set(arrays_given(step))
    updated = (w.array.base for w in step.writes if isinstance(w.array, Update))
    return {*updated, *(x.array for x in step.accesses if isinstance(x, Read))}


def _saving(band: Band) -> int:
    return sum(typical(product(tile.shape)) for tile in band.tiles)


def _pays(band: Band, assumptions: Assumptions) -> bool:
    """Not if Ctrl-C would wait, rows are too few to share, or factors too large."""
    if band.halo is not None:
        return not is_long(band.kernels[0], assumptions)
    first = band.kernels[0]
    rows = band.rows[first].extent
    in_all = rows * product(shared[first].extent for shared in band.fixed)
    enough = assumptions.prefers(Condition.at_least(in_all, _FEWEST_ROWS_IN_ALL))
    if not enough or (
        band.fixed and not assumptions.prefers(Condition.at_least(rows, _FEWEST_ROWS))
    ):
        return False
    saved = total(product(x.shape) * x.dtype.itemsize for x in band.tiles)
    packed = total(map(band.packed_bytes, band.kernels))
    too_much = Condition.at_least(2 * packed, saved + 2 * SPARE_PACKED_BYTES)
    return not assumptions.holds(too_much)


def _grow(
    steps: Sequence[Kernel | HostOp], fusion: Fusion, readers: Counter[Node | Tile]
) -> Band | None:
    """The longest band that keeps the loops on which its first two kernels agree."""
    first = steps[0]
    assert isinstance(first, Kernel)
    kernels, shared_loops = [first], [{first: loop} for loop in _independent(first)]
    for step in steps[1:]:
        if not isinstance(step, Kernel):
            break
        extended = list(_extend(kernels, shared_loops, step, _independent(step)))
        if len(kernels) == 1:
            extended = _one_side([first, step], extended)
        if len(_one_side([step], extended)) < (len(shared_loops) if kernels[1:] else 1):
            break
        kernels, shared_loops = [*kernels, step], extended
    products = [(k, k.product) for k in kernels if k.product is not None]
    rows = [
        shared
        for shared in shared_loops
        if all(shared[k] in (*node.rows, *node.columns) for k, node in products)
    ]
    inside = Counter(node for kernel in kernels for node in arrays_read(kernel))
    tiles = tuple(
        array
        for array in dict.fromkeys(w.array for k in kernels for w in k.writes)
        if not isinstance(array, Tile)
        and array not in fusion.memory.outputs
        and 0 < inside[array] == readers[array]
    )
    if not (products and rows and tiles):
        return None
    fixed = tuple(shared for shared in shared_loops if shared is not rows[-1])
    band = Band(tuple(kernels), fixed, rows[-1], tiles)
    return band if _packs_beforehand(band) else None


def _independent(kernel: Kernel) -> list[Loop]:
    """The loops whose iterations share no work and no memory."""
    if any(isinstance(write.array, Update) for write in kernel.writes):
        return []
    return [
        loop
        for loop in kernel.nest.loops
        if loop not in kernel.serial
        and all(loop in nest.within for nest in kernel.nests[1:])
        and all(
            isinstance(write.array, Tile) or loop.expr in write.access.coordinates
            for write in kernel.writes
        )
    ]


def _extend(
    kernels: list[Kernel],
    shared_loops: list[SharedLoop],
    step: Kernel,
    loops: Sequence[Loop],
) -> Iterator[SharedLoop]:
    """The shared loops along which ``step`` reads only what the band just wrote."""
    passed = [
        (kernel, write, read)
        for kernel in kernels
        for write in kernel.writes
        for read in step.accesses
        if isinstance(read, Read) and read.array is write.array
    ]
    free = list(loops)
    for shared in shared_loops:
        seen = {
            read.access.coordinates[write.access.coordinates.index(shared[kernel].expr)]
            for kernel, write, read in passed
        }
        loop = seen.pop().atom if len(seen) == 1 else None
        extent = shared[kernels[0]].extent
        if isinstance(loop, Loop) and loop in free and loop.extent == extent:
            free.remove(loop)
            yield {**shared, step: loop}


def _one_side(
    kernels: Sequence[Kernel], shared_loops: list[SharedLoop]
) -> list[SharedLoop]:
    """A product is cut by its rows or by its columns, and rows come first."""
    for kernel in kernels:
        node = kernel.product
        if node and any(shared[kernel] in node.rows for shared in shared_loops):
            shared_loops = [
                shared for shared in shared_loops if shared[kernel] not in node.columns
            ]
    return shared_loops


def _packs_beforehand(band: Band) -> bool:
    """Whether each product's other factor can be packed before the band begins."""
    written = {write.array for kernel in band.kernels for write in kernel.writes}
    for kernel in band.kernels:
        if (node := kernel.product) is not None:
            packed = node.left if band.swaps(kernel) else node.right
            if any(read.array in written for read in touches(ordered([packed]))):
                return False
    return True


def _in_place(first: Kernel, second: Kernel, fusion: Fusion) -> Band | None:
    """A snapshot and its update, if each row reads only rows near its own."""
    stored = {w.array for w in first.writes if not isinstance(w.array, Tile)}
    (update, *_), (snapshot, *others) = second.writes, stored
    if not (isinstance(snapshot, Snapshot) and isinstance(update.array, Update)):
        return None
    if others or first.product or second.serial or update.array.value is not snapshot:
        return None
    base = update.array.base
    order = fusion.memory.fixed_order(base) or range(len(base.shape))
    slowest = next((axis for axis in order if base.shape[axis] != 1), None)
    if slowest is None:
        return None
    shared_loops = [{first: loop} for loop in _independent(first)]
    for shared in _extend([first], shared_loops, second, second.nest.loops):
        ours, theirs = shared.values()
        written = update.access.coordinates[slowest] - theirs.expr
        if written.loops or second.writes[1:]:
            continue
        gaps = [
            (read.access.coordinates[slowest] - ours.expr - written).constant
            for read in first.accesses
            if read.array is base
        ]
        known = [abs(gap) for gap in gaps if gap is not None]
        if len(known) == len(gaps) > 0 and max(known) <= WIDEST_HALO:
            return Band((first, second), (), shared, (snapshot,), max(known))
    return None
