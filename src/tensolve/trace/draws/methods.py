"""Which rule traces which method of a generator."""

from collections.abc import Callable
from typing import Any

from tensolve.graph import streams
from tensolve.trace.draws import selections
from tensolve.trace.draws.distributions import (
    DISTRIBUTIONS,
    distribution,
    standard,
)
from tensolve.trace.draws.stream import Stream
from tensolve.trace.draws.vectors import OF_VECTORS
from tensolve.trace.numbers.conversions import item
from tensolve.trace.numbers.values import is_integer, node_of
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.registry import Effect, Rule


def _named(rule: Rule, name: str) -> Rule:
    return lambda t, stream, /, *args, **kwargs: rule(t, stream, name, *args, **kwargs)


def _by_extents(name: str) -> Rule:
    return lambda t, stream, /, *extents: standard(t, stream, name, extents or None)


def _seed(t: Recorder, stream: Stream, seed: Any) -> None:
    number = item(t, seed)
    if not is_integer(number) or not stream.is_mersenne:
        raise TypeError("the seed is not an int for an MT19937")
    stream.draw("seed", (), [node_of(t, number)], (), None)


_STANDARD = ("random", "standard_normal", "standard_exponential")

_RULES: dict[str, Rule] = {
    **{name: _named(standard, name) for name in _STANDARD},
    **{name: _named(distribution, name) for name in DISTRIBUTIONS},
    **OF_VECTORS,
    "random_sample": _named(standard, "random"),
    "rand": _by_extents("random"),
    "randn": _by_extents("standard_normal"),
    "integers": selections.integers,
    "randint": selections.randint,
    "choice": selections.choice,
    "permutation": selections.permutation,
    "shuffle": selections.shuffle,
    "seed": _seed,
}


class Sampler(Effect):
    """A bound method. To call it tries the arguments, on a spare generator."""

    def __init__(self, stream: Stream, name: str) -> None:
        self.__name__, self.__module__ = name, "numpy.random"
        self._stream = stream

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        owner = streams.spare(self._stream.is_legacy)
        if self.__name__ == "seed":
            owner = type(owner)(0)
        return getattr(owner, self.__name__)(*args, **kwargs)

    def rule(self) -> Callable[..., Any] | None:
        found, stream = _RULES.get(self.__name__), self._stream
        return found and (lambda t, /, *args, **named: found(t, stream, *args, **named))
