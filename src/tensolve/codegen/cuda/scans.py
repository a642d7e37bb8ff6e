"""Long scans, cut into pieces that the threads of a GPU can share.

An element's place is written in base 32. Each level scans along one digit, and its last
elements are the terms of the next. The levels are then combined from the inside out,
so the end of one piece is exactly the start of the next: sums of terms that are not
negative never fall, and a term of zero changes nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.dtypes import is_half
from tensolve.graph.effects import overwritten
from tensolve.graph.nodes import (
    Check,
    Concatenate,
    Constant,
    Fresh,
    Graph,
    Input,
    Node,
    Reshape,
    Result,
    Scan,
    Shape,
    View,
)
from tensolve.graph.selection import BY_NUMPY
from tensolve.graph.traverse import copied, rewrite
from tensolve.kernel.nodes import identity
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.reorder.writer import Writer
from tensolve.symbolic import ONE, ZERO, Condition, Expr, as_expr, product

_BASE = 32
_LONG, _LONG_LEVEL = 2048, 256
_ROWS_THAT_FILL = 32768
_MOST_TERMS = 2.0**40

_EXTREMA = "maximum", "minimum", "fmax", "fmin"
_OF_BITS = [f"{x}_{y}" for x in ("logical", "bitwise") for y in ("and", "or", "xor")]


def share_scans(graph: Graph, assumptions: Assumptions) -> Graph:
    written = overwritten(graph)

    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, Scan) and (depth := _depth(node, assumptions)):
            # The check needs the terms in memory, where an argument already has them.
            if isinstance(x := copied(node.operand), Input) and x not in written:
                node = replace(node, operand=x)
            node = _Levels(node).scan(depth)
        yield node

    return rewrite(graph, rule)


def _depth(node: Scan, assumptions: Assumptions) -> int:
    """How many digits get a level of their own, below that of all the others."""
    length = node.shape[node.axis]
    rows = product(_resized(node.shape, node.axis))
    if (
        not _may_regroup(node)
        or assumptions.holds(Condition.below(length, _LONG))
        or assumptions.holds(Condition.at_least(rows, _ROWS_THAT_FILL))
    ):
        return 0
    depth = 1 if assumptions.knows(length) else 2
    while assumptions.holds(Condition.at_least(length, _LONG_LEVEL * _BASE**depth)):
        depth += 1
    return depth


def _may_regroup(node: Scan) -> bool:
    """A product of floats overflows, and a sum of halves stalls, by its order."""
    if node.dtype.kind in "biu":
        return node.op in ("add", "multiply", *_EXTREMA, *_OF_BITS)
    if node.op == "add":
        return not is_half(node.dtype)
    return node.op in _EXTREMA and node.dtype.kind == "f"


def _resized(shape: Shape, axis: int, *extents: Expr) -> Shape:
    """With any number of extents in the place of one."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])


class _Levels(Writer):
    def __init__(self, node: Scan) -> None:
        super().__init__()
        self._node, self.location = node, node.location
        self._rounds = node.op == "add" and node.dtype.kind in "fc"

    def scan(self, depth: int) -> Node:
        node, span = self._node, _BASE**depth
        axis, length = node.axis, node.shape[node.axis]
        top = (length + span - 1) // span
        padding = self._neutral(_resized(node.shape, axis, top * span - length))
        padded = self._joined(node.operand, padding, axis)
        shape = _resized(node.shape, axis, top, *[as_expr(_BASE)] * depth)
        digits = self.make(Reshape(shape, node.dtype, padded))
        result = level = self._level(digits, axis + depth)
        for digit in reversed(range(axis, axis + depth)):
            level = self._level(self._last(level, digit + 1), digit)
            axes = tuple(range(len(shape)))
            labels = axes[: digit + 1] + axes[axis + depth + 1 :]
            before = self.view(self._exclusive(level, digit), labels, axes, shape)
            result = self.map(node.op, before, result)
        result = self.make(Reshape(padded.shape, node.dtype, result))
        result = self._start(result, node.shape)
        return self._checked(result) if self._rounds else result

    def _level(self, terms: Node, axis: int) -> Node:
        return self.make(Scan(terms.shape, terms.dtype, self._node.op, terms, axis))

    def _exclusive(self, level: Node, axis: int) -> Node:
        """For each element, the scan of those before it."""
        first = self._neutral(_resized(level.shape, axis, ONE))
        return self._start(self._joined(first, level, axis), level.shape)

    def _neutral(self, shape: Shape) -> Node:
        value = np.array(identity(self._node.op, self._node.dtype))
        bits = (-value if self._rounds else value).tobytes()  # 0.0 + -0.0 is 0.0.
        return self.make(Constant(shape, value.dtype, bits))

    def _joined(self, first: Node, second: Node, axis: int) -> Node:
        shape = _resized(first.shape, axis, first.shape[axis] + second.shape[axis])
        return self.make(Concatenate(shape, first.dtype, (first, second), axis))

    def _start(self, node: Node, shape: Shape) -> Node:
        axes = tuple(range(len(shape)))
        return self.view(node, axes, axes, shape)

    def _last(self, node: Node, axis: int) -> Node:
        axes = range(len(node.shape))
        starts = _resized((ZERO,) * len(axes), axis, node.shape[axis] - 1)
        moves = tuple(((k, ONE),) for k in axes if k != axis)
        shape = _resized(node.shape, axis)
        return self.make(View(shape, node.dtype, node, starts, moves))

    def _checked(self, sums: Node) -> Node:
        """Near overflow, the order decides values and warnings: NumPy redoes it."""
        node, real = self._node, np.finfo(self._node.dtype)
        parts = [terms := node.operand]
        if node.dtype.kind == "c":
            parts = [self.map(x, terms, dtype=real.dtype) for x in ("real", "imag")]
        limit = float(real.max) / _MOST_TERMS
        flags = (self.test("greater", self.map("absolute", x), limit) for x in parts)
        when = self.reduce("logical_or", reduce(partial(self.map, "logical_or"), flags))
        stored = self.append(Fresh, node.shape, node.dtype, sums)
        written = "numpy:add.accumulate", (terms, node.axis), (), None
        call = BY_NUMPY, (stored, *written), when
        check = Check(
            (), BOOL, *call, False, amends=True, location=self.location, site=node.site
        )
        return self.append(Result, node.shape, node.dtype, check, 0)
