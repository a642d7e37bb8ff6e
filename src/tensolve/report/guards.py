"""A trace's guards in words."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Iterable, Sequence
from types import CodeType

from tensolve.graph import guards as g
from tensolve.graph.strides import dense_strides
from tensolve.report.facts import GuardFacts
from tensolve.report.kernels import distinct
from tensolve.report.names import Names, literal
from tensolve.symbolic import Condition


def guard_facts(
    guards: Sequence[g.Guard], program: Iterable[Condition], names: Names
) -> GuardFacts:
    inputs: dict[str, str] = {}
    conditions, unchanged = [], []
    apart: dict[int, list[str]] = {}
    for guard in guards:
        match guard:
            case g.BindArray(source) | g.BindScalar(source) if _is_ours(source):
                pass
            case g.HasType(source) | g.Equals(g.Computed(_, (source,))) if (
                _holds_defaults(source)
            ):
                pass
            case g.BindArray():
                inputs[names.inputs[guard.index]] = _array(guard, names)
            case g.BindScalar(_, index, dtype):
                inputs[names.inputs[index]] = f"any {dtype} number"
            case g.BindInteger(source) if not _is_ours(source):
                inputs[names.of(source)] = "an int"
            case g.HasType(source, type() as kind) if not _is_ours(source):
                inputs.setdefault(names.of(source), f"any {kind.__name__}")
            case g.Holds(condition):
                conditions.append(names.say(condition))
            case g.Define(symbol, value) if names.say(symbol) == names.say(value):
                low = symbol.low
                conditions += [f"{names.say(value)} >= {low}"] if low else []
            case g.Writable(index):
                apart[index] = []
            case g.Disjoint(first, second):
                written, other = (first, second) if first in apart else (second, first)
                apart[written].append(names.inputs[other])
            case g.Is(g.Computed(operator.contains, (_, g.Fixed(name)))):
                unchanged.append(name)
            case g.Equals(g.Computed(builtins.id, (source,))):
                unchanged.append(names.of(source))
            case g.Equals(g.Computed(builtins.len, (g.Attribute(kind, "__dict__"),))):
                unchanged.append(names.of(kind))
            case g.Is(g.Computed(g.class_attribute, (kind, _))):
                unchanged.append(names.of(kind))
            case g.Is(_, CodeType() | dict()):
                pass
            case g.Equals(source, value):
                conditions.append(f"{names.of(source)} == {literal(value)}")
            case g.Is(source, None | bool() as value):
                conditions.append(f"{names.of(source)} is {value}")
            case g.Is(source):
                unchanged.append(names.of(source))
    for index, others in apart.items():
        clear = f", and shares no memory with {', '.join(others)}" if others else ""
        conditions.append(f"{names.inputs[index]} is writable{clear}")
    return GuardFacts(
        inputs,
        distinct(conditions),
        distinct(unchanged),
        distinct(map(names.say, _tightest(program))),
    )


def _tightest(conditions: Iterable[Condition]) -> Iterable[Condition]:
    """Of several bounds on one quantity from one side, the others say nothing."""
    kept: dict[object, Condition] = {}
    for condition in conditions:
        varying = condition.value - condition.value.constant_term
        key = varying if condition.relation == ">=" else condition
        rival = kept.setdefault(key, condition)
        if ((condition.value - rival.value).constant or 0) < 0:
            kept[key] = condition
    return kept.values()


def _is_ours(source: g.Source) -> bool:
    """Whether the user has no say in it, but through other inputs."""
    return isinstance(source, g.Fixed | g.Computed)


def _holds_defaults(source: g.Source) -> bool:
    return isinstance(source, g.Attribute) and source.name.endswith("defaults__")


def _array(guard: g.BindArray, names: Names) -> str:
    shape, strides = guard.shape, guard.strides
    extents = ", ".join("any" if n.constant is None else str(n) for n in shape)
    if 0 in shape:
        return f"{guard.dtype}[{extents}]"
    long = [axis for axis, extent in enumerate(shape) if extent != 1]
    axes = tuple(range(len(shape)))
    for order, word in ((axes, "C"), (axes[::-1], "Fortran")):
        dense = dense_strides(shape, order)
        if all(strides[axis] == dense[axis] for axis in long):
            return f"{guard.dtype}[{extents}], {word} order"
    return f"{guard.dtype}[{extents}], strides {', '.join(map(names.say, strides))}"
