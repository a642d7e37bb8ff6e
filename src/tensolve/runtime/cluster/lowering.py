"""A graph's outputs as lazy arrays. What needs no Dask array is computed at once."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from tensolve.codegen.cpu.target import host
from tensolve.graph.evaluator import Evaluation
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Check,
    Contract,
    Control,
    Graph,
    If,
    Input,
    Node,
    Reduce,
    Repeat,
    Reshape,
    Result,
    Scan,
)
from tensolve.graph.traverse import operands
from tensolve.graph.warnings import Operation
from tensolve.plan.blocks import axis_labels
from tensolve.plan.masks import avoid_lists
from tensolve.plan.reorder import Orders
from tensolve.plan.simplify import simplify
from tensolve.runtime.cluster import tasks
from tensolve.runtime.cluster.chunks import Chunks, chunks_of, from_dask, shared_axes
from tensolve.runtime.cluster.stages import (
    NotDistributed,
    Setting,
    Stage,
    summed_cuts,
)
from tensolve.symbolic import Atom, Expr, Symbol

_SCANS = {"add": da.cumsum, "multiply": da.cumprod}


class CheckFailed(Exception):
    """The plain function will raise, or do what compiled code left to Python."""


class Distributor:
    """Lowers one trace's graph, for the chunks and sizes of each call."""

    def __init__(
        self, graph: Graph, operations: Sequence[Operation], reorder: bool
    ) -> None:
        self.operations, self.reorder = operations, reorder
        self._graph, self._orders = graph, dict[tuple[Graph, bool], Orders]()

    def outputs(self, inputs: Mapping[int, Any], sizes: Mapping[Symbol, int]) -> Any:
        plain = _Lowering(self, inputs, sizes)
        written = self.ordered(self._graph, sizes)
        if not (self.reorder and plain.gains_by_order(written)):
            return plain.run(written)
        reordered = _Lowering(self, inputs, sizes, doubts=True)
        with suppress(NotDistributed):
            values = reordered.run(self.ordered(self._graph, sizes, reorder=True))
            if not reordered.doubts:
                return values
            if all(isinstance(x, da.Array) for x in values):
                pairs = zip(values, plain.run(written), strict=True)
                return [_checked(x, reordered.doubt(), other) for x, other in pairs]
        return _Lowering(self, inputs, sizes).run(written)

    def ordered(
        self, graph: Graph, sizes: Mapping[Symbol, int], reorder: bool = False
    ) -> Graph:
        if (graph, reorder) not in self._orders:
            simple = simplify(avoid_lists(graph))
            self._orders[graph, reorder] = Orders(simple, reorder, host().vector_bytes)
        return self._orders[graph, reorder].choose(sizes).graph


class _Lowering:
    """One run of a graph or a body. With ``doubts``, checks are those of new orders."""

    def __init__(
        self,
        distributor: Distributor,
        inputs: Mapping[int, Any],
        sizes: Mapping[Symbol, int],
        doubts: bool = False,
    ) -> None:
        self._distributor, self._inputs, self._sizes = distributor, inputs, dict(sizes)
        self._defers_checks, self.doubts = doubts, list[Node]()
        self._values: dict[Node, Any] = {}
        self._chunks: dict[Node, Chunks] = {}
        self._distributed: set[Node] = set()
        self._places: dict[Node, int] = {}

    def gains_by_order(self, graph: Graph) -> bool:
        """If no sum crosses chunks, each task orders its own products."""
        if any(isinstance(x, Control | Check | BindSize) for x in graph.nodes):
            return False
        if any(isinstance(x, Call) and x.binds for x in graph.nodes):
            return False
        chunks: dict[Node, Chunks] = {}
        for node in graph.nodes:
            if isinstance(node, Input):
                chunks[node] = _chunks_of_array(self._inputs[node.index])
            else:
                chunks[node] = chunks_of(node, chunks, self._size)
        return any(summed_cuts(node, chunks) for node in graph.nodes)

    def run(self, graph: Graph) -> list[Any]:
        for node in graph.nodes:
            self._places[node] = len(self._places)
            self._visit(node)
        results = [output.node for output in graph.outputs]
        return self._values_of(results + self.doubts)[: len(results)]

    def doubt(self) -> da.Array:
        return da.stack([da.asarray(self._values[x]) for x in self.doubts]).any()

    def _visit(self, node: Node) -> None:
        if not self._distributed.isdisjoint(operands(node)):
            self._distributed.add(node)
        match node:
            case Input():
                self._keep(node, self._inputs[node.index])
            case Check() if self._defers_checks:
                self.doubts.append(node.when)
            case Check():
                if self._now(node.when):
                    raise CheckFailed
            case BindSize(symbol=symbol, value=value):
                n = self._size(value) if isinstance(value, Expr) else self._now(value)
                self._sizes[symbol] = n if symbol.low is None else max(n, symbol.low)
            case Control():
                self._values[node] = self._control(node)
            case Call() if node.binds or node not in self._distributed:
                self._values[node] = self._call(node)
            case Result(call=Check(arguments=(amended, *_))):
                self._keep(node, self._values_of([amended])[0])
            case Result() if node.call in self._values:
                self._keep(node, self._values[node.call][node.index])
            case _ if node not in self._distributed:
                self._chunks[node] = ((),) * len(node.shape)
            case _:
                self._chunks[node] = chunks_of(node, self._chunks, self._size)
                self._leave_to_dask(node)

    def _keep(self, node: Node, value: Any) -> None:
        is_lazy = isinstance(value, da.Array)
        self._chunks[node] = _chunks_of_array(value)
        if is_lazy and value.size and any(0 in axis for axis in value.chunks):
            # Dask's own scans and searches fail on empty chunks.
            value = value.rechunk(tuple(tuple(filter(None, x)) for x in value.chunks))
        self._values[node] = value if is_lazy else np.asarray(value, node.dtype)
        (self._distributed.add if is_lazy else self._distributed.discard)(node)

    def _size(self, extent: Expr) -> int:
        return extent.evaluate(dict[Atom, int](self._sizes.items()))

    def _now(self, scalar: Node) -> Any:
        """As ``bool`` of a Dask array does, this waits for the cluster."""
        return np.asarray(self._values_of([scalar])[0]).item()

    def _leave_to_dask(self, node: Node) -> None:
        """Dask's own functions serve what moves elements or state between chunks."""
        if not isinstance(node, Reshape | Scan | Reduce) or axis_labels(node):
            return
        cuts = self._chunks[node.operand]
        if isinstance(node, Reshape) and any(cuts[shared_axes(node) :]):
            (array,) = self._values_of([node.operand])
            self._keep(node, _reshaped(array, tuple(map(self._size, node.shape))))
        elif isinstance(node, Scan) and cuts[node.axis] and node.op in _SCANS:
            (array,) = self._values_of([node.operand])
            self._keep(node, _SCANS[node.op](array, node.axis, node.dtype))
        elif isinstance(node, Reduce) and any(cuts):
            (array,) = self._values_of([node.operand])
            self._keep(node, getattr(da, node.op)(array, *node.axes).astype(node.dtype))

    def _call(self, call: Call) -> Any:
        if call in self._distributed:
            raise NotDistributed(
                "the values of a Dask array decide a size",
                "use np.where in place of selecting elements",
                call.location,
            )
        evaluation, given = Evaluation((), self._sizes), operands(call)
        copies = (x.copy() for x in self._values_of(given))
        evaluation.values.update(zip(given, copies, strict=True))
        evaluation.run(call)
        self._sizes.update((x, evaluation.sizes[x]) for x in call.binds)
        return evaluation.values[call]

    def _control(self, node: Control) -> list[Any]:
        """Each step adds its tasks to Dask's graph."""
        arguments, carried = self._values_of(node.arguments), len(node.consumed)
        state, captured = arguments[:carried], arguments[carried:]
        if not isinstance(node, Repeat):
            arm = int(not self._now(node.condition)) if isinstance(node, If) else 0
            return self._body(node.bodies[arm], arguments, self._sizes)
        if node not in self._distributed:
            raise NotDistributed(
                "a loop uses no Dask array",
                "move it to a jitted function of its own",
                node.location,
            )
        count = None if node.count is None else max(self._size(node.count), 0)
        for step in itertools.islice(itertools.count(), count):
            if node.is_conditional and not state[0]:
                break
            sizes = self._sizes | {node.counter: step}
            state = self._body(node.bodies[0], state + captured, sizes)
        return state

    def _body(
        self, body: Graph, inputs: list[Any], sizes: Mapping[Symbol, int]
    ) -> list[Any]:
        inner = _Lowering(self._distributor, dict(enumerate(inputs)), sizes)
        return inner.run(self._distributor.ordered(body, sizes))

    def _values_of(self, wanted: Sequence[Node]) -> list[Any]:
        """Stores these, and what is too costly for each of its readers to compute."""
        readers: dict[Node, set[Node]] = defaultdict(set)
        cones: dict[Node, list[Node]] = defaultdict(list)
        stored = []
        for node in reversed(self._needed_by(wanted)):
            for reader in readers[node]:
                cones[reader].append(node)
            if node in self._values:
                continue
            if node in wanted or self._is_stored(node, readers[node]):
                stored.append(node)
                readers[node] = {node}
            for operand in operands(node):
                readers[operand] |= readers[node]
        operations, reorder = self._distributor.operations, self._distributor.reorder
        reorder &= not self.doubts
        setting = Setting(self._values, self._chunks, self._sizes, operations, reorder)
        for node in reversed(stored):
            if node not in self._distributed:
                self._spread_like_input(node, cones[node])
            stage = Stage(node, cones[node][::-1], setting)
            is_lazy = node in self._distributed
            self._values[node] = stage.lazy() if is_lazy else stage.compute()
        return [self._values[node] for node in wanted]

    def _spread_like_input(self, node: Node, cone: Sequence[Node]) -> None:
        """No memory need hold ``np.zeros_like(x)``, though it reads nothing of x."""
        if not node.shape or any(x.shape and x in self._values for x in cone):
            return
        shape = tuple(map(self._size, node.shape))
        for array in self._inputs.values():
            if isinstance(array, da.Array) and array.shape == shape:
                self._chunks[node] = _chunks_of_array(array)
                self._distributed.add(node)

    def _needed_by(self, wanted: Iterable[Node]) -> list[Node]:
        found, pending = set[Node](), list(wanted)
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                pending += () if node in self._values else operands(node)
        return sorted(found, key=self._places.__getitem__)

    def _is_stored(self, node: Node, readers: set[Node]) -> bool:
        if not isinstance(node, Contract | Reduce | Scan | Result):
            return False
        if summed_cuts(node, self._chunks) or node not in self._distributed:
            return True
        # A sum along rows is cheap beside another pass over them, but a product is not.
        repeats = sum(map(self._tasks, readers)) / self._tasks(node)
        return repeats > (3 if isinstance(node, Reduce | Scan) else 1)

    def _tasks(self, node: Node) -> int:
        cuts = *self._chunks[node], *summed_cuts(node, self._chunks).values()
        return math.prod(len(x) + 1 for x in cuts)


def _chunks_of_array(array: Any) -> Chunks:
    is_lazy = isinstance(array, da.Array)
    return from_dask(array.chunks) if is_lazy else ((),) * np.ndim(array)


def _reshaped(array: da.Array, shape: tuple[int, ...]) -> Any:
    """Dask only merges or splits axes, so other reshapes do one and then the other."""
    with suppress(NotImplementedError):
        return array.reshape(shape)
    return array.ravel().reshape(shape)


def _checked(value: da.Array, is_in_doubt: da.Array, written: da.Array) -> da.Array:
    """The written order stays out of Dask's graph, or all of it would be computed."""
    name = f"tensolve-checked-{tokenize(value, is_in_doubt, written)}"
    spare, flag = f"written-{name}", TaskRef((is_in_doubt.name,))
    fallback = tasks.Fallback(written.rechunk(value.chunks))
    layer: dict[Any, Any] = {spare: DataNode(spare, fallback)}
    for cell in np.ndindex(value.numblocks):
        key, chunk = (name, *cell), TaskRef((value.name, *cell))
        layer[key] = Task(key, tasks.checked, chunk, flag, TaskRef(spare), cell)
    graph = HighLevelGraph.from_collections(name, layer, [value, is_in_doubt])
    return da.Array(graph, name, value.chunks, meta=value._meta)
