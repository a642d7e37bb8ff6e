"""``einsum(..., optimize=...)``: valid paths, and the type of a result with no axes.

That is a scalar or an array by NumPy's version and the last step of its path, so NumPy
is asked: it takes that path on tiny arrays.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, update_wrapper
from itertools import chain
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tensolve.graph.guards import Computed, Equals
from tensolve.graph.nodes import Shape
from tensolve.symbolic import as_expr
from tensolve.trace.arithmetic import integer_source
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.operands import as_constant
from tensolve.trace.rules.subscripts import Labels, parse_subscripts
from tensolve.trace.speculation import speculate

_Shapes: TypeAlias = tuple[tuple[int, ...], ...]
Einsum: TypeAlias = tuple[str, Any, _Shapes]
"""Subscripts, path, and for each axis the place of its extent in a list."""

_SUBJECT = "whether `np.einsum` with `optimize` gives a scalar"
_REMEMBERED = 256
_LIKELY_EXTENT = 300
_MOST_WORK = 1 << 18
"""Multiplications on tiny arrays: a few milliseconds."""


def pinned_path(t: Recorder, path: Any) -> Any:
    """``optimize`` as a literal."""
    if isinstance(path, list | tuple):
        return tuple(pinned_path(t, step) for step in path)
    return path if isinstance(path, str | bool) else as_constant(t, path)


def require_valid(subscripts: str, arrays: Sequence[Array], path: Any) -> None:
    """The order of products is ours to choose, but NumPy must accept a given one."""
    if type(path) is not bool and path not in ("greedy", "optimal"):
        _path_for(subscripts, path, tuple((1,) * x.ndim for x in arrays))


def gives_scalar(
    t: Recorder,
    subscripts: str,
    arrays: Sequence[Array],
    path: Any,
    question: Callable[..., bool],
) -> bool:
    """The trace holds for all sizes at which the ``question`` gets this answer."""
    shapes = [_that_matter(t, x.shape, len(arrays) > 2) for x in arrays]
    extents = list(dict.fromkeys(n for shape in shapes for n in shape))
    places = tuple(tuple(map(extents.index, shape)) for shape in shapes)
    einsum, is_unknown = (subscripts, path, places), t.sizes.depends_on_data
    present = (_LIKELY_EXTENT if is_unknown(n) else t.sizes.value(n) for n in extents)
    answer = question(einsum, *present)
    if any(map(is_unknown, extents)):
        answer = speculate(t, _SUBJECT, (answer,), question, einsum, *extents)
    elif any(n.constant is None for n in extents):
        # Each call asks, so a size that was seen before must cost next to nothing.
        ask = update_wrapper(partial(question, einsum), question)
        sizes = tuple(integer_source(t, n) for n in extents)
        t.guards.append(Equals(Computed(lru_cache(_REMEMBERED)(ask), sizes), answer))
    return answer


def _that_matter(t: Recorder, shape: Shape, has_choices: bool) -> Shape:
    """Where there is only one path, all long axes are alike."""
    return tuple(
        n if has_choices or n in (0, 1) or t.sizes.depends_on_data(n) else as_expr(2)
        for n in shape
    )


def shapes_at(einsum: Einsum, extents: Sequence[int]) -> _Shapes:
    return tuple(tuple(extents[place] for place in each) for each in einsum[2])


@lru_cache(_REMEMBERED)
def is_scalar_at(einsum: Einsum, *extents: int) -> bool:
    (subscripts, path, _), shapes = einsum, shapes_at(einsum, extents)
    ranks = sorted({0, 1, *extents})
    tiny = tuple(tuple(map(ranks.index, shape)) for shape in shapes)
    return _is_scalar_on(subscripts, _path_for(subscripts, path, shapes), tiny)


def _path_for(subscripts: str, path: Any, shapes: _Shapes) -> Any:
    dummies = (np.broadcast_to(False, shape) for shape in shapes)
    given = list(path) if isinstance(path, tuple) else path
    try:
        return tuple(np.einsum_path(subscripts, *dummies, optimize=given)[0])
    except RuntimeError as error:
        raise ValueError("the path leaves operands over") from error


@lru_cache(_REMEMBERED)
def _is_scalar_on(subscripts: str, path: Any, shapes: _Shapes) -> bool:
    operands = map(np.zeros, _affordable(subscripts, path, shapes))
    return np.isscalar(np.einsum(subscripts, *operands, optimize=list(path)))


def _affordable(subscripts: str, path: Any, shapes: _Shapes) -> _Shapes:
    """These shapes, or the nearest at which NumPy takes the path in little time.

    A large network is costly even with extents of 2, so labels are cut to 1 until only
    one of the last sum is left: that sum decides between a scalar and an array.
    """
    terms, _ = parse_subscripts(subscripts, list(map(len, shapes)))
    steps = list(_labels_of_steps(terms, path))
    # Sorted, so that the longest extent of a label is kept, as it broadcasts.
    extents = dict(sorted(zip(chain(*terms), chain(*shapes), strict=True)))
    last = [x for x in sorted(steps[-1]) if extents[x] > 1][:1]
    for limits in (
        extents,
        *(dict.fromkeys(long, 2) for long in (extents, last)),
    ):
        cut = {x: max(min(n, limits.get(x, 1)), 1) for x, n in extents.items()}
        if sum(prod(cut[x] for x in step) for step in steps) <= _MOST_WORK:
            break
    return tuple(
        tuple(map(min, shape, map(cut.__getitem__, term)))
        for term, shape in zip(terms, shapes, strict=True)
    )


def _labels_of_steps(terms: list[Labels], path: Any) -> Iterator[set[int]]:
    operands = list(map(set, terms))
    for step in path[1:]:
        labels = set().union(*(operands.pop(at) for at in sorted(step, reverse=True)))
        operands.append(labels & set().union(*operands))
        yield labels
