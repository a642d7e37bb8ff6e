"""What a ``Factorise`` node means, and how NumPy redoes the matrices that it doubts."""

import pkgutil
from typing import Any

import numpy as np
from numpy.typing import NDArray

WORST_CONDITION = 2.0**23
"""For the typical growth of a relative error, which is less than the worst."""

ATTEMPT, REDO = f"{__name__}:attempt", f"{__name__}:redo"


def attempt(function: str, upper: bool, *operands: NDArray[Any]) -> tuple[Any, ...]:
    """Which matrices are doubted is up to the implementation. This one doubts all."""
    matrices, *sides = operands
    identities = np.zeros_like(matrices) + np.eye(matrices.shape[-1], dtype=bool)
    results = _results(function, upper, identities, *map(np.zeros_like, sides))
    stack = np.broadcast_shapes(*(x.shape[:-2] for x in operands))
    return *results, np.ones(stack, bool)


def redo(
    result: NDArray[Any],
    number: int,
    is_heard: bool,
    doubts: NDArray[np.bool],
    function: str,
    upper: bool,
    *operands: NDArray[Any],
) -> None:
    """Amend one of the results. Only one call ``is_heard``, so that it warns once."""

    def doubted(x: NDArray[Any]) -> NDArray[Any]:
        is_shared = x.ndim == 1
        return (
            x if is_shared else np.broadcast_to(x, doubts.shape + x.shape[-2:])[doubts]
        )

    with np.errstate(all=None if is_heard else "ignore"):
        result[doubts] = _results(function, upper, *map(doubted, operands))[number]


def _results(function: str, upper: bool, *operands: Any) -> tuple[Any, ...]:
    options = {"upper": True} if upper else {}
    returned = pkgutil.resolve_name(function)(*operands, **options)
    return returned if isinstance(returned, tuple) else (returned,)
