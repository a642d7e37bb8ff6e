"""Library calls whose rule says only what shapes they return."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tensolve.graph.nodes import Shape
from tensolve.trace.aborts import Foreign
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.library import call
from tensolve.trace.rules.operands import as_array, as_flag
from tensolve.trace.rules.registry import Rule, public_name


class Arguments:
    """Those of one call, by the names of the function's parameters."""

    def __init__(self, t: Recorder, function: Any, args: Any, kwargs: Any) -> None:
        self.t, self.function = t, function
        self._signature = inspect.signature(function)
        self._bound = self._signature.bind(*args, **kwargs)
        for name, value in self._bound.arguments.items():
            if name in ("out", "output") and isinstance(value, Array):
                raise self.refusal(f"`{name}=`")
        self._keep_operands()

    def __getitem__(self, name: str) -> Any:
        """None for a parameter that this version lacks."""
        parameter = self._signature.parameters.get(name)
        return self._bound.arguments.get(name, parameter and parameter.default)

    def array(self, position: int) -> Array:
        return as_array(self.t, self._bound.args[position])

    def flag(self, name: str) -> bool:
        return as_flag(self.t, self[name])

    def refusal(self, use: str) -> Foreign:
        return Foreign(
            f"`{public_name(self.function)}` with {use} does not compile",
            "use its more common arguments, or call it outside the jitted function",
        )

    def call(
        self,
        shapes: Sequence[Shape],
        example: Callable[..., Any] | None = None,
        may_raise: bool = True,
    ) -> Any:
        """``example`` stands in for the function on arrays of zeros, if those fail."""

        def sampled(*args: Any, **kwargs: Any) -> Any:
            try:
                return (example or self.function)(*args, **kwargs)
            except Exception:
                raise self.refusal("these arguments") from None

        args, kwargs = self._bound.args, self._bound.kwargs
        results = call(
            self.t,
            self.function,
            shapes,
            *args,
            may_raise=may_raise,
            sampled=sampled,
            **kwargs,
        )
        return tuple(results) if results[1:] else results[0]

    def _keep_operands(self) -> None:
        """A call may only read its operands. To overwrite one is just a permission."""
        given = self._bound.arguments
        for name in [x for x in given if x.startswith("overwrite_")]:
            operand = given.get(name.removeprefix("overwrite_"))
            is_own = isinstance(operand, Array) and operand.storage.order is not None
            if self.flag(name) and not (is_own and name == "overwrite_x"):
                raise self.refusal(f"`{name}`")
            given[name] = False


def with_arguments(rule: Callable[[Arguments], Any]) -> Rule:
    return lambda t, function, /, *args, **named: rule(
        Arguments(t, function, args, named)
    )


def by_shapes(shapes: Callable[[Arguments], Sequence[Shape]]) -> Rule:
    return with_arguments(lambda given: given.call(shapes(given)))
