"""What a program calls when it doubts a reordered value, which these may overwrite.

They get the fields of an ``Enclosure``, and pass on the written order's warnings.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from tensolve.codegen.cpu.target import host
from tensolve.graph.nodes import Graph
from tensolve.graph.traverse import prune
from tensolve.plan import blocks
from tensolve.plan.blocks import Array
from tensolve.plan.reorder.domains import Restriction
from tensolve.plan.reorder.probe import probe_of
from tensolve.plan.reorder.variance import TOLERANCE, variance_of
from tensolve.runtime.enclosed import execute
from tensolve.runtime.linalg import large
from tensolve.runtime.warnings import gathering, pass_on
from tensolve.symbolic import Symbol

_TYPICAL = TOLERANCE / 2
"""The review finds a typical error, which the worst of many elements far exceeds."""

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
    if not value.size:
        return
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(value).all()
        is_empty = not all(array.size for array in arrays)
        if (
            is_finite
            and not is_empty
            and _is_accurate(value, is_gram, forms, arrays, known)
        ):
            return
    with gathering() as errors:
        written = as_written(forms, arrays, known)
    # Where only the written order overflows, the new one has the better answer.
    if not is_finite or np.isfinite(written).all():
        value[...] = written
        pass_on(errors)


def overwrite(
    value: Array,
    written: Graph,
    symbols: Sequence[Symbol],
    sizes: Sequence[int],
    arrays: Sequence[Array],
) -> None:
    value[...] = _with_warnings(written, symbols, sizes, arrays)


def warn(
    value: Array,
    written: Graph,
    symbols: Sequence[Symbol],
    sizes: Sequence[int],
    arrays: Sequence[Array],
) -> None:
    """Give the warnings of elements that the value leaves out."""
    _with_warnings(written, symbols, sizes, arrays)


def redo(
    value: Array,
    restriction: tuple[int, str, float],
    written: Graph,
    symbols: Sequence[Symbol],
    sizes: Sequence[int],
    arrays: Sequence[Array],
) -> None:
    """No element leaves the domain by it: a mask may have been made from the value."""
    redone = _with_warnings(written, symbols, sizes, arrays)
    excludes = Restriction(*restriction).excludes
    np.copyto(value, redone, where=excludes(value) | ~excludes(redone))


def cholesky(
    matrix: Array,
    written: Graph,
    symbols: Sequence[Symbol],
    sizes: Sequence[int],
    arrays: Sequence[Array],
    upper: bool,
) -> Array:
    with suppress(np.linalg.LinAlgError):
        return large.cholesky(matrix, upper)
    with np.errstate(all="ignore"):
        matrix = as_written(written, arrays, dict(zip(symbols, sizes, strict=True)))
    return large.cholesky(matrix, upper)


def as_written(
    forms: Graph, arrays: Sequence[Array], sizes: Mapping[Symbol, int]
) -> Array:
    return blocks.run(_first_output(forms), arrays, sizes, execute)


def _with_warnings(
    written: Graph,
    symbols: Sequence[Symbol],
    sizes: Sequence[int],
    arrays: Sequence[Array],
) -> Array:
    with gathering() as errors:
        value = as_written(written, arrays, dict(zip(symbols, sizes, strict=True)))
    pass_on(errors)
    return value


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
    if error <= _TYPICAL * scale:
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
