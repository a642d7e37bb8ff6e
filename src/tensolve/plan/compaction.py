"""Selections by a mask and repeats by counts, as a count and then a routine.

A kernel counts each chunk's results. Their sum sizes the array, and the routine's
threads learn from the counts where each chunk goes.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from tensolve.graph.effects import is_stale, writes
from tensolve.graph.movers import CHECK_COUNTS, COMPRESS, REPEATED
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Check,
    Constant,
    Gather,
    Graph,
    Iota,
    Map,
    Node,
    Reduce,
    Result,
    Returned,
    Update,
    viewed,
)
from tensolve.graph.traverse import operands, rewrite
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.cones import is_resident
from tensolve.plan.masks import (
    LONG_MASK,
    POSITION_BYTES,
    flags_of,
    is_list,
    list_in,
    makes_list,
    shaped,
)
from tensolve.plan.memory import under_windows
from tensolve.plan.reductions import ChunkCount, in_chunks
from tensolve.symbolic import Atom, Condition, Expr, product

_BOOL, _INT64, _UINT64 = map(np.dtype, (bool, np.int64, np.uint64))

_SAFE_COUNT = 1 << 24
"""No array has enough counts below this for their sum to overflow."""


class _Tally(NamedTuple):
    """A vector of flags or counts, and its sum in each chunk and in all."""

    counts: Node
    parts: Node
    total: Node


def compact(graph: Graph, assumptions: Assumptions, chunks: ChunkCount) -> Graph:
    if not any(makes_list(node) or _is_repeat(node) for node in graph.nodes):
        return graph
    return rewrite(graph, _Compaction(graph, assumptions, chunks).rule)


def _is_repeat(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == "numpy:repeat"


class _Compaction:
    def __init__(
        self, graph: Graph, assumptions: Assumptions, chunks: ChunkCount
    ) -> None:
        self._assumptions, self._chunks = assumptions, chunks
        self._heavy, self._originals = _heavy_lists(graph), iter(graph.nodes)
        self._masks: dict[Node, tuple[Node, _Tally]] = {}
        self._consumed, self._selections = set[Node](), set[Node]()

    def rule(self, node: Node) -> Iterator[Node]:
        self._consumed.update(writes(node))
        original = next(self._originals)
        if makes_list(node):
            (flags,) = node.arguments
            tally = self._tally(shaped(flags, (product(flags.shape),)))
            made = _repeating(node, None, tally)
            self._masks[made] = flags, tally
            yield from (*_bindings(node, tally), made)
        elif _is_repeat(node) and self._counts_each(*node.arguments[:2]):
            source, counts, _ = node.arguments
            tally = self._tally(counts)
            yield from (*_checks(node, counts), *_bindings(node, tally))
            yield _repeating(node, None if isinstance(source, Iota) else source, tally)
        elif isinstance(node, Gather) and list_in(original) in self._heavy:
            yield self._selected(node, self._heavy[list_in(original)])
        elif isinstance(node, Map) and node.op == "copy":
            yield node.operands[0] if node.operands[0] in self._selections else node
        else:
            yield node

    def _counts_each(self, source: Node, counts: Node) -> bool:
        """Whether a vector has a count for each of its elements."""
        if not len(source.shape) == len(counts.shape) == 1:
            return False
        return self._assumptions.holds(Condition.equal(*source.shape, *counts.shape))

    def _tally(self, counts: Node) -> _Tally:
        where = counts.location
        wide = Map(counts.shape, _INT64, "cast", (counts,), location=where)
        total = Reduce((), _INT64, "add", wide, (0,), location=where)
        sums = list(in_chunks(self._chunks, total))
        return _Tally(counts, sums[0], sums[-1])

    def _selected(self, node: Gather, most: Expr) -> Node:
        """Without the list, unless the flags are gone or a short list serves better."""
        listed = node.coordinates[0]
        assert isinstance(listed, Result)
        flags, tally = self._masks[listed.call]
        returns = (Returned(node.shape, node.dtype, (0,)),)
        call = Call((), _BOOL, COMPRESS, (), (), returns, False, location=node.location)
        if is_stale([flags], self._consumed):
            return node
        if not _needs_copy(node.operand):
            call = _repeating(call, node.operand, tally)
        elif self._assumptions.holds(Condition.below(most, LONG_MASK)):
            return node
        else:
            array = shaped(node.operand, flags.shape)
            call = replace(call, arguments=(array, flags))
        selection = Result(node.shape, node.dtype, call, 0, location=node.location)
        self._selections.add(selection)
        return selection


def _repeating(call: Call, source: Node | None, tally: _Tally) -> Call:
    arguments: tuple[Any, ...] = source, tally.counts, tally.parts
    form = REPEATED, arguments, (), call.returns, False
    return Call((), _BOOL, *form, location=call.location)


def _bindings(call: Call, tally: _Tally) -> Iterator[Node]:
    for symbol in call.binds:
        yield BindSize((), _INT64, symbol, tally.total, location=call.location)


def _checks(call: Call, counts: Node) -> Iterator[Node]:
    """Negative counts look huge without their sign."""
    if counts.dtype == _BOOL:
        return
    shape, where = counts.shape, call.location
    unsigned = Map(shape, _UINT64, "cast", (counts,), location=where)
    limit = Constant(shape, _UINT64, np.uint64(_SAFE_COUNT).tobytes(), location=where)
    huge = Map(shape, _BOOL, "greater", (unsigned, limit), location=where)
    flag = Reduce((), _BOOL, "logical_or", huge, (0,), location=where)
    yield Check(
        (), _BOOL, CHECK_COUNTS, (counts,), flag, location=where, site=call.site
    )


def _needs_copy(vector: Node) -> bool:
    """Whether its elements are in memory, but not evenly spaced."""
    return under_windows(vector) is not viewed(vector) and is_resident(viewed(vector))


def _heavy_lists(graph: Graph) -> dict[Node | None, Expr]:
    """Those that would outweigh what they select, and how long each can be."""
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for operand in filter(is_list, operands(node)):
            readers[operand].append(node)
    written = {node.target for node in graph.nodes if isinstance(node, Update)}
    returned = [output.node for output in graph.outputs]
    most: dict[Atom, Expr] = {}
    heavy: dict[Node | None, Expr] = {}
    for listed in filter(is_list, graph.nodes):
        (count,), users = listed.shape, readers[listed]
        assert count.atom is not None
        most[count.atom] = product(flags_of(listed).shape).substitute(most)
        only_reads = all(list_in(x) and x not in written for x in users)
        # NumPy holds each selection, and we hold at least what is returned.
        is_returned = any(count in node.shape for node in returned)
        is_heavy = sum(x.dtype.itemsize for x in users) < POSITION_BYTES << is_returned
        if only_reads and is_heavy and listed not in returned:
            heavy[listed] = most[count.atom]
    return heavy
