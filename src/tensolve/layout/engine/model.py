"""What a problem is made of. Every function here must be pure: answers are reused."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T", bound=Hashable, covariant=True)

Predicate = Callable[..., object]
Rank = tuple[int, ...]


class Domain(Protocol[T]):
    """Values in order of preference. A tuple will do.

    The engine lists a domain only as far as it must, so a large one can be lazy.
    """

    def __iter__(self) -> Iterator[T]: ...

    def __contains__(self, value: Any, /) -> bool: ...


@dataclass(eq=False, slots=True)
class Variable(Generic[T]):
    name: Hashable
    domain: Domain[T]

    def __repr__(self) -> str:
        return f"Variable({self.name!r})"


@dataclass(eq=False, slots=True)
class Requirement:
    scope: tuple[Variable[Any], ...]
    predicate: Predicate
    reason: Any


@dataclass(eq=False, slots=True)
class Cost:
    scope: tuple[Variable[Any], ...]
    function: Callable[..., float]


@dataclass(eq=False, slots=True)
class Preference:
    """Ranked values to try for ``target``, once ``given``, if any, has its value."""

    target: Variable[Any]
    propose: Callable[..., Iterable[tuple[Rank, Hashable]]]
    given: Variable[Any] | None
