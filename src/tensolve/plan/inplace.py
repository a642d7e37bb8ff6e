"""An update fuses with its value only if no write can reach a later read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tensolve.graph.effects import reads
from tensolve.graph.nodes import (
    Constant,
    Fresh,
    Gather,
    Graph,
    Location,
    Map,
    Node,
    Reshape,
    Size,
    Update,
    View,
)
from tensolve.graph.traverse import operands, rewrite, transform
from tensolve.index import overwrite_hazard
from tensolve.kernel.nodes import Kernel, Read, Value, Write, ordered
from tensolve.plan.cones import broadcasts, is_index_map
from tensolve.plan.memory import is_slight, under_windows
from tensolve.symbolic import ONE, ZERO


@dataclass(eq=False, repr=False)
class Snapshot(Fresh):
    """A value that is complete before any kernel that needs it begins."""

    reason: str


@dataclass(eq=False, repr=False)
class RowsTogether(Snapshot):
    """Its kernel writes out some short ``axes``, so the rows share what they read."""

    axes: tuple[int, ...]


class Hazard(NamedTuple):
    """Why an update cannot read as it goes, and whether that is for each operand."""

    reason: str
    in_value: bool
    in_indices: bool


def find_hazards(kernels: Iterable[Kernel]) -> dict[Update, Hazard]:
    """Updates whose kernel might read an element after writing it."""
    hazards = {}
    for kernel in kernels:
        for write in kernel.writes:
            if not isinstance(write.array, Update):
                continue
            conflicts = dict(_conflicts(kernel, write, write.array.base))
            if reason := next(iter(conflicts.values()), None):
                value, *indices = write.operands
                in_indices = any(x in conflicts for x in ordered(indices))
                in_value = not in_indices or any(
                    x in conflicts for x in ordered([value, *kernel.factors])
                )
                reason = f"is made first: its destination {reason}"
                hazards[write.array] = Hazard(reason, in_value, in_indices)
    return hazards


def find_thin_reads(
    kernels: Iterable[Kernel], hazards: Mapping[Update, Hazard]
) -> dict[Node, str]:
    """Rows and the like, which are quicker to set aside than an update's value is."""
    found: dict[Node, str] = {}
    for kernel in kernels:
        for update in filter(hazards.__contains__, kernel.nodes):
            assert isinstance(update, Update)
            views = [
                x
                for x in kernel.nodes
                if isinstance(x, View) and x.operand is update.base
                if x is not update.target
            ]
            links = reads([update.target])
            if all(x not in links and is_slight(x, update.value) for x in views):
                found |= dict.fromkeys(views, hazards[update].reason)
    return found


def _conflicts(kernel: Kernel, write: Write, base: Node) -> Iterator[tuple[Value, str]]:
    # Indices into an axis of one element are all 0, and so leave the access.
    is_repeated = not write.access.loops.issuperset(kernel.nest.loops)
    for read in kernel.accesses:
        if isinstance(read, Read) and read.array is base:
            reason = overwrite_hazard(write.access, read.access)
            if is_repeated and read.access.coordinates == write.access.coordinates:
                reason = f"is written at {write.access} more than once"
            if reason is not None and not _is_own_row(kernel, write, read):
                yield read, reason


def _is_own_row(kernel: Kernel, write: Write, read: Read) -> bool:
    """Whether a reduction reads a row that only its own iteration then writes."""
    outer = {*kernel.nest.loops}
    nests = (nest for nest in kernel.nests[1:] if nest.within <= outer)
    nest = next((nest for nest in nests if read.loops & {*nest.loops}), None)
    pairs = zip(write.access.coordinates, read.access.coordinates, strict=True)
    agreed = [written for written, seen in pairs if written == seen]
    return nest is not None and all(
        any(x.loops == {loop} and x.slope(loop) is not None for x in agreed)
        for loop in nest.within
    )


def take_snapshots(graph: Graph, hazards: Mapping[Update, Hazard]) -> Graph:
    """Put what each of those updates must not read late in memory first."""
    pending = iter([hazards.get(n) for n in graph.nodes if isinstance(n, Update)])

    def rule(node: Node) -> Iterator[Node]:
        hazard = next(pending) if isinstance(node, Update) else None
        if hazard is None or not isinstance(node, Update):
            yield node
            return
        copies = _Copies(hazard.reason, node.location)
        target = copies.of_target(node.target) if hazard.in_indices else node.target
        value = copies.of(node.value) if hazard.in_value else node.value
        yield replace(node, target=target, value=value)

    return rewrite(graph, rule)


def store_first(graph: Graph, reasons: Mapping[Node, str]) -> Graph:
    """Give each of these values a kernel of its own, where the program computes it."""
    pending = map(reasons.get, graph.nodes)

    def rule(node: Node) -> Iterator[Node]:
        reason = next(pending)
        yield _Copies(reason, node.location).of(node) if reason else node

    return rewrite(graph, rule)


class _Copies:
    """Snapshots at their smallest: before anything is broadcast or widened."""

    def __init__(self, reason: str, location: Location | None) -> None:
        self.reason, self.location = reason, location
        self._copies: dict[Node, Node] = {}

    def of(self, node: Node) -> Node:
        if isinstance(under_windows(node), Constant | Size):
            return node
        if node not in self._copies:
            self._copies[node] = self._copy(node)
        return self._copies[node]

    def of_target(self, target: Node) -> Node:
        """The same elements, at copies of the indices."""
        if not isinstance(target, View | Reshape | Gather):
            return target
        copies = {x: self.of(x) for x in operands(target)[1:]}
        copies[target.operand] = self.of_target(target.operand)
        return transform(target, copies)

    def _copy(self, node: Node) -> Node:
        if isinstance(node, Map) and is_index_map(node):
            return transform(node, {x: self.of(x) for x in node.operands})
        if isinstance(node, View) and broadcasts(node):
            axes = [axis for axis, moves in enumerate(node.moves) if moves]
            shape = tuple(node.shape[axis] for axis in axes)
            once = replace(node, shape=shape, moves=tuple(filter(None, node.moves)))
            moves = tuple(
                ((axes.index(axis), ONE),) if axis in axes else ()
                for axis in range(len(node.shape))
            )
            copy = self.of(once)
            return replace(node, operand=copy, starts=(ZERO,) * len(axes), moves=moves)
        form = node.shape, node.dtype, node, self.reason
        return Snapshot(*form, location=self.location)
