"""Where the guards inside a vector loop change, so that no lane has to test one."""

from collections.abc import Iterator
from dataclasses import replace

from tensolve.codegen import ir
from tensolve.codegen.nest import Block, Indexing
from tensolve.index import Lookup, typical
from tensolve.plan.kernel import guards_of
from tensolve.records import dataclass
from tensolve.symbolic import Atom, Condition, Loop, Symbol


@dataclass(frozen=True)
class Seam:
    """A guard that changes at most once along a loop, where its margin crosses zero.

    One near the end of its loops, as a pad's is, has a ``usual`` answer.
    """

    guard: Condition
    slope: int
    usual: bool | None

    def steps_to_change(self, margin: ir.Value, at_most: ir.Value) -> ir.Value:
        if self.slope == 0:
            return at_most
        if self.slope > 0:
            changes, steps = margin < 0, (self.slope - 1 - margin) // self.slope
        else:
            changes, steps = margin >= 0, margin // -self.slope + 1
        return changes.select(steps.intrinsic("smin", at_most), at_most)


def find_seams(block: Block, indexing: Indexing) -> Iterator[Seam]:
    inner = {child.loop for child in block.descendants()}
    guards = (guard for value in block.values() for guard in guards_of(value))
    for guard in dict.fromkeys(replace(x, value=indexing.of(x.value)) for x in guards):
        slope = guard.value.slope(block.loop)
        if any(isinstance(x, Lookup) or x in inner for x in guard.value.atoms):
            continue
        if guard.relation == ">=" and slope is not None and slope.constant is not None:
            early, late = (_holds_at(guard, quarters) for quarters in (1, 3))
            yield Seam(guard, slope.constant, early if early == late else None)


def _holds_at(guard: Condition, quarters: int) -> bool:
    """In a call of typical size, that far through every loop."""
    values: dict[Atom, int] = {}
    for atom in guard.value.atoms:
        if isinstance(atom, Loop):
            values[atom] = typical(atom.extent) * quarters // 4
        elif isinstance(atom, Symbol):
            values[atom] = typical(atom.expr)
    return guard.holds(values)
