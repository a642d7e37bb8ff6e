"""The tests that choose between a lifted loop and the loop as written.

They run before anything is written, the cheapest first, and each only if those before
it have passed: sizes, then positions, then the checks of data, then the regrouped sums.
If one fails, the loop runs, and raises or rounds just where Python would.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import owners
from tensolve.graph.nodes import (
    Check,
    Constant,
    Contract,
    Gather,
    Graph,
    Input,
    Map,
    Node,
    Output,
    Size,
    View,
    viewed,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import operands, prune, substitute, transform, uncopied
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.loops.lifting.batching import INT64
from tensolve.plan.loops.lifting.folds import LoopProduct, LoopSum, Regrouped
from tensolve.plan.loops.lifting.masking import divisors_are_positive
from tensolve.plan.loops.lifting.refusal import Unliftable
from tensolve.plan.reorder.domains import is_never_negative
from tensolve.plan.reorder.variance import FLOAT64, TOLERANCE
from tensolve.plan.reorder.writer import Value, Writer
from tensolve.symbolic import Condition, Expr, product

_MOST_NARROW_TERMS = 4096
"""A longer sum in float32 drifts so far as written that a better one would differ."""


class Stages(NamedTuple):
    """Graphs on a loop's arguments. A test's first output says whether it passes.

    The last one's others are further arguments of the ``work``.
    """

    tests: list[Graph]
    work: Graph
    has_fallback: bool
    """False if a test can fail only where the loop takes no step."""


def stages_of(
    lifted: Graph, arguments: Sequence[Node], assumptions: Assumptions
) -> Stages:
    write = _Estimates(arguments, assumptions)
    for node in lifted.nodes:
        write.add(node)
    flags = [write.made[x.when] for x in lifted.nodes if isinstance(x, Check)]
    if flags:
        _require_safe_sizes(write.nodes, assumptions)
    tests = []
    for rank in range(3):
        if own := [x for x in flags if _rank(_cone(write.nodes, [x])) == rank]:
            passes = write.map("logical_not", write.chain("logical_or", own))
            tests.append(_harmless(_closed(write.nodes, [passes]), assumptions))
    if write.sums:
        passes = write.chain("logical_and", write.sums.values())
        tests.append(_closed(write.nodes, [passes, *write.sums]))
    given: dict[Node, Node] = {
        x: Input(x.shape, x.dtype, number, dense_strides(x.shape))
        for number, x in enumerate(write.sums, len(arguments))
    }
    outputs = tuple(Output(write.made[x.node], x.order) for x in lifted.outputs)
    work = prune(substitute(Graph(tuple(write.nodes), outputs), given))
    heard = {x.site for stage in (*tests, work) for x in stage.nodes}
    if any(x.site is not None and x.site not in heard for x in write.nodes):
        raise Unliftable("a value that only a check reads may warn")
    doubts = (x for x in lifted.nodes if isinstance(x, Check) and not x.function)
    return Stages(tests, work, bool(write.sums) or any(doubts))


class _Estimates(Writer):
    """Copies a lifted graph in plain nodes, and adds a test of each regrouped sum.

    Its error is taken to be that of its largest term, times the root of their number.
    """

    def __init__(self, arguments: Sequence[Node], assumptions: Assumptions) -> None:
        super().__init__()
        self._arguments, self._assumptions = arguments, assumptions
        self.made: dict[Node, Node] = {}
        self.sums: dict[Node, Node] = {}
        """Each regrouped value, and whether it can be trusted."""
        self._errors: dict[Node, Node] = {}

    def chain(self, op: str, parts: Iterable[Node]) -> Node:
        return reduce(lambda left, right: self.map(op, left, right), parts)

    def add(self, node: Node) -> None:
        self.location, new = node.location, transform(node, self.made)
        if isinstance(new, LoopProduct):
            new = self._product(new)
        elif isinstance(new, LoopSum):
            new = self._sum(new.operand, new.axes)
        elif isinstance(new, Regrouped) and self._cannot_cancel(node):
            old, total = new.operands
            self.keep(total := replace(total, site=new.site))
            form = new.shape, new.dtype, new.op, (old, total)
            self.keep(new := Map(*form, location=new.location, site=new.site))
        elif isinstance(new, Regrouped):
            old, total = new.operands
            new = self.map(new.op, old, total)
            self.sums[new] = self._is_sound(old, total, new)
        elif not isinstance(new, Check):
            self.keep(new)
        self.made[node] = new

    def _cannot_cancel(self, node: Node) -> bool:
        """Then no order is much worse than another, and all overflow alike."""
        old, total = operands(node)
        while (under := uncopied(viewed(old))) is not old:
            old = under
        if isinstance(old, Input):
            old = uncopied(self._arguments[old.index])
        return (
            isinstance(node, Map)
            and (node.op, node.dtype.kind) == ("add", "f")
            and isinstance(old, Constant)
            and not np.signbit(old.value)
            and isinstance(total, LoopSum)
            and is_never_negative(uncopied(total.operand))
        )

    def _sum(self, terms: Node, axes: Sequence[int]) -> Node:
        total = self.reduce("add", terms, axes)
        # Along the same axes first, so that the sum's own loops find it.
        peak = self._peak(self.reduce("maximum", self._magnitude(terms), axes))
        self._note(total, [peak], product(terms.shape[axis] for axis in axes))
        return total

    def _product(self, node: Contract) -> Node:
        left, right = map(Value, node.operands, node.labels)
        kept = node.result_labels
        summed = [x for x in dict.fromkeys(left.labels + right.labels) if x not in kept]
        if {*left.labels} <= {*right.labels} or {*right.labels} <= {*left.labels}:
            terms = self.multiply(left, right, (*kept, *summed)).node
            return self._sum(terms, range(len(kept), len(terms.shape)))
        total = self.make(
            Contract(node.shape, node.dtype, node.operands, node.labels, kept, True)
        )
        extents = dict(
            zip(
                left.labels + right.labels,
                left.node.shape + right.node.shape,
                strict=True,
            )
        )
        peaks = [self._peak(self._magnitude(x)) for x in node.operands]
        self._note(total, peaks, product(extents[x] for x in summed))
        return total

    def _note(self, total: Node, peaks: list[Node], terms: Expr) -> None:
        is_narrow = total.dtype.kind in "fc" and np.finfo(total.dtype).bits < 64
        is_few = Condition.at_least(_MOST_NARROW_TERMS, terms)
        if is_narrow and not self._assumptions.holds(is_few):
            raise Unliftable(f"the order of its sums shows in {total.dtype}")
        count = self.map("cast", self.make(Size((), INT64, terms)), dtype=FLOAT64)
        growth = count if total.dtype.kind == "i" else self.map("sqrt", count)
        self._errors[total] = self.chain("multiply", [growth, *peaks])

    def _is_sound(self, old: Node, total: Node, new: Node) -> Node:
        error = self.chain("add", self._errors_in(total))
        if (
            new.dtype.kind == "i"
        ):  # Then it bounds the partial sums, which must not wrap.
            reach = self.map("add", error, self._peak(self._magnitude(old)))
            return self.test("less", reach, np.iinfo(new.dtype).max / 2)
        scale = self._peak(self._magnitude(new))
        limit = self.map("multiply", self.constant(TOLERANCE, scale), scale)
        is_small = self.map("less_equal", error, limit, dtype=BOOL)
        largest = float(np.finfo(new.dtype).max) / TOLERANCE
        return self.map("logical_and", is_small, self.test("less", scale, largest))

    def _errors_in(self, total: Node) -> Iterator[Node]:
        if total in self._errors:
            yield self._errors[total]
        else:
            for part in operands(total):
                yield from self._errors_in(part)

    def _magnitude(self, node: Node) -> Node:
        if node.dtype.kind == "i":
            node = self.map("cast", node, dtype=FLOAT64)
        return self.map("absolute", node, dtype=np.finfo(node.dtype).dtype)

    def _peak(self, magnitudes: Node) -> Node:
        peak = self.reduce("maximum", magnitudes)
        return peak if peak.dtype == FLOAT64 else self.map("cast", peak, dtype=FLOAT64)


def _cone(nodes: Sequence[Node], roots: Sequence[Node]) -> list[Node]:
    needed = set(roots)
    for node in reversed(nodes):
        if node in needed:
            needed.update(operands(node))
    return [node for node in nodes if node in needed]


def _closed(nodes: Sequence[Node], roots: Sequence[Node]) -> Graph:
    outputs = tuple(Output(x, tuple(range(len(x.shape)))) for x in roots)
    graph = Graph(tuple(_cone(nodes, roots)), outputs)
    if any(isinstance(owner, Input) for owner in owners(graph).values()):
        raise Unliftable("what it checks depends on what it writes")
    return graph


def _rank(cone: Sequence[Node]) -> int:
    """0 for a test of single numbers, 2 for one that reads arrays, and else 1."""
    if any(isinstance(x, Input) and x.shape for x in cone):
        return 2
    return int(any(x.shape for x in cone))


def _harmless(test: Graph, assumptions: Assumptions) -> Graph:
    """The same flag, with no warning, and no read by an index that is out of range."""
    write, made = Writer(), dict[Node, Node]()
    for node in test.nodes:
        write.location, new = node.location, replace(transform(node, made), site=None)
        if isinstance(new, Gather):
            axes = zip(new.coordinates, new.operand.shape, strict=True)
            inside = (_clipped(write, x, n, assumptions) for x, n in axes)
            new = replace(new, coordinates=tuple(inside))
        write.keep(new)
        made[node] = new
    return Graph(tuple(write.nodes), (Output(made[test.outputs[0].node], ()),))


def _clipped(
    write: Writer, places: Node | int, extent: Expr, assumptions: Assumptions
) -> Node | int:
    if isinstance(places, int):
        return places
    if not assumptions.holds(Condition.at_least(extent, 1)):
        raise Unliftable("it looks up elements of an array that may be empty")
    labels = tuple(range(len(places.shape)))
    last = write.view(write.make(Size((), INT64, extent - 1)), (), labels, places.shape)
    return write.map("clip", places, write.constant(0, places), last)


def _require_safe_sizes(nodes: Iterable[Node], assumptions: Assumptions) -> None:
    """A size is worked out ahead of its kernel, and so of a check of its divisor."""
    for node in nodes:
        sizes = [*node.shape, *(node.starts if isinstance(node, View) else ())]
        sizes += [node.value] if isinstance(node, Size) else []
        if not all(map(assumptions.holds, divisors_are_positive(sizes))):
            raise Unliftable("it divides by an int that may be 0")
