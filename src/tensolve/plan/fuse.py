"""Fusion: which nodes each kernel computes, and which arrays pass between kernels.

The index solver walks the graph's network backward and forms the groups. This module
is its policy: what must be stored, what each node costs, and what a kernel cannot do.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from tensolve.graph.nodes import (
    Addressing,
    BindSize,
    Blank,
    Concatenate,
    Contract,
    Control,
    Factorise,
    Graph,
    HostOp,
    Input,
    Node,
    Reduce,
    Result,
    Scan,
    Unused,
    Update,
)
from tensolve.graph.printer import names
from tensolve.index import (
    Access,
    Action,
    Decision,
    Message,
    Opening,
    Policy,
    Tensor,
    Use,
    decide,
    iterations,
    typical,
)
from tensolve.index.decisions import RECOMPUTE_BUDGET
from tensolve.index.groups import Group
from tensolve.kernel.nodes import Kernel, Nest, Tile
from tensolve.plan.anchor import begin_kernel
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.builder import Definition, KernelBuilder, Store
from tensolve.plan.cones import (
    is_index_map,
    is_resident,
    is_small_window,
    summarize_cones,
)
from tensolve.plan.costs import is_short
from tensolve.plan.equations import network_of, through_views
from tensolve.plan.folding import Folding, write_by_table
from tensolve.plan.inplace import (
    Snapshot,
    find_hazards,
    find_thin_reads,
    store_first,
    take_snapshots,
)
from tensolve.plan.memory import Memory, arrays_given
from tensolve.plan.reductions import ChunkedReduce, ChunkedUpdate
from tensolve.symbolic import ZERO, Expr, as_expr, product

FOR_CONTROL = "goes to a loop or a branch"

_NEARBY_KERNELS = 4
_MOST_GUARDS = 6
_MOST_JOINS = 27
"""How many reads of one concatenation are written out: a 3 by 3 by 3 stencil's."""

_MOST_NODES = 200
"""Compile time grows faster than a kernel's length, so long chains are cut."""


class Fusion(NamedTuple):
    """The steps in order, and for each temporary why it is stored."""

    graph: Graph
    steps: tuple[Kernel | HostOp, ...]
    memory: Memory
    cuts: dict[Node, str]
    names: Mapping[Node, str]

    @property
    def kernels(self) -> list[Kernel]:
        return [step for step in self.steps if isinstance(step, Kernel)]

    @property
    def work(self) -> list[Kernel | Control]:
        """The steps that compiled code carries out."""
        return [step for step in self.steps if isinstance(step, Kernel | Control)]


def fuse(graph: Graph, assumptions: Assumptions, enabled: bool = True) -> Fusion:
    while True:
        fuser = _Fuser(graph, assumptions, enabled)
        fusion = fuser.run()
        if fuser.unfolded:
            graph = write_by_table(graph, fuser.unfolded)
        elif hazards := find_hazards(fusion.kernels):
            thin = find_thin_reads(fusion.kernels, hazards)
            graph = store_first(graph, thin) if thin else take_snapshots(graph, hazards)
        else:
            fuser.folding.assume()
            return fusion


class _Fuser(Policy):
    def __init__(self, graph: Graph, assumptions: Assumptions, enabled: bool) -> None:
        self.graph, self.memory, self.enabled = graph, Memory.of(graph), enabled
        self.names = names(graph)
        self.network = network_of(graph, self.names)
        self.nodes = dict(zip(self.network.tensors, graph.nodes, strict=True))
        self.tensors = dict(zip(graph.nodes, self.network.tensors, strict=True))
        self.positions = {node: position for position, node in enumerate(graph.nodes)}
        self.folding = Folding(assumptions, self.names)
        self.cones = summarize_cones(graph)
        self.outputs = {output.node for output in graph.outputs}
        self.builders: list[KernelBuilder] = []
        # The nest that was opened for the element about to be defined.
        self.nests: dict[Tensor, Nest] = {}
        self.cuts: dict[Node, str] = {}
        # The first position at which all of a node must be in memory, and why.
        self.needed: dict[Node, tuple[int, str]] = {}
        # Updates whose target is too long a chain to fold into one index.
        self.unfolded: set[Update] = set()
        # Reductions that take a later phase than their own, to share its loops.
        self.delayed: dict[tuple[Node, KernelBuilder], float] = {}

    def run(self) -> Fusion:
        self.network.propagate(self)
        steps: dict[int, Kernel | HostOp] = {
            at: node for node, at in self.positions.items() if isinstance(node, HostOp)
        }
        named = {name: node for node, name in self.names.items()}
        steps.update(
            (builder.position, builder.finish(named)) for builder in self.builders
        )
        ordered = tuple(x for _, x in sorted(steps.items()) if not _is_idle(x))
        return Fusion(self.graph, ordered, self.memory, self.cuts, self.names)

    def requests(self, tensor: Tensor) -> Iterator[Message]:
        """A step on the host needs whole arrays, and an update anchors a kernel."""
        node = self.nodes[tensor]
        if isinstance(node, HostOp):
            need = self.positions[node], _why_needed(node)
            self.needed |= dict.fromkeys(arrays_given(node), need)
        if not isinstance(node, Update):
            return
        self.needed[node.base] = self.positions[node], "is written in place"
        if product(node.value.shape) == 0:
            return
        builder = self.begin(tensor)
        for access in builder.places:
            if not self.folding.reaches_base(node, access):
                self.unfolded.add(node)
                return
            place, lookups = through_views(node.target, access, self.names, node.base)
            if isinstance(node, ChunkedUpdate) and builder.loops[1:]:
                row = builder.loops[0].expr
                place = replace(place, coordinates=(row, *place.coordinates[1:]))
            for source, read in (node.value, access), *lookups:
                yield Message(self.tensors[source], Use(read, builder.loops, builder))
            builder.stores.insert(0, Store(node, place, (node.value, access)))

    def rank(self, uses: list[Use]) -> list[Use]:
        return sorted(uses, key=_running_order) if uses[1:] else uses

    def judge(self, tensor: Tensor, uses: list[Use]) -> Decision | None:
        """The index solver's decision, unless something else forces a store."""
        node = self.nodes[tensor]
        if isinstance(node, HostOp | Update | Input | Result):
            return None
        if node in self.outputs:
            return Decision(Action.STORE, "is returned")
        if node in self.needed:
            return Decision(Action.STORE, self.needed[node][1])
        if isinstance(node, Unused):
            return Decision(Action.STORE, "may warn")
        if not uses:
            return None
        if isinstance(node, Snapshot):
            return Decision(Action.STORE, node.reason)
        if isinstance(node, ChunkedReduce):
            return Decision(Action.STORE, "holds the parts of a sum that threads share")
        if isinstance(node, Scan) and self._runs_in_update(tensor, uses):
            return Decision(Action.INLINE, "is written as it runs")
        if is_resident(node):
            return Decision(Action.STORE, "is a scan, or is written in place")
        decision = self._weigh(node, uses)
        if decision.action is Action.TILE and _builder_of(uses[0]).has_product:
            return Decision(Action.STORE, decision.reason)
        return decision

    def _runs_in_update(self, scan: Tensor, uses: list[Use]) -> bool:
        use, *others = uses
        builder = _builder_of(use)
        is_laid_out = builder.anchor is scan and builder.is_scan and not others
        return is_laid_out and self.enabled and self.obstacle(scan, use) is None

    def _weigh(self, node: Node, uses: list[Use]) -> Decision:
        too_many = isinstance(node, Concatenate) and len(uses) > _MOST_JOINS
        if isinstance(node, Addressing) and any(map(_repeats_often, uses)):
            return Decision(Action.STORE, "holds positions that are read many times")
        if any(_is_read_in_windows(node, use) for use in uses):
            return Decision(Action.STORE, "is read through windows that overlap")
        if self._is_index_map(node) and not too_many:
            return Decision(Action.INLINE, "is only an index map")
        if not self.enabled:
            return Decision(Action.STORE, "is not fused, as asked")
        loops = isinstance(node, Reduce) and not _is_unrolled(node)
        cost = math.inf if loops else self.cones[node].cost
        if any(_builder_of(use).has_product for use in uses):
            cost -= 1  # A product would mostly copy a stored factor too.
        # What is computed again only for its warnings is no reason to store it.
        needed = [x for x in uses if not isinstance(_builder_of(x).root, Unused)]
        if 0 < len(needed) < len(uses):
            decision = decide(node.shape, needed, cost)
            if decision.action is not Action.TILE:
                return decision
        return decide(node.shape, uses, cost)

    def _is_index_map(self, node: Node) -> bool:
        """Whether the node costs no more than a load would."""
        if isinstance(node, Concatenate):
            return self.cones[node].cost <= 1
        return is_index_map(node)

    def obstacle(self, tensor: Tensor, use: Use) -> str | None:
        node = self.nodes[tensor]
        builder, cone, place = _builder_of(use), self.cones[node], use.access
        if builder.position > cone.deadline:
            return "reads an array that is overwritten before its consumer runs"
        if isinstance(node, Concatenate) and len(place.guards) > _MOST_GUARDS:
            return "would put its pieces under too many guards"
        if obstacle := self.folding.obstacle(node, place):
            return obstacle
        if self._is_index_map(node):
            return None
        if len(builder.definitions) > _MOST_NODES:
            return "would make its consumer's kernel too long"
        is_factor = builder.has_product and not place.loops <= {*builder.loops}
        if is_factor and cone.reduces and cone.cost > RECOMPUTE_BUDGET:
            return f"holds sums that must be complete before a product reads {place}"
        if isinstance(node, Contract):
            if builder.has_product or builder.nests or builder.serial:
                return f"is a product, read at {place} by a kernel with other sums"
            of_other_rank = (x.place.loops != {*builder.loops} for x in builder.stores)
            if len(builder.stores) > 1 and any(of_other_rank):
                return f"is a product, read at {place} by a kernel of several ranks"
            if not place.is_one_to_one(builder.loops, node.shape):
                return f"is a product, read at {place} and so not tile by tile"
        if isinstance(node, Reduce) and not _is_unrolled(node):
            if builder.has_product:
                return f"is a reduction, read at {place} in a product's kernel"
            if builder.loops and not use.scope:
                return f"is read at {place} by every iteration"
            is_coarse = not builder.loops or isinstance(builder.root, ChunkedReduce)
            if use.scope and is_coarse and not isinstance(node, ChunkedReduce):
                return f"is read at {place} in a sum that threads share too coarsely"
        return None

    def open(self, tensor: Tensor, use: Use, extents: tuple[Expr, ...]) -> Opening:
        node, builder = self.nodes[tensor], _builder_of(use)
        if isinstance(node, Reduce) and _is_unrolled(node):
            ranges = (map(as_expr, range(extent.constant or 0)) for extent in extents)
            return Opening((), list(itertools.product(*ranges)))
        long = tuple(extent for extent in extents if extent != 1)
        phase = self.delayed.get((node, builder), self.cones[node].phase)
        nest = builder.open(use.scope, long, phase)
        self.nests[tensor] = nest
        builder.has_product |= isinstance(node, Contract)
        opened = iter(nest.loops)
        values = tuple(ZERO if n == 1 else next(opened).expr for n in extents)
        return Opening(nest.loops, [values])

    def define(self, tensor: Tensor, use: Use, asks: list[Message]) -> list[Message]:
        node, builder = self.nodes[tensor], _builder_of(use)
        nest = self.nests.pop(tensor, None)
        if nest or self.cones[node].cost > RECOMPUTE_BUDGET:
            builder.pinned.add(frozenset(use.scope))
        if nest and isinstance(node, Reduce) and builder.reads_each_once(node, use):
            builder.full_passes[node.operand.shape, nest.phase] = asks[0].use
        if isinstance(node, Concatenate):
            asks = [ask for ask in asks if not ask.use.access.never_happens] or asks[:1]
        elif isinstance(node, Contract):
            asks = [Message(ask.tensor, _in_own_loops(ask.use)) for ask in asks]
        elements = tuple((self.nodes[ask.tensor], ask.use.access) for ask in asks)
        builder.definitions[node, use.access] = Definition(elements, nest)
        return asks

    def tile(self, tensor: Tensor, uses: list[Use], decision: Decision) -> None:
        node, axes, (first, *later) = self.nodes[tensor], decision.tile_axes, uses
        shape = tuple(node.shape[axis] for axis in axes)
        builder, tile = (
            _builder_of(first),
            Tile(node, shape, frozenset(decision.shared)),
        )

        def inside(access: Access) -> Access:
            coordinates = tuple(access.coordinates[axis] for axis in axes)
            return replace(access, coordinates=coordinates)

        builder.stores.append(Store(tile, inside(first.access), (node, first.access)))
        builder.pinned |= {tile.shared, frozenset(first.scope)}
        for use in later:
            builder.tiled[node, use.access] = tile, inside(use.access)

    def cut(self, tensor: Tensor, reason: str) -> bool:
        node = self.nodes[tensor]
        if node not in self.memory.outputs and not isinstance(node, Unused):
            self.cuts[node] = reason
        return product(node.shape) != 0 and not isinstance(node, Blank)

    def write(self, tensor: Tensor, use: Use) -> None:
        node, builder = self.nodes[tensor], _builder_of(use)
        builder.stores.append(Store(node, use.access, (node, use.access)))
        builder.pinned.add(frozenset(use.scope))

    def covers(self, tensor: Tensor, use: Use) -> bool:
        full_passes = _builder_of(use).full_passes.items()
        return super().covers(tensor, use) or any(
            (shape, full_pass) == (tensor.port.shape, use)
            for (shape, _), full_pass in full_passes
        )

    def may_write(self, tensor: Tensor, use: Use, in_passing: bool) -> bool:
        """Such a kernel runs later than the node's own place."""
        node, builder = self.nodes[tensor], _builder_of(use)
        if in_passing and isinstance(node, ChunkedReduce):
            return False
        if in_passing and builder.has_product and {*use.scope} != {*builder.loops}:
            return False
        early = node not in self.needed or builder.position < self.needed[node][0]
        alone = isinstance(node, Scan | Snapshot) or builder.serial or not self.enabled
        return early and not alone and self.obstacle(tensor, use) is None

    def neighbours(self, tensor: Tensor, uses: list[Use]) -> Iterator[KernelBuilder]:
        """The kernels that run soon and read the same arrays."""
        sources = self.cones[self.nodes[tensor]].sources
        for builder in reversed(self.builders[-_NEARBY_KERNELS:]):
            if uses and _builder_of(uses[0]).position <= builder.position:
                break
            updates = isinstance(self.graph.nodes[builder.position], Update)
            if sources & self.cones[builder.root].sources and not updates:
                yield builder

    def beside(self, tensor: Tensor, group: Group) -> list[Use]:
        assert isinstance(group, KernelBuilder)
        node, found = self.nodes[tensor], super().beside(tensor, group)
        if nest := group.nest_for(node, self.cones[node].phase):
            self.delayed[node, group] = nest.phase
            places = group.looped_places(node.shape)
            return found or [Use(place, group.loops, group) for place in places]
        # A sum has fewer threads than costly work would get in a kernel of its own.
        if not found and (cone := self.cones[node]).cost <= 2 * RECOMPUTE_BUDGET:
            for (shape, phase), full_pass in group.full_passes.items():
                if shape == node.shape and cone.phase < phase:
                    return [full_pass]
        return found

    def begin(self, anchor: Tensor) -> KernelBuilder:
        stored = self.nodes[anchor]
        root = stored.value if isinstance(stored, Update) else stored
        tensor, at, cone = self.tensors[root], self.positions[stored], self.cones[root]
        self.builders.append(begin_kernel(stored, root, tensor, at, self.memory, cone))
        return self.builders[-1]


def _in_own_loops(use: Use) -> Use:
    """A factor's nest lacks the loops that only the other factor follows."""
    return replace(use, loops=tuple(x for x in use.loops if x in use.access.loops))


def _why_needed(step: HostOp) -> str:
    if isinstance(step, Control):
        return FOR_CONTROL
    if isinstance(step, Factorise):
        return f"goes to {step.arguments[0]}"
    return "gives a size" if isinstance(step, BindSize) else f"goes to {step.function}"


def _is_idle(step: Kernel | HostOp) -> bool:
    """Whether all that it was to compute for its warnings is stored by another."""
    if isinstance(step, HostOp):
        return False
    return all(isinstance(x.array, Unused) for x in step.writes) and not step.sites


def _builder_of(use: Use) -> KernelBuilder:
    assert isinstance(use.kernel, KernelBuilder)
    return use.kernel


def _repeats_often(use: Use) -> bool:
    """Whether a stored int64 would take less than a byte for each time it is read."""
    return iterations(x for x in use.scope if x not in use.access.loops) > 8


def _is_read_in_windows(node: Node, use: Use) -> bool:
    """Whether sums read a value over and over, which is quickest from plain memory."""
    builder = _builder_of(use)
    is_factor = builder.has_product and not is_index_map(node)
    if not (isinstance(node, Concatenate) or is_factor):
        return False
    terms = use.access.loops - {*builder.loops}
    return any(
        at.loops & terms and at.loops - terms and len(at.terms) > 1
        for at in use.access.coordinates
    ) and iterations(use.access.loops) >= 2 * typical(product(node.shape))


def _running_order(use: Use) -> tuple[int, list[tuple[float, str]]]:
    """Sorts uses as they run: by kernel, and then by the phases of their loops."""
    builder = _builder_of(use)
    phases = {x: nest.phase for nest in builder.nests.values() for x in nest.loops}
    return builder.position, [(phases.get(x, math.inf), x.name) for x in use.scope]


def _is_unrolled(node: Reduce) -> bool:
    length = product(node.operand.shape[axis] for axis in node.axes)
    counts = isinstance(node, ChunkedReduce) or node.op.startswith("arg")
    return (is_short(length) or is_small_window(node)) and not counts
