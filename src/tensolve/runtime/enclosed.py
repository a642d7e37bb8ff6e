"""Running a graph that has no trace: that of an ``Enclosure``, or of a Dask task.

It is planned on first need, for its arrays' layouts, and cached like any other.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tensolve.graph.evaluator import Evaluation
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
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.threads import get_num_threads
from tensolve.runtime.variant import Variant
from tensolve.runtime.warnings import Relay, Reporter
from tensolve.symbolic import ONE, Expr, Symbol

_Layout = tuple[tuple[int, bool], ...]
"""An array's axes from the fastest, and whether each goes on where the last ends."""


class Runner:
    """Gives a graph's one output, from the values of ``symbols`` and its inputs."""

    def __init__(
        self, graph: Graph, symbols: Sequence[Symbol], reporter: Reporter, reorder: bool
    ) -> None:
        self._graph, self._symbols, self._reporter = graph, symbols, reporter
        self._executor = CpuExecutor({"reorder": reorder})
        self._variant = cache(self._variant_for)
        get_num_threads()  # Settles the count that machine code reads.

    def __call__(self, sizes: Iterable[int], arrays: Sequence[Array]) -> Array:
        result: Array = self._variant(*map(_layout, arrays)).call(*sizes, *arrays)
        return result

    def _variant_for(self, *layouts: _Layout) -> Variant:
        def with_strides(node: Node) -> list[Node]:
            if isinstance(node, Input):
                node = replace(node, strides=_strides(node, layouts[node.index]))
            return [node]

        graph, symbols = rewrite(self._graph, with_strides), self._symbols
        guards: list[Guard] = [CallForm(len(symbols) + len(layouts), ())]
        guards += (BindInteger(Argument(at), x) for at, x in enumerate(symbols))
        for x in graph.nodes:
            if isinstance(x, Input):
                source = Argument(len(symbols) + x.index)
                guards.append(BindArray(source, x.index, x.dtype, x.shape, x.strides))
        operations = tuple(self._reporter.operations)
        trace = Trace(tuple(guards), graph, Produced(0), {}, warnings=operations)
        with COMPILING:
            return Variant(trace, self._executor, self._in_numpy, self._reporter)

    def _in_numpy(self, *arguments: Any) -> Array:
        """For what compiled code hands back, so that NumPy raises its own error."""
        count = len(self._symbols)
        sizes = dict(zip(self._symbols, arguments[:count], strict=True))
        evaluation = Evaluation(arguments[count:], sizes)
        for node in self._graph.nodes:
            evaluation.values[node] = evaluation.compute(node)
        return np.asarray(evaluation.values[self._graph.outputs[0].node])


def execute(
    graph: Graph, arrays: Sequence[Array], sizes: Mapping[Symbol, int]
) -> Array:
    """In its written order, and in the midst of a call, which gets its warnings."""
    return _relaying(graph, tuple(sizes))(sizes.values(), arrays)


@lru_cache(256)
def _relaying(graph: Graph, symbols: Sequence[Symbol]) -> Runner:
    sites = {node.site for node in graph.nodes if node.site is not None}
    whole = Operation("", 0, Location("", 0), None, {}, sites=sites)
    return Runner(graph, symbols, Relay((whole,) if sites else ()), reorder=False)


def _layout(array: Array) -> _Layout:
    layout, end = [], array.itemsize
    for axis in sorted(range(array.ndim), key=lambda axis: abs(array.strides[axis])):
        is_dense = array.shape[axis] == 1 or array.strides[axis] == end
        layout.append((axis, is_dense))
        end = array.shape[axis] * (end if is_dense else array.strides[axis])
    return tuple(layout)


def _strides(array: Input, layout: _Layout) -> tuple[Expr, ...]:
    strides, end = [ONE] * len(layout), ONE
    for axis, is_dense in layout:
        free = Symbol(f"stride{array.index}_{axis}", low=None)
        strides[axis] = end if is_dense else free.expr
        end = strides[axis] * array.shape[axis]
    return tuple(strides)
