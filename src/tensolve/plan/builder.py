"""A kernel while fusion fills it, and how it then becomes a DAG of values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, TypeAlias

from tensolve.graph.nodes import (
    Concatenate,
    Constant,
    Contract,
    Iota,
    Map,
    Node,
    Reduce,
    Scan,
    Shape,
    Size,
    Update,
    rank_of,
    spreads_nan,
    unqualified,
)
from tensolve.index import Access, Group, Lookup, Use
from tensolve.kernel.networks import in_order
from tensolve.kernel.nodes import (
    Apply,
    Choose,
    Fold,
    Kernel,
    Literal,
    Nest,
    Position,
    Product,
    Read,
    Running,
    Tile,
    Value,
    Write,
)
from tensolve.plan.reductions import RoughSum
from tensolve.symbolic import Condition, Expr, Loop, is_nonnegative

Element: TypeAlias = tuple[Node, Access]

_FEWEST_CHUNKS = 16


class Definition(NamedTuple):
    """The elements that one element is made of, and the loops opened to do so."""

    operands: tuple[Element, ...]
    nest: Nest | None = None


class Store(NamedTuple):
    """``array[place] = value``; ``place`` may look up other elements."""

    array: Node | Tile
    place: Access
    value: Element


@dataclass(eq=False)
class KernelBuilder(Group):
    """A group that runs as a kernel at ``position`` in the graph.

    ``root`` is its anchor's node. An element with no definition is loaded, from a tile
    if it is ``tiled``.
    """

    position: int
    root: Node
    stores: list[Store] = field(default_factory=list)
    definitions: dict[Element, Definition] = field(default_factory=dict)
    tiled: dict[Element, tuple[Tile, Access]] = field(default_factory=dict)
    nests: dict[object, Nest] = field(default_factory=dict)
    pinned: set[frozenset[Loop]] = field(default_factory=set)
    serial: frozenset[Loop] = frozenset()
    has_product: bool = False
    is_scan: bool = False
    full_passes: dict[tuple[Shape, float], Use] = field(default_factory=dict)
    """How its reductions of a whole array read that, by its shape and their phase."""

    def reads_each_once(self, node: Reduce, use: Use) -> bool:
        """Whether this element, in all iterations together, folds all the operand."""
        is_total = len(node.axes) == len(node.operand.shape)
        if not is_total or use.scope != self.loops or len(self.places) > 1:
            return False
        # Threads could share too little of what is stored by so few chunks.
        rows = node.operand.shape[0].constant
        if self.loops and rows is not None and rows < _FEWEST_CHUNKS:
            return False
        return use.access.is_one_to_one(use.scope, node.shape)

    def open(
        self, within: Iterable[Loop], extents: tuple[Expr, ...], phase: float
    ) -> Nest:
        """Loops for a reduction.

        Reductions of one phase cannot depend on each other, so they share loops,
        and with them whatever they both read.
        """
        key = (frozenset(within), extents, phase)
        if key not in self.nests:
            count = sum(len(nest.loops) for nest in self.nests.values())
            loops = (Loop(f"r{count + k}", n) for k, n in enumerate(extents))
            self.nests[key] = Nest(tuple(loops), key[0], phase)
        return self.nests[key]

    def nest_for(self, node: Node, phase: int) -> Nest | None:
        """Loops that a reduction could share, if nothing in the kernel waits for it."""
        if not isinstance(node, Reduce):
            return None
        extents = [n for x in node.axes if (n := node.operand.shape[x]) != 1]
        fitting = (
            nest
            for nest in self.nests.values()
            if nest.within == {*self.loops} and nest.phase >= phase
            if [loop.extent for loop in nest.loops] == extents
        )
        return min(fitting, key=lambda nest: nest.phase, default=None)

    def looped_places(self, shape: Shape) -> tuple[Access, ...]:
        """The place in an array that is like the anchor without its unrolled axis."""
        place = self.places[0]
        axes = [axis for axis, x in enumerate(place.coordinates) if x.loops]
        if shape != tuple(self.root.shape[axis] for axis in axes):
            return ()
        return (replace(place, coordinates=tuple(place.coordinates[x] for x in axes)),)

    def finish(self, named: Mapping[str, Node]) -> Kernel:
        lowering = _Lowering(self, named)
        writes = tuple(map(lowering.write, reversed(self.stores)))
        nodes = (named[member.name] for member in self.members)
        stored = (s.array for s in self.stores if isinstance(s.array, Update))
        return Kernel(
            Nest(self.loops),
            writes,
            (*nodes, *dict.fromkeys(stored)),
            frozenset(self.pinned),
            self.serial,
            lowering.lookups,
        )


class _Lowering:
    def __init__(self, builder: KernelBuilder, named: Mapping[str, Node]) -> None:
        self.builder, self.named = builder, named
        self.values: dict[Element, Value] = {}
        self.lookups: dict[Lookup, Value] = {}
        self.network = cache(in_order)  # The ranks of one row share their steps.

    def write(self, store: Store) -> Write:
        array, tables = store.array, self._tables(store.place.expressions)
        operands = tuple(map(self._value, (store.value, *tables.values())))
        self.lookups.update(zip(tables, operands[1:], strict=True))
        loops = store.place.loops | operands[0].loops
        loops |= array.shared if isinstance(array, Tile) else self.builder.serial
        combine = array.combine if isinstance(array, Update) else None
        site = array.site if isinstance(array, Update) else None
        place = store.place
        return Write(array.dtype, loops, operands, array, place, combine, site=site)

    def _tables(self, values: Iterable[Expr]) -> dict[Lookup, Element]:
        """The elements of index arrays that some expressions look up."""
        atoms = sorted({a for x in values for a in x.atoms if isinstance(a, Lookup)})
        return {atom: (self.named[atom.name], atom.access) for atom in atoms}

    def _value(self, root: Element) -> Value:
        stack = [root]
        while stack:
            element = stack[-1]
            if element in self.values:
                stack.pop()
                continue
            definition = self.builder.definitions.get(element)
            tables = self._tables(element[1].expressions)
            needed = (*(definition.operands if definition else ()), *tables.values())
            if waiting := [each for each in needed if each not in self.values]:
                stack += waiting
                continue
            looked_up = tuple(self.values[table] for table in tables.values())
            self.lookups.update(zip(tables, looked_up, strict=True))
            self.values[element] = self._make(element, definition, looked_up)
        return self.values[root]

    def _make(
        self,
        element: Element,
        definition: Definition | None,
        lookups: tuple[Value, ...],
    ) -> Value:
        node, access = element
        if definition is None:
            array, place = self.builder.tiled.get(element, element)
            return Read(node.dtype, access.loops, lookups, array, place)
        operands = tuple(self.values[operand] for operand in definition.operands)
        match node:
            case Constant():
                return Literal(node.dtype, frozenset(), (), node.value)
            case Size():
                return Position(node.dtype, frozenset(), (), node.value)
            case Iota():
                (value,) = access.coordinates
                return Position(node.dtype, value.loops, lookups, value)
            case Map() if unqualified(node.op) == "ranked":
                return self.network(operands, spreads_nan(node.op))[rank_of(node.op)]
            case Map() if node.op != "copy":
                return _apply(node, access, *operands)
            case Concatenate() if len(operands) > 1:
                guards = tuple(
                    tuple(test for test in read.guards if test not in access.guards)
                    for _, read in definition.operands
                )
                return Choose(node.dtype, access.loops, operands + lookups, guards)
            case Scan():
                along = access.coordinates[node.axis].atom
                if isinstance(along, Loop):
                    return Running(
                        node.dtype,
                        access.loops,
                        operands,
                        node.op,
                        along,
                        site=node.site,
                    )
            case Reduce() if definition.nest is not None:
                nest, is_rough = definition.nest, isinstance(node, RoughSum)
                form = node.dtype, nest.within, operands, node.op, nest, is_rough
                return Fold(*form, site=node.site)
            case Reduce():
                return _written_out(node, access, operands)
            case Contract() if definition.nest is not None:
                left, right = (read.loops for _, read in definition.operands)
                rows = tuple(x for x in self.builder.loops if x not in right)
                columns = tuple(x for x in self.builder.loops if x not in left)
                depth = definition.nest.loops
                (first, second), groups = operands, (rows, columns, depth)
                return Product(
                    node.dtype, access.loops, (), first, second, *groups, site=node.site
                )
        return operands[0]


def _written_out(node: Reduce, access: Access, terms: Sequence[Value]) -> Value:
    """A sum starts from 0.0, which shows only if every term is -0.0."""
    if node.op == "add" and node.dtype.kind in "fc" and not any(map(_is_square, terms)):
        terms = (Literal(node.dtype, frozenset(), (), node.dtype.type(0)), *terms)
    total, *rest = terms
    for term in rest:
        total = _apply(node, access, total, term)
    return total


def _is_square(value: Value) -> bool:
    """The square of a real number is never -0.0."""
    if not isinstance(value, Apply) or value.dtype.kind != "f":
        return False
    return value.op in ("square", "multiply") and len({*value.operands}) == 1


def _apply(node: Map | Reduce, access: Access, *operands: Value) -> Apply:
    loops = frozenset().union(*(operand.loops for operand in operands))
    guards = tuple(guard for guard in access.guards if guard.value.loops <= loops)
    if node.site is not None:
        # Hoisted out of its loops, it would report errors even for an empty array.
        guards += tuple(
            Condition.below(0, extent)
            for coordinate, extent in zip(access.coordinates, node.shape, strict=True)
            if not coordinate.loops <= loops and not is_nonnegative(extent - 1)
        )
    return Apply(node.dtype, loops, operands, node.op, site=node.site, guards=guards)
