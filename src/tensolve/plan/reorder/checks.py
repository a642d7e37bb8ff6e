"""The calls that redo a value as written, and what they are given to do it with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import is_stale, writes
from tensolve.graph.nodes import (
    Call,
    Check,
    Constant,
    Contract,
    Fresh,
    HostOp,
    Iota,
    Map,
    Node,
    Reduce,
    Reshape,
    Result,
    Size,
    View,
    viewed,
)
from tensolve.graph.traverse import operands
from tensolve.plan.cones import broadcasts, is_resident
from tensolve.plan.inplace import Snapshot
from tensolve.plan.reorder.audits import REDO, audited
from tensolve.plan.reorder.domains import Influence, is_factorisation, restriction_of
from tensolve.plan.reorder.dropped import Dropped
from tensolve.plan.reorder.enclosure import Enclosure, enclose
from tensolve.plan.reorder.estimate import Estimate
from tensolve.plan.reorder.patterns import is_gram, solver_of, varying
from tensolve.plan.reorder.writer import Writer

_RANK_REVEALING = [f"numpy.linalg:{x}" for x in ("pinv", "lstsq", "matrix_rank")]
"""Their cutoffs are a few roundings, which is less than a new order may be off by."""

_DEEPEST_FACTOR = 24
"""A factor that takes more steps to compute is stored for the redo."""


class Checks:
    """It must be told of each written node."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._influence = writer, Influence()
        self._depths: dict[Node, int] = {}
        """How many steps each node is from those that a redo gets in memory."""
        self._consumers: dict[Node, Node] = {}
        """For each array that has been overwritten, the node that did so."""
        self._originals: dict[Node, Node] = {}
        self._guarded: dict[tuple[Node, str, float], Node] = {}

    def note(self, node: Node, is_computed: bool = True) -> None:
        """A redo computes a large factor again, since a call may never store it."""
        self._influence.follow(node)
        if not isinstance(node, Call | Check):
            self._consumers |= dict.fromkeys(writes(node), node)
        if isinstance(node, HostOp) or not is_computed:
            return
        depth = 1 + max((self._depths.get(x, 0) for x in operands(node)), default=0)
        is_free = isinstance(node, View | Reshape | Constant | Iota | Size)
        is_stored = is_resident(node) or isinstance(node, Contract | Reduce)
        is_kept = is_stored or len(varying(node)) < 2 or depth > _DEEPEST_FACTOR
        self._depths[node] = 0 if is_kept and not is_free else depth

    def root(
        self,
        written: Node,
        total: Node,
        terms: Sequence[Node],
        estimate: Estimate,
        has_review: bool = True,
    ) -> Node:
        """The total of a new order, unless its error is too large."""
        if gram := is_gram(written):
            total = self._symmetric(total)
        value = self._fresh(total)
        fails = estimate.fails(value, terms, gram)
        # An inverse magnifies how an earlier root differs from its written order.
        self._influence.follow(written)
        if has_review and not any(map(solver_of, self._influence.paths_to(written))):
            forms = enclose([written, total], self._is_given, self._depths, {})
            checked = self._amended("review", (value, gram), forms, fails)
        else:
            forms = self._as_written(written)
            checked = self._amended("overwrite", (value,), forms, fails)
        dropped = Dropped(written, self._is_given, self._depths)
        for array in dropped.arrays:
            bound = dropped.bound(array, estimate)
            checked = audited(
                self._writer, checked, array, bound, self._is_given, self._depths
            )
        self._influence.begin(checked, written)
        return checked

    def guard(self, node: Node) -> Node:
        """The node, on an operand that is redone if a new order spoils it."""
        if is_factorisation(node):
            return self._factorisation(node)
        if isinstance(node, Call) and node.function in _RANK_REVEALING:
            return self._on_written_matrix(node)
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
        if key not in self._guarded:
            forms, value = self._as_written(source), self._fresh(source)
            outside = restriction.is_broken(self._writer, value)
            guarded = self._amended("redo", (value, tuple(restriction)), forms, outside)
            self._guarded[key], self._depths[guarded] = guarded, 0
            self._influence.pass_through(guarded, source)
        guarded = self._guarded[key]
        if isinstance(part, View) and spread:
            guarded = self._writer.make(replace(part, operand=guarded))
            self.note(guarded)
        parts[restriction.place] = guarded
        return replace(node, operands=tuple(parts))

    def _factorisation(self, call: Call) -> Node:
        """Only by trying does one find whether a matrix is positive definite."""
        (matrix,) = call.arguments
        if not self._influence.reaches(matrix):
            return call
        arguments = matrix, *self._as_written(matrix)
        return replace(call, function=f"{REDO}:cholesky", arguments=arguments)

    def _on_written_matrix(self, call: Call) -> Node:
        matrix, *others = call.arguments
        if not self._influence.reaches(matrix):
            return call
        always = self._writer.make(Constant((), BOOL, np.True_.tobytes()))
        forms, value = self._as_written(matrix), self._fresh(matrix)
        redone = self._amended("overwrite", (value,), forms, always)
        return replace(call, arguments=(redone, *others))

    def _as_written(self, node: Node) -> Enclosure:
        """The node, from the written order of the roots that it follows from."""
        path, written = self._influence.paths_to(node), self._influence.written
        forms = enclose(
            [node], lambda x: x not in path and self._is_given(x), self._depths, written
        )
        return forms._replace(arrays=tuple(map(self._original, forms.arrays)))

    def _is_given(self, node: Node) -> bool:
        if node not in self._depths or viewed(node) is not node:
            return self._depths.get(node) == 0 and not self._is_stale(node)
        return self._depths[node] == 0 or self._is_stale(node)

    def _is_stale(self, node: Node) -> bool:
        return is_stale(operands(node), self._consumers.keys())

    def _original(self, array: Node) -> Node:
        """The array, or a copy that is made before it is overwritten."""
        if array in self._consumers and array not in self._originals:
            nodes, where = self._writer.nodes, self._writer.location
            copy = Fresh(array.shape, array.dtype, array, location=where)
            nodes.insert(nodes.index(self._consumers[array]), copy)
            self._originals[array] = copy
        return self._originals.get(array, array)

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
        self, name: str, arguments: tuple[Any, ...], forms: Enclosure, when: Node
    ) -> Node:
        shape, dtype = arguments[0].shape, arguments[0].dtype
        raises = any(isinstance(x, HostOp) for x in forms.graph.nodes)
        call = Check(
            (), BOOL, f"{REDO}:{name}", (*arguments, *forms), when, raises, True
        )
        return self._writer.make(Result(shape, dtype, self._writer.make(call), 0))
