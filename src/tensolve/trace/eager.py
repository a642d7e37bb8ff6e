"""Values that each call can work out in Python, before the graph runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from tensolve.graph.guards import Computed, Fixed, Source
from tensolve.graph.nodes import Node


@dataclass(eq=False)
class EagerValue:
    """How any call gets the value, and what it is in the present one.

    A rule meets one wherever the user has a Python float or complex that may change.
    """

    source: Source
    value: Any
    node: Node | None = None
    """What arrays meet in its place, if the graph rounds it in its own way."""

    def __bool__(self) -> NoReturn:
        raise TypeError("the truth of a value that may change needs a guard")


@dataclass(frozen=True)
class Method:
    """``Method("sum")(x, 0)`` is ``x.sum(0)``."""

    name: str

    def __call__(self, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, self.name)(*args, **kwargs)


@dataclass(frozen=True)
class Property:
    """``Property("T")(x)`` is ``x.T``."""

    name: str

    def __call__(self, owner: Any) -> Any:
        return getattr(owner, self.name)


@dataclass(eq=False)
class Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def source(self, source_of: Callable[[Any], Source]) -> Source:
        """The same call, made for real."""
        operands = tuple(map(source_of, (*self.args, *self.kwargs.values())))
        if not self.kwargs:
            return Computed(self.function, operands)
        form = Fixed(self.function), Fixed(tuple(self.kwargs))
        return Computed(_call_with_keywords, (*form, *operands))


def _call_with_keywords(
    function: Callable[..., Any], names: tuple[str, ...], *values: Any
) -> Any:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))
