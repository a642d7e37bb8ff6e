"""What layouts and tiles are chosen by: the traffic of an access, and rough sizes."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from tensolve.codegen.cuda.dealing import Pair
from tensolve.layout import Holder, Tiled
from tensolve.layout.base import LANES
from tensolve.layout.memory import BANK_BYTES, LINE_BYTES
from tensolve.plan.assumptions import Assumptions
from tensolve.symbolic import ZERO, Atom, Condition, Expr, Loop, product

SECTOR_BYTES = 32
_BANKS = LINE_BYTES // BANK_BYTES
_FAR = 256
"""Steps of this many bytes or more all cost the same."""

_LARGE = 1 << 16


def step_bytes(position: Expr, loop: Loop, itemsize: int) -> int:
    """About how far an address moves with a loop, as far as the cost depends on it."""
    slope = position.slope(loop)
    if slope is None or slope.constant is None:
        return _FAR
    return min(abs(slope.constant) * itemsize, _FAR)


def sectors(layout: Tiled, shape: Pair, steps: Pair, size: int = SECTOR_BYTES) -> int:
    """How many pieces of global memory one access of a warp touches."""
    # Far steps along the two axes must not land on one another.
    down, across = (n << 10 * (axis + 1) * (n == _FAR) for axis, n in enumerate(steps))
    holders = itertools.product(range(LANES), [0], range(layout.vector_length))
    elements = (layout.element(Holder(*holder), shape) for holder in holders)
    return len({(i * down + j * across) // size for i, j in elements})


def wavefronts(addresses: Iterable[int], size: int) -> int:
    """How many passes shared memory needs for one access of ``size`` bytes a lane."""
    words = {
        (address + byte) // BANK_BYTES
        for address in addresses
        for byte in range(0, size, BANK_BYTES)
    }
    return max(Counter(word % _BANKS for word in words).values())


def is_below(size: Expr, limit: int, assumptions: Assumptions) -> bool:
    """A size that follows a loop counts by its first value; an unknown one is large."""
    first = size.substitute(dict.fromkeys(size.loops, 0))
    return assumptions.holds(Condition.below(first, limit))


def is_multiple(value: Expr, divisor: int, assumptions: Assumptions) -> bool:
    """Whatever the sizes are that get their values during the call, as counters do."""
    weights: dict[tuple[Atom, ...], Expr] = defaultdict(lambda: ZERO)
    for monomial, coefficient in value.terms:
        known = tuple(atom for atom in monomial if assumptions.knows(atom.expr))
        others = tuple(atom for atom in monomial if atom not in known)
        weights[others] += Expr(((known, coefficient),))
    conditions = (Condition.equal(weight % divisor, 0) for weight in weights.values())
    return all(map(assumptions.holds, conditions))


def is_large(loops: Iterable[Loop], assumptions: Assumptions) -> bool:
    """Whether the work would outlast the launch itself, were it done carelessly."""
    return not is_below(product(loop.extent for loop in loops), _LARGE, assumptions)


def magnitude(size: Expr, assumptions: Assumptions) -> int:
    """A size to within a factor of eight, so that few programs serve all sizes."""
    if size.constant is not None:
        return max(size.constant, 1)
    limits = (8**power for power in range(1, 6))
    return next((n for n in limits if is_below(size, n, assumptions)), 8**6) // 2
