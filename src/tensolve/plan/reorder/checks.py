"""The calls that redo a value as written, and what they are given to do it with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import is_stale, writes
from tensolve.graph.nodes import (
    Check,
    Constant,
    Contract,
    HostOp,
    Iota,
    Map,
    Node,
    Reduce,
    Reshape,
    Result,
    Size,
    View,
)
from tensolve.graph.traverse import operands
from tensolve.plan.cones import broadcasts, is_resident
from tensolve.plan.inplace import Snapshot
from tensolve.plan.reorder.domains import Influence, restriction_of
from tensolve.plan.reorder.enclosure import enclose
from tensolve.plan.reorder.estimate import Estimate
from tensolve.plan.reorder.patterns import is_gram, varying
from tensolve.plan.reorder.writer import Writer

REDO = "tensolve.runtime.redo"

_DEEPEST_FACTOR = 24
"""A factor that takes more steps to compute is stored for the redo."""


class Checks:
    """It must be told of each written node that no new order does away with."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._influence = writer, Influence()
        self._depths: dict[Node, int] = {}
        """How many steps each node is from those that a redo gets in memory."""
        self._consumed: set[Node] = set()
        self._written: dict[Node, Node] = {}
        """For each checked value, its written form."""
        self._guarded: dict[tuple[Node, str, float], Node] = {}

    def note(self, node: Node) -> None:
        """A redo computes a large factor again, since a call may never store it."""
        if isinstance(node, HostOp):
            return
        depth = 1 + max((self._depths.get(x, 0) for x in operands(node)), default=0)
        is_free = isinstance(node, View | Reshape | Constant | Iota | Size)
        is_stored = is_resident(node) or isinstance(node, Contract | Reduce)
        is_kept = is_stored or len(varying(node)) < 2 or depth > _DEEPEST_FACTOR
        self._depths[node] = 0 if is_kept and not is_free else depth
        self._influence.follow(node)
        self._consumed.update(writes(node))

    def root(
        self, written: Node, total: Node, terms: Sequence[Node], estimate: Estimate
    ) -> Node:
        """The total of a new order, unless its error is too large."""
        if gram := is_gram(written):
            total = self._symmetric(total)
        value = self._fresh(total)
        fails = estimate.fails(value, terms, gram)
        forms = enclose([written, total], self._is_given, self._depths, {})
        raises = any(isinstance(x, HostOp) for x in forms.graph.nodes)
        checked = self._amended("review", (value, gram, *forms), fails, raises)
        self._written[checked] = written
        self._influence.begin(checked)
        return checked

    def guard(self, node: Node) -> Node:
        """The node, on an operand that is redone if a new order spoils it."""
        restriction = restriction_of(node)
        if restriction is None or not isinstance(node, Map):
            return node
        parts = list(node.operands)
        part = parts[restriction.place]
        if not self._influence.may_break(part, restriction):
            return node
        spread = isinstance(part, View) and broadcasts(part)
        (source,) = operands(part) if spread else (part,)
        key = source, restriction.test, restriction.limit
        if key not in self._guarded or self._guarded[key] in self._consumed:
            path = self._influence.paths_to(source)
            forms = enclose(
                [source],
                lambda x: self._is_given(x, x in path),
                self._depths,
                self._written,
            )
            # After a write to one of its factors, a root cannot be redone.
            if not all(x in self._depths for x in forms.arrays):
                return node
            value = self._fresh(source)
            outside = restriction.is_broken(self._writer, value)
            self._guarded[key] = self._amended("redo", (value, *forms), outside, False)
            self._depths[self._guarded[key]] = 0
        guarded = self._guarded[key]
        if isinstance(part, View) and spread:
            guarded = self._writer.make(replace(part, operand=guarded))
        parts[restriction.place] = guarded
        return replace(node, operands=tuple(parts))

    def _is_given(self, node: Node, is_wanted: bool = False) -> bool:
        if is_wanted and node in self._written:
            return False
        is_stored = self._depths.get(node) == 0 and not is_wanted
        return is_stored or is_stale(operands(node), self._consumed)

    def _symmetric(self, node: Node) -> Node:
        """The mean of a matrix and its transpose."""
        write, labels = self._writer, tuple(range(len(node.shape)))
        *batch, row, column = labels
        mirrored = write.view(node, labels, (*batch, column, row), node.shape)
        both = write.map("add", node, mirrored)
        return write.map("multiply", write.constant(0.5, both), both)

    def _fresh(self, node: Node) -> Node:
        """Stored by the kernel that computes it, and not by the one that tests it."""
        where = self._writer.location
        value = Snapshot(node.shape, node.dtype, node, "is checked", location=where)
        self._writer.keep(value)
        return value

    def _amended(
        self, name: str, arguments: tuple[Any, ...], when: Node, may_raise: bool
    ) -> Node:
        shape, dtype = arguments[0].shape, arguments[0].dtype
        call = Check((), BOOL, f"{REDO}:{name}", arguments, when, may_raise, True)
        return self._writer.make(Result(shape, dtype, self._writer.make(call), 0))
