"""Structural keys: values as plain data, so that equal computations compare equal."""

from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np

from tensolve.graph.nodes import Node
from tensolve.index import Access
from tensolve.kernel.nodes import Fold, Nest, Tile, Value, ordered
from tensolve.symbolic import Atom, Condition, Expr


def structural_key(
    roots: Iterable[Value],
    name: Callable[[Node], Hashable],
    renamed: Mapping[Atom, Expr],
    fields: Callable[[Value], Mapping[str, object]] = vars,
) -> tuple[Hashable, ...]:
    """The roots' DAG, with each array given a ``name`` and some loops ``renamed``.

    ``fields`` may hide what makes no difference to the caller.
    """
    values = ordered(roots)
    numbers = {value: number for number, value in enumerate(values)}
    tiles: dict[Tile, int] = {}
    # Phases count up through a time loop, and only their order matters.
    phases = sorted({x.nest.phase for x in values if isinstance(x, Fold)})

    def part(field: object) -> Hashable:
        match field:
            case tuple():
                return tuple(map(part, field))
            case frozenset():
                return frozenset(renamed.get(loop, loop.expr) for loop in field)
            case Access() | Expr() | Condition():
                return field.substitute(renamed)
            case Nest():
                return field.loops, field.within, phases.index(field.phase)
            case Tile():
                return tiles.setdefault(field, len(tiles)), field.shape, field.shared
            case np.generic():
                return field.tobytes()
        if isinstance(field, Value):
            if field in numbers:
                return numbers[field]
            return structural_key([field], name, renamed, fields)
        return name(field) if isinstance(field, Node) else field

    return tuple((type(x).__name__, *map(part, fields(x).values())) for x in values)
