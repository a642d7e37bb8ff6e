"""A trace on Dask arrays, made callable.

An ordinary script tests its guards and builds its result. Only the outputs differ:
they come from lowering the graph, and not from running it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tensolve.graph.guards import (
    BindArray,
    BindScalar,
    Computed,
    Integer,
    Item,
    Packed,
    Produced,
    Source,
    Trace,
    Writable,
)
from tensolve.graph.nodes import Graph, Input, Node
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import rewrite
from tensolve.runtime.assemble import Function
from tensolve.runtime.cluster.lowering import CheckFailed, Distributor
from tensolve.runtime.cluster.stages import NotDistributed
from tensolve.runtime.cpu.executor import CpuExecutor
from tensolve.runtime.notices import Notice, Notices
from tensolve.runtime.operands import in_order, rebuilt
from tensolve.runtime.variant import Variant
from tensolve.runtime.warnings import Reporter
from tensolve.trace.chunked import chunked_source


def on_dask(
    trace: Trace,
    function: Function,
    reorder: bool,
    notices: Notices,
    decline: Callable[[Notice], Function],
) -> Function:
    """What takes the calls that meet the trace's guards."""
    lazy = _lazily(trace, reorder)
    variant = Variant(lazy, CpuExecutor({}), function, Reporter(lazy.warnings))

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            _require_no_effects(trace)
            return variant.call(*args, **kwargs)
        except CheckFailed:
            plain = function
        except NotDistributed as why:
            plain = decline(notices.refusal(why.cause, why.advice, why.location))
        return plain(*args, **kwargs)

    return call


def _require_no_effects(trace: Trace) -> None:
    """Tasks run later, in any order, and perhaps twice."""
    if trace.streams:
        cause = "it draws NumPy's random numbers beside Dask arrays"
        raise NotDistributed(cause, "draw them outside, with dask.array.random", None)
    if any(isinstance(guard, Writable) for guard in trace.guards):
        cause = "it writes to an array from outside, beside Dask arrays"
        raise NotDistributed(cause, "return a new array", None)


def _lazily(trace: Trace, reorder: bool) -> Trace:
    graph = rewrite(trace.graph, _as_dense)
    # What the trace could see needs no task, so the call itself warns of it.
    certain = tuple(replace(x, sites=set()) for x in trace.warnings if x.certain)
    from_data = tuple(replace(x, certain=set()) for x in trace.warnings)
    distributor = Distributor(graph, from_data, reorder)
    bound = [x for x in trace.guards if isinstance(x, BindArray | BindScalar)]
    symbols = tuple(trace.sizes)

    def lower(arrays: Sequence[Any], sizes: Sequence[int]) -> Any:
        inputs = {x.index: array for x, array in zip(bound, arrays, strict=True)}
        return distributor.outputs(inputs, dict(zip(symbols, sizes, strict=True)))

    arrays = Packed(tuple, tuple(chunked_source(x.source) or x.source for x in bound))
    sizes = Packed(tuple, tuple(Integer(symbol.expr) for symbol in symbols))
    outputs = Computed(lower, (arrays, sizes))

    def from_outputs(source: Source) -> Source:
        return Item(outputs, source.index) if isinstance(source, Produced) else source

    tested = (guard.source for guard in trace.guards if hasattr(guard, "source"))
    kept = {part: part for source in tested for part in in_order(source)}
    built = rebuilt(trace.result, from_outputs, kept)
    # The outputs come first, so that no store precedes a refusal.
    result = Item(Packed(tuple, (outputs, built)), 1)
    return Trace(trace.guards, Graph((), ()), result, trace.sizes, warnings=certain)


def _as_dense(node: Node) -> list[Node]:
    """A stand-in has no strides, which would look like a broadcast to the solvers."""
    if isinstance(node, Input):
        order = tuple(range(len(node.shape)))
        node = replace(node, strides=dense_strides(node.shape, order))
    return [node]
