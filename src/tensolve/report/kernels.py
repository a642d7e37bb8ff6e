"""Facts about a program's steps: kernels, library calls, checks and GPU launches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from tensolve.graph.factorisations import REDO
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import BAIL_OUT, EVALUATE, Call, Check
from tensolve.graph.selection import BY_NUMPY
from tensolve.kernel.nodes import (
    Fold,
    Kernel,
    Product,
    Read,
    Running,
    Tile,
    Value,
    Write,
    ordered,
)
from tensolve.kernel.printer import format_loop, operation
from tensolve.plan.costs import lane_count
from tensolve.program.steps import GridLaunch
from tensolve.report.compiled import Compiled
from tensolve.report.facts import (
    CheckFacts,
    Cost,
    KernelFacts,
    LaunchFacts,
    LibraryFacts,
    Touch,
)
from tensolve.report.loops import Loops
from tensolve.report.names import Names, call_name
from tensolve.report.python_lines import is_output
from tensolve.report.source import Lines, line_of
from tensolve.report.tally import cost_of
from tensolve.symbolic import Loop
from tensolve.trace.numbers.flags import in_python
from tensolve.trace.speculation import CONFIRM

_SUBJECTS = {
    "check_bounds": "index bounds",
    "reject_index": "index bounds",
    "raise_unbound": "a variable with no value",
}


def kernels(
    compiled: Compiled, lines: Lines, vector_bytes: int | None
) -> Iterator[KernelFacts]:
    """Without ``vector_bytes``, as on a GPU, the launches say where elements lie."""
    for kernel, number in compiled.numbers.items():
        values = compiled.useful_values(kernel)
        vectors = _vector_loops(kernel, compiled) if vector_bytes else {}
        split_k = compiled.plan.split_k.get(kernel) if vector_bytes else None
        folds = [x for x in values if isinstance(x, Fold)]
        loops = [*kernel.nest.loops, *(x for fold in folds for x in fold.nest.loops)]
        loops += kernel.product.depth if kernel.product else ()
        widest = [kernel.product] if kernel.product else [x for x in values if x.loops]
        along = sorted({x for x in vectors.values() if x in loops})
        yield KernelFacts(
            number,
            _kind(values),
            compiled.only_checks(kernel),
            distinct(_loop(loop, compiled.names) for loop in loops),
            list(map(str, along)),
            lane_count(widest, vector_bytes) if vector_bytes and along else None,
            distinct(filter(None, map(operation, values))),
            _touches(compiled, kernel, vectors, (x for x in values if type(x) is Read)),
            _touches(
                compiled, kernel, vectors, (x for x in values if type(x) is Write)
            ),
            list(map(str, lines.of[kernel])),
            [compiled.numbers[k] for k in compiled.groups[kernel] if k is not kernel],
            split_k.value if split_k else None,
            cost_of(compiled, kernel),
        )


def library_calls(loops: Loops) -> Iterator[LibraryFacts]:
    after = 0
    for site in loops.sites:
        step, compiled = site.step, site.compiled
        if isinstance(step, Kernel):
            after += 1
        elif isinstance(step, Call):
            reads, writes, cost = list[str](), list[str](), Cost(0, 0)
            if compiled is not None:
                cost = cost_of(compiled, step)
                reads = distinct(map(compiled.name, compiled.reads(step)))
                writes = distinct(map(compiled.name, compiled.writes(step)))
            name, loop = call_name(step), loops.around(site.place)
            yield LibraryFacts(name, line_of(step), after, reads, writes, cost, loop)


def checks(loops: Loops, verdict: Trace) -> Iterator[CheckFacts]:
    for site in loops.sites:
        if isinstance(step := site.step, Check) and not is_output(step, verdict):
            yield CheckFacts(*_checked(step), line_of(step), loops.around(site.place))


def _checked(check: Check) -> tuple[Any, str]:
    if check.function == REDO:
        return "accuracy", "the pivots of a small matrix"
    if check.function == BY_NUMPY:
        return "rare", "NumPy's own function"
    if check.amends:
        return "accuracy", "the reordered product"
    if check.function == CONFIRM:
        return "guess", check.arguments[0]
    if check.function == BAIL_OUT:
        return "limit", "a rare case for plain Python"
    if check.function == EVALUATE:
        return "error", "raise or assert"
    name = check.function.rpartition(":")[2]
    if name == in_python.__name__:
        return "error", f"Python's {check.arguments[0].rpartition(':')[2]}"
    words = name.replace("_", " ").strip()
    return "error", _SUBJECTS.get(
        name, words.removeprefix("reject ").removeprefix("raise ")
    )


def launches(compiled: Compiled) -> Iterator[LaunchFacts]:
    for kernel in compiled.numbers:
        for launch in compiled.work[kernel]:
            if isinstance(launch, GridLaunch):
                yield LaunchFacts(
                    [compiled.numbers[member] for member in compiled.groups[kernel]],
                    launch.kind,
                    compiled.value(launch.blocks),
                    launch.threads,
                    launch.shared_bytes,
                    {compiled.names.say(name): x for name, x in launch.layouts},
                )


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _loop(loop: Loop, names: Names) -> str:
    return (
        format_loop(loop) if loop.extent.loops else f"{loop} < {names.say(loop.extent)}"
    )


def _kind(values: list[Value]) -> Any:
    kinds = {Product: "product", Running: "scan", Fold: "reduction"}
    present = set(map(type, values))
    return next((word for kind, word in kinds.items() if kind in present), "map")


def _vector_loops(kernel: Kernel, compiled: Compiled) -> dict[Value, Loop]:
    """The loop that fills the lanes, for each value that is evaluated inside one."""
    placement = compiled.plan.placement
    if (node := kernel.product) is None:
        chosen = placement.vector_loops[kernel]
        return {
            value: loop
            for nest in kernel.nests
            for loop in chosen.intersection(nest.loops)
            for value in _inside(kernel, loop)
        }
    how = placement.orientations[kernel]
    streamed, packed = node.rows, node.columns
    if how.swapped:
        streamed, packed = packed, streamed
    finishing = streamed if how.finishes_down else packed
    return {
        **dict.fromkeys(kernel.values, finishing[-1]),
        **dict.fromkeys(ordered([node.left, node.right]), packed[-1]),
    }


def _inside(kernel: Kernel, loop: Loop) -> list[Value]:
    """The values that follow a loop, and those that such a value takes."""
    following = [value for value in kernel.values if loop in value.loops]
    taken = (x for value in following for x in value.operands if not x.operands)
    return [*following, *taken]


def _touches(
    compiled: Compiled,
    kernel: Kernel,
    vectors: dict[Value, Loop],
    touches: Iterable[Read | Write],
) -> list[Touch]:
    """One entry for each array and way of moving through it."""
    node = kernel.product
    factors = set(ordered([node.left, node.right])) if node else set()
    found: dict[tuple[Any, ...], list[Read | Write]] = defaultdict(list)
    for touch in touches:
        if not isinstance(touch.array, Tile):
            axis, lanes = _lanes(compiled, touch, vectors.get(touch))
            if touch in factors and axis is not None:
                lanes = "packed"
            found[compiled.owner(touch.array), axis, lanes].append(touch)
    return [
        Touch(
            compiled.name(array),
            distinct(compiled.names.say(touch.access) for touch in alike),
            list(map(compiled.value, array.shape)),
            compiled.order(array),
            axis,
            lanes,
        )
        for (array, axis, lanes), alike in found.items()
    ]


def _lanes(
    compiled: Compiled, touch: Read | Write, loop: Loop | None
) -> tuple[int | None, str]:
    if loop is None:
        return None, "single"
    coordinates = enumerate(touch.access.coordinates)
    axes = [axis for axis, coordinate in coordinates if loop in coordinate.loops]
    if not axes:
        return None, "broadcast"
    step = touch.access.offset(compiled.memory.strides(touch.array)).slope(loop)
    if step is None:
        return axes[-1], "gathered"
    return axes[-1], "contiguous" if step in (1, -1) else "strided"
