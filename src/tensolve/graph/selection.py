"""Calls that planning makes of sorts and searches, and what they mean.

The CPU has a routine for ``ranked`` and ``search``, so it never runs their Python.
"""

import pkgutil
from typing import Any, Literal, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.movers import REPEATED
from tensolve.graph.nodes import Call
from tensolve.graph.transforms import TRANSFORM

RANKED, SEARCH = f"{__name__}:ranked", f"{__name__}:search"

DISTINCT, BY_NUMPY = f"{__name__}:distinct", f"{__name__}:by_numpy"
HISTOGRAM = f"{__name__}:histogramdd"

_NATIVE = RANKED, SEARCH, REPEATED, TRANSFORM

Method: TypeAlias = Literal["whole", "lowest", "highest", "sample", "parts"]
Ties: TypeAlias = Literal["stable", "default"]


def is_native(step: object) -> TypeGuard[Call]:
    return isinstance(step, Call) and step.function in _NATIVE


class Ranking(NamedTuple):
    """The keywords of ``ranked``."""

    axes: tuple[int, ...]
    """Those that make up a row."""
    place: int
    """The axis of the result along which the ranks lie."""
    method: Method = "whole"
    """What a routine puts in order: all of a row, one end of it, what lies around the
    ranks in a sample, or all of one long vector by parts."""
    is_across: bool = False
    """Whether it takes a row in each lane of a vector, or else one row at a time."""
    unrolled: int = 0
    """Across rows, how many elements of each stay in registers. Otherwise, how many
    columns are copied together."""
    positions: Ties | None = None
    """If it gives positions and not values, the sort whose order of ties it keeps."""
    is_negated: bool = False
    is_in_place: bool = False
    spreads_nan: bool = False
    """Whether a row with a NaN gives only NaN."""

    @property
    def sorts_all(self) -> bool:
        return self.method in ("whole", "parts") and not self.is_across


def ranked(x: NDArray[Any], ranks: Any, **keywords: Any) -> NDArray[Any]:
    """Some elements of each sorted row. An empty row gives any values.

    ``ranks`` is a vector, or the first and the count of a range. One past the end of
    the row stands for the last.
    """
    how = Ranking(**keywords)
    if isinstance(ranks, tuple):
        ranks = ranks[0] + np.arange(ranks[1])
    rows = np.moveaxis(-x if how.is_negated else x, how.axes, range(-len(how.axes), 0))
    batch = rows.shape[: -len(how.axes)]
    rows = rows.reshape(*batch, -1) if x.size else np.zeros((*batch, 1), x.dtype)
    if how.positions:
        ordered = np.argsort(rows, stable=how.positions == "stable")
    else:
        ordered = np.sort(rows)
    if how.spreads_nan:
        ordered[np.isnan(ordered[..., -1])] = np.nan
    result: NDArray[Any] = np.moveaxis(
        ordered.take(ranks, -1, mode="clip"), -1, how.place
    )
    if how.is_in_place:
        x[...] = result
    return result


def search(table: NDArray[Any], keys: NDArray[Any], side: Any, dtype: str) -> Any:
    """For a table that is out of order, the routine gives any places within it."""
    return np.searchsorted(table, keys, "left" if side == "any" else side).astype(dtype)


def distinct(
    x: NDArray[Any], counts: NDArray[Any], low: Any, has_inverse: bool, has_counts: bool
) -> tuple[NDArray[Any], ...]:
    """``np.unique``, given the counts of the integers from ``low`` on, or else none."""
    found: list[NDArray[Any]]
    if not len(counts):
        # Asked for counts, NumPy sorts, which is quicker than its table of hashes.
        options: Any = {"return_inverse": has_inverse, "return_counts": True}
        found = list(np.unique(x, **options))
    else:
        (present,) = counts.nonzero()
        found = [present.astype(x.dtype) + low, counts[present]]
        if has_inverse:
            places = np.empty(len(counts), np.int64)
            places[present] = np.arange(len(present))
            offsets = np.subtract(x, low, dtype=np.int64, casting="unsafe")
            found.insert(1, places.take(offsets))
    return tuple(found if has_counts else found[:-1])


def histogramdd(columns: Any, *options: Any) -> tuple[NDArray[Any], ...]:
    """NumPy's, with its results in one tuple. The tracer makes this call."""
    table, edges = np.histogramdd(columns, *options)
    return table, *edges


def by_numpy(
    result: NDArray[Any],
    function: str,
    arguments: Any,
    keywords: Any,
    first: int | None,
) -> None:
    """Have the function that was called make its first result, from ``first`` on."""
    returned = pkgutil.resolve_name(function)(*arguments, **dict(keywords))
    whole = returned[0] if isinstance(returned, tuple) else returned
    result[...] = whole if first is None else whole[first : first + len(result)]
