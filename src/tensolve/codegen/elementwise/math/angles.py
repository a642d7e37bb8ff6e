"""Reduction of an angle by multiples of pi, accurate for every finite float."""

import math
from math import inf
from typing import NamedTuple

from tensolve.codegen.elementwise.ieee import bits, narrowed, signed, widened
from tensolve.codegen.elementwise.math.arithmetic import fused, mul_add, nearest_integer
from tensolve.codegen.elementwise.math.coefficients import (
    INVERSE_PI,
    INVERSE_PI_BITS,
    PI,
    PI_TIMES_2_TO_62,
)
from tensolve.codegen.elementwise.math.outline import with_rare_case
from tensolve.codegen.ir import F64, PTR, U64, Type, Value

# Up to here three floats hold enough of pi.
_HUGE = {32: 2.0**16, 64: 2.0**32}

_PHASE = Type("uint", 192)
_TABLE = "tensolve_inverse_pi"
_TABLE_BYTES = 152


class Grid(NamedTuple):
    """The multiples ``k`` of ``pi / 2**halvings``, or the points halfway between."""

    name: str
    halvings: int = 0
    halfway: bool = False

    def reduce(self, angle: Value) -> list[Value]:
        """For an angle that is not negative, its offset from the nearest point.

        Also the lowest bit of ``k``, in the place of a sign. A halfway point takes
        the ``k`` above it.
        """
        is_huge = angle > _HUGE[angle.type.bits]
        return with_rare_case(
            self.name, is_huge, self._moderate, self._any, [angle], scalar=True
        )

    def _moderate(self, angle: Value) -> list[Value]:
        """Cody and Waite's method: subtract the multiple piece by piece."""
        steps = 2**self.halvings
        if self.halfway:
            k, pattern = nearest_integer(mul_add(angle, steps / math.pi, 0.5), 1)
            k = k - 0.5
        else:
            k, pattern = nearest_integer(angle, steps / math.pi)
        first, second, third = (-piece / steps for piece in PI[angle.type.bits])
        offset = mul_add(k, third, fused(k, second, fused(k, first, angle)))
        return [offset, pattern << angle.type.bits - 1]

    def _any(self, angle: Value) -> list[Value]:
        is_huge = angle > _HUGE[angle.type.bits]
        offset, odd = self._moderate(angle)
        far_offset, far_odd = self._huge(widened(angle))
        # The moderate method already turns infinity into NaN.
        far = is_huge & (angle < inf)
        return [
            far.select(narrowed(far_offset, angle), offset),
            far.select(far_odd.resize(odd.type) << odd.type.bits - 1, odd),
        ]

    def _huge(self, angle: Value) -> tuple[Value, Value]:
        """Payne and Hanek's method, in fixed point."""
        phase = _half_turns(angle) << self.halvings
        half_step = 1 << _PHASE.bits - 2
        if self.halfway:
            phase = phase + half_step
        odd = (phase + half_step) >> _PHASE.bits - 1
        fraction = phase << 1
        behind = signed(fraction) < 0
        size = (behind.select(~fraction, fraction) >> 64) * PI_TIMES_2_TO_62
        high, low = ((size >> n).resize(U64).convert("uitofp", F64) for n in (128, 64))
        offset = (high + low * 2.0**-64) * 2.0 ** -(62 + self.halvings)
        return behind.select(-offset, offset), odd


def _half_turns(angle: Value) -> Value:
    """``angle / pi`` modulo 2, with 191 bits after the point.

    Bits of 1 / pi before the window give whole turns, and those after it too little.
    """
    function = angle.function
    digits = "".join(f"\\{b:02x}" for b in INVERSE_PI.to_bytes(_TABLE_BYTES, "little"))
    function.module.declare(
        _TABLE, f'@{_TABLE} = private constant [{_TABLE_BYTES} x i8] c"{digits}"'
    )
    exponent = signed(bits(angle) >> 52) - 1075
    mantissa = (bits(angle) & (1 << 52) - 1 | 1 << 52) << (exponent & 7)
    byte = (INVERSE_PI_BITS - _PHASE.bits + 1) // 8 - (exponent >> 3)
    byte = byte.intrinsic("umin", _TABLE_BYTES - _PHASE.bits // 8)
    start = Value(function, PTR, f"@{_TABLE}").at(byte)
    window = function.emit(_PHASE, f"load {_PHASE}, {start}, align 1")
    return window * mantissa.resize(_PHASE)
