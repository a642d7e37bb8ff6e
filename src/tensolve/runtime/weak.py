"""Keeping a verdict from keeping a call's arguments alive.

Guards name the classes and functions that they found, and those may hold any amount
of data. Whatever was found through an argument is held weakly.
"""

import operator
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import BuiltinFunctionType, CodeType
from typing import Any, TypeVar

from tensolve.graph.guards import (
    Argument,
    Computed,
    Fixed,
    Guard,
    HasType,
    Is,
    Refusal,
    Source,
    Trace,
    Weak,
    is_mutable_class,
)
from tensolve.runtime.operands import in_order, parts_of, rebuilt

V = TypeVar("V", bound=Trace | Refusal)


def weakened(verdict: V) -> V:
    weak = _found_through_arguments(verdict.guards)
    return _swapped(verdict, lambda x: weak.get(id(x), x)) if weak else verdict


def restored(verdict: V) -> V:
    """A weakened verdict as it was traced. Its guards must have just held."""
    return _swapped(verdict, lambda x: x.reference() if type(x) is Weak else x)


def _found_through_arguments(guards: tuple[Guard, ...]) -> dict[int, Weak]:
    weak: dict[int, Weak] = {}
    leads: dict[Source, bool] = {}
    for guard in guards:
        if not isinstance(guard, Is | HasType) or not _may_hold_data(guard.expected):
            continue
        for source in in_order(guard.source, leads):
            if isinstance(source, Fixed):
                leads[source] = id(source.value) in weak
            else:
                inherited = any(leads[part] for part in parts_of(source))
                leads[source] = inherited or isinstance(source, Argument)
        if leads[guard.source]:
            weak.setdefault(id(guard.expected), Weak(weakref.ref(guard.expected)))
    return weak


def _may_hold_data(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, type):
        return is_mutable_class(value)
    return bool(kind.__weakrefoffset__) and kind not in (CodeType, BuiltinFunctionType)


def _swapped(verdict: V, swap: Callable[[Any], Any]) -> V:
    """``swap`` takes and gives an object, or a ``Weak`` that stands for one."""
    new: dict[Source, Source] = {}

    def source(whole: Source) -> Source:
        return rebuilt(whole, partial(_with_swap, swap), new)

    def guard(old: Any) -> Any:
        if isinstance(old, Is | HasType):
            return type(old)(source(old.source), swap(old.expected))
        return (
            replace(old, source=source(old.source)) if hasattr(old, "source") else old
        )

    changes: dict[str, Any] = {"guards": tuple(map(guard, verdict.guards))}
    if isinstance(verdict, Trace):
        changes["result"] = source(verdict.result)
        changes["deferred"] = tuple(map(source, verdict.deferred))
    return replace(verdict, **changes)


def _with_swap(swap: Callable[[Any], Any], source: Source) -> Source:
    match source:
        case Fixed() | Weak():
            held = swap(source.value if isinstance(source, Fixed) else source)
            return held if type(held) is Weak else Fixed(held)
        case Computed(function, parts) if type(swap(function)) is Weak:
            return Computed(operator.call, (swap(function), *parts))
    return source
