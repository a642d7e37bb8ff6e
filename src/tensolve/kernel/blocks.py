"""A kernel as a tree of loop bodies, with each value as far out as it can be."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tensolve.kernel.nodes import Fold, Kernel, Nest, Running, Value, Write
from tensolve.symbolic import Loop

_LAST = (float("inf"), 2, "")
"""Sorts after everything else in a block."""


@dataclass(frozen=True)
class Accumulate:
    fold: Fold


@dataclass(eq=False)
class Block:
    """A loop's body. A kernel's own is that of a loop which runs once.

    ``folds`` and ``scans`` begin before the loop; the folds are complete after it.
    """

    loop: Loop
    items: list[Value | Accumulate | Block] = field(default_factory=list)
    is_vector: bool = False
    is_serial: bool = False
    folds: list[Fold] = field(default_factory=list)
    scans: list[Running] = field(default_factory=list)

    @property
    def children(self) -> list[Block]:
        return [item for item in self.items if isinstance(item, Block)]

    def descendants(self) -> Iterator[Block]:
        for child in self.children:
            yield from (child, *child.descendants())

    def same_nest(self) -> Iterator[Block]:
        """The loop, and those inside it that belong to the same reduction."""
        yield self
        for child in self.children:
            if not child.folds:
                yield from child.same_nest()

    def values(self) -> Iterator[Value]:
        """What the loop and those inside it compute, or fold."""
        for block in (self, *self.descendants()):
            for item in block.items:
                if isinstance(item, Accumulate):
                    yield from (item.fold, item.fold.operands[0])
                elif not isinstance(item, Block):
                    yield item


def body(kernel: Kernel) -> Block:
    """With the loops as the kernel lists them, which is always a legal order."""
    nests = {nest: nest.loops for nest in kernel.nests}
    return build(kernel.values, nests, serial=kernel.serial)


def build(
    values: Sequence[Value],
    nests: Mapping[Nest, Sequence[Loop]],
    running: Callable[[Loop], Iterable[Loop]] = lambda loop: [loop],
    vectors: Iterable[Loop] = (),
    serial: Iterable[Loop] = (),
) -> Block:
    """Open each nest's loops, outer nests first, and put every value in its place.

    ``nests`` gives the loops that really run, and ``running`` says which of them a
    loop of the kernel has become.
    """
    root, vectors, serial = Block(Loop("once", 1)), set(vectors), set(serial)
    nested: dict[Loop, tuple[int, Block]] = {}

    def innermost(loops: Iterable[Loop]) -> tuple[int, Block]:
        found = (nested[x] for loop in loops for x in running(loop) if x in nested)
        return max(found, key=lambda place: place[0], default=(0, root))

    # Within a block: a phase's loops, then the values that use it, and stores last.
    times: dict[Value | Accumulate | Block, tuple[float, int, str]] = {}
    for nest, loops in nests.items():
        depth, parent = innermost(nest.within)
        for loop in loops:
            block = Block(loop, is_vector=loop in vectors, is_serial=loop in serial)
            parent.items.append(block)
            first = nest.loops[0].name if loop is loops[0] else ""
            times[block] = (nest.phase if first else float("inf"), 0, first)
            depth, parent = nested[loop] = depth + 1, block
    for value in values:
        phase = max((times[operand][0] for operand in value.operands), default=0)
        if isinstance(value, Fold):
            outer, *_ = loops = nests[value.nest]
            nested[outer][1].folds.append(value)
            nested[loops[-1]][1].items.append(Accumulate(value))
            times[value], times[Accumulate(value)] = (value.nest.phase, 1, ""), _LAST
            continue
        if isinstance(value, Running):
            nested[value.loop][1].scans.append(value)
        innermost(value.loops)[1].items.append(value)
        times[value] = _LAST if isinstance(value, Write) else (phase, 1, "")
    for block in (root, *(block for _, block in nested.values())):
        block.items.sort(key=times.__getitem__)
    return root
