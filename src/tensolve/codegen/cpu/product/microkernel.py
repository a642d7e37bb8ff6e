"""The register-tiled core that every matrix product of a dtype shares.

    multiply(rows, panels, depth, a, group_step, group_bits, b, panel_step,
             c, c_step, accumulate)

sets, or adds to, ``rows`` rows of ``c``. The rows of ``a`` are interleaved in groups
of ``2 ** group_bits``, so a row-major matrix is read where it lies. ``b`` is packed:
each panel is one register wide and ``depth`` long. Rows are rounded up to a whole
tile by repeating the last one, so ``c`` has room for a whole strip.
"""

from functools import cache
from itertools import accumulate

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.cpu.transfer import prefetch
from tensolve.codegen.ir import I64, PTR, Function, Module, Type, Value, Variable
from tensolve.program.steps import ENTRY, Routine

STRIP = 24
"""Rows to a strip: a multiple of every tile's height."""


def tile_height(target: Target, width: int) -> int:
    """The most rows whose sums fit in registers, beside one row of each factor."""
    fitting = (target.registers - width - (1 if target.fma else 2)) // width
    return max(rows for rows in (2, 3, 4, 6, 8) if rows <= fitting)


@cache
def microkernel(scalar: Type, target: Target) -> Routine:
    module = Module(target.fma)
    signature = [I64, I64, I64, PTR, I64, I64, PTR, I64, PTR, I64, I64]
    function = module.function(ENTRY, signature)
    vector = scalar.times(8 * target.vector_bytes // scalar.bits)
    panels, usual = function.arguments[1], 2 if target.registers == 16 else 3
    done = Variable(function.constant(I64, 0))
    with function.loop_while(lambda: done.get() < panels):
        first = done.get()
        # Three at the end, rather than two and then one, which starves the adders.
        width = (panels - first <= 3).select(panels - first, usual)
        for option in (1, 2, 3):
            with function.when(width.eq(option)):
                _column(function, vector, first, option, tile_height(target, option))
        done.set(first + width)
    function.ret()
    return Routine.of(str(module))


def _column(
    function: Function, vector: Type, first: Value, width: int, height: int
) -> None:
    """All the tiles under ``width`` panels, from the ``first`` on."""
    rows, _, depth, a, group_step, bits, b, panel_step, c, c_step, adds = (
        function.arguments
    )
    depth_step = function.index(1) << bits

    def along(address: Value, elements: Value | int) -> Value:
        return address.at(elements, vector)

    def start(row: Value) -> Value:
        return a.at((row >> bits) * group_step + (row & (depth_step - 1)), vector)

    sources = [b.at((first + j) * panel_step, vector) for j in range(width)]
    with function.loop(0, rows, height) as top:
        clamped = ((top + i).intrinsic("smin", rows - 1) for i in range(height))
        lefts = [start(row) for row in clamped]
        zero = function.constant(vector, 0)
        sums = [[Variable(zero) for _ in range(width)] for _ in range(height)]

        # Successive columns of tiles fetch the next strip, one row each.
        ahead = start(top + STRIP + first // 2 % height)
        with function.loop(0, depth) as k:
            in_left, in_right = k * depth_step, k * vector.lanes
            prefetch(along(ahead, in_left))
            rights = [along(source, in_right).load(vector) for source in sources]
            for left, row in zip(lefts, sums, strict=True):
                factor = along(left, in_left).load(vector.times(1))
                for right, total in zip(rights, row, strict=True):
                    total.set(right.intrinsic("fmuladd", factor, total.get()))
        corner = c.at(top * c_step + first * vector.lanes, vector)
        starts = accumulate([c_step] * (height - 1), along, initial=corner)
        places = [
            (along(first_sum, j * vector.lanes), total)
            for first_sum, row in zip(starts, sums, strict=True)
            for j, total in enumerate(row)
        ]
        with function.when(adds.ne(0)):
            for place, total in places:
                total.set(place.load(vector) + total.get())
        for place, total in places:
            place.store(total.get())
