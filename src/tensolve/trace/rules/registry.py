"""Which rule traces which function."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

import numpy as np

Rule: TypeAlias = Callable[..., Any]
R = TypeVar("R", bound=Rule)

RULES: dict[Any, Rule] = {}

SCIPY_UFUNCS = ("erf", "erfc", "expit", "logit", "xlogy", "gammaln")
"""Those that kernels compute."""

_OPTIONAL = {
    "scipy.linalg": "linalg",
    "scipy.fft": "fourier",
    "scipy.ndimage": "filters",
    "scipy.signal": "signals",
    "scipy.special": "special",
    "scipy.spatial.distance": "distances",
    "opt_einsum": "contraction",
}
"""The module of ``optional`` for each package."""

_FUNCTION_TYPES = ("function", "ufunc", "_Function", "_lru_cache_wrapper")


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


def optional_rule(function: Any) -> Rule | None:
    """For a function that one of the optional packages exports."""
    if (package := _exporter(function)) is None or function.__name__ in SCIPY_UFUNCS:
        return None
    family = import_module(f"{__package__}.optional.{_OPTIONAL[package]}")
    if isinstance(function, np.ufunc):
        is_elementwise = function.nout == 1 and not function.signature
        return _given(family.ufunc, function) if is_elementwise else None
    found = family.RULES.get(function.__name__)
    return None if found is None else _given(found, function)


def public_name(function: Any) -> str:
    return f"{_exporter(function)}.{function.__name__}"


def _exporter(function: Any) -> str | None:
    if type(function).__name__ not in _FUNCTION_TYPES:
        return None
    is_ufunc = isinstance(function, np.ufunc)
    home = "scipy.special" if is_ufunc else str(getattr(function, "__module__", ""))
    for package in _OPTIONAL:
        if home.startswith(package) and package in sys.modules:
            exported = vars(sys.modules[package]).get(function.__name__)
            return package if exported is function else None
    return None


def _given(traced_by: Rule, function: Any) -> Rule:
    return lambda t, /, *args, **kwargs: traced_by(t, function, *args, **kwargs)
