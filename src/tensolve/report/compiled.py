"""A plan and its program at the sizes of one call, arranged for questions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from tensolve.graph.nodes import Check, HostOp, Input, Node
from tensolve.kernel.nodes import Kernel, Product, Read, Tile, Value, Write, ordered
from tensolve.plan.memory import arrays_given
from tensolve.plan.plan import Plan
from tensolve.program.steps import Allocate, Buffer, Call, Program, Release
from tensolve.program.steps import Step as ProgramStep
from tensolve.report.names import Names
from tensolve.symbolic import Atom, Expr, Loop, Symbol, product

Step: TypeAlias = Kernel | HostOp


class Compiled:
    """``work`` has each step's launches or call; a group's are under one member."""

    def __init__(
        self,
        plan: Plan,
        program: Program,
        sizes: Mapping[Symbol, int],
        names: Names,
    ) -> None:
        self.plan, self.program, self.names = plan, program, names
        self.sizes: dict[Atom, int] = dict(sizes.items())
        self.memory, self.steps = plan.placement.memory, plan.fusion.steps
        self.numbers = {k: n for n, k in enumerate(plan.fusion.kernels, 1)}
        work = [x for x in program.steps if not isinstance(x, Allocate | Release)]
        spans = itertools.pairwise((*program.origins.starts, len(work)))
        self.work: dict[Step, Sequence[ProgramStep]] = {
            step: work[start:end]
            for step, (start, end) in zip(self.steps, spans, strict=True)
        }
        self.allocated = {program.origins.nodes[x]: x for x in self._temporaries()}
        self.useful = self._useful()
        self.groups = self._groups()
        self._names = self._name_arrays()

    def value(self, size: Expr) -> int | None:
        return size.substitute(self.sizes).constant

    def bytes(self, array: Node | Tile) -> int | None:
        return self.value(product(array.shape) * array.dtype.itemsize)

    def order(self, array: Node) -> list[int]:
        """Its axes, from slowest to fastest in memory."""
        return list(self.memory.fixed_order(array) or range(len(array.shape)))

    def iterations(self, loops: Iterable[Loop]) -> int | None:
        """The loops that bound others, as a chunk's does, are gone through."""
        loops = set(loops)
        bounding = {outer for loop in loops for outer in loop.extent.loops}
        counts = [self.value(loop.extent) for loop in bounding]
        total = 0
        for place in itertools.product(*(range(count or 0) for count in counts)):
            at = self.sizes | dict(zip(bounding, place, strict=True))
            trips = [loop.extent.substitute(at).constant for loop in loops - bounding]
            if None in trips:
                return None
            total += math.prod(max(count or 0, 0) for count in trips)
        return None if None in counts else total

    def owner(self, array: Node | Tile) -> Node:
        return array.node if isinstance(array, Tile) else self.memory.owner(array)

    def name(self, array: Node | Tile) -> str:
        return self._names[self.owner(array)]

    def is_temporary(self, node: Node) -> bool:
        return not isinstance(node, Input) and node not in self.memory.outputs

    def reads(self, step: Step) -> list[Node]:
        if not isinstance(step, Kernel):
            return list(map(self.owner, arrays_given(step)))
        return [self.owner(x.array) for x in step.accesses if isinstance(x, Read)]

    def writes(self, step: Step) -> list[Node]:
        if isinstance(step, Kernel):
            return [self.owner(write.array) for write in step.writes]
        calls = (x for x in self.work[step] if isinstance(x, Call))
        return [self.program.origins.nodes[x] for call in calls for x in call.returns]

    def only_checks(self, step: Step) -> bool:
        if not isinstance(step, Kernel):
            return isinstance(step, Check)
        return self.useful.isdisjoint(self.writes(step))

    def useful_values(self, kernel: Kernel) -> list[Value]:
        """What a kernel computes, less any checks that it makes in passing."""
        writes = [x for x in kernel.writes if self.owner(x.array) in self.useful]
        return with_factors(writes or kernel.writes)

    def _temporaries(self) -> Iterable[Buffer]:
        for step in self.program.steps:
            made = step.returns if isinstance(step, Call) else ()
            for buffer in [step.buffer] if isinstance(step, Allocate) else made:
                if buffer.role == "temporary":
                    yield buffer

    def _useful(self) -> set[Node]:
        """The arrays that the answer needs; the others exist only for checks."""
        written = (node for step in self.steps for node in self.writes(step))
        useful = {node for node in written if not self.is_temporary(node)}
        for step in reversed(self.steps):
            if not isinstance(step, Kernel):
                if not isinstance(step, Check):
                    useful.update(self.reads(step), self.writes(step))
                continue
            known = None
            while known != len(useful):  # Through tiles, writes feed each other.
                known = len(useful)
                writes = [x for x in step.writes if self.owner(x.array) in useful]
                reads = (x for x in with_factors(writes) if isinstance(x, Read))
                useful.update(self.owner(read.array) for read in reads)
        return useful

    def _groups(self) -> dict[Kernel, tuple[Kernel, ...]]:
        """For each kernel, all that share its launches."""
        kernels = self.plan.fusion.kernels
        groups: dict[Kernel, tuple[Kernel, ...]] = {
            kernel: (kernel,) for kernel in kernels
        }
        for band in self.plan.bands:
            groups.update(dict.fromkeys(band.kernels, band.kernels))
        for kernel in kernels:
            if not any(self.work[member] for member in groups[kernel]):
                passed = {*self.writes(kernel)} - self.allocated.keys()
                readers = [k for k in kernels if passed & {*self.reads(k)}]
                joined = {x for k in (kernel, *readers) for x in groups[k]}
                members = tuple(sorted(joined, key=self.numbers.__getitem__))
                groups.update(dict.fromkeys(members, members))
        return groups

    def _name_arrays(self) -> dict[Node, str]:
        outputs, names = self.memory.outputs, self.names
        found: dict[Node, str] = {
            node: names.unused(f"result[{at}]" if len(outputs) > 1 else "result")
            for node, at in outputs.items()
        }
        counts = {"tmp": itertools.count(1), "check": itertools.count(1)}
        written = (node for step in self.steps for node in self.writes(step))
        read = (node for step in self.steps for node in self.reads(step))
        for node in (*written, *self.allocated, *read):
            if isinstance(node, Input):
                found[node] = names.inputs[node.index]
            elif node not in found:
                is_planned = node in self.plan.fusion.names
                kind = "check" if is_planned and node not in self.useful else "tmp"
                found[node] = names.unused(f"{kind}{next(counts[kind])}")
        for node, word in self.plan.fusion.names.items():
            # An array that is mentioned but not stored is a gather's index.
            names.call(word, found.get(self.owner(node), "index"))
        for node, name in found.items():
            for axis, extent in enumerate(node.shape):
                names.size(extent.atom, f"{name}.shape[{axis}]")
        return found


def with_factors(writes: Sequence[Write]) -> list[Value]:
    """The values that some writes need, a product's factors first."""
    values = ordered(writes)
    factors = [f for x in values if isinstance(x, Product) for f in (x.left, x.right)]
    return list(dict.fromkeys([*ordered(factors), *values]))
