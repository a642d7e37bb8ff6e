"""Counts of temporaries, bytes and operations: ours, and NumPy's for the same call.

Both are read off the code, not measured, and leave out the arithmetic of library
calls. Where the trace does not show what NumPy would do, it gets the lower count. A
branch counts as its dearer arm, and each step of a loop as its middle one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from itertools import chain

import opt_einsum

from tensolve.graph.effects import owners
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Concatenate,
    Contract,
    Control,
    Fresh,
    Gather,
    Graph,
    Input,
    Iota,
    Map,
    Node,
    Reduce,
    Repeat,
    Reshape,
    Result,
    Scan,
    Update,
    View,
    viewed,
)
from tensolve.graph.traverse import operands
from tensolve.kernel.nodes import Apply, Fold, Kernel, Product, Read, Running, Value
from tensolve.plan.kinds import Once
from tensolve.report.arrays import workspaces
from tensolve.report.compiled import Compiled, with_factors
from tensolve.report.facts import ArrayFacts, Cost, Tally
from tensolve.report.loops import Loops
from tensolve.report.variables import Sizes, value_at
from tensolve.symbolic import ZERO, Expr, product

Count = int | None

_COMPUTED = Map | Reduce | Scan | Contract | Concatenate | Gather | Iota | Result
_FREE = ("cast", "copy")


def our_tally(loops: Loops, temporaries: Sequence[ArrayFacts]) -> Tally:
    costs = [our_cost(loops.top)]
    for step, _, compiled in loops.sites:
        if isinstance(step, Once):
            costs.append(our_step(step, compiled, loops.top.sizes))
    return _tally([array.bytes for array in temporaries], _total(costs))


def our_cost(compiled: Compiled) -> Cost:
    # A workspace is written once and read once, by no access of the plan.
    traffic = [*map(compiled.bytes, workspaces(compiled))] * 2
    costs = [Cost(_sum(traffic), 0)]
    for step in compiled.steps:
        if isinstance(step, Kernel | Call):
            costs.append(cost_of(compiled, step))
        elif isinstance(step, Control):
            once = our_step(step, compiled, compiled.sizes)
            costs.append(_in_all(step, once, compiled.sizes))
    return _total(costs)


def cost_of(compiled: Compiled, step: Kernel | Call) -> Cost:
    if isinstance(step, Call):
        arrays = compiled.reads(step) + compiled.writes(step)
        return Cost(_sum(map(compiled.bytes, arrays)), 0)
    operations = (_work(compiled, x) for x in with_factors(step.writes))
    return Cost(_sum(_traffic(compiled, step)), _sum(operations))


def our_step(control: Control, around: Compiled | None, sizes: Sizes) -> Cost:
    """Scalar code works in registers, and computes just what is written."""
    if around is not None and control in around.bodies:
        return _dearest(map(our_cost, around.bodies[control]))
    return Cost(0, numpy_step(control, sizes).operations)


def numpy_tally(graph: Graph, sizes: Sizes) -> Tally:
    """As if each operation made an array, unless it is written in place."""
    return _tally(*_as_numpy(graph, sizes, is_body=False))


def numpy_step(control: Control, sizes: Sizes) -> Cost:
    return _dearest(_as_numpy(x, sizes, is_body=True)[1] for x in control.bodies)


def _as_numpy(graph: Graph, sizes: Sizes, is_body: bool) -> tuple[list[Count], Cost]:
    """The bytes of each temporary, and the cost."""
    updates = [node for node in graph.nodes if isinstance(node, Update)]
    in_place = {x.value for x in updates if x.target in operands(x.value)}
    owner, outputs = owners(graph), [output.node for output in graph.outputs]
    returned = set() if is_body else {_made_by(owner.get(x, x)) for x in outputs}
    # Python passes a variable in and out of a body without the trace's copies.
    passed = {x for y in graph.nodes if isinstance(y, Control) for x in y.consumed}
    passed.update(outputs if is_body else ())
    made: list[Count] = []
    traffic, operations, inner = [], [], []
    for node in _asked_for(graph):
        is_copy = (
            isinstance(node, Fresh) and _made_by(node) is node and node not in passed
        )
        is_implied = isinstance(node, Map) and (node.op == "cast" or _is_taken(node))
        is_implied |= isinstance(node, Result) and isinstance(node.call, Control)
        if isinstance(node, Update):
            traffic += [] if node.value in in_place else [2 * _bytes(node.value)]
        elif isinstance(node, Call):
            traffic += map(_bytes, operands(node))
        elif isinstance(node, Control):
            arrays, costs = zip(
                *(_as_numpy(x, sizes, True) for x in node.bodies), strict=True
            )
            made += chain(*arrays)
            inner.append(_in_all(node, _dearest(costs), sizes))
        elif (isinstance(node, _COMPUTED) or is_copy) and not is_implied:
            taken = () if isinstance(node, Result) else operands(node)
            traffic += map(_bytes, {node, *taken})
            operations.append(_numpy_work(sizes, node))
            if _elements(node) != 1 and node not in in_place | returned:
                made.append(value_at(_bytes(node), sizes))
    own = Cost(_sum(value_at(x, sizes) for x in traffic), _sum(operations))
    return made, _total([own, *inner])


def _in_all(control: Control, step: Cost, sizes: Sizes) -> Cost:
    """The data decide the number of steps of a loop that can end early."""
    times: Count = 0 if isinstance(control, Once) else 1
    if isinstance(control, Repeat):
        is_fixed = control.count is not None and not control.is_conditional
        times = value_at(control.count or ZERO, sizes) if is_fixed else None
    return Cost(_times(times, step.traffic), _times(times, step.operations))


def _times(times: Count, each: Count) -> Count:
    if each == 0 or (times is not None and times <= 0):
        return 0
    return None if times is None or each is None else times * each


def _dearest(arms: Iterable[Cost]) -> Cost:
    return Cost(*map(_most, zip(*map(astuple, arms), strict=True)))


def _total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(_sum, zip(*map(astuple, costs), strict=True)))


def _asked_for(graph: Graph) -> Iterator[Node]:
    """Not the checks, nor the wrapping of negative indices: NumPy needs no arrays."""
    needed = {output.node for output in graph.outputs}
    for node in reversed(graph.nodes):
        if not (isinstance(node, Update | Call | BindSize | Control) or node in needed):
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


def _tally(sizes: list[Count], cost: Cost) -> Tally:
    return Tally(len(sizes), _sum(sizes), _most(sizes), *astuple(cost))


def _most(counts: Sequence[Count]) -> Count:
    return None if None in counts else max(filter(None, counts), default=0)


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


def _numpy_work(sizes: Sizes, node: Node) -> Count:
    if isinstance(node, Map) and node.op not in _FREE:
        return value_at(product(node.shape), sizes)
    if isinstance(node, Reduce | Scan):
        return value_at(product(node.operand.shape), sizes)
    if not isinstance(node, Contract):
        return 0
    shapes = [tuple(value_at(n, sizes) for n in x.shape) for x in node.operands]
    if any(None in shape for shape in shapes):
        return None
    result, *terms = (
        "".join(map(opt_einsum.get_symbol, labels))
        for labels in (node.result_labels, *node.labels)
    )
    subscripts = f"{','.join(terms)}->{result}"
    _, path = opt_einsum.contract_path(subscripts, *shapes, shapes=True)
    return int(path.opt_cost)
