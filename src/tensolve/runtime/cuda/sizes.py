"""The values of size expressions during a call.

Binding a symbol gives other ``Sizes``, and recent bindings are remembered. So a call
with familiar shapes arrives at the same object, which has all its values at hand.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache

from tensolve.codegen.cuda.program import address_symbol
from tensolve.dlpack.arrays import Numbers
from tensolve.symbolic import Atom, Condition, Expr, Minimum, Quotient, Symbol

_REMEMBERED = 512

Exprs = tuple[Expr, ...]


class Sizes:
    def __init__(self, symbols: Mapping[Symbol, int]) -> None:
        self.symbols = symbols
        self._values: dict[Expr, int] = {}

    def of(self, value: Expr) -> int:
        total = self._values.get(value)
        if total is None:
            total = 0
            for monomial, term in value.terms:
                for atom in monomial:
                    term *= self._of_atom(atom)
                total += term
            self._values[value] = total
        return total

    def of_all(self, values: Iterable[Expr], scale: int = 1) -> Numbers:
        return tuple([self.of(value) * scale for value in values])

    def meet(self, condition: Condition) -> bool:
        value = self.of(condition.value)
        if condition.relation == ">=":
            return value >= 0
        return (value == 0) == (condition.relation == "==")

    def unbound(self, value: Expr) -> Symbol | None:
        """The symbol, if the expression is only that and it has no value yet."""
        atom = value.atom
        return atom if isinstance(atom, Symbol) and atom not in self.symbols else None

    def bound(self, symbol: Symbol, value: int) -> Sizes | None:
        is_allowed = symbol.low is None or value >= symbol.low
        if is_allowed and self.symbols.get(symbol, value) == value:
            return Sizes({**self.symbols, symbol: value})
        return None

    def _of_atom(self, atom: Atom) -> int:
        if isinstance(atom, Symbol):
            return self.symbols[atom]
        left, right = map(self.of, atom.operands)
        if isinstance(atom, Minimum):
            return min(left, right)
        if right == 0:
            return 0  # It is only for a loop that never runs.
        return left // right if isinstance(atom, Quotient) else left % right


NO_SIZES = Sizes({})

with_value = lru_cache(_REMEMBERED)(Sizes.bound)


def with_shape(sizes: Sizes, shape: Exprs, actual: Numbers) -> Sizes | None:
    """Bind the shape's new symbols, unless it cannot be the actual one."""
    for extent, value in zip(shape, actual, strict=False):
        if symbol := sizes.unbound(extent):
            if (bound := sizes.bound(symbol, value)) is None:
                return None
            sizes = bound
    fits = len(shape) == len(actual) and sizes.of_all(shape) == actual
    return sizes if fits else None


@lru_cache(_REMEMBERED)
def with_array(
    given: Sizes,
    expected: tuple[Exprs, Exprs],
    shape: Numbers,
    strides: Numbers,
    itemsize: int,
) -> Sizes | None:
    """``expected`` has a shape, and strides in elements; ``strides`` count bytes."""
    extents, steps = expected
    if (sizes := with_shape(given, extents, shape)) is None:
        return None
    for stride, actual in zip(steps, strides, strict=True):
        if symbol := sizes.unbound(stride):
            step = actual // itemsize
            step = step if symbol.low is None else max(step, symbol.low)
            sizes = Sizes({**sizes.symbols, symbol: step})
    axes = zip(shape, strides, sizes.of_all(steps, itemsize), strict=True)
    return sizes if 0 in shape or all(n == 1 or a == b for n, a, b in axes) else None


@lru_cache(_REMEMBERED)
def with_addresses(sizes: Sizes, addresses: tuple[tuple[int, int], ...]) -> Sizes:
    return Sizes({**sizes.symbols, **{address_symbol(n): at for n, at in addresses}})
