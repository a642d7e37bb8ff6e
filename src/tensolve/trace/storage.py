"""The memory of traced arrays, as the bodies of loops and branches see it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tensolve.graph.builder import Scope
from tensolve.graph.nodes import Input, Node, Order
from tensolve.symbolic import Expr
from tensolve.trace.strides import allocated


@dataclass(eq=False)
class Storage:
    """One allocation. Only a computed one has an ``order``.

    ``depth`` counts the bodies around the place where it was made.
    """

    node: Node
    order: Order | None = None
    depth: int = 0
    is_order_known: bool = True
    aliases: set[Storage] = field(default_factory=set)
    """The others that may be this very memory in NumPy."""
    is_stale: bool = False
    """Whether an alias has been written."""
    may_be_read_only: bool = False
    may_be_view: bool = False
    """Whether NumPy's array may show just a part of an alias."""
    is_merged: bool = False
    """Whether it stands for any of several arrays, as after a branch."""
    is_reference: bool = False
    """Whether such a one has taken over their memory, which may be the caller's."""
    argument: int | None = None
    """The id of the caller's array, if it is one."""
    variable: str | None = None
    """For reports, its name in the last loop or branch that reached it."""

    def __post_init__(self) -> None:
        self._first = self.node

    @property
    def strides(self) -> tuple[Expr, ...]:
        if isinstance(self._first, Input):
            return self._first.strides
        return allocated(self.node.shape, self.order)

    def link(self, aliases: Iterable[Storage]) -> None:
        for alias in {*aliases} - {self}:
            self.aliases.add(alias)
            alias.aliases.add(self)

    def may_alias(self, other: Storage) -> None:
        """Note that it may be the other's memory, or that of the other's aliases."""
        self.link([other, *other.aliases])


class Opened(NamedTuple):
    """A storage's node outside a body, and the input that stands for it inside."""

    outside: Node
    parameter: Input


@dataclass(eq=False)
class Body:
    """One under construction. It is left and entered again until it is closed."""

    scope: Scope
    counter: Expr | None = None
    opened: dict[Storage, Opened] = field(default_factory=dict)
    latest: dict[Storage, Node] = field(default_factory=dict)
    """The contents of each opened storage when the body was last left."""
    staled: list[Storage] = field(default_factory=list)
    moved: list[Storage] = field(default_factory=list)
    """The storages whose memory it gives to a result."""
