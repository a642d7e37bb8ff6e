"""Costly values that no step of a loop changes are computed once, and kept.

They are not moved in front of the loop, which may take no step, or raise before it
gets to them. Each stays where it is, in a branch that is taken the first time only.
The loop carries the value and a flag, and so does all that lies in between.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import (
    Blank,
    Call,
    Constant,
    Control,
    Fresh,
    Graph,
    Input,
    Node,
    Output,
    Repeat,
    Result,
    Update,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import operands, prune, rewrite, transform
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.control.invariants import Invariant, find_invariants
from tensolve.plan.kinds import Once


def hoist(graph: Graph, assumptions: Assumptions) -> Graph:
    """Out of the graph's own loops, from any depth in them."""

    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, Repeat) and (found := find_invariants(node, assumptions)):
            state = [x for each in found[node] for x in _before_any_step(each)]
            node = _Threading(found).control(node, found[node], state)
        yield node

    return rewrite(graph, rule)


def _before_any_step(invariant: Invariant) -> Iterator[Node]:
    yield Fresh((), BOOL, _flag(True))
    for x in invariant.arrays:
        zeros = Constant(x.shape, x.dtype, bytes(x.dtype.itemsize))
        yield Blank(x.shape, x.dtype, zeros, location=x.location)


def _flag(value: bool) -> Node:
    return Constant((), BOOL, np.bool_(value).tobytes())


class _Threading(NamedTuple):
    """Passes each invariant's flag and arrays down to its place, and back up."""

    found: dict[Node, list[Invariant]]

    def control(
        self, node: Control, inside: list[Invariant], state: list[Node]
    ) -> Control:
        bodies = tuple(self._body(x, inside, len(node.consumed)) for x in node.bodies)
        return replace(node, consumed=(*node.consumed, *state), bodies=bodies)

    def _body(self, body: Graph, carried: list[Invariant], first: int) -> Graph:
        """Their state comes in as the inputs from ``first``, and goes out last."""
        nodes: list[Node] = []
        state: dict[Invariant, list[Node]] = {}
        for invariant in carried:
            state[invariant] = invariant.inputs(first + len(nodes))
            nodes += state[invariant]
        added, made = len(nodes), dict[Node, Node]()
        for node in (x for x in body.nodes if x not in made):
            new, inside = transform(node, made), self.found.get(node, [])
            if isinstance(new, Input) and new.index >= first:
                new = replace(new, index=new.index + added)
            if not inside:
                nodes.append(new)
            elif isinstance(new, Control):
                numbers = itertools.count(len(new.bodies[0].outputs))
                given = [x for each in inside for x in state[each]]
                nodes.append(new := self.control(new, inside, given))
                for each in inside:
                    state[each] = _results(new, state[each], numbers)
                    nodes += state[each]
            else:
                (each,) = inside
                nodes.append(once := _once(new, each, state[each]))
                arrays = _results(once, state[each][1:], itertools.count())
                state[each] = [_flag(False), *arrays]
                nodes += state[each]
                made |= zip(each.arrays, arrays, strict=True)
            made.setdefault(node, new)
        kept = [
            Output(x, order)
            for each, held in state.items()
            for x, order in zip(held, ((), *each.orders), strict=True)
        ]
        outputs = []
        for output in body.outputs:
            node = made[output.node]
            if any(node is x.node for x in kept):
                nodes.append(node := Fresh(node.shape, node.dtype, node))
            outputs.append(Output(node, output.order))
        return prune(Graph(tuple(nodes), (*outputs, *kept)))


def _results(control: Control, like: list[Node], numbers: Iterator[int]) -> list[Node]:
    return [
        Result(x.shape, x.dtype, control, next(numbers), location=x.location)
        for x in like
    ]


def _once(root: Node, invariant: Invariant, state: list[Node]) -> Once:
    """A branch that writes the root's arrays into those of the state."""
    flag, *arrays = state
    values = [root]
    if isinstance(root, Call):
        values = [transform(x, {operands(x)[0]: root}) for x in invariant.arrays]
    inputs, given = invariant.inputs(-1)[1:], list[Node]()
    made: dict[Node, Node] = {}
    pending = list(values)
    while pending:
        if (node := pending[-1]) in made:
            pending.pop()
        elif isinstance(node, Input | Result) and node not in values:
            strides = (
                node.strides if isinstance(node, Input) else dense_strides(node.shape)
            )
            made[node] = Input(node.shape, node.dtype, len(arrays + given), strides)
            given.append(node)
        elif waiting := [x for x in operands(node) if x not in made]:
            pending += reversed(waiting)
        else:
            made[node] = transform(node, made) if operands(node) else replace(node)
    updates = [
        Update(x.shape, x.dtype, x, made[value], location=value.location)
        for x, value in zip(inputs, values, strict=True)
    ]
    untouched = invariant.inputs(-1)[1:]
    bodies = (
        Graph(tuple(nodes), tuple(map(Output, results, invariant.orders)))
        for nodes, results in (
            ([*inputs, *made.values(), *updates], updates),
            (untouched, untouched),
        )
    )
    form = tuple(arrays), tuple(given), tuple(bodies), (), flag
    return Once((), BOOL, *form, location=root.location)
