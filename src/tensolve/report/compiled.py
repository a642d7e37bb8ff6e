"""A plan and its program at the sizes of one call, arranged for questions."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tensolve.codegen.buffers import Buffers
from tensolve.codegen.cpu.routine import Context
from tensolve.codegen.cpu.target import Target
from tensolve.codegen.cpu.work import work_of
from tensolve.codegen.cuda.host import OnHost
from tensolve.graph.nodes import (
    Check,
    Control,
    Factorise,
    HostOp,
    Input,
    Node,
    Outlined,
    Repeat,
)
from tensolve.graph.selection import is_native
from tensolve.graph.traverse import results_of
from tensolve.kernel.nodes import Kernel, Product, Read, Tile, Value, Write, ordered
from tensolve.plan.bands import BindKeys
from tensolve.plan.memory import arrays_given, under_windows
from tensolve.plan.plan import Plan
from tensolve.program.steps import (
    Allocate,
    Body,
    Buffer,
    Call,
    Compute,
    Launch,
    Release,
    Subroutine,
)
from tensolve.program.steps import Control as ControlStep
from tensolve.program.steps import Step as ProgramStep
from tensolve.report.names import Names
from tensolve.report.variables import value_at, variable, variables
from tensolve.symbolic import Atom, Expr, Loop, product

Step: TypeAlias = Kernel | HostOp


class Shared(NamedTuple):
    """What all plans of a program share. ``cpu`` is None on a GPU."""

    sizes: Mapping[Atom, int]
    cpu: Target | None
    counts: Mapping[str, Iterator[int]]
    """The numbers that are left, for kernels and for each kind of name."""

    @staticmethod
    def of(sizes: Mapping[Atom, int], cpu: Target | None) -> Shared:
        return Shared(sizes, cpu, defaultdict(lambda: itertools.count(1)))


class Compiled:
    """A program's plan, or that of a body of ``within``.

    ``work`` has each step's launches or call; a group's are under one member.
    """

    def __init__(
        self,
        plan: Plan,
        code: Body,
        shared: Shared,
        names: Names,
        within: Control | None = None,
    ) -> None:
        self.plan, self.shared, self.names, self.within = plan, shared, names, within
        self.memory, self.steps = plan.placement.memory, plan.fusion.steps
        self.sizes = dict(shared.sizes)
        for step in plan.fusion.steps:
            if isinstance(step, BindKeys) and isinstance(step.value, Expr):
                self.sizes[step.symbol] = step.value.evaluate(self.sizes)
        assert code.origins is not None
        self._nodes = code.origins.nodes
        work = [
            x for x in code.steps if not isinstance(x, Allocate | Release | Compute)
        ]
        spans = itertools.pairwise((*code.origins.starts, len(work)))
        self.work: dict[Step, Sequence[ProgramStep]] = {
            step: work[start:end]
            for step, (start, end) in zip(self.steps, spans, strict=True)
        }
        self._results = results_of(plan.fusion.graph)
        self.allocated = {self._nodes[x]: x for x in _temporaries(code.steps)}
        self.useful = self._useful()
        self._names = self._name_arrays()
        self.numbers: dict[Kernel, int] = {}
        self.bodies: dict[Control, list[Compiled]] = {}
        for step in self.steps:
            if isinstance(step, Kernel):
                self.numbers[step] = next(shared.counts["kernel"])
            elif isinstance(step, Control) and step in plan.bodies:
                self.bodies[step] = list(self._bodies(step))
        self.groups = self._groups()

    def tree(self) -> Iterator[Compiled]:
        yield self
        for bodies in self.bodies.values():
            for body in bodies:
                yield from body.tree()

    def value(self, size: Expr) -> int | None:
        return value_at(size, self.sizes)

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
        if isinstance(step, Control | Factorise) or is_native(step):
            return list(map(self.owner, self._results[step].values()))
        calls = (x for x in self.work[step] if isinstance(x, Call))
        return [self._nodes[x] for call in calls for x in call.returns]

    def only_checks(self, step: Step) -> bool:
        if isinstance(step, Outlined):
            return not step.bodies[0].outputs and not step.consumed
        if not isinstance(step, Kernel):
            return isinstance(step, Check)
        return self.useful.isdisjoint(self.writes(step))

    def useful_values(self, kernel: Kernel) -> list[Value]:
        """What a kernel computes, less any checks that it makes in passing."""
        writes = [x for x in kernel.writes if self.owner(x.array) in self.useful]
        return with_factors(writes or kernel.writes)

    def _bodies(self, control: Control) -> Iterator[Compiled]:
        for number, plan in enumerate(self.plan.bodies[control]):
            if self.shared.cpu is None:
                (step,) = self.work[control]
                assert isinstance(step, ControlStep)
                code = step.bodies[number]
            else:
                code = _as_steps(plan, self.shared.cpu)
            given = (x for x in plan.fusion.graph.nodes if isinstance(x, Input))
            inputs = {x.index: self._input_name(x, control) for x in given}
            yield Compiled(plan, code, self.shared, self.names.inside(inputs), control)

    def _input_name(self, node: Input, control: Control) -> str:
        argument = control.arguments[node.index]
        stored = under_windows(argument)
        if name := variable(node):
            return name
        name = self._names.get(self.owner(stored), "a number")
        return name if stored is argument else f"{name}[...]"

    def _useful(self) -> set[Node]:
        """The arrays that the answer needs; the others exist only for checks."""
        written = (node for step in self.steps for node in self.writes(step))
        useful = {node for node in written if not self.is_temporary(node)}
        for step in reversed(self.steps):
            if not isinstance(step, Kernel):
                if not self.only_checks(step):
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
        found: dict[Node, str] = {}
        returned = [] if self.within else sorted(outputs, key=lambda x: not x.shape)
        for node in returned:
            numbered = f"result[{outputs[node]}]" if len(outputs) > 1 else "result"
            name = names.output(outputs[node]) or numbered
            found[node] = names.unused(name, found.values())
        named = self._variables()
        written = (node for step in self.steps for node in self.writes(step))
        read = (node for step in self.steps for node in self.reads(step))
        for node in (*written, *self.allocated, *read, *outputs):
            if isinstance(node, Input):
                found[node] = names.input(node.index)
            elif node in named and node not in found:
                found[node] = names.unused(named[node], found.values())
            elif node not in found and not isinstance(node, OnHost):
                is_planned = node in self.plan.fusion.names
                kind = "check" if is_planned and node not in self.useful else "tmp"
                found[node] = names.unused(f"{kind}{next(self.shared.counts[kind])}")
        for node, word in self.plan.fusion.names.items():
            # An array that is mentioned but not stored is a gather's index.
            names.call(word, found.get(self.owner(node), "index"))
        for node, name in found.items():
            for axis, extent in enumerate(node.shape):
                names.size(extent.atom, f"{name}.shape[{axis}]")
        return found

    def _variables(self) -> dict[Node, str]:
        """The user's names for the arrays that enter and leave loops and branches."""
        found: dict[Node, str | None] = {}
        for step in (x for x in self.steps if isinstance(x, Control)):
            found |= {self.owner(x): variable(x) for x in self._results[step].values()}
            for number, name in variables(step).items():
                found[self.owner(step.arguments[number])] = name
        if isinstance(self.within, Repeat):
            outputs = self.plan.fusion.graph.outputs
            for number, name in variables(self.within).items():
                if number < len(outputs):
                    found[self.owner(outputs[number].node)] = f"next {name}"
        return {node: name for node, name in found.items() if name}


def _temporaries(steps: Iterable[ProgramStep]) -> Iterator[Buffer]:
    for step in steps:
        made = step.returns if isinstance(step, Call | ControlStep | Subroutine) else ()
        for buffer in [step.buffer] if isinstance(step, Allocate) else made:
            if buffer is not None and buffer.role == "temporary":
                yield buffer


def _as_steps(plan: Plan, cpu: Target) -> Body:
    """The launches and calls that a CPU's routine makes for a body."""
    buffers, work, starts = Buffers(plan.placement.memory), list[ProgramStep](), []
    for made in work_of(plan, Context(cpu, buffers.of, plan.split_k, lambda _: None)):
        starts.append(len(work))
        steps = (step for step in made if not isinstance(step, Control))
        work += (x if isinstance(x, Launch) else buffers.step(x) for x in steps)
    return Body(buffers.with_lifetimes(work), (), buffers.origins(starts))


def with_factors(writes: Sequence[Write]) -> list[Value]:
    """The values that some writes need, a product's factors first."""
    values = ordered(writes)
    factors = [f for x in values if isinstance(x, Product) for f in (x.left, x.right)]
    return list(dict.fromkeys([*ordered(factors), *values]))
