"""The rules of ``ufunc.at`` and ``reduceat``, which bring many values to one place."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff import elementwise, windows
from tensolve.autodiff.folds import EXTREMA, SYMMETRIC
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, with_extent
from tensolve.autodiff.writer import INT64
from tensolve.graph.nodes import Gather


class Scatter(NamedTuple):
    """``chain`` leads from an array like ``y`` to the place of each value."""

    y: Value
    chain: windows.Chain

    def gathered(self, whole: Value) -> Value:
        return Value(whole.w, windows.through(whole.w, whole.node, self.chain))

    def combined(self, op: str, start: Value | int, values: Value) -> Value:
        w, first = self.y.w, self.y.like(start).broadcast(self.y.shape)
        target = windows.through(w, w.fresh(first.node), self.chain)
        return Value(w, w.update(target, values.cast(self.y.dtype).node, op))

    def of_extremum(self, g: Value, start: Value, x: Value) -> tuple[Value, Value]:
        """All that equal the result share its cotangent."""
        stays, wins = start.equals(self.y), x.equals(self.gathered(self.y))
        share = g / self.combined("add", stays.cast(g.dtype), wins)
        return stays.choose(share, 0), wins.choose(self.gathered(share), 0)

    def of_product(self, g: Value, start: Value, x: Value) -> tuple[Value, Value]:
        """Zeros are kept apart, so that first and second derivatives hold at them."""
        is_zero = x.equals(0)
        divisor = is_zero.choose(1, x)
        regular = g * self.combined("multiply", 1, divisor)
        zeros = self.combined("multiply", 1, is_zero.choose(x, 1))
        count = self.gathered(self.combined("add", 0, is_zero))
        other_zero = self.gathered(self.combined("add", 0, is_zero.choose(x, 0))) - x
        at_zero = count.equals(1).choose(1, count.equals(2).choose(other_zero, 0))
        rest = is_zero.choose(at_zero, self.gathered(zeros) / divisor)
        return regular * zeros, self.gathered(regular * start) * rest

    def parts(self, op: str, g: Value, start: Value, x: Value) -> tuple[Value, Value]:
        """The cotangents of what the array held, and of the values."""
        rule = self.of_extremum if op in EXTREMA else self.of_product
        return rule(g, start, x.cast(g.dtype))


def added_at(model: Value, places: Value, g: Value, axis: int = 0) -> Value:
    """Zeros of the model's shape, with ``g`` added at places along an axis."""
    zeros = g.zeros(model.shape)
    return _along(zeros, places, axis).combined("add", zeros, g)


def _along(y: Value, places: Value, axis: int) -> Scatter:
    coordinates = tuple(places.node if a == axis else a for a in range(y.ndim))
    return Scatter(y, (Gather(places.shape, y.dtype, y.node, coordinates),))


def _lengths(starts: NDArray[Any], n: int) -> NDArray[np.int64]:
    return np.maximum(np.diff(starts.astype(np.int64), append=n), 1)


def count_members(starts: NDArray[Any], n: int) -> NDArray[np.int64]:
    return np.asarray(_lengths(starts, n).sum())


def members(starts: NDArray[Any], n: int) -> tuple[NDArray[np.int64], ...]:
    """The places that ``reduceat`` reads, and the run of each. Runs may overlap."""
    lengths = _lengths(starts, n)
    runs = np.repeat(np.arange(len(lengths)), lengths)
    firsts = starts.astype(np.int64) + lengths - lengths.cumsum()
    return firsts[runs] + np.arange(len(runs)), runs


def _of_reduceat(use: Use) -> Parts:
    (given, starts, axis, _), (y,), g = use.arguments, use.results, use.g
    op, arguments = use.name.removesuffix(".reduceat"), [starts, given.shape[axis]]
    count = g.w.bind(
        call(f"{__name__}:count_members", arguments, [((), INT64)])[0].node
    )
    shape, others = with_extent(y.shape, axis, count), {*range(y.ndim)} - {axis}
    found = call(f"{__name__}:members", arguments, [((count,), INT64)] * 2)
    places, runs = (each.spread(shape, others) for each in found)
    x, scatter = given.cast(y.dtype).take_along(places, axis), _along(y, runs, axis)
    if op == "add":
        part = scatter.gathered(g)
    elif op in SYMMETRIC:
        part = elementwise.formula(op, 0)(*map(scatter.gathered, (g, y)), x, x)
    else:
        part = scatter.parts(op, g, y.like(np.nan if op in EXTREMA else 1), x)[1]
    yield given, added_at(given, places, part, axis)


RULES: dict[str, Rule] = {
    f"numpy:{op}.reduceat": _of_reduceat
    for op in ("add", "multiply", *EXTREMA, *SYMMETRIC)
}
