"""Fusion: which nodes each kernel computes, and which arrays pass between kernels.

The walk goes backward. By a node's turn, all its consumers have asked the index
solver where they read it, and that set of accesses decides its fate. A node that
is stored anchors a new kernel, unless one already there can write it in passing.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tensolve.graph.nodes import (
    Addressing,
    BindSize,
    Concatenate,
    Constant,
    Contract,
    Graph,
    HostOp,
    Input,
    Iota,
    Node,
    Reduce,
    Result,
    Scan,
    Size,
    Unused,
    Update,
)
from tensolve.graph.printer import names
from tensolve.graph.traverse import operands
from tensolve.index import Access, Action, Decision, Use, decide, iterations
from tensolve.index.decisions import RECOMPUTE_BUDGET
from tensolve.kernel.nodes import Kernel, Tile
from tensolve.plan.anchor import begin_kernel
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.builder import Definition, Element, KernelBuilder, Store
from tensolve.plan.cones import is_index_map, is_resident, summarize_cones
from tensolve.plan.costs import is_short
from tensolve.plan.equations import declare, reads, through_views
from tensolve.plan.folding import Folding, write_by_table
from tensolve.plan.inplace import Snapshot, find_hazards, take_snapshots
from tensolve.plan.joining import Blank
from tensolve.plan.memory import Memory, arrays_given
from tensolve.plan.reductions import ChunkedReduce
from tensolve.symbolic import ZERO, Loop, as_expr, is_nonnegative, product

_NEARBY_KERNELS = 4
_MOST_GUARDS = 6
_MOST_JOINS = 27
"""How many reads of one concatenation are written out: a 3 by 3 by 3 stencil's."""

_MOST_NODES = 200
"""Compile time grows faster than a kernel's length, so long chains are cut."""


@dataclass(frozen=True)
class Fusion:
    """The steps in order, and for each temporary why it is stored."""

    graph: Graph
    steps: tuple[Kernel | HostOp, ...]
    memory: Memory
    cuts: dict[Node, str]
    names: Mapping[Node, str]

    @property
    def kernels(self) -> list[Kernel]:
        return [step for step in self.steps if isinstance(step, Kernel)]


def fuse(graph: Graph, assumptions: Assumptions, enabled: bool = True) -> Fusion:
    while True:
        fuser = _Fuser(graph, assumptions, enabled)
        fusion = fuser.run()
        if fuser.unfolded:
            graph = write_by_table(graph, fuser.unfolded)
        elif hazards := find_hazards(fusion.kernels):
            graph = take_snapshots(graph, hazards)
        else:
            fuser.folding.assume()
            return fusion


class _Fuser:
    def __init__(self, graph: Graph, assumptions: Assumptions, enabled: bool) -> None:
        self.graph, self.memory, self.enabled = graph, Memory.of(graph), enabled
        self.names = names(graph)
        self.folding = Folding(assumptions, self.names)
        self.cones = summarize_cones(graph)
        self.outputs = {output.node for output in graph.outputs}
        self.builders: list[KernelBuilder] = []
        self.uses: dict[Node, dict[tuple[KernelBuilder, Access], Use]] = defaultdict(
            dict
        )
        self.cuts: dict[Node, str] = {}
        # The first position at which all of a node must be in memory, and why.
        self.needed: dict[Node, tuple[int, str]] = {}
        # Updates whose target is too long a chain to fold into one index.
        self.unfolded: set[Update] = set()

    def run(self) -> Fusion:
        steps: dict[int, Kernel | HostOp] = {}
        for position, node in reversed(list(enumerate(self.graph.nodes))):
            if isinstance(node, HostOp):
                steps[position] = node
                why = _why_needed(node)
                self.needed |= dict.fromkeys(arrays_given(node), (position, why))
            elif isinstance(node, Update):
                self._update(node, position)
            elif not isinstance(node, Input | Result):
                self._decide(node, position)
        named = {name: node for node, name in self.names.items()}
        steps.update(
            (builder.position, builder.finish(named)) for builder in self.builders
        )
        ordered = tuple(x for _, x in sorted(steps.items()) if not _is_idle(x))
        return Fusion(self.graph, ordered, self.memory, self.cuts, self.names)

    def _decide(self, node: Node, position: int) -> None:
        uses = sorted(self.uses.pop(node, {}).values(), key=_running_order)
        decision = self._judge(node, uses)
        if decision is None:
            return
        if decision.action is Action.STORE:
            if node not in self.memory.outputs and not isinstance(node, Unused):
                self.cuts[node] = decision.reason
            self._store(node, position, uses)
        elif decision.action is Action.TILE:
            self._tile(node, uses, decision)
        else:
            for use in uses:
                self._compute(node, use)

    def _judge(self, node: Node, uses: list[Use]) -> Decision | None:
        """The index solver's decision, unless something else forces a store."""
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
        if isinstance(node, Scan) and self._runs_in_update(node, uses):
            return Decision(Action.INLINE, "is written as it runs")
        if is_resident(node):
            return Decision(Action.STORE, "is a scan, or is written in place")
        decision = self._weigh(node, uses)
        if decision.action is Action.STORE:
            return decision
        if decision.action is Action.TILE:
            if _builder_of(uses[0]).has_product:
                return Decision(Action.STORE, decision.reason)
            uses = uses[:1]  # The others only read the tile.
        for use in uses:
            if obstacle := self._obstacle(node, use):
                return Decision(Action.STORE, obstacle)
        return decision

    def _runs_in_update(self, scan: Scan, uses: list[Use]) -> bool:
        use, *others = uses
        builder = _builder_of(use)
        is_laid_out = builder.anchor is scan and builder.is_scan and not others
        return is_laid_out and self.enabled and self._obstacle(scan, use) is None

    def _weigh(self, node: Node, uses: list[Use]) -> Decision:
        too_many = isinstance(node, Concatenate) and len(uses) > _MOST_JOINS
        if isinstance(node, Addressing) and any(map(_repeats_often, uses)):
            return Decision(Action.STORE, "holds positions that are read many times")
        if self._is_index_map(node) and not too_many:
            return Decision(Action.INLINE, "is only an index map")
        if not self.enabled:
            return Decision(Action.STORE, "is not fused, as asked")
        loops = isinstance(node, Reduce) and not _is_unrolled(node)
        cost = math.inf if loops else self.cones[node].cost
        # What is computed again only for its warnings is no reason to store it.
        needed = [x for x in uses if not isinstance(_builder_of(x).anchor, Unused)]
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

    def _obstacle(self, node: Node, use: Use) -> str | None:
        """Why the use's kernel cannot compute the node, if it cannot."""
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
        if builder.has_product and cone.reduces and not place.loops <= {*builder.loops}:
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
            is_coarse = not builder.loops or isinstance(builder.anchor, ChunkedReduce)
            if use.scope and is_coarse:
                return f"is read at {place} in a sum that threads share too coarsely"
        return None

    def _compute(self, node: Node, use: Use) -> None:
        """Give an element its definition, and ask for what that reads."""
        builder, access, loops = _builder_of(use), use.access, use.scope
        if isinstance(node, Constant | Size | Iota):
            builder.definitions[node, access] = Definition(())
            return
        operation, nest = declare(node, self.names), None
        extents = operation.opened_extents(access)
        if isinstance(node, Reduce) and _is_unrolled(node):
            ranges = (range(extent.constant or 0) for extent in extents)
            rounds = [tuple(map(as_expr, x)) for x in itertools.product(*ranges)]
        elif extents:
            long = tuple(extent for extent in extents if extent != 1)
            nest = builder.open(use.scope, long, self.cones[node].phase)
            opened = iter(nest.loops)
            rounds = [tuple(ZERO if n == 1 else next(opened).expr for n in extents)]
            loops += nest.loops
            builder.has_product |= isinstance(node, Contract)
        else:
            rounds = [()]
        if nest or self.cones[node].cost > RECOMPUTE_BUDGET:
            builder.pinned.add(frozenset(use.scope))
        elements = [
            element
            for each in rounds
            for element in zip(
                operands(node), reads(operation, access, *each), strict=True
            )
        ]
        if isinstance(node, Concatenate):
            possible = [each for each in elements if not each[1].never_happens]
            elements = possible or elements[:1]
        builder.definitions[node, access] = Definition(tuple(elements), nest)
        for operand, read in elements:
            # A factor's nest lacks the loops that only the other factor follows.
            is_factor = isinstance(node, Contract)
            around = tuple(x for x in loops if x in read.loops) if is_factor else loops
            self._demand(builder, [(operand, read)], around)

    def _demand(
        self,
        builder: KernelBuilder,
        elements: Iterable[Element],
        loops: tuple[Loop, ...],
    ) -> None:
        for node, access in elements:
            self.uses[node].setdefault((builder, access), Use(access, loops, builder))

    def _tile(self, node: Node, uses: list[Use], decision: Decision) -> None:
        axes, (first, *later) = decision.tile_axes, uses
        shape = tuple(node.shape[axis] for axis in axes)
        builder, tile = (
            _builder_of(first),
            Tile(node, shape, frozenset(decision.shared)),
        )

        def inside(access: Access) -> Access:
            coordinates = tuple(access.coordinates[axis] for axis in axes)
            return replace(access, coordinates=coordinates)

        self._compute(node, first)
        builder.stores.append(Store(tile, inside(first.access), (node, first.access)))
        builder.pinned |= {tile.shared, frozenset(first.scope)}
        for use in later:
            builder.tiled[node, use.access] = tile, inside(use.access)

    def _store(self, node: Node, position: int, uses: list[Use]) -> None:
        if product(node.shape) == 0 or isinstance(node, Blank):
            return
        found = self._passing(node, uses) or self._sibling(node, uses)
        if found is None:
            builder = self._begin(node, node, position)
            found = [Use(place, builder.loops, builder) for place in builder.places]
        for use in found:
            self._compute(node, use)
            _builder_of(use).stores.append(Store(node, use.access, (node, use.access)))
            _builder_of(use).pinned.add(frozenset(use.scope))

    def _may_write(self, node: Node, use: Use) -> bool:
        """Whether a kernel that runs later than the node's own place may store it."""
        builder = _builder_of(use)
        early = node not in self.needed or builder.position < self.needed[node][0]
        alone = isinstance(node, Scan | Snapshot) or builder.serial or not self.enabled
        return early and not alone and self._obstacle(node, use) is None

    def _passing(self, node: Node, uses: list[Use]) -> list[Use] | None:
        """The use by which the first kernel to read the node passes over all of it."""
        if not uses or any(use.kernel is uses[0].kernel for use in uses[1:]):
            return None
        if isinstance(node, ChunkedReduce):
            return None
        use, builder = uses[0], _builder_of(uses[0])
        skipped = [loop for loop in builder.loops if loop not in use.scope]
        if builder.has_product and (skipped or len(use.scope) > len(builder.loops)):
            return None
        if not all(is_nonnegative(loop.extent - 1) for loop in skipped):
            return None
        whole = use.access.is_one_to_one(use.scope, node.shape)
        return [use] if whole and self._may_write(node, use) else None

    def _sibling(self, node: Node, uses: list[Use]) -> list[Use] | None:
        """Join a kernel that runs soon, has this shape and reads the same arrays."""
        sources = self.cones[node].sources
        for builder in reversed(self.builders[-_NEARBY_KERNELS:]):
            if uses and _builder_of(uses[0]).position <= builder.position:
                break
            if (
                builder.anchor.shape == node.shape
                and sources & self.cones[builder.anchor].sources
                and not isinstance(self.graph.nodes[builder.position], Update)
            ):
                found = [Use(place, builder.loops, builder) for place in builder.places]
                if all(self._may_write(node, use) for use in found):
                    return found
        return None

    def _update(self, node: Update, position: int) -> None:
        self.needed[node.base] = position, "is written in place"
        if product(node.value.shape) == 0:
            return
        builder = self._begin(node, node.value, position)
        for access in builder.places:
            if not self.folding.reaches_base(node, access):
                self.unfolded.add(node)
                return
            place, lookups = through_views(node.target, access, self.names, node.base)
            self._demand(builder, [(node.value, access), *lookups], builder.loops)
            builder.stores.insert(0, Store(node, place, (node.value, access)))

    def _begin(self, stored: Node, anchor: Node, position: int) -> KernelBuilder:
        cone = self.cones[anchor]
        self.builders.append(begin_kernel(stored, anchor, position, self.memory, cone))
        return self.builders[-1]


def _why_needed(step: HostOp) -> str:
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


def _running_order(use: Use) -> tuple[int, list[tuple[float, str]]]:
    """Sorts uses as they run: by kernel, and then by the phases of their loops."""
    builder = _builder_of(use)
    phases = {x: nest.phase for nest in builder.nests.values() for x in nest.loops}
    return builder.position, [(phases.get(x, math.inf), x.name) for x in use.scope]


def _is_unrolled(node: Reduce) -> bool:
    length = product(node.operand.shape[axis] for axis in node.axes)
    counts = isinstance(node, ChunkedReduce) or node.op.startswith("arg")
    return is_short(length) and not counts
