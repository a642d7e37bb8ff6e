"""Stockham's passes, which go to and fro between two buffers and need no reordering.

    ptr run(points, spare, roots, root_step, length)

gives the buffer that has the forward transform. A point is a vector of real parts, and
then one of imaginary parts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tensolve.codegen.ir import I64, PTR, Module, Type, Value, Variable
from tensolve.program.steps import ENTRY, Routine


class Point(NamedTuple):
    re: Value
    im: Value

    @staticmethod
    def load(points: Value, at: Value | int, kind: Type) -> Point:
        first = points.at(at * (2 * kind.lanes), kind)
        return Point(first.load(kind), first.at(kind.lanes, kind).load(kind))

    def store(self, points: Value, at: Value | int) -> None:
        kind = self.re.type
        first = points.at(at * (2 * kind.lanes), kind)
        first.store(self.re)
        first.at(kind.lanes, kind).store(self.im)

    def plus(self, other: Point) -> Point:
        return Point(self.re + other.re, self.im + other.im)

    def minus(self, other: Point) -> Point:
        return Point(self.re - other.re, self.im - other.im)

    def scaled(self, factor: Value | float) -> Point:
        return Point(self.re * factor, self.im * factor)

    def times(self, root: Point) -> Point:
        return Point(
            self.re.intrinsic("fmuladd", root.re, -(self.im * root.im)),
            self.re.intrinsic("fmuladd", root.im, self.im * root.re),
        )

    def around(self, other: Point) -> tuple[Point, Point]:
        """This, less and then plus ``1j`` times the other."""
        return (
            Point(self.re + other.im, self.im - other.re),
            Point(self.re - other.im, self.im + other.re),
        )


def _butterfly(points: Sequence[Point]) -> list[Point]:
    """The transform of 2, 3, 4 or 5 points."""
    radix = len(points)
    if radix == 2:
        return [points[0].plus(points[1]), points[0].minus(points[1])]
    if radix == 4:
        (even, even_gap), (odd, odd_gap) = (_butterfly(points[k::2]) for k in (0, 1))
        second, fourth = even_gap.around(odd_gap)
        return [even.plus(odd), second, even.minus(odd), fourth]
    halves = range(1, radix // 2 + 1)
    sums, gaps = zip(
        *(_butterfly([points[k], points[-k]]) for k in halves), strict=True
    )
    total = points[0].plus(sums[0] if radix == 3 else sums[0].plus(sums[1]))
    found = [total] * radix
    for j in halves:
        angles = [2 * math.pi * j * k / radix for k in halves]
        cosines = [-0.5] if radix == 3 else list(map(math.cos, angles))
        middle, side = points[0], gaps[0].scaled(math.sin(angles[0]))
        for term, cosine in zip(sums, cosines, strict=True):
            middle = middle.plus(term.scaled(cosine))
        for term, angle in zip(gaps[1:], angles[1:], strict=True):
            side = side.plus(term.scaled(math.sin(angle)))
        found[j], found[-j] = middle.around(side)
    return found


@cache
def passes(kind: Type, has_fma: bool, radices: tuple[int, ...]) -> Routine:
    """Radix 2 comes last if at all, where it needs no roots."""
    module = Module(has_fma)
    function = module.function(ENTRY, [PTR, PTR, PTR, I64, I64], PTR)
    first, second, roots, root_step, length = function.arguments
    source, target = Variable(first), Variable(second)
    left, done = Variable(length), Variable(function.index(1))
    for radix in radices:
        with function.loop_while(lambda r=radix: (left.get() % r).eq(0)):  # type: ignore[misc]
            x, y, stride = source.get(), target.get(), done.get()
            left.set(count := left.get() // radix)
            with function.loop(0, count) as p:
                steps = (p * stride * root_step * k for k in range(1, radix))
                turns = [Point.load(roots, at, kind.times(1)) for at in steps]
                with function.loop(0, stride) as q:
                    places = ((p + count * k) * stride + q for k in range(radix))
                    made = _butterfly([Point.load(x, at, kind) for at in places])
                    for k, point in enumerate(made):
                        point = point.times(turns[k - 1]) if k and radix > 2 else point
                        point.store(y, (p * radix + k) * stride + q)
            done.set(stride * radix)
            source.set(y)
            target.set(x)
    function.ret(source.get())
    return Routine.of(str(module))
