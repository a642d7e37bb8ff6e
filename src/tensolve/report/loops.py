"""The user's loops and branches among a program's steps, each numbered once.

A statement may be compiled several times: for each call of its function, or for each
type of a variable. Other branches are the compiler's, or stand for ``break``, ``and``
and the like. What they hold counts as part of the statement around them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tensolve.graph.nodes import Control, If, Location, Node, Outlined, Repeat
from tensolve.kernel.nodes import Kernel
from tensolve.plan.kinds import Auxiliary, Once
from tensolve.report.compiled import Compiled
from tensolve.report.variables import label


class Statement(NamedTuple):
    """``depth`` tells apart loops that one line nests, as ``np.ndindex`` does."""

    location: Location | None
    label: str
    depth: int


class Place(NamedTuple):
    """The statements around a step, and whether it runs more than once."""

    statements: tuple[Statement, ...] = ()
    repeats: bool = False

    def statement(self, step: Kernel | Node) -> Statement | None:
        """That of a step in this place, if it is a loop or one of the user's ``if``."""
        if isinstance(step, Auxiliary):
            return None
        if not (isinstance(step, Repeat) or (type(step) is If and label(step) == "if")):
            return None
        text = label(step) or (
            "while" if isinstance(step, Repeat) and step.count is None else "for"
        )
        depth = sum(x[:2] == (step.location, text) for x in self.statements)
        return Statement(step.location, text, depth)

    def is_beside(self, other: Place) -> bool:
        return self.statements == other.statements

    def inside(self, control: Control) -> Place:
        own = self.statement(control)
        repeats = isinstance(control, Repeat) or self.repeats
        statements = (*self.statements, own) if own else self.statements
        return Place(statements, repeats and not isinstance(control, Once))


class Site(NamedTuple):
    """A step of a ``compiled`` plan, or else a node of scalar code."""

    step: Kernel | Node
    place: Place
    compiled: Compiled | None


def sites(
    steps: Iterable[Kernel | Node], place: Place, compiled: Compiled | None = None
) -> Iterator[Site]:
    """In program order, with all that is nested."""
    for step in steps:
        yield Site(step, place, compiled)
        if not isinstance(step, Control):
            continue
        if compiled is not None and step in compiled.bodies:
            for planned in compiled.bodies[step]:
                yield from sites(planned.steps, place.inside(step), planned)
        else:
            for body in step.bodies:
                yield from sites(body.nodes, place.inside(step))


class Loops:
    def __init__(self, top: Compiled) -> None:
        self.top, self.sites = top, list(sites(top.steps, Place(), top))
        self.numbers: dict[Statement, int] = {}
        self.places = {top: Place()}
        for step, place, compiled in self.sites:
            if statement := place.statement(step):
                self.numbers.setdefault(statement, len(self.numbers) + 1)
            if compiled is not None and isinstance(step, Control):
                bodies = compiled.bodies.get(step, ())
                self.places |= dict.fromkeys(bodies, place.inside(step))

    def around(self, place: Place) -> int | None:
        return self.numbers[place.statements[-1]] if place.statements else None

    def outermost(self, compiled: Compiled, step: Kernel | Node) -> list[int]:
        """The statement that a step is, or else those that it holds directly."""
        place = self.places[compiled]
        found = (x for x in sites([step], place, compiled) if x.place.is_beside(place))
        statements = dict.fromkeys(x.place.statement(x.step) for x in found)
        return [self.numbers[x] for x in statements if x is not None]

    def taker(self, compiled: Compiled, array: Node) -> str:
        """The first loop, branch or scalar code that is given an array."""
        controls = (step for step in compiled.steps if isinstance(step, Control))
        for control in (x for x in controls if array in compiled.reads(x)):
            if numbers := self.outermost(compiled, control):
                return f"L{numbers[0]}"
            return "scalar code" if isinstance(control, Outlined) else "a branch"
        return "a loop or a branch"
