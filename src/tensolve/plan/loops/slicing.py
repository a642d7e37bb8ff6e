"""The slice of a body that follows from some of its inputs, and the work before it."""

from collections.abc import Container, Set
from dataclasses import replace

import numpy as np

from tensolve.graph.effects import binds
from tensolve.graph.nodes import (
    BindSize,
    Constant,
    DType,
    Fresh,
    Gather,
    Graph,
    If,
    Input,
    Iota,
    Map,
    Node,
    Output,
    Reshape,
    Result,
    Shape,
    Size,
    View,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import (
    copied,
    operands,
    substitute,
    symbols,
    transform,
    with_fewer_captures,
)
from tensolve.plan.control.small import is_small
from tensolve.plan.loops.touches import uses
from tensolve.symbolic import Symbol

_INT64 = np.dtype(np.int64)


class Slice:
    """``later`` follows from the inputs of these ``slots``, or from these ``sizes``.

    The ``summary`` is all that those nodes and some ``outputs`` need. It reads no input
    that is ``hidden``, and takes from the ``work`` only the values that are ``passed``.
    """

    def __init__(
        self,
        body: Graph,
        slots: Container[int],
        outputs: list[Node],
        sizes: Set[Symbol] = frozenset(),
        hidden: Container[int] = (),
    ) -> None:
        self._binders = {x: node for node in body.nodes for x in binds(node)}
        self._hidden = hidden
        self.later: set[Node] = set()
        for node in body.nodes:
            is_given = isinstance(node, Input) and node.index in slots
            is_given |= not sizes.isdisjoint(symbols(node))
            if is_given or not self.later.isdisjoint(self._needs(node)):
                self.later.add(node)
        self.work = [x for x in body.nodes if x not in self.later]
        wanted = {*self.later, *outputs}
        self.passed: list[Node] = []
        for node in reversed(body.nodes):
            if node in wanted and (node in self.later or self._is_free(node)):
                wanted.update(self._needs(node))
            elif node in wanted:
                self.passed.append(node)
        self.summary = [x for x in body.nodes if x in wanted]

    def can_pass(self) -> bool:
        """No view can be, since it may stand before the check of its index."""
        return all(
            is_small(x.shape) and not isinstance(x, Input | View | Reshape | Gather)
            for x in self.passed
        )

    def _needs(self, node: Node) -> list[Node]:
        own = binds(node)
        sizes = (x for x in symbols(node) if x in self._binders and x not in own)
        return [*operands(node), *map(self._binders.__getitem__, sizes)]

    def _is_free(self, node: Node) -> bool:
        """Whether the summary can have it without a store."""
        if isinstance(node, Input):
            return node.index not in self._hidden
        if isinstance(node, View):
            is_value = is_small(node.operand.shape) and not isinstance(
                node.operand, Input
            )
            return is_value or self._is_free(node.operand)
        if (original := copied(node)) is not None:
            return self._is_free(original) or not isinstance(original, Input | View)
        return isinstance(node, Constant | Size | Iota)


def form_of(passed: Node) -> tuple[Shape, DType]:
    return (
        ((), _INT64) if isinstance(passed, BindSize) else (passed.shape, passed.dtype)
    )


def to_store(passed: Node, nodes: list[Node]) -> Node:
    """What to store for it, just after it is made."""
    if isinstance(passed, BindSize):
        nodes.append(passed := Size((), _INT64, passed.symbol.expr))
    return passed


def restored(passed: Node, stored: Node) -> Node:
    if isinstance(passed, BindSize):
        return replace(passed, value=stored)
    return Fresh(stored.shape, stored.dtype, stored)


def with_branches_parted(
    body: Graph, slots: Container[int], sizes: Set[Symbol] = frozenset()
) -> Graph:
    """A branch in the slice, whose test is not, gives its work to one before it."""
    later = Slice(body, slots, [], sizes).later
    sizes = {*sizes, *(x for node in later for x in binds(node))}
    nodes, made = list[Node](), dict[Node, Node]()
    for node in body.nodes:
        new = transform(node, made)
        if isinstance(node, If) and node in later and node.condition not in later:
            assert isinstance(new, If)
            taken = {k for k, x in enumerate(node.arguments) if x in later}
            new = _parted(new, {*taken, *range(len(node.consumed))}, sizes, nodes)
        elif isinstance(new, If) and node in later:
            new = _with_earlier_loads(new, nodes)
        nodes.append(made.setdefault(node, new))
    outputs = tuple(replace(x, node=made[x.node]) for x in body.outputs)
    return Graph(tuple(nodes), outputs)


def _with_earlier_loads(branch: If, nodes: list[Node]) -> If:
    """An element that it would load again is given to it, so that it needs no array."""
    copies = ((x, copied(x)) for x in nodes if isinstance(x, Map) and not x.shape)
    loads = {(y.operand, y.starts): x for x, y in copies if isinstance(y, View)}
    arguments, first, bodies = list(branch.arguments), len(branch.consumed), []
    for arm in branch.bodies:
        given: dict[Node, Node] = {}
        for view in (x for x in arm.nodes if isinstance(x, View) and not x.shape):
            number = view.operand.index if isinstance(view.operand, Input) else -1
            if number >= first and (key := (arguments[number], view.starts)) in loads:
                given[view] = Input((), view.dtype, len(arguments), ())
                arguments.append(loads[key])
        arm = substitute(arm, given)
        used = uses(arm)
        kept = (x for x in arm.nodes if used[x] or not isinstance(x, Input))
        bodies.append(replace(arm, nodes=tuple(kept)))
    captured = tuple(arguments[first:])
    return with_fewer_captures(replace(branch, captured=captured, bodies=tuple(bodies)))


def _parted(branch: If, slots: set[int], sizes: Set[Symbol], nodes: list[Node]) -> If:
    """Append the branch that does the work, and give the one that takes its results."""
    arms = [with_branches_parted(arm, slots, sizes) for arm in branch.bodies]
    slices = [Slice(x, slots, [y.node for y in x.outputs], sizes) for x in arms]
    forms = [form_of(x) for part in slices for x in part.passed]
    if not forms or not all(part.can_pass() for part in slices):
        return branch
    kept = [k for k in range(len(branch.arguments)) if k not in slots]
    firsts = 0, len(slices[0].passed)
    pairs = list(zip(slices, firsts, strict=True))
    work = replace(
        branch,
        consumed=(),
        captured=tuple(branch.arguments[k] for k in kept),
        bodies=tuple(_working(part, kept, forms, first) for part, first in pairs),
        by_reference=(),
        location=branch.location and replace(branch.location, label=None),
    )
    results = [Result(*form, work, k) for k, form in enumerate(forms)]
    nodes += work, *results
    bodies = (
        _summing(arm, part, len(branch.arguments) + first)
        for arm, (part, first) in zip(arms, pairs, strict=True)
    )
    captured = *branch.captured, *results
    return with_fewer_captures(replace(branch, captured=captured, bodies=tuple(bodies)))


def _working(
    part: Slice, kept: list[int], forms: list[tuple[Shape, DType]], first: int
) -> Graph:
    """It gives zeros for what the other arm passes."""
    nodes, made, given = list[Node](), dict[Node, Node](), dict[int, Node]()
    for node in part.work:
        new = transform(node, made)
        if isinstance(new, Input):
            new = replace(new, index=kept.index(new.index))
        nodes.append(made.setdefault(node, new))
        if node in part.passed:
            at = first + part.passed.index(node)
            given[at] = Fresh(*forms[at], to_store(new, nodes))
            nodes.append(given[at])
    outputs = []
    for at, (shape, dtype) in enumerate(forms):
        if at not in given:
            zeros = Constant(shape, dtype, bytes(dtype.itemsize))
            nodes += zeros, given.setdefault(at, Fresh(shape, dtype, zeros))
        outputs.append(Output(given[at], tuple(range(len(shape)))))
    return Graph(tuple(nodes), tuple(outputs))


def _summing(arm: Graph, part: Slice, first: int) -> Graph:
    nodes, made = list[Node](), dict[Node, Node]()
    for node in part.summary:
        if node in part.passed:
            (shape, dtype), number = form_of(node), first + part.passed.index(node)
            nodes.append(Input(shape, dtype, number, dense_strides(shape)))
            new = restored(node, nodes[-1])
        else:
            new = replace(transform(node, made))
        nodes.append(made.setdefault(node, new))
    outputs = tuple(replace(x, node=made[x.node]) for x in arm.outputs)
    return Graph(tuple(nodes), outputs)
