"""The finite set of layouts over which the solver is complete.

It starts from the layouts that a system states and the usual ones for each array, and
is closed under the system's own operations, forwards and backwards, and under cutting
tiles down by gcd. Most systems are solved before anything asks for it.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from math import prod

from tensolve.layout import named
from tensolve.layout.base import THREADS, Layout, Shape, shape_gcd
from tensolve.layout.constraints import Divides, OneOf
from tensolve.layout.engine.effort import EVALUATION, Effort
from tensolve.layout.expressions import leaves
from tensolve.layout.memory import CHUNK_BYTES, SWIZZLES, SMEMTransforms
from tensolve.layout.patterns import Edge, Pattern
from tensolve.layout.preferences import (
    accumulators,
    collective,
    mma_tile,
    tmem_layouts,
    with_swizzle,
)
from tensolve.layout.registers import Splat, Tiled, strided_layouts
from tensolve.layout.target import Target
from tensolve.layout.tiling import TiledBase
from tensolve.layout.variables import ArrayType, Variable, space_of

# What a thread can hold without spilling: 255 registers of 32 bits.
THREAD_BITS = 255 * 32


class Candidates:
    """The candidates of one system, and each type of array's share of them.

    Ask for them only once every variable has its domain.
    """

    def __init__(
        self,
        given: Iterable[Layout],
        patterns: Iterable[Pattern],
        target: Target,
        effort: Effort,
    ) -> None:
        self._given, self.spend = given, effort.spend
        self._patterns = patterns
        self.target = target
        self._domains: dict[tuple[ArrayType, bool], Domain] = {}

    def domain(self, variable: Variable, splat: bool = True) -> "Domain":
        key = variable.type, splat
        if (domain := self._domains.get(key)) is None:
            domain = self._domains[key] = Domain(self, variable, splat)
        return domain

    @cached_property
    def _stated(self) -> dict[Layout, None]:
        return dict.fromkeys(chain(self._given, *map(_stated_by, self._patterns)))

    @cached_property
    def _edges(self) -> list[tuple[Variable, Edge, Variable]]:
        return [
            (pattern.scope[edge.given], edge, pattern.scope[edge.wanted])
            for pattern in self._patterns
            for edge in pattern.edges
            if edge.given is not None
        ]

    def _wishes(self, layout: Layout) -> Iterator[tuple[Variable, Variable, Layout]]:
        """What a variable with this layout would wish for another."""
        for given, edge, wanted in self._edges:
            self.spend(1)
            if self.domain(given).is_valid(layout):
                self.spend(EVALUATION)
                is_valid = self.domain(wanted).is_valid
                yield from ((given, wanted, x) for _, x in edge(layout) if is_valid(x))

    @cached_property
    def layouts(self) -> list[Layout]:
        """All of them, best first."""
        arrays = list(dict.fromkeys(array for array, _ in self._domains))
        multiples = [(array, array.shape) for array in arrays if array.space == "smem"]
        for pattern in self._patterns:
            match pattern.constraint, pattern.scope:
                case Divides(multiple=multiple), [v] if v.type.space == "smem":
                    multiples.append((v.type, multiple))
        pending = [*self._stated, *(x for a in arrays for x in _usual(a, self.target))]
        found: dict[Layout, None] = {}
        for layout in pending:  # grows as the closure does
            if isinstance(layout, SMEMTransforms) and not self.target.swizzle:
                layout = SMEMTransforms(layout.tiling)
            if layout in found:
                continue
            found[layout] = None
            pending += [wish for _, _, wish in self._wishes(layout)]
            if isinstance(layout, SMEMTransforms):
                for array, multiple in multiples:
                    self.spend(EVALUATION // 2)
                    pending += _cut_down(layout, array, multiple)
        return sorted(found, key=lambda x: (isinstance(x, Splat), _copies(x)))

    @cached_property
    def _derived(self) -> set[tuple[Shape, Layout]]:
        """What follows, on each shape, from stated and from unreplicated layouts."""
        pending: list[tuple[Shape | None, Layout]] = [
            (None, x)
            for x in self.layouts
            if isinstance(x, Tiled) and (_copies(x) == 1 or x in self._stated)
        ]
        found = set()
        for shape, layout in pending:
            for given, wanted, wish in self._wishes(layout):
                pair = wanted.type.shape, wish
                if shape in (None, given.type.shape) and pair not in found:
                    found.add(pair)
                    pending.append(pair)
        return found

    def is_wasteful(self, array: ArrayType, layout: Layout) -> bool:
        """Whether replicating would spill registers, and nothing asks for that.

        Such a layout would turn a clear conflict into a uselessly slow kernel.
        """
        if not isinstance(layout, Tiled) or (copies := layout.replication) == 1:
            return False
        if prod(array.shape) * array.bitwidth * copies <= THREADS * THREAD_BITS:
            return False
        return layout not in self._stated and (array.shape, layout) not in self._derived


class Domain:
    """The candidates that one type of array admits. Membership lists nothing."""

    def __init__(self, candidates: Candidates, variable: Variable, splat: bool) -> None:
        self._candidates = candidates
        self._variable = variable
        self._splat = splat
        self._valid: dict[Layout, bool] = {}

    def is_valid(self, layout: Layout) -> bool:
        if (valid := self._valid.get(layout)) is None:
            self._candidates.spend(4)
            valid = self._valid[layout] = (
                space_of(layout) == self._variable.type.space
                and (self._splat or not isinstance(layout, Splat))
                and self._candidates.target.admits(self._variable, layout)
            )
        return valid

    def __contains__(self, layout: Layout) -> bool:
        array = self._variable.type
        return self.is_valid(layout) and not self._candidates.is_wasteful(array, layout)

    @cached_property
    def _listed(self) -> list[Layout]:
        return [layout for layout in self._candidates.layouts if layout in self]

    def __iter__(self) -> Iterator[Layout]:
        return iter(self._listed)


def _copies(layout: Layout) -> int:
    return layout.replication if isinstance(layout, TiledBase) else 1


def _stated_by(pattern: Pattern) -> Iterator[Layout]:
    constraint = pattern.constraint
    for operand in constraint.operands:
        yield from (leaf for leaf in leaves(operand) if isinstance(leaf, Layout))
    for edge in pattern.edges:
        if edge.given is None:
            yield from (layout for _, layout in edge())
    if isinstance(constraint, OneOf):
        yield from constraint.allowed


def _usual(array: ArrayType, target: Target) -> Iterator[Layout]:
    if array.space == "reg":
        yield from strided_layouts(array.shape, array.bitwidth)
        yield from accumulators(target)
        yield from (x for x in named.LAYOUTS.values() if isinstance(x, Tiled))
        yield from map(named.tmem_native, (1, 4, 8))
        yield from collective(array.shape)
        units = [axis for axis in (-2, -1) if array.shape[axis:][:1] == (1,)]
        for layout in accumulators(target):
            yield layout.reduce(units, keep_dims=True)
        yield named.WGMMA.reduce([-2, -1])  # every thread holds every element
        yield Splat(array.shape)
    elif array.space == "smem":
        yield SMEMTransforms()
        for row_bytes in *SWIZZLES, CHUNK_BYTES:
            if tile := mma_tile(array, row_bytes):
                yield with_swizzle(tile, array)
        yield from (SMEMTransforms((), swizzle) for swizzle in SWIZZLES)
    elif array.shape:
        yield from reversed(list(tmem_layouts(array.shape[-1], array.bitwidth)))


def _cut_down(
    layout: SMEMTransforms, array: ArrayType, multiple: Shape
) -> Iterator[SMEMTransforms]:
    tile = shape_gcd(shape_gcd(layout.tiling, multiple), array.shape)
    if tile and tile != layout.tiling:
        yield with_swizzle(tile, array)
