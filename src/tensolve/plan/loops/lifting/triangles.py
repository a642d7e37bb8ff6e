"""A slice that grows or shrinks with each step, as its longest form under a mask.

That doubles the work, which pays only if the steps then make one matrix product. What
a product finds outside the mask could overflow, so each is tested as a regrouped sum.
"""

from collections.abc import Sequence
from dataclasses import replace

from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import (
    BindSize,
    Check,
    Constant,
    Contract,
    Graph,
    Iota,
    Map,
    Node,
    Output,
    Reduce,
    Shape,
    Size,
    Update,
    View,
)
from tensolve.graph.traverse import operands, prune, symbols, transform
from tensolve.kernel.nodes import identity
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.loops.lifting.batching import INT64, MAY_BE_EMPTY, NO_STEPS
from tensolve.plan.loops.lifting.folds import LoopProduct, Regrouped
from tensolve.plan.loops.lifting.masking import Masked, stays_inside
from tensolve.plan.loops.lifting.refusal import CHANGING_SHAPE, Unliftable
from tensolve.symbolic import ZERO, Condition, Expr, Symbol


def rectangular(
    body: Graph, counter: Symbol, count: Expr, assumptions: Assumptions
) -> Graph:
    """The straight body itself, if none of its extents follows the counter."""
    changing = {n for x in body.nodes for n in x.shape if counter in n.atoms}
    if not changing:
        return body
    extent = changing.pop()
    slope, first = extent.split(counter)
    has_product = any(isinstance(x, Contract) for x in body.nodes)
    if changing or slope not in (1, -1) or counter in first.atoms or not has_product:
        raise Unliftable(CHANGING_SHAPE)
    longest = first + count - 1 if slope == 1 else first
    # The end that stays where it is keeps the longest slice inside the array.
    for shift in (ZERO, longest - extent):
        hull = _Hull(counter, extent, longest, shift)
        for node in body.nodes:
            hull.add(node)
        views = (x for x in hull.nodes if isinstance(x, View))
        demands = [x for view in views for x in stays_inside(view)]
        if all(map(assumptions.holds, [Condition.at_least(extent, 0), *demands])):
            outputs = tuple(Output(hull.made[x.node], x.order) for x in body.outputs)
            return prune(Graph(tuple(hull.nodes), outputs))
    raise Unliftable(CHANGING_SHAPE)


class _Hull(Masked):
    """Element ``j`` along the changing extent becomes ``j + shift`` of the longest."""

    def __init__(
        self, counter: Symbol, extent: Expr, longest: Expr, shift: Expr
    ) -> None:
        super().__init__()
        self._counter, self._extent = counter, extent
        self._longest, self._shift = longest, shift
        self.made: dict[Node, Node] = {}
        self._varying: set[Node] = set()
        """Every element of any other is computed in the longest step, as written."""

    def add(self, node: Node) -> None:
        self.location = node.location
        if isinstance(node, Check):
            varies = self.made[node.when] in self._varying
            if varies and node.function == NO_STEPS:
                raise Unliftable("an inner loop may take no step")
            if varies and node.function == MAY_BE_EMPTY:
                return
        new = transform(node, self.made)
        if any(self._extent in x.shape for x in (node, *operands(node))):
            new = self._widened(node, replace(new, shape=self._shape(node.shape)))
        self.keep(new)
        self.made[node] = new

    def keep(self, node: Node) -> None:
        super().keep(node)
        if self._varies(node):
            self._varying.add(node)

    def _varies(self, node: Node) -> bool:
        if isinstance(node, BindSize):
            raise Unliftable(CHANGING_SHAPE)
        is_given = isinstance(node, Update) or self._counter in symbols(node)
        return is_given or not self._varying.isdisjoint(operands(node))

    def _shape(self, shape: Shape) -> Shape:
        return tuple(self._longest if n == self._extent else n for n in shape)

    def _mask(self, shape: Shape, axes: Sequence[int] = ()) -> Node:
        """For an array of the written ``shape``, along those axes or else all."""
        line, labels = (self._longest,), tuple(range(len(shape)))
        places = self.make(Iota(line, INT64))
        if self._shift == 0:
            op, edge = "less", self._extent
        else:
            op, edge = "greater_equal", self._shift
        edges = self.view(self.make(Size((), INT64, edge)), (), (0,), line)
        inside = self.map(op, places, edges, dtype=BOOL)
        along = [x for x in axes or labels if shape[x] == self._extent]
        mask, *others = (
            self.view(inside, (x,), labels, self._shape(shape)) for x in along
        )
        for other in others:
            mask = self.map("logical_and", mask, other)
        return mask

    def _widened(self, node: Node, new: Node) -> Node:
        match new:
            case Constant():
                return new
            case View():
                return self._view(node, new)
            case Regrouped():
                mask = self._mask(node.shape)
                parts = (self.filled(mask, x, 0) for x in new.operands)
                return replace(new, operands=tuple(parts))
            case Map():
                is_steady = self._varying.isdisjoint(new.operands)
                return new if is_steady else self.under(self._mask(node.shape), new)
            case Update() if not new.combine:
                return self.under(self._mask(operands(node)[0].shape), new)
            case Reduce() if not new.op.startswith("arg"):
                mask = self._mask(operands(node)[0].shape)
                neutral = identity(new.op, new.dtype)
                return replace(new, operand=self.filled(mask, new.operand, neutral))
            case Contract() if new.dtype.kind == "f" and new.dtype.itemsize > 2:
                return self._product(node, new)
        raise Unliftable(CHANGING_SHAPE)

    def _view(self, node: Node, new: View) -> View:
        under = operands(node)[0].shape
        starts = [
            start + self._shift * (n == self._extent)
            for start, n in zip(new.starts, under, strict=True)
        ]
        for extent, moves in zip(node.shape, new.moves, strict=True):
            for axis, step in moves if extent == self._extent else ():
                starts[axis] -= self._shift * step
        return replace(new, starts=tuple(starts))

    def _product(self, node: Node, new: Contract) -> Node:
        """A summed axis is masked in one factor, if possible one that varies anyway."""
        factors, written = list(new.operands), operands(node)
        done = set(new.result_labels)
        for k in sorted(
            range(len(factors)), key=lambda k: factors[k] not in self._varying
        ):
            pairs = zip(new.labels[k], written[k].shape, strict=True)
            axes = [
                a
                for a, (x, n) in enumerate(pairs)
                if n == self._extent and x not in done
            ]
            if axes:
                factors[k] = self.filled(
                    self._mask(written[k].shape, axes), factors[k], 0
                )
            done.update(new.labels[k])
        form = new.shape, new.dtype, tuple(factors), new.labels, new.result_labels
        total: Node = LoopProduct(*form, location=new.location)
        if isinstance(new, LoopProduct):
            return total
        self.keep(total)
        if self._extent in node.shape:
            total = self.filled(self._mask(node.shape), total, 0)
        parts = self.constant(-0.0, total), total
        return Regrouped(new.shape, new.dtype, "add", parts, location=new.location)
