"""A product and the kernels after it, as one graph of values over shared loops.

Every kernel runs over the first product's *outer* loops, its rows and batches. Each
product adds an *axis*, its columns, which is the next product's depth. A value
follows at most one axis, so it is a matrix, or a column, for each batch. Where a
kernel reads what an earlier one wrote, it gets the value itself.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tensolve.codegen.cuda.hopper.rolling import rolled
from tensolve.codegen.cuda.hopper.terms import SINGLE, Terms
from tensolve.codegen.cuda.hopper.unfit import Unfit
from tensolve.codegen.nest import Indexing, by_stride, contiguous_runs, flatten
from tensolve.graph.nodes import HostOp, Node, Update
from tensolve.index import Lookup, iterations
from tensolve.kernel.nodes import (
    Apply,
    Choose,
    Fold,
    Kernel,
    Literal,
    Position,
    Product,
    Read,
    Tile,
    Value,
    Write,
    ordered,
    touches,
)
from tensolve.plan.bands import arrays_read
from tensolve.plan.memory import Memory
from tensolve.plan.reductions import is_sequential
from tensolve.symbolic import Atom, Expr, Loop, product

_LOOKAHEAD = 16

Step = Kernel | HostOp
Renaming = dict[Atom, Expr]


@dataclass(frozen=True)
class Stitched:
    """``writes`` are those that something else needs; factors are 16-bit values.

    With ``has_gaps``, other kernels lie between these, and have to run first.
    """

    kernels: tuple[Kernel, ...]
    outer: tuple[Loop, ...]
    products: tuple[Product, ...]
    writes: tuple[Write, ...]
    lookups: Mapping[Lookup, Value]
    terms: Terms
    has_gaps: bool

    @property
    def axes(self) -> list[Loop]:
        return [each.columns[0] for each in self.products]

    @property
    def values(self) -> list[Value]:
        """All that is computed in registers."""
        return ordered([*(each.left for each in self.products[1:]), *self.writes])

    @property
    def folds(self) -> list[Fold]:
        return [value for value in self.values if isinstance(value, Fold)]


def stitch(
    steps: Sequence[Step], taken: Collection[Kernel], memory: Memory, swapped: bool
) -> Iterator[Stitched]:
    """Ever longer groups that begin with the first step, transposed if ``swapped``."""
    first = steps[0]
    if not isinstance(first, Kernel) or first.product is None:
        return
    with suppress(Unfit):
        group = _Group(first, first.product, swapped, memory)
        yield group.finish(steps, memory)
        for step in steps[1:_LOOKAHEAD]:
            if not isinstance(step, Kernel) or _updates(step) or _updates(first):
                return
            if arrays_read(step).isdisjoint(group.written):
                continue
            if step in taken:
                return
            group.add(step)
            yield group.finish(steps, memory)


def longest_run(
    loops: Sequence[Loop], values: Iterable[Value], memory: Memory
) -> list[Loop]:
    """Of some loops, the most iterations that the accesses take for one loop."""
    addresses = list(map(Indexing(memory).address, touches(values)))
    runs = contiguous_runs(by_stride(loops, addresses), addresses)
    if not runs:
        raise Unfit
    return max(reversed(runs), key=iterations)


class _Group:
    def __init__(
        self, kernel: Kernel, node: Product, swapped: bool, memory: Memory
    ) -> None:
        side, right = (node.rows, node.left) if swapped else (node.columns, node.right)
        columns = longest_run(side, [*ordered([right]), *kernel.writes], memory)
        own = [loop for loop in kernel.nest.loops if loop not in columns]
        if node.dtype != SINGLE or kernel.serial or {*node.rows} & {*node.columns}:
            raise Unfit
        self.outer = tuple(Loop(f"outer{k}", x.extent) for k, x in enumerate(own))
        self.terms = Terms(self.outer)
        self.kernels = [kernel]
        self.products: list[Product] = []
        self.written: dict[Node | Tile, Write] = {}
        self.lookups: dict[Lookup, Value] = {}
        names: Renaming = {a: b.expr for a, b in zip(own, self.outer, strict=True)}
        depth = _merge(node.depth, "depth", names)
        axis = _merge(columns, "axis0", names)
        self._translate(kernel, names, swapped, depth, axis)

    def add(self, original: Kernel) -> None:
        kernel = rolled(original)
        names, node = self._match(kernel), kernel.product
        depth, axis, swapped = self.products[-1].columns[0], None, False
        if node is not None:
            swapped = self._reads_ours(node.right)
            if node.dtype != SINGLE or self._reads_ours(node.left) == swapped:
                raise Unfit
            if [names.get(loop) for loop in node.depth] != [depth.expr]:
                raise Unfit
            columns = node.rows if swapped else node.columns
            if any(loop in names for loop in columns):
                raise Unfit
            axis = _merge(columns, f"axis{len(self.products)}", names)
        for nest in kernel.nests:
            if any(loop not in names for loop in nest.loops):
                raise Unfit
        for value in kernel.values:
            if isinstance(value, Fold):
                self._check_loops({*value.operands[0].loops, *value.nest.loops}, names)
        self._check_loops(set(kernel.nest.loops), names)
        self._translate(kernel, names, swapped, depth, axis)
        self.kernels.append(original)

    def finish(self, steps: Sequence[Step], memory: Memory) -> Stitched:
        others = [step for step in steps if step not in self.kernels]
        needed = {*memory.outputs}.union(*map(arrays_read, others))
        writes = tuple(
            write
            for array, write in self.written.items()
            if array in needed
            or isinstance(array, Update)
            or (not isinstance(array, Tile) and memory.owner(array) in needed)
        )
        return Stitched(
            tuple(self.kernels),
            self.outer,
            tuple(self.products),
            writes,
            dict(self.lookups),
            self.terms,
            has_gaps=self.kernels != list(steps[: len(self.kernels)]),
        )

    def _reads_ours(self, factor: Value) -> bool:
        return any(read.array in self.written for read in touches(ordered([factor])))

    def _match(self, kernel: Kernel) -> Renaming:
        """Our loop for each of the kernel's, judged by where it reads our arrays."""
        names: Renaming = {}
        places = {array: x.access.coordinates for array, x in self.written.items()}
        for touch in [*kernel.accesses] * 2:
            theirs = touch.access.coordinates
            if isinstance(touch, Write):
                if all(loop in names for loop in touch.access.loops):
                    places[touch.array] = touch.access.substitute(names).coordinates
            elif touch.array in places:
                for one, other in zip(theirs, places[touch.array], strict=True):
                    a, b = one.atom, other.atom
                    if isinstance(a, Loop) and isinstance(b, Loop):
                        if a.extent != b.extent:
                            raise Unfit
                        names.setdefault(a, other)
        return names

    def _check_loops(self, loops: set[Loop], names: Renaming) -> None:
        """Loops that run together must stay distinct, with one axis among them."""
        if any(loop not in names for loop in loops):
            raise Unfit
        ours = {names[loop] for loop in loops}
        axes = {x for name in ours for x in name.loops} - self.terms.outer
        if len(ours) < len(loops) or len(axes) > 1:
            raise Unfit

    def _translate(
        self,
        kernel: Kernel,
        names: Renaming,
        swapped: bool,
        depth: Loop,
        axis: Loop | None,
    ) -> None:
        done: dict[Value, Value] = {}
        node = kernel.product
        factors = [node.left, node.right] if node else []
        for value in ordered([*factors, *kernel.writes]):
            if isinstance(value, Product):
                assert axis is not None
                left, right = (done[x] for x in factors[:: -1 if swapped else 1])
                done[value] = self._product(left, right, depth, axis)
            else:
                inner = tuple(done[operand] for operand in value.operands)
                done[value] = self._value(value, inner, names)
        for lookup, value in kernel.lookups.items():
            renamed = lookup.expr.substitute(names).atom
            if not isinstance(renamed, Lookup):
                raise Unfit
            self.lookups[renamed] = done[value]

    def _product(self, left: Value, right: Value, depth: Loop, axis: Loop) -> Product:
        a, b = self.terms.narrowed(left), self.terms.narrowed(right)
        if a is None or b is None or a.dtype != b.dtype:
            raise Unfit
        rows = tuple(loop for loop in self.outer if loop not in b.loops)
        loops = frozenset([*self.outer, axis])
        self.products.append(Product(SINGLE, loops, (), a, b, rows, (axis,), (depth,)))
        return self.products[-1]

    def _value(self, value: Value, inner: tuple[Value, ...], names: Renaming) -> Value:
        terms = self.terms
        if value.dtype.kind == "c":
            raise Unfit
        match value:
            case Literal():
                return terms.unique(value)
            case Apply():
                return terms.apply(value.op, value.dtype, *inner)
            case Position():
                index = value.value.substitute(names)
                return terms.unique(Position(value.dtype, index.loops, inner, index))
            case Choose():
                guards = tuple(
                    tuple(guard.substitute(names) for guard in piece)
                    for piece in value.guards
                )
                loops = frozenset().union(
                    *(guard.value.loops for piece in guards for guard in piece),
                    *(operand.loops for operand in inner),
                )
                return terms.unique(Choose(value.dtype, loops, inner, guards))
            case Fold(op=op) if "arg" not in op and not is_sequential(op, value.dtype):
                match [names[loop].atom for loop in value.nest.loops]:
                    case [Loop() as axis] if axis not in self.outer:
                        return terms.fold(op, value.dtype, inner[0], axis)
            case Read():
                access = value.access.substitute(names)
                if value.array not in self.written:
                    read = Read(value.dtype, access.loops, inner, value.array, access)
                    return terms.unique(read)
                if access == self.written[value.array].access:
                    return self.written[value.array].operands[0]
            case Write(combine=None) if value.array not in self.written:
                access = value.access.substitute(names)
                loops = access.loops
                if isinstance(value.array, Tile) or (
                    terms.outer | inner[0].loops <= loops and not access.guards
                ):
                    write = Write(value.dtype, loops, inner, value.array, access)
                    return self.written.setdefault(value.array, write)
        raise Unfit


def _merge(loops: Sequence[Loop], name: str, names: Renaming) -> Loop:
    """One loop in place of several, which get their names in its terms."""
    if not loops:
        raise Unfit
    ours = Loop(name, product(loop.extent for loop in loops))
    merged, digits = flatten(loops)
    names.update(
        {x: digit.substitute({merged: ours.expr}) for x, digit in digits.items()}
    )
    return ours


def _updates(kernel: Kernel) -> bool:
    return any(isinstance(write.array, Update) for write in kernel.writes)
