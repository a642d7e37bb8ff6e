"""Whether the steps of a loop depend on each other."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from tensolve.graph.effects import homes, is_repeatable
from tensolve.graph.nodes import (
    EVALUATE,
    LIST_POSITIONS,
    Call,
    Check,
    Control,
    Graph,
    Input,
    Node,
    Repeat,
    Result,
)
from tensolve.graph.traverse import copied, operands, walk
from tensolve.index.dependences import Meeting
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.loops.touches import Touch, Touches, fold_of, uses
from tensolve.symbolic import Condition

_UNCHANGED = "copy"


class Conflict(NamedTuple):
    reason: str
    nodes: tuple[Node, ...]


class Verdict(NamedTuple):
    """Slots number the consumed arrays. Checks are not judged."""

    obstacle: Conflict | None
    """What keeps the steps in order, other than the values that are ``carried``."""
    carried: dict[int, Node]
    """The inputs from which each step works out the next one's."""
    reductions: dict[int, str]
    """The slots that steps only fold into, whole or by elements, and by what."""
    last: frozenset[int]
    """Those that each step fills anew without reading them."""
    distances: frozenset[int]
    """In steps, if the obstacle is only between elements at constant distances."""

    @property
    def conflict(self) -> Conflict | None:
        reason = "each step works on a value from the one before"
        recurrences = (Conflict(reason, (x,)) for x in self.carried.values())
        return self.obstacle or next(recurrences, None)

    @property
    def is_independent(self) -> bool:
        return self.conflict is None and not self.reductions


def judge(
    loop: Repeat, assumptions: Assumptions, touches: Touches | None = None
) -> Verdict:
    """By default, from all that its steps touch."""
    (body,), carried, reductions, last = loop.bodies, {}, {}, set()
    for slot in (k for k, home in enumerate(homes(loop)) if home is None):
        start = _input(body, slot)
        if start is None or not uses(body)[start]:
            last.add(slot)
        elif (folded := _follow(body, slot)) is None or folded[0] != slot:
            carried[slot] = start
        elif folded[1] != _UNCHANGED:
            reductions[slot] = folded[1]
    obstacle, distances = _ordered_effect(loop), set[int | None]()
    if obstacle is not None:
        return Verdict(obstacle, carried, reductions, frozenset(last), frozenset())
    for first, second, meeting in meetings(
        touches or Touches(loop), [loop], assumptions
    ):
        (gap,) = meeting.gaps
        ways = Condition.at_least(gap, 1), Condition.below(gap, 0)
        if not any(map(meeting.is_possible, ways[: 1 if first is second else 2])):
            continue
        op = first.fold
        if op and op == second.fold == reductions.setdefault(first.slot, op):
            continue
        reason = "two steps may touch one element, and one of them writes it"
        obstacle = obstacle or Conflict(reason, (first.node, second.node))
        distances.add(meeting.distance[0])
        if None in distances:
            break
    constant = frozenset(abs(x or 0) for x in distances if None not in distances)
    return Verdict(obstacle, carried, reductions, frozenset(last), constant)


def directions(
    nest: Sequence[Repeat], assumptions: Assumptions
) -> set[tuple[int, ...]]:
    """From an earlier step to a later one that touches its elements, loop by loop.

    Each loop lies in the one before it, and all that touches the first one's arrays in
    the last. The arrays are those that it updates in place.
    """
    found = set()
    for *_, meeting in meetings(Touches(nest[0]), nest, assumptions):
        for signs in meeting.directions():
            found.add(max(signs, tuple(-sign for sign in signs)))
    return found


def meetings(
    touches: Touches, nest: Sequence[Repeat], assumptions: Assumptions
) -> Iterator[tuple[Touch, Touch, Meeting]]:
    """One for each pair of touches of one array, unless both only read."""
    loops = [touches.loops[loop.counter] for loop in nest]
    distinct = {touch[:-1]: touch for touch in reversed(touches.found)}
    for first, second in combinations_with_replacement(reversed(distinct.values()), 2):
        if first.slot == second.slot and (first.is_write or second.is_write):
            accesses = first.access, second.access
            meeting = Meeting(*accesses, loops, touches.varying, assumptions.proves)
            yield first, second, meeting


def _ordered_effect(loop: Repeat) -> Conflict | None:
    if loop.is_conditional or loop.count is None:
        return Conflict("a step decides whether there is another", (loop,))
    effects = filter(_has_effect, walk(loop.bodies[0]))
    return next(
        (Conflict("a step has an effect in Python", (x,)) for x in effects), None
    )


def _has_effect(node: Node) -> bool:
    if isinstance(node, Check):
        return node.function == EVALUATE and not node.must_raise
    is_call = type(node) is Call and node.function != LIST_POSITIONS
    return is_call and not is_repeatable(node)


def _input(body: Graph, number: int) -> Node | None:
    inputs = (x for x in body.nodes if isinstance(x, Input) and x.index == number)
    return next(inputs, None)


def _follow(body: Graph, number: int) -> tuple[int, str] | None:
    """The one output that an input reaches, if only by folds of one operation."""
    value, counts, ops = _input(body, number), uses(body), {_UNCHANGED}
    outputs = [output.node for output in body.outputs]
    while value is not None and counts[value] == 1 and value not in outputs:
        user = next(x for x in body.nodes if value in operands(x))
        if isinstance(user, Control):
            value, op = _through(body, user, value)
        else:
            op = _UNCHANGED if copied(user) is value else fold_of(user, value)
            value = user
        if op is None:
            return None
        ops.add(op)
    if value is None or counts[value] > 1 or value not in outputs or len(ops) > 2:
        return None
    return outputs.index(value), min(ops, key=_UNCHANGED.__eq__)


def _through(
    body: Graph, control: Control, argument: Node
) -> tuple[Node | None, str | None]:
    """The result in which every body leaves an argument, and by what fold."""
    if argument not in control.arguments:
        return None, None
    number = control.arguments.index(argument)
    ends = [_follow(inner, number) for inner in control.bodies]
    places = {end and end[0] for end in ends}
    ops = {end[1] for end in ends if end} - {_UNCHANGED}
    if isinstance(control, Repeat):
        places.add(number if number >= control.is_conditional else None)
    if len(places) > 1 or None in places or len(ops) > 1:
        return None, None
    results = (x for x in body.nodes if isinstance(x, Result) and x.call is control)
    found = [x for x in results if x.index in places]
    return found[0] if len(found) == 1 else None, ops.pop() if ops else _UNCHANGED
