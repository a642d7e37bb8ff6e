"""An access, and the two kinds of term that only indices contain."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from tensolve.symbolic import (
    ZERO,
    Atom,
    Condition,
    Expr,
    ExprLike,
    Loop,
    as_expr,
    is_nonnegative,
    rejoin,
    total,
)


@dataclass(frozen=True)
class Access:
    """Coordinates in an array, to be touched only where every guard holds."""

    coordinates: tuple[Expr, ...]
    guards: tuple[Condition, ...] = ()

    @staticmethod
    def at(*coordinates: ExprLike | Loop) -> Access:
        return Access(
            tuple(c.expr if isinstance(c, Loop) else as_expr(c) for c in coordinates)
        )

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.coordinates, *(guard.value for guard in self.guards))

    @cached_property
    def loops(self) -> frozenset[Loop]:
        return frozenset().union(*(value.loops for value in self.expressions))

    @property
    def is_data_dependent(self) -> bool:
        atoms = (atom for value in self.coordinates for atom in value.atoms)
        return any(isinstance(atom, Lookup) for atom in atoms)

    @property
    def never_happens(self) -> bool:
        """Whether a guard always fails, or two exclude each other."""
        # Of guards that differ by a constant, the tightest speaks for all.
        least: dict[Expr, int] = {}
        for value in (guard.value for guard in self.guards if guard.relation == ">="):
            room = value.constant_term
            least[value - room] = min(room, least.get(value - room, room))
        slacks = [varying + room for varying, room in least.items()]
        return any(guard.decide() is False for guard in self.guards) or any(
            is_nonnegative(-a - b - 1) for a, b in combinations(slacks, 2)
        )

    def is_one_to_one(self, loops: Iterable[Loop], shape: Sequence[Expr]) -> bool:
        """Whether running ``loops`` provably touches every element exactly once."""
        unused = set(loops)
        for coordinate, extent in zip(self.coordinates, shape, strict=True):
            if extent == 1:
                continue
            atom = coordinate.atom or (extent - 1 - coordinate).atom
            if not isinstance(atom, Loop) or atom not in unused:
                return False
            if atom.extent != extent:
                return False
            unused.remove(atom)
        return not unused and not self.guards

    def offset(self, strides: Sequence[ExprLike]) -> Expr:
        """How many elements from the array's start, given its strides."""
        pairs = zip(self.coordinates, strides, strict=True)
        return rejoin(total(coordinate * stride for coordinate, stride in pairs))

    def substitute(self, values: Mapping[Atom, ExprLike]) -> Access:
        return Access(
            tuple(coordinate.substitute(values) for coordinate in self.coordinates),
            tuple(guard.substitute(values) for guard in self.guards),
        )

    def __str__(self) -> str:
        where = f"[{', '.join(map(str, self.coordinates))}]"
        return " if ".join([where, *map(str, self.guards)])


class Stretch(Atom):
    """A coordinate along an axis that may be broadcast: 0 if its extent is 1."""

    __slots__ = ()

    def __init__(self, coordinate: Expr, extent: Expr) -> None:
        key = f"bcast({coordinate.key},{extent.key})"
        super().__init__(key, (coordinate, extent))

    def bounds(self) -> tuple[Expr | None, Expr | None]:
        return ZERO, self.operands[1] - 1

    def rebuild(self, operands: Sequence[Expr]) -> Expr:
        return stretch(*operands)

    def __repr__(self) -> str:
        return "bcast({}, {})".format(*self.operands)


def stretch(coordinate: Expr, extent: Expr) -> Expr:
    if extent == 1 or coordinate == 0:
        return ZERO
    if extent.constant is not None or is_nonnegative(extent - 2):
        return coordinate
    if isinstance(coordinate.atom, Stretch) and coordinate.atom.operands[1] == extent:
        return coordinate
    return Stretch(coordinate, extent).expr


class Lookup(Atom):
    """A coordinate loaded from the tensor ``name``, checked to be below ``extent``."""

    __slots__ = ("access", "extent", "name")

    def __init__(self, name: str, access: Access, extent: Expr) -> None:
        tests = (guard.value.key + guard.relation for guard in access.guards)
        place = ",".join([*(value.key for value in access.coordinates), *tests])
        # The key of zero is empty, so only the rank tells [0] from [].
        key = f"{name!r}[{place}]{len(access.coordinates)}<({extent.key})"
        super().__init__(key, (*access.expressions, extent))
        self.name, self.access, self.extent = name, access, extent

    def bounds(self) -> tuple[Expr | None, Expr | None]:
        return ZERO, self.extent - 1

    def rebuild(self, operands: Sequence[Expr]) -> Expr:
        rank = len(self.access.coordinates)
        tests = zip(operands[rank:-1], self.access.guards, strict=True)
        guards = tuple(Condition(value, old.relation) for value, old in tests)
        access = Access(tuple(operands[:rank]), guards)
        return Lookup(self.name, access, operands[-1]).expr

    def __repr__(self) -> str:
        return f"{self.name}{Access(self.access.coordinates)}"
