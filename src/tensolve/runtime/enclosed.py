"""Running the graph of an ``Enclosure`` in the midst of a call.

It is planned on first need, in its own order, and then cached like any other.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tensolve.codegen.cpu.target import host
from tensolve.graph.guards import (
    Argument,
    BindArray,
    BindInteger,
    CallForm,
    Guard,
    Produced,
    Trace,
)
from tensolve.graph.nodes import Graph, Input, Location, Node
from tensolve.graph.traverse import rewrite
from tensolve.graph.warnings import Operation
from tensolve.plan.blocks import Array
from tensolve.runtime import assemble
from tensolve.runtime.cache import MOST_PROGRAMS, Executable, ProgramCache, all_hold
from tensolve.runtime.entry import entry
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.warnings import Relay
from tensolve.signals import interruptible
from tensolve.symbolic import ONE, Expr, Symbol

_Layout = tuple[tuple[int, bool], ...]
"""An array's axes from the fastest, and whether each goes on where the last ends."""


def execute(
    graph: Graph, arrays: Sequence[Array], sizes: Mapping[Symbol, int]
) -> Array:
    """The graph's one output, by compiled code."""
    routine = _compiled(graph, tuple(sizes), tuple(map(_layout, arrays)))
    result: Array = routine(*sizes.values(), *arrays)
    return result


def _layout(array: Array) -> _Layout:
    layout, end = [], array.itemsize
    for axis in sorted(range(array.ndim), key=lambda axis: abs(array.strides[axis])):
        is_dense = array.shape[axis] == 1 or array.strides[axis] == end
        layout.append((axis, is_dense))
        end = array.shape[axis] * (end if is_dense else array.strides[axis])
    return tuple(layout)


class _Compiled:
    """A graph for arrays of some layouts. It takes the sizes, and then the arrays."""

    def __init__(
        self, graph: Graph, symbols: Sequence[Symbol], layouts: Sequence[_Layout]
    ) -> None:
        def with_strides(node: Node) -> list[Node]:
            if isinstance(node, Input):
                node = replace(node, strides=_strides(node, layouts[node.index]))
            return [node]

        graph = rewrite(graph, with_strides)
        guards: list[Guard] = [CallForm(len(symbols) + len(layouts), ())]
        guards += (BindInteger(Argument(at), x) for at, x in enumerate(symbols))
        for x in graph.nodes:
            if isinstance(x, Input):
                source = Argument(len(symbols) + x.index)
                guards.append(BindArray(source, x.index, x.dtype, x.shape, x.strides))
        sites = {node.site for node in graph.nodes if node.site is not None}
        whole = Operation("", 0, Location("", 0), None, {}, sites=sites)
        operations = (whole,) if sites else ()
        self._trace = Trace(tuple(guards), graph, Produced(0), {}, warnings=operations)
        self._relay = Relay(operations)
        self._store = ProgramCache(graph, {"reorder": False}, host(), lambda: None)
        self.function: Callable[..., Any] = _too_large
        self._assemble(())

    def __call__(self, *arguments: Any) -> Any:
        return self._entry(*arguments)

    @interruptible
    def choose(
        self, programs: Sequence[Executable], symbols: Sequence[Symbol], *sizes: int
    ) -> int | Callable[..., Any]:
        values = dict(zip(symbols, sizes, strict=True))
        for place, program in enumerate(programs):
            if all_hold(program.conditions, values):
                return place
        with COMPILING:
            self._assemble((*programs, self._store.load(values))[-MOST_PROGRAMS:])
            return self._entry

    def fault(self, description: str) -> Callable[..., Any]:
        raise AssertionError(description)

    def _assemble(self, programs: Sequence[Executable]) -> None:
        with COMPILING:
            script = assemble.compiled(self._trace, programs, self, self._relay)
            unsuited = assemble.raising(AssertionError, "an array has another layout")
            self._entry = entry(script, unsuited)


_compiled = lru_cache(256)(_Compiled)


def _too_large(*_: Any) -> Any:
    raise MemoryError("a size does not fit in 64 bits")


def _strides(array: Input, layout: _Layout) -> tuple[Expr, ...]:
    strides, end = [ONE] * len(layout), ONE
    for axis, is_dense in layout:
        free = Symbol(f"stride{array.index}_{axis}", low=None)
        strides[axis] = end if is_dense else free.expr
        end = strides[axis] * array.shape[axis]
    return tuple(strides)
