"""Stored nodes as buffers: library calls on them, and how long each one lives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from tensolve.graph import nodes
from tensolve.graph.nodes import Input, Node, Result
from tensolve.plan.memory import Memory, under_windows, window_on
from tensolve.plan.zeros import Zeroed
from tensolve.program.steps import (
    Allocate,
    Bind,
    Buffer,
    Call,
    Control,
    Origins,
    Pointer,
    Release,
    Step,
    Subroutine,
    Window,
)


class Buffers:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._buffers: dict[Node, Buffer] = {}
        self._results = {
            (node.call, node.index): node
            for node in memory.orders
            if isinstance(node, Result)
        }

    def of(self, node: Node) -> Buffer:
        owner = self.memory.owner(node)
        if owner not in self._buffers:
            role: Literal["input", "output", "temporary"]
            if isinstance(owner, Input):
                role, index = "input", owner.index
            elif owner in self.memory.outputs:
                role, index = "output", self.memory.outputs[owner]
            else:
                role, index = "temporary", len(self._buffers)
            strides = self.memory.strides(owner)
            self._buffers[owner] = Buffer(
                role, index, owner.dtype, owner.shape, strides
            )
        return self._buffers[owner]

    def origins(self, starts: Sequence[int]) -> Origins:
        return Origins({x: node for node, x in self._buffers.items()}, tuple(starts))

    def step(self, node: nodes.HostOp) -> Bind | Call:
        if isinstance(node, nodes.BindSize):
            value = node.value
            given = self.window(value).start if isinstance(value, Node) else value
            return Bind(node.symbol, given)
        assert not isinstance(node, nodes.Control)
        arguments = self._argument(node.arguments)
        if node.amends:
            arguments = (replace(arguments[0], is_writable=True), *arguments[1:])
        if isinstance(node, nodes.Check):
            when = self.window(node.when).start
            return Call(node.function, arguments, (), (), when, node.site)
        returns = []
        for index, returned in enumerate(() if node.amends else node.returns):
            unused = Result(returned.shape, returned.dtype, node, index)
            if (node, index) not in self._results:
                self.memory.orders[unused] = returned.order
            returns.append(self.of(self._results.get((node, index), unused)))
        keywords = self._argument(node.keywords)
        return Call(node.function, arguments, keywords, tuple(returns), None, node.site)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._argument, value))
        return self.window(value) if isinstance(value, Node) else value

    def window(self, node: Node) -> Window:
        stored = under_windows(node)
        buffer = self.of(stored)
        start, strides = window_on(stored, buffer.strides, node)
        return Window(Pointer(buffer, start), node.shape, strides)

    def result(self, control: nodes.Control, index: int) -> Buffer | None:
        """That of a result in memory of its own, if anything uses it."""
        node = self._results.get((control, index))
        return None if node is None else self.of(node)

    def with_lifetimes(self, work: Sequence[Step]) -> tuple[Step, ...]:
        """Allocate each buffer before its first step, and release it after its last."""
        last = {x: at for at, step in enumerate(work) for x in buffers_in(step)}
        givers = (
            step for step in work if isinstance(step, Call | Control | Subroutine)
        )
        returned = {x for step in givers for x in step.returns}
        existing = {x for x in last if x.role in ("input", "errors")} | returned
        stored = (*self._buffers, *self.memory.outputs)
        zeroed = {self.of(node) for node in stored if isinstance(node, Zeroed)}
        steps: list[Step] = []
        for at, step in enumerate(work):
            used = dict.fromkeys(buffers_in(step))
            steps += [Allocate(x, x in zeroed) for x in used if x not in existing]
            existing.update(used)
            steps.append(step)
            steps += [
                Release(x) for x in used if last[x] == at and x.role == "temporary"
            ]
        # No kernel writes an empty output.
        outputs = (x for x in map(self.of, self.memory.outputs) if x.role == "output")
        return (
            *steps,
            *(Allocate(x, x in zeroed) for x in outputs if x not in existing),
        )


def buffers_in(value: object) -> Iterator[Buffer]:
    match value:
        case Buffer():
            yield value
        case Pointer():
            yield value.buffer
        case Window():
            yield value.start.buffer
        case Bind():
            yield from buffers_in(value.value)
        case Call():
            parts = (value.arguments, value.keywords, value.returns, value.when)
            yield from buffers_in(parts)
        case Control():
            yield from buffers_in((value.head, value.arguments, value.returns))
        case Subroutine():
            yield from buffers_in((value.parameters, value.lent, value.claimed))
        case tuple():
            for item in value:
                yield from buffers_in(item)
        case _ if hasattr(value, "parameters"):
            yield from buffers_in(value.parameters)
