"""A library call, as its rule sees it."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any, NamedTuple

from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import NoDerivative
from tensolve.graph.nodes import Node
from tensolve.symbolic import ONE, Expr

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

    def named(self) -> dict[str, Any]:
        """The arguments of a function of SciPy, which are traced as written.

        Ints are pinned, since they are options, except for the lengths of transforms.
        """
        signature = inspect.signature(pkgutil.resolve_name(self.function))
        bound = signature.bind(*self.arguments, **self.keywords)
        bound.apply_defaults()
        given = bound.arguments.items()
        return {name: x if name in ("n", "s") else self._pinned(x) for name, x in given}

    def _pinned(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._pinned, value))
        sizes = self.results[0].w.sizes
        if isinstance(value, Expr) and sizes.depends_on_data(value):
            raise self.refusal("with an option from the data")
        return sizes.pin(value) if isinstance(value, Expr) else value

    @staticmethod
    def leaves(arguments: Iterable[Any]) -> Iterator[Any]:
        for x in arguments:
            yield from Use.leaves(x) if isinstance(x, tuple) else (x,)

    def among(self, argument: Any, parts: Value) -> Parts:
        """For an option with a value for each axis, or one for all."""
        if isinstance(argument, Value):
            yield argument, parts.summed_to(argument.shape)
        for at, x in enumerate(argument if isinstance(argument, tuple) else ()):
            if self.varies(x):
                yield x, parts.slice(0, at, ONE).sum([0])

    def varies(self, argument: Any) -> bool:
        return isinstance(argument, Value) and argument.node in self.active

    def refusal(self, case: str = "", *advice: str) -> NoDerivative:
        path = self.function.replace(":", ".").split(".")
        name = ".".join(part for part in path if not part.startswith("_"))
        return NoDerivative(f"`{name}` {case}".strip(), *advice)


Rule = Callable[[Use], Parts]
