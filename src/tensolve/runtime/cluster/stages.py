"""One stored node as a Dask array: a compiled task for each chunk, and their sums."""

import itertools
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.utils import parse_bytes

from tensolve.graph.nodes import Contract, Location, Node, Reduce
from tensolve.graph.warnings import Operation
from tensolve.plan.blocks import Box, Span, axis_labels, label_extents
from tensolve.runtime.cache import all_hold
from tensolve.runtime.cluster import tasks
from tensolve.runtime.cluster.blocks import Block, block_of
from tensolve.runtime.cluster.chunks import Chunks, Cuts, label_cuts
from tensolve.runtime.cluster.tasks import Code, Index, Read
from tensolve.runtime.cluster.windows import Window, Windows, labelled
from tensolve.symbolic import ZERO, Atom, Expr, Symbol

_FAN_IN = 8
"""How many partial sums one task adds."""

_WIDEST_WINDOW = 4
"""A task may read so many times an array's largest chunk, or Dask's chunk size."""

_LARGEST_LITERAL = 4096
"""A NumPy array of so many bytes travels inside each task."""


class NotDistributed(Exception):
    """The plain function must take the call."""

    def __init__(self, cause: str, advice: str, location: Location | None) -> None:
        self.cause, self.advice, self.location = cause, advice, location


@dataclass(frozen=True)
class Setting:
    """What the stages of one graph share. ``values`` has the stored nodes."""

    values: Mapping[Node, Any]
    chunks: Mapping[Node, Chunks]
    sizes: Mapping[Symbol, int]
    operations: Sequence[Operation]
    reorder: bool


class _Axis(NamedTuple):
    """One of a grid of tasks. The first and last chunks are tied to its ends."""

    label: int
    extent: Expr
    bounds: tuple[int, ...]

    def span(self, at: int) -> Span:
        start, length = (x.expr for x in self.symbols)
        if len(self.bounds) == 2:
            return Span(ZERO, self.extent)
        if at == len(self.bounds) - 2:
            return Span(self.extent - length, length)
        return Span(start if at else ZERO, length)

    def sizes(self, at: int) -> Iterator[tuple[Symbol, int]]:
        start, stop = self.bounds[at : at + 2]
        return zip(self.symbols, (start, stop - start), strict=True)

    @property
    def symbols(self) -> tuple[Symbol, Symbol]:
        return Symbol(f"from{self.label}"), Symbol(f"chunk{self.label}", low=1)


def summed_cuts(node: Node, chunks: Mapping[Node, Chunks]) -> dict[int, Cuts]:
    """By label, the cuts of the axes along which a node adds across chunks."""
    if not isinstance(node, Reduce | Contract) or not (labels := axis_labels(node)):
        return {}
    cuts = label_cuts(node, chunks).items()
    return {label: found for label, found in cuts if found and label not in labels[1]}


class Stage:
    """``nodes`` has all that the ``node`` needs, back to stored ones, in order."""

    def __init__(self, node: Node, nodes: Sequence[Node], setting: Setting) -> None:
        self._node, self._nodes, self._setting = node, nodes, setting
        known = dict[Atom, int](setting.sizes.items())
        self._summed = summed_cuts(node, setting.chunks)
        labels = axis_labels(node) if self._summed else None
        own = labels[1] if labels else range(len(node.shape))
        cuts = dict(zip(own, setting.chunks[node], strict=True)) | self._summed
        extents = label_extents(node) if labels else dict(enumerate(node.shape))
        self._axes = [
            _Axis(x, extents[x], (0, *found, extents[x].evaluate(known)))
            for x, found in cuts.items()
        ]
        self._blocks: dict[Box, list[tuple[Block, Code]]] = defaultdict(list)
        self._tasks: dict[Any, Any] = {}
        self._sources: dict[Node, _Source] = {}

    def compute(self) -> Any:
        """For a node that needs no Dask array."""
        block, code, sizes = self._block_at((0,) * len(self._axes))
        arrays = [
            self._setting.values[node][(*_index(box, sizes), ...)]
            for node, box in block.reads
        ]
        reads = [Read(x.shape, x.dtype, (((), ()),)) for x in arrays]
        return tasks.run(code, [sizes[x] for x in block.symbols], reads, *arrays)

    def lazy(self) -> da.Array:
        cells = itertools.product(*(range(len(x.bounds) - 1) for x in self._axes))
        calls = {cell: self._call_at(cell) for cell in cells}
        own = self._axes[: len(self._node.shape)]
        token = self._token()
        name = f"tensolve-{token}"
        first = f"tensolve-partial-{token}" if self._summed else name
        partials: dict[tuple[int, ...], list[Any]] = defaultdict(list)
        for cell, arguments in calls.items():
            key = first, *cell
            self._tasks[key] = Task(key, tasks.run, *arguments)
            partials[cell[: len(own)]].append(key)
        for cell, keys in partials.items() if self._summed else ():
            self._fold(keys, name, cell)
        arrays = [x.array for x in self._sources.values() if x.literal is None]
        graph = HighLevelGraph.from_collections(name, self._tasks, arrays)
        lengths = tuple(tuple(np.diff(x.bounds).tolist()) for x in own)
        meta = np.empty((0,) * len(own), self._node.dtype)
        return da.Array(graph, name, lengths, meta=meta)

    def _token(self) -> str:
        """Equal for equal work, which Dask then does once."""
        names = {node: source.array.name for node, source in self._sources.items()}
        blocks = [
            (code.digest, [(names[node], box) for node, box in block.reads])
            for block, code in itertools.chain(*self._blocks.values())
        ]
        sizes = sorted(self._setting.sizes.items())
        return str(tokenize(repr((blocks, sizes, self._axes))))

    def _block_at(self, cell: tuple[int, ...]) -> tuple[Block, Code, dict[Any, int]]:
        setting, places = self._setting, list(zip(self._axes, cell, strict=True))
        sizes = dict(setting.sizes)
        for axis, at in places:
            sizes.update(axis.sizes(at))
        box = tuple(axis.span(at) for axis, at in places)
        for block, code in self._blocks[box]:
            if all_hold(block.conditions, sizes):
                return block, code, sizes

        def root(windows: Windows) -> Window:
            if not self._summed:
                return windows.of(self._node, box)
            labels = (axis.label for axis in self._axes)
            return labelled(self._node, dict(zip(labels, box, strict=True)))

        positions = {axis.symbols[0] for axis in self._axes}
        block = block_of(root, self._nodes, setting.values, sizes, positions)
        code = Code.of(block.graph, block.symbols, setting.operations, setting.reorder)
        self._blocks[box].append((block, code))
        return block, code, sizes

    def _call_at(self, cell: tuple[int, ...]) -> tuple[Any, ...]:
        block, code, sizes = self._block_at(cell)
        reads, chunks = [], list[Any]()
        for node, box in block.reads:
            if node not in self._sources:
                self._sources[node] = _Source(self._setting.values[node])
            source, index = self._sources[node], _index(box, sizes)
            shape = tuple(x.stop - x.start for x in index)
            if math.prod(shape) > source.widest:
                raise NotDistributed(
                    "one task would need most of a Dask array",
                    "rechunk it so that the axes which this takes whole are not cut",
                    self._node.location,
                )
            pieces = list(source.pieces(index, self._tasks))
            reads.append(Read(shape, node.dtype, tuple(x[:2] for x in pieces)))
            chunks += (x[2] for x in pieces)
        return code, tuple(sizes[x] for x in block.symbols), tuple(reads), *chunks

    def _fold(self, keys: list[Any], name: str, cell: tuple[int, ...]) -> None:
        """In a fixed tree, so that the sum does not depend on which task ends first."""
        op = self._node.op if isinstance(self._node, Reduce) else "add"
        for level in itertools.count():
            groups = [keys[at : at + _FAN_IN] for at in range(0, len(keys), _FAN_IN)]
            keys = [(f"fold-{name}", level, at, *cell) for at in range(len(groups))]
            keys = keys if len(groups) > 1 else [(name, *cell)]
            for key, group in zip(keys, groups, strict=True):
                self._tasks[key] = Task(key, tasks.fold, op, *map(TaskRef, group))
            if len(groups) == 1:
                return


class _Source:
    """A stored array, as the tasks that read it see it."""

    def __init__(self, value: Any) -> None:
        self.literal = None
        if isinstance(value, np.ndarray):
            if value.nbytes <= _LARGEST_LITERAL:
                self.literal = value.copy()  # The caller may change it meanwhile.
            value = da.from_array(value, chunks=-1)
        self.array: da.Array = value
        self._bounds = [list(itertools.accumulate(x, initial=0)) for x in value.chunks]
        usual = parse_bytes(dask.config.get("array.chunk-size")) // value.itemsize
        self.widest = max(_WIDEST_WINDOW * math.prod(value.chunksize), usual)

    def pieces(
        self, window: Index, graph: dict[Any, Any]
    ) -> Iterator[tuple[Index, Index, Any]]:
        """Where each goes, where it is in its chunk, and that chunk."""
        if self.literal is not None:
            yield (), window, self.literal
            return
        overlaps = map(_overlaps, window, self._bounds)
        for axes in itertools.product(*overlaps):
            position, place, index = zip(*axes, strict=True) if axes else ((), (), ())
            key: Any = self.array.name, *position
            lengths = (x[at] for x, at in zip(self.array.chunks, position, strict=True))
            if 2 * math.prod(x.stop - x.start for x in index) < math.prod(lengths):
                # Cut where the chunk lies, so that only the piece crosses the network.
                corners = (n for x in index for n in (x.start, x.stop))
                chunk, key = key, (f"halo-{self.array.name}", *position, *corners)
                graph[key], index = Task(key, tasks.take, TaskRef(chunk), index), ()
            yield place, index, TaskRef(key)


def _index(box: Box, sizes: Mapping[Atom, int]) -> Index:
    return tuple(slice(x.start.evaluate(sizes), x.stop.evaluate(sizes)) for x in box)


def _overlaps(window: slice, bounds: Sequence[int]) -> list[tuple[int, slice, slice]]:
    """Each chunk that a window meets, and where they meet in the window and in it."""
    found, first = [], bisect_right(bounds, window.start) - 1
    for at in range(first, bisect_right(bounds, window.stop - 1)):
        start, stop = max(window.start, bounds[at]), min(window.stop, bounds[at + 1])
        place = slice(start - window.start, stop - window.start)
        found.append((at, place, slice(start - bounds[at], stop - bounds[at])))
    return found
