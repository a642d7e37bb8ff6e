"""Numbers that change from step to step of a loop, passed rather than compiled in.

``cos(x + 0.01 * t)`` would otherwise make a routine for every ``t``.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from tensolve.codegen.elementwise.floats import POWERS
from tensolve.codegen.elementwise.math.short_powers import is_short
from tensolve.codegen.elementwise.representation import register
from tensolve.kernel.nodes import Apply, Kernel, Literal, Value, ordered
from tensolve.symbolic import Expr, Symbol, as_expr

_FEW_VARIANTS = 3
"""Up to this many kernels that differ only in their numbers each get a routine."""


def changing(kernels: Iterable[Kernel]) -> set[Literal]:
    """The literals that differ among kernels which do the same arithmetic."""
    groups: dict[Hashable, list[list[Literal]]] = defaultdict(list)
    for kernel in kernels:
        values = ordered([*kernel.factors, *kernel.writes])
        fixed = _deciding_exponents(values)
        signature = tuple(
            (type(x).__name__, x.dtype, x.op if isinstance(x, Apply) else x in fixed)
            for x in values
        )
        free = [x for x in values if isinstance(x, Literal) and x not in fixed]
        groups[signature].append(free)
    return {
        literal
        for rows in groups.values()
        if len(set(map(_numbers, rows))) > _FEW_VARIANTS
        for column in zip(*rows, strict=True)
        if len(set(_numbers(column))) > 1
        for literal in column
    }


def _numbers(literals: Iterable[Literal]) -> tuple[bytes, ...]:
    return tuple(literal.value.tobytes() for literal in literals)


def _deciding_exponents(values: Iterable[Value]) -> set[Value]:
    """The literals that decide how a power is computed."""
    return {
        y
        for x in values
        if isinstance(x, Apply) and x.op in POWERS
        if isinstance(y := x.operands[1], Literal)
        if y.dtype.kind != "f" or is_short(y.value.item())
    }


def arguments(number: int, literal: Literal) -> dict[Expr, Expr]:
    """A parameter for each part of a literal, and the bits of its register."""
    value, size = np.array([literal.value]), max(register(literal.dtype).bits // 8, 1)
    if size > value.itemsize:
        value = value.astype(np.float32)
    return {
        Symbol(f"literal{number}.{part}", low=None).expr: as_expr(bits)
        for part, bits in enumerate(value.view(f"i{size}").tolist())
    }
