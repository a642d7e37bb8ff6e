"""Large updates that NumPy makes in place, where a kernel would need a copy.

They are a sort, a vector shifted onto itself, and narrow values put under a mask.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from tensolve.graph.effects import is_stale, writes
from tensolve.graph.nodes import (
    Call,
    Fresh,
    Gather,
    Graph,
    Input,
    Node,
    Result,
    Update,
    View,
    viewed,
)
from tensolve.graph.traverse import operands, rewrite, transform
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import WIDEST_HALO
from tensolve.plan.masks import LONG_MASK, POSITION_BYTES, flags_of, list_in, shaped
from tensolve.plan.memory import bytes_of, is_large, under_windows
from tensolve.symbolic import ONE, ZERO, Condition, product

_SORTED = "numpy:sort"
_ASSIGN, _SORT = "tensolve.graph.movers:assign", "tensolve.graph.movers:sort"


def delegate(graph: Graph, assumptions: Assumptions) -> Graph:
    if not any(isinstance(node, Update) or _is_sort(node) for node in graph.nodes):
        return graph
    readers = Counter(x for node in graph.nodes for x in operands(node))
    readers.update(output.node for output in graph.outputs)
    originals, consumed = iter(graph.nodes), set[Node]()

    def rule(node: Node) -> Iterator[Node]:
        original, made = next(originals), None
        if isinstance(node, Update) and isinstance(original, Update):
            if node.combine is None:
                is_only_reader = readers[original.value] == 1
                made = (
                    (_sort(node, assumptions) if is_only_reader else None)
                    or _shift(node, assumptions)
                    or _put_under_mask(node, consumed, assumptions)
                )
        elif _is_sort(node):
            made = _sort_computed(node, assumptions)
        consumed.update(writes(node))
        yield from made or [node]

    return rewrite(graph, rule)


def _is_sort(node: Node) -> TypeGuard[Call]:
    if not isinstance(node, Call) or node.function != _SORTED:
        return False
    return dict(node.keywords)["axis"] is not None


def _sort(update: Update, assumptions: Assumptions) -> list[Node] | None:
    match update.value:
        case Result(call=call) if _is_sort(call) and call.arguments == (update.target,):
            if _is_known_large(update.target, assumptions):
                return _by_library(update, update.target, _SORT, (), call.keywords)
    return None


def _sort_computed(call: Call, assumptions: Assumptions) -> list[Node] | None:
    """An operand that has to be stored for the call is sorted where it is stored."""
    (array,), (returned,) = call.arguments, call.returns
    is_given = isinstance(under_windows(array), Input | Fresh | Update | Result)
    last = len(array.shape) - 1
    is_along_rows = dict(call.keywords)["axis"] == returned.order[-1] == last
    if is_given or not is_along_rows or not _is_known_large(array, assumptions):
        return None
    copy = Fresh(array.shape, array.dtype, array, location=call.location)
    return [replace(call, function=_SORT, arguments=(copy,), amends=True)]


def _shift(update: Update, assumptions: Assumptions) -> list[Node] | None:
    target, source = update.target, update.value
    if not (isinstance(target, View) and isinstance(source, View)):
        return None
    if source.operand is not target.operand or len(target.starts) != 1:
        return None
    if not (target.moves == source.moves == (((0, ONE),),)):
        return None
    gap, (length,) = target.starts[0] - source.starts[0], target.shape
    if gap.constant is not None and abs(gap.constant) <= WIDEST_HALO:
        return None
    overlaps = (assumptions.holds(Condition.below(x, length)) for x in (gap, -gap))
    if _is_known_large(target, assumptions) and all(overlaps):
        return _by_library(update, target, _ASSIGN, (source,))
    return None


def _put_under_mask(
    update: Update, consumed: set[Node], assumptions: Assumptions
) -> list[Node] | None:
    target = update.target
    if not isinstance(target, Gather) or (listed := list_in(target)) is None:
        return None
    flags = flags_of(listed)
    if update.dtype.itemsize >= POSITION_BYTES or is_stale([flags], consumed):
        return None
    if update.base in (viewed(flags), viewed(update.value)):
        return None
    if not assumptions.holds(Condition.at_least(product(flags.shape), LONG_MASK)):
        return None
    array = shaped(target.operand, flags.shape)
    return _by_library(update, array, _ASSIGN, (update.value, flags))


def _is_known_large(node: Node, assumptions: Assumptions) -> bool:
    return assumptions.knows(bytes_of(node)) and is_large(bytes_of(node), assumptions)


def _by_library(
    update: Update,
    target: Node,
    function: str,
    others: tuple[Node, ...],
    keywords: tuple[tuple[str, Any], ...] = (),
) -> list[Node] | None:
    """A call that writes ``target``, after an update that announces the write.

    That one puts an element back as it is, and takes the original's place in the
    order of reads and writes.
    """
    base, where = update.base, update.location
    if under_windows(target) is not base:
        return None
    corner = View((), base.dtype, base, (ZERO,) * len(base.shape), (), location=where)
    announced = Update(base.shape, base.dtype, corner, corner, location=where)

    def afterwards(node: Node) -> Node:
        if node is base or viewed(node) is not base:
            return announced if node is base else node
        under = operands(node)[0]
        return transform(node, {under: afterwards(under)})

    arguments = tuple(map(afterwards, (target, *others)))
    form = function, arguments, keywords, (), True
    # The last node stands for the update, though it is already in the graph.
    return [Call((), np.dtype(bool), *form, location=where), announced]
