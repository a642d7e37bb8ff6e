"""Convolutions of vectors, as sums over sliding windows."""

from tensolve.autodiff.values import Value, iota
from tensolve.graph.nodes import View
from tensolve.plan.selection.spans import parts_read, span_read
from tensolve.plan.selection.writer import Expansion, is_real, joined, require
from tensolve.symbolic import ONE, ZERO, Expr

_LONGEST_EDGES = 128
"""A signal within this many lengths of its filter is padded whole."""


def convolve(w: Expansion, first: Value, second: Value, mode: str) -> list[Value]:
    dtype = w.returned.dtype
    require((is_real(dtype) or dtype.char in "FD") and first.ndim == second.ndim == 1)
    x, taps = first.cast(dtype), second.cast(dtype)
    if w.name == "convolve":
        taps = taps.flip(0)
    elif taps.is_complex:
        taps = taps.map("conjugate")
    if is_swapped := not w.at_least(x.shape[0], taps.shape[0]):
        x, taps = taps.flip(0), x.flip(0)
    (length,), (count,) = x.shape, taps.shape
    require(w.at_least(count, 2) and w.at_least(length, count))
    before = after = ZERO if mode == "valid" else count - 1
    if mode == "same":
        before, after = count // 2, count - 1 - count // 2
        if is_swapped and w.name == "correlate":
            before, after = after, before
    if mode != "valid" and w.at_least(_LONGEST_EDGES * count, length):
        first_read, outputs = span_read(w, 0)
        padded = Value(w, w.fresh(x.padded(0, before, after).node))
        near = padded.slice(0, first_read, outputs + count - 1)
        sums = (_windows(near, outputs, count) * taps).sum([1])
        sums = w.unless(~taps.map("isfinite"), sums, first_read)
        w.parts.update((view, (sums, (first_read,))) for view, _ in parts_read(w, 0))
        return [sums]
    parts = [
        _edge(w, x.slice(0, 0, count - 1), taps, before, ZERO, before),
        (_windows(x, length - count + 1, count) * taps).sum([1]),
        _edge(w, x.slice(0, length - count + 1, count - 1), taps, ZERO, after, after),
    ]
    return [joined(parts).slice(0, 0, w.returned.shape[0])]


correlate = convolve


def _windows(x: Value, outputs: Expr, count: Expr) -> Value:
    moves = (((0, ONE),),) * 2
    return Value(x.w, x.w.add(View, (outputs, count), x.dtype, x.node, (ZERO,), moves))


def _edge(
    w: Expansion, x: Value, taps: Value, before: Expr, after: Expr, outputs: Expr
) -> Value:
    """Taps that overhang the end count for nothing, even if they are not finite."""
    if outputs == 0:
        return x.zeros((ZERO,))
    (count,), padded = taps.shape, Value(w, w.fresh(x.padded(0, before, after).node))
    at = _windows(iota(w, padded.shape[0]), outputs, count)
    is_inside = at >= before if after == 0 else at < x.shape[0]
    return is_inside.choose(_windows(padded, outputs, count) * taps, 0).sum([1])
