"""Facts about the arrays between steps: those allocated, and those never whole."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tensolve.codegen.cuda.program import Workspace
from tensolve.graph.nodes import Control, Fresh, Input, Node, Result, Unused
from tensolve.kernel.nodes import Read, Tile
from tensolve.plan.fuse import FOR_CONTROL
from tensolve.plan.reorder.audits import REDO
from tensolve.plan.split_k import SplitK
from tensolve.report.compiled import Compiled
from tensolve.report.facts import ArrayFacts, Home
from tensolve.report.loops import Loops
from tensolve.report.names import call_name, function_name
from tensolve.report.source import line_of

_SPLIT_K = {
    SplitK.DEEP: "holds the partial sums of kernel {}, whose depth threads share",
    SplitK.SYMMETRIC: "holds the sums of kernel {}, which computes one triangle",
    None: "is one factor of kernel {}, packed into vector panels",
}


def temporaries(compiled: Compiled, loops: Loops) -> Iterator[ArrayFacts]:
    """Every array that the program allocates, or gets from a library, and drops."""
    cuts, own = compiled.plan.fusion.cuts, workspaces(compiled)
    for node in compiled.allocated:
        if isinstance(node, Result):
            # That of a loop or a branch is an array that went in, or one of its own.
            if not isinstance(node.call, Control):
                reason = f"comes from {call_name(node.call)}"
                yield _array(compiled, node, "library", "memory", reason, node.call)
        elif cuts.get(node) == FOR_CONTROL:
            reason = f"goes to {loops.taker(compiled, node)}"
            yield _array(compiled, node, "cut", "memory", reason, node)
        elif node in cuts:
            yield _cut(compiled, node, "memory")
        elif node in own:
            assert isinstance(node, Fresh)
            reason = _workspace(compiled, node)
            yield _array(compiled, node, "workspace", "memory", reason, node.operand)
    for node in compiled.memory.outputs if loops.places[compiled].repeats else ():
        is_passed = isinstance(node, Result) and isinstance(node.call, Control)
        if node.shape and not (isinstance(node, Input) or is_passed):
            reason = "is handed on without a copy, in memory that later steps reuse"
            yield _array(compiled, node, "carried", "memory", reason, node)


def workspaces(compiled: Compiled) -> list[Node]:
    """The back end's own memory, which the plan does not know."""
    unplanned = (x for x in compiled.allocated if x not in compiled.plan.fusion.cuts)
    stored = (x for x in unplanned if isinstance(x, Fresh) and type(x) is not Unused)
    return [x for x in stored if compiled.bytes(x) != 0]


def never_whole(compiled: Compiled, on_gpu: bool) -> Iterator[ArrayFacts]:
    seen: set[Node] = set(compiled.allocated)
    for kernel, number in compiled.numbers.items():
        for write in kernel.writes:
            node = compiled.owner(write.array)
            if node in seen or type(node) is Unused or not compiled.is_temporary(node):
                continue
            seen.add(node)
            if isinstance(write.array, Tile):
                shape = compiled.names.say(", ".join(map(str, write.array.shape)))
                reason = f"stays inside kernel {number}"
                reason += "" if on_gpu else f", as a tile of [{shape}] for each thread"
                yield _array(compiled, node, "cut", "tile", reason, node)
            else:
                yield _cut(compiled, node, "block")


def _cut(compiled: Compiled, node: Node, home: Home) -> ArrayFacts:
    reason, is_useful = compiled.plan.fusion.cuts[node], node in compiled.useful
    if reason.startswith(f"goes to {REDO}"):
        reads = list(_reads(compiled, node)) if is_useful else []
        reason = "is kept for the accuracy check" + "".join(reads[:2])
    elif reason.startswith("goes to "):
        reason = f"goes to {function_name(reason.removeprefix('goes to '))}"
    elif reason == "gives a size" and node.dtype.kind == "b":
        reason = "is a flag that the host reads"
    kind = "cut" if is_useful else "check"
    return _array(compiled, node, kind, home, compiled.names.say(reason), node)


def _reads(compiled: Compiled, node: Node) -> Iterator[str]:
    for kernel, number in compiled.numbers.items():
        values = [] if compiled.only_checks(kernel) else compiled.useful_values(kernel)
        for read in [x for x in values if isinstance(x, Read) and x.array is node][:1]:
            yield f", and read at {read.access} by kernel {number}"


def _workspace(compiled: Compiled, memory: Fresh) -> str:
    """A back end's own memory points at a node of the kernel that it serves."""
    if isinstance(memory, Workspace):
        return memory.purpose
    served = memory.operand
    for band in compiled.plan.bands:
        if band.halo is not None and served in band.tiles:
            return f"sets aside the rows of {compiled.name(served)} between two blocks"
    for kernel, number in compiled.numbers.items():
        if kernel.product and served in kernel.nodes:
            if memory.dtype.kind == "i":
                return f"tells kernel {number} where each term of a factor lies"
            return _SPLIT_K[compiled.plan.split_k.get(kernel)].format(number)
    return "tells a search where each part of its table begins"


def _array(
    compiled: Compiled, node: Node, kind: Any, home: Home, reason: str, origin: Node
) -> ArrayFacts:
    name = compiled.name(node)
    return ArrayFacts(
        name,
        kind,
        home,
        str(node.dtype),
        list(map(compiled.names.say, node.shape)),
        list(map(compiled.value, node.shape)),
        compiled.bytes(node),
        compiled.order(node),
        f"{name} {reason}",
        line_of(origin),
    )
