"""Fourier transforms whose lengths have no prime factor above 5.

The CPU's routine takes one axis, with a line in each lane. So a line that is alone, or
too long for a cache, is folded into a matrix and takes Bailey's four steps.
"""

from typing import Any, NamedTuple

import numpy as np

from tensolve.autodiff.values import Value, iota, with_extent
from tensolve.graph.nodes import Order, Returned, Shape, View
from tensolve.graph.transforms import ROOTS, TRANSFORM
from tensolve.plan.selection.writer import Expansion, element, joined, require
from tensolve.symbolic import ONE, ZERO, Condition, Expr, as_expr, product

_SMOOTH = 2**17 * 3**10 * 5**7
"""Every length that has only those factors, and is not too long, divides it."""
_SHORTEST, _LONGEST_WHOLE, _LONGEST = 16, 2048, 1 << 17
_FEWEST_LINES = 4
_FEWEST_ELEMENTS = 4096
"""Outside a loop, which would fetch the roots only once."""
_FOLDS = 256, 64, 16, 8, 4


def transform(w: Expansion, x: Value, *given: Any, **named: Any) -> list[Value]:
    kind, is_single = w.name.rstrip("2n"), w.name[-1] == "t"
    names = ("n", "axis", "norm") if is_single else ("s", "axes", "norm")
    options = dict(zip(names, given, strict=False)) | named
    lengths, axes = _lengths(w, x, kind, *map(options.get, names[:2]))
    dtype, is_inverse = np.result_type(w.returned.dtype, "F"), kind[0] == "i"
    require(w.has_routines and dtype.char in "FD" and x.dtype.char != "e")
    require(w.usage.is_in_loop or w.at_least(product(x.shape), _FEWEST_ELEMENTS))
    for n in lengths:
        require(w.at_least(n, _SHORTEST) and w.at_least(_LONGEST, n))
        require(_divides(w, n, as_expr(_SMOOTH)))
    # NumPy would warn of the lines that a later axis crops, and a kernel drop them.
    require(is_single or all(map(w.at_least, lengths[:-1], (x.shape[a] for a in axes))))
    norm = options.get("norm")
    scaling = 1 if norm == "ortho" else 2 * (is_inverse != (norm == "forward"))
    steps = [
        (a, n, "ifft" if is_inverse else "fft")
        for a, n in zip(axes, lengths, strict=True)
    ]
    steps[-1] = axes[-1], lengths[-1], kind
    x = x.cast(np.finfo(dtype).dtype if kind == "rfft" else dtype)
    for axis, n, name in steps if kind == "irfft" else reversed(steps):
        x = _resized(w, x, axis, n // 2 + 1 if name == "irfft" else n)
        x, firsts = _along(w, x, axis, n, name, scaling)
    return [w.unless(~firsts.map("isfinite"), x.reshape(w.returned.shape))]


def _lengths(
    w: Expansion, x: Value, kind: str, lengths: Any, axes: Any
) -> tuple[list[Expr], list[int]]:
    lengths = lengths if isinstance(lengths, tuple | None) else (lengths,)
    if axes is None:
        count = {"t": 1, "2": 2}.get(w.name[-1], len(lengths or x.shape))
        axes = tuple(range(-count, 0))
    axes = axes if isinstance(axes, tuple) else (axes,)
    require(all(type(axis) is int for axis in axes))
    axes = [axis % x.ndim for axis in axes]
    require(len(set(axes)) == len(axes))
    found = [w.returned.shape[axis] for axis in axes]
    if kind == "rfft":
        require(not lengths or isinstance(lengths[-1], int | Expr))
        found[-1] = as_expr(lengths[-1]) if lengths else x.shape[axes[-1]]
    require(all(map(w.assumptions.knows, (*found, *x.shape))))
    return found, axes


def _divides(w: Expansion, divisor: Expr | int, value: Expr) -> bool:
    return w.assumptions.holds(Condition.equal(value % divisor, 0))


def _resized(w: Expansion, x: Value, axis: int, n: Expr) -> Value:
    if w.at_least(x.shape[axis], n):
        return x.slice(axis, 0, n)
    return x.padded(axis, ZERO, n - x.shape[axis])


def _along(
    w: Expansion, x: Value, axis: int, n: Expr, name: str, scaling: int
) -> tuple[Value, Value]:
    """The transform, and the elements of which one is not finite if any is."""
    lines = product(with_extent(x.shape, axis, ONE))
    require("r" not in name or _divides(w, 2, n))
    if w.at_least(lines, _FEWEST_LINES) and w.at_least(_LONGEST_WHOLE, n):
        y = _routine(w, x, axis, n, name, scaling, w.returned.order)
        return y, element(y, 0, axis)
    fitting = (k for k in _FOLDS if w.at_least(n, k * max(k // 2, 8)))
    require(rows := next((k for k in fitting if _divides(w, k, n)), 0))
    steps = _FourSteps(w, axis, n, as_expr(rows), scaling)
    return steps.to_real(x) if name == "irfft" else steps.to_complex(x, name)


class _FourSteps(NamedTuple):
    """Transforms down the columns, a turn of each element, and then along the rows.

    Of a real signal's spectrum, only the upper rows are made.
    """

    w: Expansion
    axis: int
    n: Expr
    rows: Expr
    scaling: int

    def to_complex(self, x: Value, name: str) -> tuple[Value, Value]:
        w, axis, n, rows, scaling = self
        y = self._folded(x, rows, n // rows)
        y = _routine(w, y, axis, rows, name, scaling, tuple(range(y.ndim)))
        y = self._turned(y, name == "ifft")
        y = _routine(
            w, y, axis + 1, n // rows, name.lstrip("r"), scaling, self._across(y)
        )
        firsts, y = element(y, 0, axis + 1), y.transpose(self._across(y))
        if name != "rfft":
            return y.reshape(x.shape), firsts
        lower = y.slice(axis + 1, rows // 2 - 1, rows // 2 - 1, -1).flip(axis)
        whole = joined([y, lower.conjugate()], axis + 1).reshape(x.shape)
        return self._with_real_ends(whole.slice(axis, 0, n // 2 + 1)), firsts

    def to_real(self, x: Value) -> tuple[Value, Value]:
        w, axis, n, rows, scaling = self
        mirrored = x.slice(axis, n // 2 - 1, n // 2 - 1, -1).conjugate()
        whole = joined([self._with_real_ends(x), mirrored], axis)
        y = self._folded(whole, n // rows, rows).slice(axis + 1, 0, rows // 2 + 1)
        y, order = Value(w, w.fresh(y.node)), tuple(range(y.ndim))
        y = y.transpose(self._across(y))
        y = self._turned(
            _routine(w, y, axis + 1, n // rows, "ifft", scaling, order), True
        )
        y = _routine(w, y, axis, rows, "irfft", scaling, order)
        return y.reshape(whole.shape), element(y, 0, axis)

    def _folded(self, x: Value, slow: Expr, fast: Expr) -> Value:
        shape = *x.shape[: self.axis], slow, fast, *x.shape[self.axis + 1 :]
        moves = [((a, ONE),) for a in range(x.ndim)]
        moves.insert(self.axis, ((self.axis, fast),))
        form = x.dtype, x.node, (ZERO,) * x.ndim, tuple(moves)
        return Value(self.w, self.w.add(View, shape, *form))

    def _across(self, y: Value) -> Order:
        axis = self.axis
        return *range(axis), axis + 1, axis, *range(axis + 2, y.ndim)

    def _turned(self, y: Value, is_inverse: bool) -> Value:
        turns = _roots(self.w, self.n, y.shape[self.axis : self.axis + 2], y)
        turns = turns.spread(y.shape, {*range(y.ndim)} - {self.axis, self.axis + 1})
        return y * (turns.conjugate() if is_inverse else turns)

    def _with_real_ends(self, half: Value) -> Value:
        """The frequencies that have no mirror image."""
        others = {*range(half.ndim)} - {self.axis}
        twice = (iota(self.w, half.shape[self.axis]) * 2).spread(half.shape, others)
        is_real = twice.equals(0) | twice.equals(self.n)
        return is_real.choose(half.map("real").cast(half.dtype), half)


def _roots(w: Expansion, n: Expr, shape: Shape, like: Value) -> Value:
    dtype = np.result_type(like.dtype, "F")
    returned = Returned(shape, dtype, tuple(range(len(shape))))
    return w.library(ROOTS, (n, shape, dtype.name), [returned])[0]


def _routine(
    w: Expansion, x: Value, axis: int, n: Expr, name: str, scaling: int, order: Order
) -> Value:
    roots = _roots(w, n, (n,), x)
    dtype = np.finfo(x.dtype).dtype if name == "irfft" else roots.dtype
    shape = with_extent(x.shape, axis, n // 2 + 1 if name == "rfft" else n)
    # Fewer radices take less time to compile.
    radices = (4, 2) if _divides(w, n, as_expr(_LONGEST)) else (5, 3, 4, 2)
    arguments = x, roots, axis, name, scaling, radices
    return w.library(TRANSFORM, arguments, [Returned(shape, dtype, order)])[0]
