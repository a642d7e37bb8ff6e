"""``tensolve.grad``, ``value_and_grad``, ``jacobian`` and ``differentiable``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from tensolve.autodiff.foreign import Differentiable
from tensolve.decorator import JitFunction
from tensolve.errors import NotCompiledError
from tensolve.graph.guards import Attribute, Source
from tensolve.runtime.notices import Notices
from tensolve.runtime.support import errors_pass
from tensolve.trace.arithmetic import pin
from tensolve.trace.derivatives import Request, differentiate, lift_differentiable
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.functions import STAND_INS

P = ParamSpec("P")
R = TypeVar("R")


class Derivative:
    """What the tracer differentiates. It is called if compiled code cannot go on."""

    def __init__(self, function: Callable[..., Any], request: Request) -> None:
        update_wrapper(self, function, ("__module__", "__doc__"), ())
        name = getattr(function, "__name__", type(function).__name__)
        self.__name__ = self.__qualname__ = f"{request.kind}({name})"
        self.function, self.request = function, request
        self._compiled: Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return self.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return Derivative, (self.function, self.request)

    def compiled(self) -> JitFunction[..., Any]:
        settings: tuple[Any, ...] = True, None
        if isinstance(self.function, JitFunction):
            settings = self.function._settings[1:]
        self._compiled = JitFunction(self, True, *settings)
        return self._compiled

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Raise what the function raises, or else say that Python has no derivative."""
        if not errors_pass():
            modes: Any = {
                x: "warn" for x, mode in np.geterr().items() if mode != "ignore"
            }
            with np.errstate(**{**modes, "under": "ignore"}):
                return (self._compiled or self.compiled())(*args, **kwargs)
        self.request.positions(args)
        self.request.split(self.function(*args, **kwargs))
        notice = Notices(self).refusal(
            "this call needs Python, which has no derivatives, or its backward pass "
            "met a singular matrix",
            "keep ints within 64 bits and matrices regular, and see whether "
            "`jit(strict=True)` compiles the function",
        )
        raise NotCompiledError(notice.text)


def _derivative(
    kind: str, function: Callable[P, Any], argnums: Any, has_aux: Any
) -> JitFunction[P, Any]:
    if not callable(function):
        raise TypeError(f"{kind} takes a function, not {type(function).__name__}")
    derivative = Derivative(function, Request.of(kind, argnums, has_aux))
    return cast("JitFunction[P, Any]", derivative.compiled())


def grad(
    fn: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> JitFunction[P, Any]:
    """The compiled gradient of a function that returns a real scalar.

    It has the structure, shapes and dtypes of argument ``argnums``, and is a tuple if
    that is. With ``has_aux``, ``fn`` returns ``(scalar, aux)`` and this returns
    ``(gradient, aux)``. What cannot be differentiated raises ``NotCompiledError``.
    """
    return _derivative("grad", fn, argnums, has_aux)


def value_and_grad(
    fn: Callable[P, R], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> JitFunction[P, tuple[R, Any]]:
    """As ``grad``, but it returns what ``fn`` does, and then the gradient."""
    return _derivative("value_and_grad", fn, argnums, has_aux)


def jacobian(
    fn: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> JitFunction[P, Any]:
    """As ``grad``, for a function that returns real arrays.

    For each of those it gives the structure of the argument, in which each array has
    the axes of the result and then those of the argument.
    """
    return _derivative("jacobian", fn, argnums, has_aux)


def differentiable(
    fn: Callable[P, R],
    backward: Callable[..., Any],
    like: Callable[..., Any] | None = None,
) -> Callable[P, R]:
    """A function that Python runs, even in compiled code, with its derivative.

    ``backward(g, result, *args)`` returns the gradient of ``np.sum(g * result)`` for
    the only argument, or a tuple with one for each. The result has the shape and dtype
    of ``like(*args)``, which is compiled, or else those of the first argument.
    """
    if not (callable(fn) and callable(backward)):
        raise TypeError("differentiable takes two functions")
    return Differentiable(fn, backward, like)


def _lift_derivative(session: Context, derivative: Derivative, source: Source) -> Any:
    function = session.lifter.lift(derivative.function, Attribute(source, "function"))
    return partial(differentiate, session, derivative.request, function)


def _lift_transformation(session: Context, real: Any, source: Source) -> Any:
    """For ``grad`` itself, where a traced function calls it."""

    def transform(fn: Any, argnums: Any = 0, has_aux: Any = False) -> Any:
        with session:
            options = pin(session.t, session.unwrap((argnums, has_aux)))
        return partial(differentiate, session, Request.of(real.__name__, *options), fn)

    return transform


def _lift_wrapping(session: Context, real: Any, source: Source) -> Any:
    cause = "`tensolve.differentiable` is called inside the function"
    return lambda *_, **__: session.refuse(cause, "call it once, outside")


STAND_INS[id(differentiable)] = _lift_wrapping
STAND_INS[id(Derivative)] = _lift_derivative
STAND_INS[id(Differentiable)] = lift_differentiable
STAND_INS.update(
    dict.fromkeys(map(id, (grad, value_and_grad, jacobian)), _lift_transformation)
)
