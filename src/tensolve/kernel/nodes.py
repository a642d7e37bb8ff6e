"""A kernel: loops, and the scalar values that their iterations compute.

Values form a DAG, and say only which ``loops`` they depend on. Where each is
evaluated follows from that, once a back end has put the loops in order.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias, TypeGuard

import numpy as np

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import DType, Node, Shape
from tensolve.index import Access, Lookup
from tensolve.symbolic import Condition, Expr, Loop


@dataclass(eq=False)
class Tile:
    """The part of ``node`` that one iteration of the ``shared`` loops needs."""

    node: Node
    shape: Shape
    shared: frozenset[Loop]

    @property
    def dtype(self) -> DType:
        return self.node.dtype


@dataclass(eq=False)
class Nest:
    """Loops nested directly in one another, inside the loops ``within``.

    Of the nests at one place, those of a lower ``phase`` run first.
    """

    loops: tuple[Loop, ...]
    within: frozenset[Loop] = frozenset()
    phase: float = float("inf")


@dataclass(eq=False)
class _Value:
    dtype: DType
    loops: frozenset[Loop]
    operands: tuple[Value, ...]
    site: int | None = field(default=None, kw_only=True)


@dataclass(eq=False)
class Literal(_Value):
    value: np.generic


@dataclass(eq=False)
class Position(_Value):
    """An index expression as a number. Its operands are those of its lookups."""

    value: Expr


@dataclass(eq=False)
class Read(_Value):
    """A load, or anything at all where a guard fails. Operands are its lookups."""

    array: Node | Tile
    access: Access


@dataclass(eq=False)
class Apply(_Value):
    """An elementwise operation, whose errors count only where its ``guards`` hold."""

    op: str
    guards: tuple[Condition, ...] = field(default=(), kw_only=True)


@dataclass(eq=False)
class Choose(_Value):
    """The first operand whose guards hold. Operands after those are lookups."""

    guards: tuple[tuple[Condition, ...], ...]


@dataclass(eq=False)
class Fold(_Value):
    """The operand reduced over a nest, which sibling folds may share."""

    op: str
    nest: Nest
    is_rough: bool = False
    """Whether a sum may do without compensation."""


@dataclass(eq=False)
class Running(_Value):
    """The operand accumulated along ``loop``, up to this iteration."""

    op: str
    loop: Loop

    @property
    def is_associative(self) -> bool:
        """Whether it gives the same bits however its steps are grouped."""
        if self.op in ("maximum", "minimum"):
            return self.dtype.kind != "c"
        is_logic = self.op.endswith(("_and", "_or", "_xor"))
        return self.dtype.kind in "biu" and (is_logic or self.op in ("add", "multiply"))


@dataclass(eq=False)
class Product(_Value):
    """An element of a matrix product: ``left * right`` summed over ``depth``.

    Each loop of the kernel is in ``rows``, which only the left factor follows, in
    ``columns``, which only the right does, or else is a batch loop.
    """

    left: Value
    right: Value
    rows: tuple[Loop, ...]
    columns: tuple[Loop, ...]
    depth: tuple[Loop, ...]


@dataclass(eq=False)
class Write(_Value):
    """A store of the first operand; the others are its lookups."""

    array: Node | Tile
    access: Access
    combine: str | None = None


Value: TypeAlias = (
    Literal | Position | Read | Apply | Choose | Fold | Running | Product | Write
)


@dataclass(eq=False)
class Kernel:
    """One pass over ``nest``, which makes ``writes`` and computes ``nodes``.

    Loops may be reordered, so long as each ``pinned`` set stays outside the other
    loops of its nests. A ``serial`` loop runs in order.
    """

    nest: Nest
    writes: tuple[Write, ...]
    nodes: tuple[Node, ...] = ()
    pinned: frozenset[frozenset[Loop]] = frozenset()
    serial: frozenset[Loop] = frozenset()
    lookups: Mapping[Lookup, Value] = field(default_factory=dict)

    @cached_property
    def values(self) -> list[Value]:
        """Operands first. A product's factors run apart, and are not among them."""
        return ordered(self.writes)

    @cached_property
    def product(self) -> Product | None:
        return next((v for v in self.values if isinstance(v, Product)), None)

    @property
    def factors(self) -> list[Value]:
        return [self.product.left, self.product.right] if self.product else []

    @cached_property
    def nests(self) -> list[Nest]:
        """Every nest, each after the one around it."""
        folds = (value.nest for value in self.values if isinstance(value, Fold))
        return [self.nest, *sorted(dict.fromkeys(folds), key=lambda c: -c.phase)]

    @cached_property
    def sites(self) -> list[int]:
        values = (*ordered(self.factors), *self.values)
        return [value.site for value in values if value.site is not None]

    @cached_property
    def accesses(self) -> list[Read | Write]:
        """Every load and store, those of a product's factors included."""
        return list(touches([*ordered(self.factors), *self.values]))


def is_plain_read(value: Value) -> TypeGuard[Read]:
    """Whether it is a load with no guards and no lookups."""
    return isinstance(value, Read) and not value.operands and not value.access.guards


def read_in_place(value: Value) -> Read | None:
    """The plain load that a value is, or is the real or imaginary part of."""
    if isinstance(value, Apply) and value.op in ("real", "imag"):
        value = value.operands[0] if value.operands[0].dtype.kind == "c" else value
    return value if is_plain_read(value) else None


def touches(values: Iterable[Value]) -> Iterator[Read | Write]:
    return (value for value in values if isinstance(value, Read | Write))


def ordered(roots: Iterable[Value]) -> list[Value]:
    """The roots and what they use, depth first, which keeps few values alive."""
    done: dict[Value, None] = {}
    stack = list(roots)[::-1]
    while stack:
        waiting = [operand for operand in stack[-1].operands if operand not in done]
        if waiting and stack[-1] not in done:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return list(done)


def expressions(value: Value) -> tuple[Expr, ...]:
    """The indices and guards that a value evaluates."""
    if isinstance(value, Read | Write):
        return value.access.expressions
    if isinstance(value, Position):
        return (value.value,)
    return tuple(guard.value for guard in guards_of(value))


def guards_of(value: Value) -> tuple[Condition, ...]:
    if isinstance(value, Choose):
        return tuple(guard for guards in value.guards for guard in guards)
    return value.access.guards if isinstance(value, Read | Write) else ()


def identity(op: str, dtype: DType) -> np.generic:
    """The value that a fold starts from, and that lanes past the end hold."""
    value: complex
    if op in ("fmax", "fmin") and kind_of(dtype) in "fc":
        value = math.nan
    elif "max" in op or "min" in op:
        if dtype.kind in "iu":
            ends: tuple[complex, complex] = np.iinfo(dtype).min, np.iinfo(dtype).max
        else:
            top = complex(math.inf, math.inf) if dtype.kind == "c" else math.inf
            ends = (0, 1) if dtype.kind == "b" else (-top, top)
        value = ends["min" in op]
    else:
        value = getattr(np, op).identity
    scalar: np.generic = np.array([value]).astype(dtype)[0]
    return scalar
