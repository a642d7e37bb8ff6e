"""Bools that only run time may know: their logic, what they imply, and checks."""

import pkgutil
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from tensolve.graph.nodes import Constant, Map, Node
from tensolve.symbolic import Condition
from tensolve.trace.aborts import PlainRaises, Unsupported
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.numbers.values import node_of, too_wide
from tensolve.trace.recorder import BOOL, Recorder, qualified_name

Flag: TypeAlias = bool | GraphNumber


def as_flag(node: Node) -> Flag:
    return bool(node.value) if isinstance(node, Constant) else GraphNumber(node, bool)


def predicate(t: Recorder, op: str, *operands: Node) -> Flag:
    """A ufunc that gives a bool."""
    constants = [x.value for x in operands if isinstance(x, Constant)]
    if len(constants) == len(operands):
        return bool(getattr(np, op)(*constants))
    return GraphNumber(t.map(op, BOOL, *operands), bool)


def negation(t: Recorder, flag: Flag) -> Flag:
    if isinstance(flag, bool):
        return not flag
    return predicate(t, "logical_not", flag.node)


def every(t: Recorder, *flags: Flag) -> Flag:
    return _joined(t, "logical_and", False, flags)


def some(t: Recorder, *flags: Flag) -> Flag:
    return _joined(t, "logical_or", True, flags)


def _joined(t: Recorder, op: str, decisive: bool, flags: Iterable[Flag]) -> Flag:
    result: Flag = not decisive
    for flag in flags:
        if flag is decisive:
            return decisive
        if isinstance(flag, GraphNumber):
            earlier = [result.node] if isinstance(result, GraphNumber) else []
            result = predicate(t, op, *earlier, flag.node) if earlier else flag
    return result


def imply(
    t: Recorder, flag: Node, outcome: bool, conditions: Iterable[Condition]
) -> None:
    """Record what holds whenever a bool scalar has this value."""
    known = t.memo.get((imply, flag, outcome), ())
    t.memo[imply, flag, outcome] = tuple(dict.fromkeys((*known, *conditions)))


def implications(t: Recorder, flag: Node, outcome: bool) -> tuple[Condition, ...]:
    """What holds whenever a bool scalar has this value."""
    found: list[Condition] = []
    pending, seen = [(flag, outcome)], set()
    while pending:
        node, value = case = pending.pop()
        if case in seen:
            continue
        seen.add(case)
        found += t.memo.get((imply, node, value), ())
        if isinstance(node, Map) and node.op == "logical_not":
            pending.append((node.operands[0], not value))
        elif isinstance(node, Map) and node.op == _SETTLES_BOTH[value]:
            pending += ((operand, value) for operand in node.operands)
    return tuple(found)


_SETTLES_BOTH = {True: "logical_and", False: "logical_or"}


def raise_if(
    t: Recorder, flag: Flag, function: Callable[..., Any], *numbers: Any
) -> None:
    """Where the flag is set, Python raises, and so does ``function(*numbers)``.

    Constants that raise the same exception cost least, since nothing is kept for them.
    """
    if flag is True:
        raise PlainRaises
    if isinstance(flag, GraphNumber):
        t.reject(flag.node, *_call(t, function, numbers))
        _rule_out(t, flag.node)


def may_raise_if(
    t: Recorder, flag: Flag, function: Callable[..., Any], *numbers: Any
) -> None:
    """Where the flag is set, Python makes the call, in case it raises."""
    t.check(node_of(t, flag), *_call(t, function, numbers))


def _call(t: Recorder, function: Any, numbers: tuple[Any, ...]) -> tuple[Any, ...]:
    given = (
        x if type(x) in (int, float, complex, str) else node_of(t, x) for x in numbers
    )
    return in_python, qualified_name(function), *given


def in_python(name: str, *numbers: Any) -> Any:
    given = (x.item() if isinstance(x, np.ndarray | np.generic) else x for x in numbers)
    return pkgutil.resolve_name(name)(*given)


def bail_out_if(
    t: Recorder, flag: Flag, refusal: Callable[[], Unsupported] = too_wide
) -> None:
    """Where the flag is set, the plain function takes the call."""
    if flag is True:
        raise refusal()
    if isinstance(flag, GraphNumber):
        t.bail_out(flag.node)
        _rule_out(t, flag.node)


def _rule_out(t: Recorder, flag: Node) -> None:
    for condition in implications(t, flag, False):
        t.sizes.assume(condition)
