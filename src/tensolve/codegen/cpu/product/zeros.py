"""The zeros at either end of a block of a factor, which a product may leave out."""

from functools import partial
from typing import NamedTuple

from tensolve.codegen.ir import Type, Value, Variable


class Runs(NamedTuple):
    """So many runs of memory, ``step`` apart, with ``width`` elements for each term."""

    start: Value
    number: Value
    step: Value
    width: Value

    def at(self, term: Value, vector: Type) -> Value:
        return self.start.at(term * self.width, vector)


def trimmed(
    runs: Runs, vector: Type, first: Value, count: Value
) -> tuple[Value, Value]:
    """Those of the terms that remain, give or take a vector's length at each end."""
    function, lanes = first.function, vector.lanes
    start, stop = Variable(first), Variable(first + count)

    def are_zero(end: Variable, offset: int) -> Value:
        is_zero = Variable(stop.get() - start.get() >= lanes)
        with function.when(is_zero.get()):
            corner = runs.at(end.get() + offset, vector)
            seen = Variable(function.constant(vector, 0).ne(0))
            with (
                function.loop(0, runs.width * lanes, lanes) as along,
                function.loop(0, runs.number) as run,
            ):
                values = corner.at(run * runs.step + along, vector).load(vector)
                seen.set(seen.get() | values.ne(0))
            is_zero.set(~seen.get().any())
        return is_zero.get()

    for end, step in (stop, -lanes), (start, lanes):
        with function.loop_while(partial(are_zero, end, min(step, 0))):
            end.set(end.get() + step)
    return start.get(), stop.get() - start.get()
