"""A routine under construction, and the parameters that it turns out to need.

Whatever depends on sizes alone is computed by the caller, so kernels that differ
only in which arrays, offsets and sizes they use are the same routine.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from math import inf
from operator import add, mul

from tensolve.codegen.elementwise import part_count, storage
from tensolve.codegen.ir import I64, PTR, Function, Type, Value
from tensolve.graph.nodes import DType
from tensolve.program.steps import Buffer, Code, Pointer
from tensolve.symbolic import (
    ZERO,
    Atom,
    Condition,
    Expr,
    Minimum,
    Quotient,
    Remainder,
    Symbol,
    is_nonnegative,
)

Bindings = Mapping[Atom, Value]
"""The values of loop variables and lookups; some may be vectors."""

Parameter = Pointer | Code | Expr


class Frame:
    """An array gets one more pointer where a constant step would exceed ``reach``."""

    def __init__(
        self, function: Function, parameters: Value, reach: float = inf
    ) -> None:
        self.function, self._block, self._reach = function, parameters, reach
        self._loaded: dict[Parameter, Value] = {}
        self._origins: dict[Buffer, list[Expr]] = {}
        self.variables: set[Atom] = set()
        """Symbols that the routine binds for itself, as it does loops."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(self._loaded)

    def parameter(self, value: Parameter) -> Value:
        if isinstance(value, Expr) and value.constant is not None:
            return self.function.constant(I64, value.constant)
        if value not in self._loaded:
            kind: Type = I64 if isinstance(value, Expr) else PTR
            with self.function.prologue():
                slot = self._block.at(len(self._loaded), I64)
                self._loaded[value] = slot.load(kind)
        return self._loaded[value]

    def element(self, buffer: Buffer, position: Expr, bindings: Bindings) -> Value:
        """The address of an element, or a vector of addresses."""
        steady = (t for t in position.terms if not any(map(self._varies, t[0])))
        fixed = Expr(tuple(steady))
        origins = self._origins.setdefault(buffer, [])
        near = (x for x in origins if abs((fixed - x).constant or 0) <= self._reach)
        if (origin := next(near, None)) is None:
            origins.append(origin := fixed)
        steps = self.evaluate(position - origin, bindings)
        return advance(self.parameter(Pointer(buffer, origin)), steps, buffer.dtype)

    def weights(self, value: Expr) -> dict[tuple[Atom, ...], Expr]:
        """What multiplies each product of the atoms that vary."""
        weights: dict[tuple[Atom, ...], Expr] = {}
        for monomial, coefficient in value.terms:
            varying = tuple(filter(self._varies, monomial))
            fixed = tuple(atom for atom in monomial if atom not in varying)
            weight = Expr(((fixed, coefficient),))
            weights[varying] = weights.get(varying, ZERO) + weight
        return weights

    def evaluate(self, value: Expr, bindings: Bindings) -> Value:
        """An index expression, with the outer loops' terms first so that they hoist."""
        weights = self.weights(value)
        depths = {atom: depth for depth, atom in enumerate(bindings)}
        inward = sorted(weights, key=lambda m: [depths.get(a, len(depths)) for a in m])
        terms = []
        for varying in inward:
            factors = [self._atom(atom, bindings) for atom in varying]
            if weights[varying] != 1 or not varying:
                factors.append(self.parameter(weights[varying]))
            terms.append(reduce(mul, factors))
        return reduce(add, terms) if terms else self.function.index(0)

    def test(self, condition: Condition, bindings: Bindings) -> Value:
        value = self.evaluate(condition.value, bindings)
        if condition.relation == ">=":
            return value >= 0
        return value.eq(0) if condition.relation == "==" else value.ne(0)

    def _varies(self, atom: Atom) -> bool:
        """Whether an atom's value can change while the routine runs."""
        if not isinstance(atom, Quotient | Remainder | Minimum):
            return not isinstance(atom, Symbol) or atom in self.variables
        inner = (x for operand in atom.operands for x in operand.atoms)
        return any(
            self._varies(x)
            for x in inner
            if not isinstance(x, Quotient | Remainder | Minimum)
        )

    def _atom(self, atom: Atom, bindings: Bindings) -> Value:
        if atom in bindings:
            return bindings[atom]
        left, right = (self.evaluate(operand, bindings) for operand in atom.operands)
        if isinstance(atom, Minimum):
            return left.intrinsic("smin", right)
        assert isinstance(atom, Quotient | Remainder), atom
        # Hoisted code may divide by the extent of a loop that never runs.
        if (atom.operands[1].constant or 0) < 1:
            right = right.intrinsic("smax", 1)
        quotient = left // right
        if not is_nonnegative(atom.operands[0]):
            quotient = quotient + ((left - quotient * right) >> 63)
        return quotient if isinstance(atom, Quotient) else left - quotient * right


def advance(pointer: Value, steps: Value | int, dtype: DType) -> Value:
    """The address some elements on."""
    parts = part_count(dtype)
    return pointer.at(steps if parts == 1 else steps * parts, storage(dtype))
