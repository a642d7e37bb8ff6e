"""Unroll-and-jam of a sum along each row of a large matrix, as in ``a @ x``.

Memory serves a core several rows at once faster than one, and they share the vector's
loads. Each row's terms are added as before.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tensolve.kernel.nodes import (
    Apply,
    Fold,
    Kernel,
    Literal,
    Read,
    Tile,
    Value,
    Write,
    touches,
)
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.memory import bytes_of
from tensolve.plan.place import Placement
from tensolve.symbolic import Condition, Loop, minimum

ROWS = 4

_LEAST_BYTES, _SHORTEST_ROW = 8 << 20, 64
_MOST_IN_A_STEP = 5
"""Values. With more, the copies would not fit in the registers."""


def find_jammed(
    kernels: Iterable[Kernel], placement: Placement, assumptions: Assumptions
) -> Iterator[Kernel]:
    for kernel in filter(_is_plain, kernels):
        (row,), (term,) = (nest.loops for nest in kernel.nests)
        step = [x for x in kernel.values if term in x.loops]
        matrices = [x.array for x in step if isinstance(x, Read) and row in x.loops]
        # Unless the quarters are equal, the last row is made more than once.
        is_apart = all(x.array not in placement.memory.owners for x in kernel.writes)
        if (
            placement.vector_loops[kernel] == {term}
            and len(step) <= _MOST_IN_A_STEP
            and len(matrices) == 1
            and not isinstance(matrix := matrices[0], Tile)
            and assumptions.prefers(Condition.at_least(bytes_of(matrix), _LEAST_BYTES))
            and assumptions.prefers(Condition.at_least(term.extent, _SHORTEST_ROW))
            and (is_apart or assumptions.holds(Condition.equal(row.extent % ROWS, 0)))
        ):
            yield kernel


def _is_plain(kernel: Kernel) -> bool:
    if kernel.product or kernel.serial or kernel.lookups:
        return False
    if [len(nest.loops) for nest in kernel.nests] != [1, 1]:
        return False
    rows, terms = kernel.nests
    return (
        terms.within == {*rows.loops}
        and not terms.loops[0].extent.loops
        and all(
            isinstance(x, Literal | Read | Apply | Fold | Write) for x in kernel.values
        )
        and all(x.op == "add" and x.loops for x in kernel.values if isinstance(x, Fold))
        and not any(x.guards for x in kernel.values if isinstance(x, Apply))
        and not any(x.access.guards for x in touches(kernel.values))
        and all(x.loops == terms.within and not x.combine for x in kernel.writes)
    )


def jammed(kernel: Kernel) -> Kernel:
    """Each iteration takes a row from each quarter of the matrix."""
    rows, terms = kernel.nests
    (row,) = rows.loops
    loop = Loop(row.name, (row.extent + ROWS - 1) // ROWS)
    inner = replace(terms, within=frozenset([loop]))
    writes = []
    for part in range(ROWS):
        at = minimum(loop.expr + part * loop.extent, row.extent - 1)
        made: dict[Value, Value] = {}
        for value in (x for x in kernel.values if row in x.loops):
            operands = tuple(made.get(x, x) for x in value.operands)
            new = replace(value, loops=value.loops - {row} | {loop}, operands=operands)
            if isinstance(new, Read | Write):
                new.access = new.access.substitute({row: at})
            elif isinstance(new, Fold):
                new.nest = inner
            made[value] = new
        writes += [x for x in made.values() if isinstance(x, Write)]
    outer = replace(rows, loops=(loop,))
    return Kernel(outer, tuple(writes), kernel.nodes)
