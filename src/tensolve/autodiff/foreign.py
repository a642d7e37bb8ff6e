"""Functions that Python runs, with a derivative that the user has written."""

from collections.abc import Callable
from functools import update_wrapper
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tensolve.autodiff.uses import Parts, Use
from tensolve.autodiff.values import call

CALL = "tensolve.autodiff.foreign:call_forward"
PULL_BACK = "tensolve.autodiff.foreign:call_backward"

_numbers = count()


class Differentiable:
    """A graph names it by its ``number``, which holds in this process only."""

    def __init__(
        self,
        function: Callable[..., Any],
        backward: Callable[..., Any],
        like: Callable[..., Any] | None,
    ) -> None:
        update_wrapper(self, function, updated=())
        self.function, self.backward, self.like = function, backward, like
        self.number = next(_numbers)
        _known[self.number] = self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Differentiable, (self.function, self.backward, self.like)


_known: WeakValueDictionary[int, Differentiable] = WeakValueDictionary()


def call_forward(number: int, shape: tuple[int, ...], *arguments: Any) -> Any:
    function = _known[number].function
    return _checked(function(*map(_own, arguments)), shape, function, "`like`")


def call_backward(number: int, wanted: tuple[int, ...], *given: Any) -> tuple[Any, ...]:
    backward, arguments = _known[number].backward, given[2:]
    try:
        found = backward(*map(_own, given))
    except (ArithmeticError, LookupError, ValueError) as error:
        # The runtime would look for these in a plain call, which has no backward pass.
        raise RuntimeError(f"{backward!r} raised {error!r}") from error
    found = found if isinstance(found, tuple) else (found,)
    if len(found) != len(arguments) or any(found[at] is None for at in wanted):
        raise TypeError(
            f"{backward!r} must return a tuple with an item for each of the "
            f"{len(arguments)} arguments, and a gradient for each that varies"
        )
    return tuple(
        _checked(found[at], arguments[at].shape, backward, f"argument {at}")
        for at in wanted
    )


def _own(argument: Any) -> Any:
    """A copy, since the function may keep it or write to it."""
    if not isinstance(argument, np.ndarray):
        return argument
    return argument.copy() if argument.ndim else argument[()]


def _checked(result: Any, shape: tuple[int, ...], function: Any, model: str) -> Any:
    if np.shape(result) != shape:
        raise TypeError(
            f"{function!r} gave the shape {np.shape(result)}, but {model} has {shape}"
        )
    return np.array(result)


def of_foreign(use: Use) -> Parts:
    number, _, *arguments = use.arguments
    wanted = tuple(at for at, x in enumerate(arguments) if use.varies(x))
    varying = [arguments[at] for at in wanted]
    if any(x.is_complex for x in (*varying, use.g)):
        raise use.refusal("of complex numbers", "pass the two parts as real arrays")
    given = number, wanted, use.g, use.results[0], *arguments
    found = call(
        PULL_BACK, given, [(x.shape, x.dtype) for x in varying], may_raise=True
    )
    return zip(varying, found, strict=True)
