"""The user's names for what the compiler only numbers."""

from __future__ import annotations

import copy
import inspect
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

import numpy as np

from tensolve.graph import guards as g
from tensolve.graph.nodes import Call, Check, Factorise
from tensolve.index import Access
from tensolve.runtime.operands import in_order
from tensolve.symbolic import Atom, Expr, Symbol

_OPERATORS = {
    **{operator.add: "+", operator.sub: "-", operator.mul: "*", operator.pow: "**"},
    **{operator.truediv: "/", operator.floordiv: "//", operator.mod: "%"},
    **{operator.eq: "==", operator.ne: "!=", operator.lt: "<", operator.le: "<="},
    **{operator.gt: ">", operator.ge: ">=", operator.is_: "is"},
}
_NUMBERED = re.compile(r"\b(?:n|v|in|t|address)\d+\b")
_DEEPEST = 8


class Names:
    """Names for a trace's sources and sizes, and for the arrays that are added."""

    def __init__(self, function: Callable[..., Any], guards: Sequence[g.Guard]) -> None:
        self.inputs: dict[int, str] = {}
        self._function = function
        self._words: dict[str, str] = {}
        """Of one graph's arrays. A body numbers its own anew, but shares the sizes."""
        self._sizes: dict[str, str] = {}
        self._outputs: dict[int, str] = {}
        self._counters: dict[Atom, Expr] = {}
        self._cells: dict[int, str] = {}
        if isinstance(function, FunctionType):
            cells = map(id, function.__closure__ or ())
            self._cells.update(zip(cells, function.__code__.co_freevars, strict=True))
        for guard in guards:
            self._learn(guard)

    def say(self, value: object) -> str:
        """A size, an index, a reason or an order, as the compiler prints it."""

        def named(found: re.Match[str]) -> str:
            return self._words.get(found[0]) or self._sizes.get(found[0], found[0])

        if self._counters and isinstance(value, Expr | Access):
            value = value.substitute(self._counters)
        return _NUMBERED.sub(named, str(value))

    def counter(self, counter: Symbol, variable: str, value: Expr | None) -> None:
        """Speak of a loop's variable if its ``value`` allows, and else of its step."""
        slope = None if value is None else value.slope(counter)
        if value is None or slope not in (1, -1):
            self.size(counter, f"step({variable})" if variable else "step")
            self.size(value and value.atom, f"#{variable}")
            return
        own = Symbol(f"#{variable}", low=None).expr
        start = (value - slope * counter.expr).substitute(self._counters)
        self._counters[counter] = given = (own - start) * slope
        self._sizes[counter.name] = str(given) if given.atom else f"({self.say(given)})"

    def inside(self, inputs: Mapping[int, str]) -> Names:
        """For a body with these inputs."""
        inner = copy.copy(self)
        inner._words = {f"in{index}": name for index, name in inputs.items()}
        return inner

    def input(self, index: int) -> str:
        return self._words[f"in{index}"]

    def call(self, word: str, name: str) -> None:
        self._words[word] = name

    def size(self, atom: object, name: str) -> None:
        """Name a symbol, unless it has a name."""
        if isinstance(atom, Symbol):
            self._sizes.setdefault(atom.name, name)

    def output(self, number: int) -> str | None:
        return self._outputs.get(number)

    def learn_result(self, result: g.Source) -> None:
        """What serves only to build an item of the result goes by that item's name."""
        items = dict(enumerate(result.items)) if isinstance(result, g.Packed) else {}
        for at, item in items.items() or [(None, result)]:
            made = [x.index for x in in_order(item) if isinstance(x, g.Produced)]
            for number in made:
                self._outputs.setdefault(
                    number, "result" if at is None else f"result[{at}]"
                )

    def unused(self, name: str, taken: Collection[str] = ()) -> str:
        """A name of ours that no input has."""
        while name in self.inputs.values() or name in taken:
            name += "_"
        return name

    def of(self, source: g.Source, depth: int = 0) -> str:
        """The Python expression by which the function reaches an object."""

        def inner(part: g.Source) -> str:
            return "..." if depth > _DEEPEST else self.of(part, depth + 1)

        match source:
            case g.Argument(key):
                return _parameter(self._function, key)
            case g.Item(g.Fixed(dict()) | g.Attribute(_, "__globals__"), str(name)):
                return name
            case g.Attribute(g.Fixed(CellType() as cell), _):
                return self._cells.get(id(cell), "a closure's variable")
            case g.Attribute(g.Item(g.Attribute(g.Fixed(owner), "__closure__"), at)):
                return str(owner.__code__.co_freevars[at])
            case g.Computed(g.class_attribute, (kind, g.Fixed(name))):
                return f"{inner(kind)}.{name}"
            case g.Item(g.Attribute(g.Fixed(owner), "__defaults__"), int(at)):
                return _parameter(
                    owner, owner.__code__.co_argcount - len(owner.__defaults__) + at
                )
            case g.Item(g.Attribute(_, "__kwdefaults__"), str(name)):
                return name
            case g.Item(container, key):
                return f"{inner(container)}[{key!r}]"
            case g.Attribute(owner, name):
                return f"{inner(owner)}.{name}"
            case g.Computed(function, (left, right)) if function in _OPERATORS:
                return f"({inner(left)} {_OPERATORS[function]} {inner(right)})"
            case g.Computed(operator.neg, (operand,)):
                return f"-{inner(operand)}"
            case g.Computed(function, operands):
                return f"{literal(function)}({', '.join(map(inner, operands))})"
            case g.Integer(value):
                return self.say(value) if value.atom else f"({self.say(value)})"
            case g.Packed(_, items):
                return f"({', '.join(map(inner, items))})"
            case g.Fixed(value):
                return literal(value)
        return "the result"

    def _learn(self, guard: g.Guard) -> None:
        match guard:
            case g.BindArray(source, index, _, shape, strides):
                name = self._input(index, source)
                for axis, extent in enumerate(shape):
                    self.size(extent.atom, f"{name}.shape[{axis}]")
                for axis, stride in enumerate(strides):
                    self.size(stride.atom, f"stride({name}, {axis})")
            case g.BindScalar(source, index):
                self._input(index, source)
            case g.BindInteger(source, symbol):
                self.size(symbol, self.of(source))
            case g.Define(symbol, value):
                self.size(symbol, self.say(value))

    def _input(self, index: int, source: g.Source) -> str:
        name = self.of(source)
        while name in self.inputs.values():
            name += "'"
        self.inputs[index] = self._words[f"in{index}"] = name
        self._words[f"address{index}"] = f"address({name})"
        return name


def function_name(function: str) -> str:
    """Our wrappers of NumPy's functions go by their last name."""
    module, _, name = function.partition(":")
    public = module.partition("._")[0]
    return name.lstrip("_") if module.startswith("tensolve") else f"{public}.{name}"


def call_name(call: Call | Check) -> str:
    if isinstance(call, Factorise):
        return f"compiled {call.name}"
    return function_name(call.function)


def literal(value: Any) -> str:
    """A short name for an object, which runs none of the user's code."""
    if type(value) in (type(None), bool, int, float, complex, str, bytes):
        return repr(value)
    if isinstance(value, np.dtype | np.number):
        return str(value)
    if isinstance(value, np.ndarray):
        return "literal"
    if type(value) is tuple:
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if inspect.isroutine(value) or isinstance(value, type | np.ufunc):
        return str(getattr(value, "__name__", "function")).lstrip("_")
    return type(value).__name__


def _parameter(function: Callable[..., Any], key: int | str) -> str:
    if isinstance(key, str):
        return key
    with suppress(TypeError, ValueError):  # Not every callable has a signature.
        for at, each in enumerate(inspect.signature(function).parameters.values()):
            if each.kind is each.VAR_POSITIONAL:
                return f"{each.name}[{key - at}]"
            if at == key:
                return each.name
    return f"args[{key}]"
