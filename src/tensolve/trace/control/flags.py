"""Truths that only run time knows, and what follows from them in a scope."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from tensolve.graph.nodes import Node
from tensolve.symbolic import Condition
from tensolve.trace import dynamic_sizes
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.frames import HANDLED, user_would_handle
from tensolve.trace.numbers.flags import implications, imply
from tensolve.trace.recorder import BOOL, Recorder

Flag: TypeAlias = bool | Node


def flag_of(t: Recorder, condition: Condition) -> Flag:
    """A proof or a test. Unlike the user's comparisons, it never adds a guard."""
    for answer, case in ((True, condition), (False, ~condition)):
        if t.memo.get(case) or t.sizes.proves(case):
            return answer
    node = dynamic_sizes.flag_of(t, condition)
    imply(t, node, True, [condition])
    imply(t, node, False, [~condition])
    return node


def node_of(t: Recorder, flag: Flag) -> Node:
    return t.constant(flag, BOOL) if isinstance(flag, bool) else flag


def as_bool(session: Context, flag: Flag) -> Any:
    """As the user sees it."""
    return flag if isinstance(flag, bool) else session.wrap(GraphNumber(flag, bool))


def negated(t: Recorder, flag: Flag) -> Flag:
    if isinstance(flag, bool):
        return not flag
    return t.map("logical_not", BOOL, flag)


def follows(t: Recorder, flag: Flag, outcome: bool) -> tuple[Condition, ...]:
    return () if isinstance(flag, bool) else implications(t, flag, outcome)


def assume(t: Recorder, conditions: Iterable[Condition]) -> None:
    """The memo keeps what no inequality can, such as that a tag is not 3."""
    for condition in conditions:
        t.sizes.assume(condition)
        t.memo[condition] = True


def reject(t: Recorder, flag: Flag, raises: Callable[..., None], *details: Any) -> None:
    """Raise at run time if the flag is set. What follows knows that it is not."""
    if flag is not False and user_would_handle():
        raise Unsupported(*HANDLED)
    t.reject(node_of(t, flag), raises, *details)
    assume(t, follows(t, flag, False))
