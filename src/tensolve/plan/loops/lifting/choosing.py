"""Branches that run the stages of a lifted loop, or else the loop as written."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import is_mutable, is_pure, owners
from tensolve.graph.nodes import (
    Constant,
    Continued,
    Fresh,
    Graph,
    If,
    Input,
    Leading,
    Node,
    Order,
    Output,
    Repeat,
    Result,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import operands, transform
from tensolve.plan.kinds import AsWritten
from tensolve.plan.loops.building import inline
from tensolve.plan.loops.lifting.testing import Stages

_Arm: TypeAlias = Callable[[Sequence[Node], list[Node]], list[Node]]
"""From arguments, it appends nodes to a list, and gives results."""


class Choice:
    def __init__(self, loop: Repeat, stages: Stages) -> None:
        self._loop, self._stages, self._owned = loop, stages, len(loop.consumed)
        self._orders: list[Order] = [x.order for x in loop.bodies[0].outputs] + [()]
        inputs = (x for x in loop.bodies[0].nodes if isinstance(x, Input))
        self._strides = {x.index: x.strides for x in inputs}

    def write(self, arguments: Sequence[Node], nodes: list[Node]) -> list[Node]:
        """Append what takes the loop's place, and give its results."""
        *results, failed = self._from(0, arguments, nodes)
        if not self._stages.has_fallback:
            return results
        given = [*results, *arguments[self._owned :]]
        arms = self._as_written, self._unchanged
        return self._branch(failed, given, arms, nodes)

    def _from(
        self, stage: int, arguments: Sequence[Node], nodes: list[Node]
    ) -> list[Node]:
        """The last result is whether a test has failed."""
        tests, work, _ = self._stages
        if stage == len(tests):
            results = inline(_as_one_write(work), arguments, {}, nodes, {})
            for slot, node in enumerate(results):
                taken = *results[:slot], *arguments[self._owned :]
                if node in taken or not is_mutable(node):
                    nodes.append(
                        copy := Fresh(
                            node.shape, node.dtype, node, location=node.location
                        )
                    )
                    results[slot] = copy
            return [*results, _flag(False, nodes)]
        passes, *sums = inline(tests[stage], arguments, {}, nodes, {})
        arms = partial(self._from, stage + 1), self._failure
        return self._branch(passes, [*arguments, *sums], arms, nodes)

    def _unchanged(self, arguments: Sequence[Node], nodes: list[Node]) -> list[Node]:
        return list(arguments[: self._owned])

    def _failure(self, arguments: Sequence[Node], nodes: list[Node]) -> list[Node]:
        return [*arguments[: self._owned], _flag(True, nodes)]

    def _as_written(self, arguments: Sequence[Node], nodes: list[Node]) -> list[Node]:
        consumed, captured = (
            tuple(arguments[: self._owned]),
            tuple(arguments[self._owned :]),
        )
        parts: dict[str, Any] = vars(self._loop) | {
            "consumed": consumed,
            "captured": captured,
        }
        nodes.append(loop := AsWritten(**parts))
        return self._results(loop, nodes)

    def _branch(
        self,
        flag: Node,
        arguments: Sequence[Node],
        arms: tuple[_Arm, _Arm],
        nodes: list[Node],
    ) -> list[Node]:
        bodies = []
        for arm in arms:
            inputs: list[Node] = [
                Input(x.shape, x.dtype, k, self._strides.get(k, dense_strides(x.shape)))
                for k, x in enumerate(arguments)
            ]
            inner = list(inputs)
            outputs = tuple(map(Output, arm(inputs, inner), self._orders))
            bodies.append(Graph(tuple(inner), outputs))
        given = tuple(arguments[: self._owned]), tuple(arguments[self._owned :])
        where = self._loop.location and replace(self._loop.location, label=None)
        form = *given, tuple(bodies), self._loop.by_reference, flag
        nodes.append(branch := If((), BOOL, *form, location=where))
        return self._results(branch, nodes)

    def _results(self, control: Repeat | If, nodes: list[Node]) -> list[Node]:
        given = (output.node for output in control.bodies[0].outputs)
        results: list[Node] = [
            Result(x.shape, x.dtype, control, k, location=x.location)
            for k, x in enumerate(given)
        ]
        nodes += results
        return results


def _as_one_write(work: Graph) -> Graph:
    """Between its updates, the arrays are as the loop would never have left them.

    The values that need none of them go first, where Ctrl-C can still stop them.
    """
    owner, late = owners(work), set[Node]()
    updates = [x for x in work.nodes if isinstance(owner.get(x), Input)]
    for node in work.nodes:
        # Memory of its own may be overwritten too, so all of that keeps its order.
        if node in updates or (late and not is_pure(node)) or late & {*operands(node)}:
            late.add(node)
    made: dict[Node, Node] = {}
    for node in sorted(work.nodes, key=late.__contains__):
        new = transform(node, made)
        if node in updates:
            new = (Leading if node is updates[0] else Continued)(**vars(new))
        made[node] = new
    outputs = tuple(replace(x, node=made[x.node]) for x in work.outputs)
    return Graph(tuple(made.values()), outputs) if updates[1:] else work


def _flag(value: bool, nodes: list[Node]) -> Node:
    nodes.append(Constant((), BOOL, np.bool_(value).tobytes()))
    return nodes[-1]
