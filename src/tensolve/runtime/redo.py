"""What a program calls when it doubts a reordered value, which these may overwrite.

They get the fields of an ``Enclosure``. Its graph is planned on first need, and then
cached like any other.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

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
from tensolve.graph.nodes import Graph, Input, Node
from tensolve.graph.traverse import prune, rewrite
from tensolve.plan import blocks
from tensolve.plan.blocks import Array
from tensolve.plan.reorder.probe import probe_of
from tensolve.plan.reorder.variance import TOLERANCE, variance_of
from tensolve.runtime import assemble
from tensolve.runtime.entry import entry
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.store import MOST_PROGRAMS, Loaded, Store, all_hold
from tensolve.signals import interruptible
from tensolve.symbolic import ONE, Expr, Symbol

_Layout = tuple[tuple[int, bool], ...]
"""An array's axes from the fastest, and whether each goes on where the last ends."""

_CHANCE = 1e5
"""Terms that cancel to a smaller share than this may be meant to."""

_ALIKE = 32.0
"""An estimate within this factor of the written order's terms is no worse."""


def review(
    value: Array,
    is_gram: bool,
    forms: Graph,
    symbols: Sequence[Symbol],
    sizes: Sequence[int],
    arrays: Sequence[Array],
) -> None:
    """Redo a root unless a closer look clears it. ``forms`` is as written, then not."""
    known = dict(zip(symbols, sizes, strict=True))
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(value).all()
        if is_finite and _is_accurate(value, is_gram, forms, arrays, known):
            return
    written = as_written(forms, arrays, known)
    # Where only the written order overflows, the new one has the better answer.
    if not is_finite or np.isfinite(written).all():
        value[...] = written


def redo(
    value: Array,
    written: Graph,
    symbols: Sequence[Symbol],
    sizes: Sequence[int],
    arrays: Sequence[Array],
) -> None:
    value[...] = as_written(written, arrays, dict(zip(symbols, sizes, strict=True)))


def as_written(
    forms: Graph, arrays: Sequence[Array], sizes: Mapping[Symbol, int]
) -> Array:
    return blocks.run(_first_output(forms), arrays, sizes, execute)


def _is_accurate(
    value: Array,
    is_gram: bool,
    forms: Graph,
    arrays: Sequence[Array],
    sizes: Mapping[Symbol, int],
) -> bool:
    variances = blocks.run(variance_of(forms), arrays, sizes, execute)
    if is_gram:  # Its diagonal has sums of squares, each accurate in itself.
        own, squares = (x.diagonal(0, -2, -1) for x in (variances, value))
        return bool(np.all(np.sqrt(own) / TOLERANCE <= squares))
    error, scale = math.sqrt(variances.max()), float(np.abs(value).max())
    if error <= TOLERANCE * scale:
        return True
    if not error <= _CHANCE * scale:
        return False
    probe = probe_of(_first_output(forms), sizes, host().vector_bytes)
    return bool(
        error <= _ALIKE * np.abs(blocks.run(probe, arrays, sizes, execute)).max()
    )


@lru_cache(256)
def _first_output(graph: Graph) -> Graph:
    return prune(Graph(graph.nodes, graph.outputs[:1]))


def execute(
    graph: Graph, arrays: Sequence[Array], sizes: Mapping[Symbol, int]
) -> Array:
    """The graph's one output, by compiled code that keeps its order."""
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
        self._trace = Trace(tuple(guards), graph, Produced(0), {})
        self._store = Store(graph, {"reorder": False}, host(), lambda: None)
        self.function: Callable[..., Any] = _too_large
        self._assemble(())

    def __call__(self, *arguments: Any) -> Any:
        return self._entry(*arguments)

    @interruptible
    def choose(
        self, programs: Sequence[Loaded], symbols: Sequence[Symbol], *sizes: int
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

    def _assemble(self, programs: Sequence[Loaded]) -> None:
        with COMPILING:
            script = assemble.compiled(self._trace, programs, self)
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
