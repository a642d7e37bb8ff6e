"""An update fuses with its value only if no write can reach a later read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from tensolve.graph.nodes import Fresh, Gather, Graph, Node, Reshape, Update, View
from tensolve.graph.traverse import operands, rewrite, transform
from tensolve.index import overwrite_hazard
from tensolve.plan.kernel import Kernel, Read, Write
from tensolve.records import dataclass


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot(Fresh):
    """A value that is complete before the update that needs it begins."""

    reason: str


def find_hazards(kernels: Iterable[Kernel]) -> dict[Update, str]:
    """Updates whose kernel might read an element after writing it, and why."""
    hazards = {}
    for kernel in kernels:
        for write in kernel.writes:
            if isinstance(write.array, Update):
                reason = next(_conflicts(kernel, write, write.array.base), None)
                if reason is not None:
                    hazards[write.array] = f"is made first: its destination {reason}"
    return hazards


def _conflicts(kernel: Kernel, write: Write, base: Node) -> Iterator[str]:
    for read in kernel.accesses:
        if isinstance(read, Read) and read.array is base:
            reason = overwrite_hazard(write.access, read.access)
            if reason is not None and not _is_own_row(kernel, write, read):
                yield reason


def _is_own_row(kernel: Kernel, write: Write, read: Read) -> bool:
    """Whether a reduction reads a row that only its own iteration then writes."""
    outer = {*kernel.chain.loops}
    chains = (chain for chain in kernel.chains[1:] if chain.within <= outer)
    chain = next((chain for chain in chains if read.loops & {*chain.loops}), None)
    pairs = zip(write.access.coordinates, read.access.coordinates, strict=True)
    agreed = [written for written, seen in pairs if written == seen]
    return chain is not None and all(
        any(x.loops == {loop} and x.slope(loop) is not None for x in agreed)
        for loop in chain.within
    )


def take_snapshots(graph: Graph, hazards: Mapping[Update, str]) -> Graph:
    """Put what each of those updates reads, indices included, in memory first."""
    reasons = iter([hazards.get(n) for n in graph.nodes if isinstance(n, Update)])

    def rule(node: Node) -> Iterator[Node]:
        reason = next(reasons) if isinstance(node, Update) else None
        if reason is None or not isinstance(node, Update):
            yield node
            return

        def snapshot(x: Node) -> Snapshot:
            return Snapshot(x.shape, x.dtype, x, reason, location=node.location)

        chain, target = [], node.target
        while isinstance(target, View | Reshape | Gather):
            chain.append(target)
            target = target.operand
        for link in reversed(chain):
            indices: dict[Node, Node] = {x: snapshot(x) for x in operands(link)[1:]}
            target = transform(replace(link, operand=target), indices)
            yield from (*indices.values(), target)
        value = snapshot(node.value)
        yield from (value, replace(node, target=target, value=value))

    return rewrite(graph, rule)
