"""How NumPy lays out the result of ``einsum(..., optimize=...)``.

That follows its version, the path that it takes for these sizes, and which extents
exceed which, so NumPy is asked: it takes that path on specimens.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial, update_wrapper
from itertools import chain
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tensolve.graph.guards import Computed, Equals
from tensolve.graph.nodes import Order, Shape
from tensolve.symbolic import ZERO, as_expr
from tensolve.trace.arithmetic import integer_source
from tensolve.trace.arrays import Array
from tensolve.trace.guesses import guess
from tensolve.trace.recorder import FLOAT64, Recorder
from tensolve.trace.rules.operands import as_constant
from tensolve.trace.rules.specimens import Form, form_of, order_of, specimen
from tensolve.trace.rules.subscripts import Labels, parse_subscripts
from tensolve.trace.settling import guessed_counts, unknown_strides, variants
from tensolve.trace.sizes import with_counts
from tensolve.trace.strides import moves

Layout: TypeAlias = Order | None
"""The memory order of an array, or None for a scalar."""

_Shapes: TypeAlias = tuple[tuple[int, ...], ...]
_Einsum: TypeAlias = tuple[str, Any, tuple[Form, ...], _Shapes]
"""Subscripts, path, forms, and for each axis the place of its extent in a list."""

_SUBJECT = "the memory order of `np.einsum` with `optimize`"
_REMEMBERED = 256
_LIKELY_EXTENT = 300
_MOST_WORK = 1 << 18
"""Multiplications on specimens: a few milliseconds."""


def pinned_path(t: Recorder, path: Any) -> Any:
    """``optimize`` as a literal."""
    if isinstance(path, list | tuple):
        return tuple(pinned_path(t, step) for step in path)
    return path if isinstance(path, str | bool) else as_constant(t, path)


def require_valid(subscripts: str, arrays: Sequence[Array], path: Any) -> None:
    """The order of products is ours to choose, but NumPy must accept a given one."""
    if type(path) is not bool and path not in ("greedy", "optimal"):
        _path_for(subscripts, path, tuple((1,) * x.ndim for x in arrays))


def optimized_layout(
    t: Recorder, subscripts: str, arrays: Sequence[Array], path: Any
) -> Layout:
    """The trace holds for all sizes at which NumPy gives this layout."""
    shapes = [_that_matter(t, x.shape, len(arrays) > 2) for x in arrays]
    extents = list(dict.fromkeys(n for shape in shapes for n in shape))
    places = tuple(tuple(map(extents.index, shape)) for shape in shapes)
    # No specimen foresees the strides that these have if the data leave them empty.
    counts = guessed_counts(t, [x for x in arrays if x.if_empty], _SUBJECT)
    counts = {symbol: 0 for symbol, count in counts.items() if not count}
    einsum, *others = (
        (subscripts, path, tuple(map(_form, operands)), places)
        for operands in variants(arrays, counts)
    )
    is_unknown = t.sizes.depends_on_data
    present = [
        _LIKELY_EXTENT if is_unknown(n) else t.sizes.value(n)
        for n in with_counts(tuple(extents), counts)
    ]
    layout = einsum_layout(einsum, *present)
    if any(einsum_layout(other, *present) != layout for other in others):
        raise unknown_strides()
    if any(map(is_unknown, extents)):
        layout = guess(t, _SUBJECT, (layout,), einsum_layout, einsum, *extents)
    elif any(n.constant is None for n in extents):
        # Each call asks, so a size that was seen before must cost next to nothing.
        ask = update_wrapper(partial(einsum_layout, einsum), einsum_layout)
        sizes = tuple(integer_source(t, n) for n in extents)
        t.guards.append(Equals(Computed(lru_cache(_REMEMBERED)(ask), sizes), layout))
    return layout


def _form(x: Array) -> Form:
    """The strides of an empty operand count too, since a sum over it has elements."""
    if 0 not in x.shape:
        return form_of(x)
    shape = tuple(as_expr(2) if n == 0 else n for n in x.shape)
    strides = tuple(step if moves(x.t.sizes, step) else ZERO for step in x.strides)
    order, repeated, _ = form_of(Array(x.t, x.storage, shape, strides))
    return order, repeated, True


def _that_matter(t: Recorder, shape: Shape, has_choices: bool) -> Shape:
    """Where there is only one path, all long axes are alike."""
    return tuple(
        n if has_choices or n in (0, 1) or t.sizes.depends_on_data(n) else as_expr(2)
        for n in shape
    )


@lru_cache(_REMEMBERED)
def einsum_layout(einsum: _Einsum, *extents: int) -> Layout:
    subscripts, path, forms, places = einsum
    shapes = tuple(tuple(extents[place] for place in each) for each in places)
    ranks = sorted({0, 1, *extents})
    tiny = tuple(tuple(map(ranks.index, shape)) for shape in shapes)
    return _sample_layout(subscripts, _path_for(subscripts, path, shapes), forms, tiny)


def _path_for(subscripts: str, path: Any, shapes: _Shapes) -> Any:
    blanks = (np.broadcast_to(False, shape) for shape in shapes)
    given = list(path) if isinstance(path, tuple) else path
    try:
        return tuple(np.einsum_path(subscripts, *blanks, optimize=given)[0])
    except RuntimeError as error:
        raise ValueError("the path leaves operands over") from error


@lru_cache(_REMEMBERED)
def _sample_layout(
    subscripts: str, path: Any, forms: tuple[Form, ...], shapes: _Shapes
) -> Layout:
    shapes = _affordable(subscripts, path, shapes)
    operands = (specimen(*each, FLOAT64) for each in zip(forms, shapes, strict=True))
    sample = np.einsum(subscripts, *operands, optimize=list(path))
    return order_of(sample) if isinstance(sample, np.ndarray) else None


def _affordable(subscripts: str, path: Any, shapes: _Shapes) -> _Shapes:
    """These shapes, or the nearest at which NumPy takes the path in little time.

    A large network is costly even with extents of 2, so labels are cut to 1 until only
    one of the last sum is left: that sum decides between a scalar and an array.
    """
    terms, result = parse_subscripts(subscripts, list(map(len, shapes)))
    steps = list(_labels_of_steps(terms, result, path))
    # Sorted, so that the longest extent of a label is kept, as it broadcasts.
    extents = dict(sorted(zip(chain(*terms), chain(*shapes), strict=True)))
    last = [x for x in sorted(steps[-1]) if x not in result and extents[x] > 1][:1]
    for limits in (
        extents,
        *(dict.fromkeys(long, 2) for long in (extents, (*result, *last), last)),
    ):
        cut = {x: max(min(n, limits.get(x, 1)), 1) for x, n in extents.items()}
        if sum(prod(cut[x] for x in step) for step in steps) <= _MOST_WORK:
            break
    return tuple(
        tuple(map(min, shape, map(cut.__getitem__, term)))
        for term, shape in zip(terms, shapes, strict=True)
    )


def _labels_of_steps(
    terms: list[Labels], result: Labels, path: Any
) -> Iterator[set[int]]:
    operands = list(map(set, terms))
    for step in path[1:]:
        labels = set().union(*(operands.pop(at) for at in sorted(step, reverse=True)))
        operands.append(labels & set(result).union(*operands))
        yield labels
