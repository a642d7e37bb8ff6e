"""A library call, as its rule sees it."""

from collections.abc import Callable, Iterator, Set
from typing import Any, NamedTuple

from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import NoDerivative
from tensolve.graph.nodes import Node

Parts = Iterator[tuple[Value, Value]]
"""Arguments, each with a part of its cotangent."""


class Use(NamedTuple):
    function: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    results: list[Value]
    cotangents: list[Value | None]
    """None for a result that nothing uses."""
    active: Set[Node]

    @property
    def name(self) -> str:
        return self.function.partition(":")[2]

    @property
    def g(self) -> Value:
        """The cotangent of the only result that has one."""
        (only,) = filter(None, self.cotangents)
        return only

    def varies(self, argument: Any) -> bool:
        return isinstance(argument, Value) and argument.node in self.active

    def refusal(self, case: str = "", *advice: str) -> NoDerivative:
        path = self.function.replace(":", ".").split(".")
        name = ".".join(part for part in path if not part.startswith("_"))
        return NoDerivative(f"`{name}` {case}".strip(), *advice)


Rule = Callable[[Use], Parts]
