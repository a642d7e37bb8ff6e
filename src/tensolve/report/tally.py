"""Counts of temporaries, bytes and operations: ours, and NumPy's for the same call.

Both are read off the code, not measured, and leave out the arithmetic of library
calls. Where the trace does not show what NumPy would do, it gets the lower count.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import opt_einsum

from tensolve.graph.effects import owners
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Concatenate,
    Contract,
    Fresh,
    Gather,
    Graph,
    Input,
    Iota,
    Map,
    Node,
    Reduce,
    Reshape,
    Result,
    Scan,
    Update,
    View,
    viewed,
)
from tensolve.graph.traverse import operands
from tensolve.kernel.nodes import Apply, Fold, Kernel, Product, Read, Running, Value
from tensolve.report.compiled import Compiled, with_factors
from tensolve.report.facts import ArrayFacts, Tally
from tensolve.symbolic import ZERO, Expr, product

Count = int | None

_COMPUTED = Map | Reduce | Scan | Contract | Concatenate | Gather | Iota | Result
_FREE = ("cast", "copy")


def our_tally(compiled: Compiled, temporaries: Sequence[ArrayFacts]) -> Tally:
    # A workspace is written once and read once, by no access of the plan.
    traffic = [x.bytes for x in temporaries if x.kind == "workspace"] * 2
    operations: list[Count] = []
    for step in compiled.steps:
        if isinstance(step, Kernel):
            traffic += _traffic(compiled, step)
            operations += (_work(compiled, x) for x in with_factors(step.writes))
        elif isinstance(step, Call):
            traffic += map(compiled.bytes, compiled.reads(step) + compiled.writes(step))
    return _tally([array.bytes for array in temporaries], traffic, operations)


def numpy_tally(graph: Graph, compiled: Compiled) -> Tally:
    """As if each operation made an array, unless it is written in place."""
    updates = [node for node in graph.nodes if isinstance(node, Update)]
    in_place = {x.value for x in updates if x.target in operands(x.value)}
    owner = owners(graph)
    returned = {_made_by(owner.get(x.node, x.node)) for x in graph.outputs}
    sizes, traffic, operations = [], [], []
    for node in _asked_for(graph):
        is_copy = isinstance(node, Fresh) and _made_by(node) is node
        is_implied = isinstance(node, Map) and (node.op == "cast" or _is_taken(node))
        if isinstance(node, Update):
            traffic += [] if node.value in in_place else [2 * _bytes(node.value)]
        elif isinstance(node, Call):
            traffic += map(_bytes, operands(node))
        elif (isinstance(node, _COMPUTED) or is_copy) and not is_implied:
            taken = () if isinstance(node, Result) else operands(node)
            traffic += map(_bytes, {node, *taken})
            operations.append(_numpy_work(compiled, node))
            if _elements(node) != 1 and node not in in_place | returned:
                sizes.append(_bytes(node))
    values = [list(map(compiled.value, each)) for each in (sizes, traffic)]
    return _tally(values[0], values[1], operations)


def _asked_for(graph: Graph) -> Iterator[Node]:
    """Not the checks, nor the wrapping of negative indices: NumPy needs no arrays."""
    needed = {output.node for output in graph.outputs}
    for node in reversed(graph.nodes):
        if not (isinstance(node, Update | Call | BindSize) or node in needed):
            continue
        yield node
        if isinstance(node, Update):
            needed.update((node.base, node.value))
        elif isinstance(node, Gather):
            needed.update((node.operand, *map(_unwrapped, operands(node)[1:])))
        else:
            needed.update(operands(node))


def _unwrapped(index: Node) -> Node:
    index = viewed(index)
    return (
        index.operands[2] if isinstance(index, Map) and index.op == "where" else index
    )


def _tally(sizes: list[Count], traffic: list[Count], operations: list[Count]) -> Tally:
    largest = None if None in sizes else max(filter(None, sizes), default=0)
    return Tally(len(sizes), _sum(sizes), largest, _sum(traffic), _sum(operations))


def _sum(counts: Iterable[Count]) -> Count:
    counts = list(counts)
    return None if None in counts else sum(filter(None, counts))


def _traffic(compiled: Compiled, kernel: Kernel) -> Iterator[Count]:
    """What a kernel touches of each whole array; the cache serves it again."""
    touched: dict[tuple[Node, bool], list[Count]] = defaultdict(list)
    for touch in kernel.accesses:
        array = compiled.owner(touch.array)
        if array in compiled.allocated or not compiled.is_temporary(array):
            count = compiled.iterations(touch.access.loops)
            touched[array, isinstance(touch, Read)].append(count)
    for (array, _), counts in touched.items():
        elements, whole = _sum(counts), compiled.bytes(array)
        if elements is None or whole is None:
            yield None
        else:
            yield min(elements * array.dtype.itemsize, whole)


def _work(compiled: Compiled, value: Value) -> Count:
    match value:
        case Apply() | Running() if value.op not in _FREE:
            return compiled.iterations(value.loops)
        case Fold():
            return compiled.iterations([*value.loops, *value.nest.loops])
        case Product():
            return _sum([compiled.iterations([*value.loops, *value.depth])] * 2)
    return 0


def _made_by(node: Node) -> Node:
    """The operation in whose own result NumPy would hold a node."""
    while isinstance(node, View | Reshape):
        node = node.operand
    if isinstance(node, Fresh) and isinstance(viewed(node.operand), _COMPUTED):
        return _made_by(node.operand)
    return node.operands[0] if isinstance(node, Map) and _is_taken(node) else node


def _is_taken(node: Map) -> bool:
    """A trace copies each gather, which in NumPy is one operation."""
    return node.op == "copy" and isinstance(node.operands[0], Gather)


def _elements(node: Node) -> Expr:
    """Without the axes that are only broadcast."""
    return product(node.shape[axis] for axis in _real_axes(node))


def _real_axes(node: Node) -> set[int]:
    if isinstance(node, View):
        return {axis for axis, moves in enumerate(node.moves) if moves}
    if isinstance(node, Map) and node.op == "cast":
        return _real_axes(node.operands[0])
    is_held = isinstance(node, _COMPUTED | Input | Fresh | Update | Reshape)
    return set(range(len(node.shape))) if is_held else set()


def _bytes(node: Node) -> Expr:
    return _elements(node) * node.dtype.itemsize if _real_axes(node) else ZERO


def _numpy_work(compiled: Compiled, node: Node) -> Count:
    if isinstance(node, Map) and node.op not in _FREE:
        return compiled.value(product(node.shape))
    if isinstance(node, Reduce | Scan):
        return compiled.value(product(node.operand.shape))
    if not isinstance(node, Contract):
        return 0
    shapes = [tuple(map(compiled.value, x.shape)) for x in node.operands]
    if any(None in shape for shape in shapes):
        return None
    result, *terms = (
        "".join(map(opt_einsum.get_symbol, labels))
        for labels in (node.result_labels, *node.labels)
    )
    subscripts = f"{','.join(terms)}->{result}"
    _, path = opt_einsum.contract_path(subscripts, *shapes, shapes=True)
    return int(path.opt_cost)
