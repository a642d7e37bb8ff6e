"""What Dask's workers run. Each compiles a block for its own processor, once."""

import hashlib
import pickle
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from tensolve.graph.nodes import DType, Graph
from tensolve.graph.warnings import Operation
from tensolve.plan.blocks import Array
from tensolve.program import serial
from tensolve.runtime.enclosed import Runner
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import Symbol

Index = tuple[slice, ...]


@dataclass(frozen=True)
class Code:
    """A block's graph as it travels. Only a worker's first task of a kind opens it."""

    digest: str
    pickled: bytes = field(compare=False, repr=False)

    @classmethod
    def of(
        cls,
        graph: Graph,
        symbols: tuple[Symbol, ...],
        operations: Sequence[Operation],
        reorder: bool,
    ) -> Self:
        sites = {node.site for node in graph.nodes}
        warning = [x for x in operations if not sites.isdisjoint(x.sites)]
        text = repr((serial.describe(graph), symbols, warning, reorder))
        digest = hashlib.sha256(text.encode()).hexdigest()
        return cls(digest, pickle.dumps((graph, symbols, warning, reorder)))


class Read(NamedTuple):
    """A window of an array. A piece has a place in it, and one in a chunk."""

    shape: tuple[int, ...]
    dtype: DType
    pieces: tuple[tuple[Index, Index], ...]


def run(code: Code, sizes: Sequence[int], reads: Sequence[Read], *chunks: Any) -> Array:
    """``chunks`` has one for each piece of each of the ``reads``."""
    given = iter(chunks)
    arrays = [_joined(read, [next(given) for _ in read.pieces]) for read in reads]
    return _runner(code)(sizes, arrays)


def take(chunk: Array, index: Index) -> Array:
    """A copy, so that a halo does not keep its whole chunk alive."""
    return chunk[index].copy()


def fold(op: str, *partials: Array) -> Array:
    return np.asarray(reduce(getattr(np, op), partials))


@dataclass(frozen=True)
class Fallback:
    """A lazy array that Dask does not see, and so computes only if a task asks."""

    array: Any


def checked(
    value: Array, is_in_doubt: Array, written: Fallback, position: tuple[int, ...]
) -> Array:
    """A chunk of a reordered value, or else that of the written order."""
    if not is_in_doubt:
        return value
    with _free_to_wait():
        return np.asarray(written.array.blocks[position].compute())


def _free_to_wait() -> Any:
    """A worker must give up its thread, which the tasks that it waits for need."""
    with suppress(ImportError, ValueError):  # Dask's local schedulers have no workers.
        from distributed import get_worker, worker_client

        get_worker()
        return worker_client()
    return nullcontext()


@lru_cache(256)
def _runner(code: Code) -> Runner:
    graph, symbols, operations, reorder = pickle.loads(code.pickled)
    return Runner(graph, symbols, Reporter(operations), reorder)


def _joined(read: Read, chunks: Sequence[Any]) -> Array:
    if len(chunks) == 1:
        index: Any = (*read.pieces[0][1], ...)
        return np.asarray(np.asarray(chunks[0], read.dtype)[index])
    window = np.empty(read.shape, read.dtype)
    for (place, index), chunk in zip(read.pieces, chunks, strict=True):
        window[place] = chunk[index]
    return window
