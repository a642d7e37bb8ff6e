"""Which rule traces which function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

Rule: TypeAlias = Callable[..., Any]
R = TypeVar("R", bound=Rule)

RULES: dict[Any, Rule] = {}


@dataclass(frozen=True)
class UfuncMethod:
    """A method of every ufunc. Its rule gets the ufunc before the arguments."""

    name: str


class Effect(ABC):
    """A function that no guard may call in its place, and that brings its own rule."""

    @abstractmethod
    def rule(self) -> Rule | None: ...


def rule(*functions: Any) -> Callable[[R], R]:
    def register(traced_by: R) -> R:
        RULES.update(dict.fromkeys(functions, traced_by))
        return traced_by

    return register


def rule_for_each(*functions: Any) -> Callable[[R], R]:
    """As ``rule``, for one that gets the function before the arguments."""

    def register(traced_by: R) -> R:
        RULES.update((function, _given(traced_by, function)) for function in functions)
        return traced_by

    return register


def registered_rule(function: Any) -> Rule | None:
    if function in RULES:
        return RULES[function]
    if isinstance(function, np.ufunc) and function.nout == 1 and not function.signature:
        function = function.__call__
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc) and UfuncMethod(function.__name__) in RULES:
        return _given(RULES[UfuncMethod(function.__name__)], owner)
    return None


def _given(traced_by: Rule, function: Any) -> Rule:
    return lambda t, /, *args, **kwargs: traced_by(t, function, *args, **kwargs)
