"""Running the graph of an ``Enclosure`` in the midst of a call.

It is planned on first need, in its own order, and then cached like any other.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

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
from tensolve.runtime.cpu.executor import CpuExecutor
from tensolve.runtime.variant import Variant
from tensolve.runtime.warnings import Relay
from tensolve.symbolic import ONE, Expr, Symbol

_Layout = tuple[tuple[int, bool], ...]
"""An array's axes from the fastest, and whether each goes on where the last ends."""


def execute(
    graph: Graph, arrays: Sequence[Array], sizes: Mapping[Symbol, int]
) -> Array:
    """The graph's one output, by compiled code."""
    variant = _compiled(graph, tuple(sizes), tuple(map(_layout, arrays)))
    result: Array = variant.call(*sizes.values(), *arrays)
    return result


def _layout(array: Array) -> _Layout:
    layout, end = [], array.itemsize
    for axis in sorted(range(array.ndim), key=lambda axis: abs(array.strides[axis])):
        is_dense = array.shape[axis] == 1 or array.strides[axis] == end
        layout.append((axis, is_dense))
        end = array.shape[axis] * (end if is_dense else array.strides[axis])
    return tuple(layout)


@lru_cache(256)
def _compiled(
    graph: Graph, symbols: Sequence[Symbol], layouts: Sequence[_Layout]
) -> Variant:
    """A graph for arrays of some layouts. It takes the sizes, and then the arrays."""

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
    trace = Trace(tuple(guards), graph, Produced(0), {}, warnings=operations)
    return Variant(
        trace, CpuExecutor({"reorder": False}), _too_large, Relay(operations)
    )


def _too_large(*_: Any) -> Any:
    raise MemoryError("a size does not fit in 64 bits")


def _strides(array: Input, layout: _Layout) -> tuple[Expr, ...]:
    strides, end = [ONE] * len(layout), ONE
    for axis, is_dense in layout:
        free = Symbol(f"stride{array.index}_{axis}", low=None)
        strides[axis] = end if is_dense else free.expr
        end = strides[axis] * array.shape[axis]
    return tuple(strides)
