"""Making nodes in program order. Asked twice for one value, a builder gives one node.

A scope holds the body of a loop or a branch, which may run many times or never. It
sees all that was made before it, and nothing after it sees what it made.
"""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from tensolve.graph.nodes import Check, Input, Location, Node
from tensolve.graph.traverse import fields, operands

BOOL = np.dtype(bool)

N = TypeVar("N", bound=Node)


class Scope(NamedTuple):
    nodes: list[Node]
    memo: MutableMapping[Hashable, Any]

    def captures(self, results: Iterable[Node] = ()) -> list[Node]:
        """The outer nodes that it uses or gives as ``results``, in order of use."""
        used = dict.fromkeys(x for node in self.nodes for x in operands(node))
        own = set(self.nodes)
        return [node for node in used | dict.fromkeys(results) if node not in own]


class Builder:
    """What it makes carries the present ``location``."""

    def __init__(self) -> None:
        self.location: Location | None = None
        self.nodes: list[Node] = []
        """Those of the innermost scope."""
        self.memo: MutableMapping[Hashable, Any] = {}
        """Work that need not be done twice, keyed by what it was.

        An entry ends with its scope, so replace one rather than change it in place.
        """
        self._outermost = self.nodes

    def new_scope(self) -> Scope:
        outer = self.memo.maps if isinstance(self.memo, ChainMap) else [self.memo]
        return Scope([], ChainMap({}, *outer))

    @contextmanager
    def scope(self, resumed: Scope | None = None) -> Iterator[Scope]:
        outside, scope = (self.nodes, self.memo), resumed or self.new_scope()
        self.nodes, self.memo = scope
        try:
            yield scope
        finally:
            self.nodes, self.memo = outside

    def is_outer(self, key: Hashable) -> bool:
        """Whether the memo has this entry from a scope around the present one."""
        return isinstance(self.memo, ChainMap) and key not in self.memo.maps[0]

    def site_for(self, kind: Callable[..., Node]) -> int | None:
        """The warning site of a new node of this kind."""
        return None

    def keep(self, node: Node) -> None:
        """Append a node as it is. An input belongs to no body."""
        (self._outermost if isinstance(node, Input) else self.nodes).append(node)

    def append(self, kind: Callable[..., N], *parts: Any) -> N:
        """A node that no other can stand for: memory, or an effect."""
        node = kind(*parts, location=self.location, site=self.site_for(kind))
        self.keep(node)
        return node

    def shared(self, key: Hashable, kind: Callable[..., N], *parts: Any) -> N:
        """The node that was made for this key, or else a new one."""
        node: N | None = self.memo.get(key)
        if node is None:
            node = self.memo[key] = self.append(kind, *parts)
        return node

    def make(self, node: N) -> N:
        """A node like this one, which is shared with any that warns alike."""
        kind, parts = cast(Callable[..., N], type(node)), fields(node).values()
        return self.shared((kind, self.site_for(kind), *parts), kind, *parts)

    def raise_if(
        self, when: Node, function: str, *arguments: Any, must_raise: bool = False
    ) -> None:
        """A check, unless an earlier one has passed the same flag."""
        form = function, arguments, when, True, False, must_raise
        self.shared((when, function), Check, (), BOOL, *form)
