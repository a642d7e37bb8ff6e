"""Stores to what was there before the call: attributes, items, globals and cells.

A store changes only the stand-in. The real one is made as the call ends, with the last
value; ``commit`` writes that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType
from typing import Any, NamedTuple

from tensolve.graph.guards import ABSENT, Source


class Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


UNBOUND: Any = Marker("unbound")
"""The value of a place that has none."""


class Place(NamedTuple):
    """A cell, or a list or a dict with a key. It goes past a stand-in's own methods."""

    holder: Any
    key: Any = None

    def get(self) -> Any:
        if isinstance(self.holder, list):
            return list.__getitem__(self.holder, self.key)
        if isinstance(self.holder, dict):
            value = dict.get(self.holder, self.key, ABSENT)
            return UNBOUND if value is ABSENT else value
        try:
            return self.holder.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: Any) -> None:
        if isinstance(self.holder, list):
            list.__setitem__(self.holder, self.key, value)
        elif value is not UNBOUND and type(self.holder) is CellType:
            self.holder.cell_contents = value
        elif value is not UNBOUND:
            dict.__setitem__(self.holder, self.key, value)
        elif isinstance(self.holder, dict):
            dict.pop(self.holder, self.key, None)
        elif self.get() is not UNBOUND:
            del self.holder.cell_contents


class Store(NamedTuple):
    """For a place that has changed, a call runs ``write(target, key, value)``."""

    place: Place
    original: Any
    write: Callable[[Any, Any, Any], object]
    target: Source
    key: Any
    real: Any
    """The target in the present call."""
    variable: str | None = None
    is_inherited: bool = False
    """Storing even the same value changes such an attribute: it becomes its own."""


class State:
    def __init__(self) -> None:
        self.stores: dict[tuple[int, Any], Store] = {}
        self.on_new: Callable[[Place], None] = lambda _: None

    def allow(
        self,
        place: Place,
        write: Callable[[Any, Any, Any], object],
        target: Source,
        key: Any,
        real: Any,
        variable: str | None = None,
        is_inherited: bool = False,
    ) -> None:
        """Call this before the place first changes."""
        name = id(place.holder), place.key
        if name not in self.stores:
            self.stores[name] = Store(
                place, place.get(), write, target, key, real, variable, is_inherited
            )
            self.on_new(place)

    def changed(self) -> list[tuple[Store, Any]]:
        """With their present values. What a list gains is kept in a list apart."""
        present = ((store, store.place.get()) for store in self.stores.values())
        return [
            (store, value)
            for store, value in present
            if value is not store.original
            or store.is_inherited
            or store.write is extend
        ]

    @contextmanager
    def undone(self) -> Iterator[None]:
        changed = self.changed()
        for store, _ in changed:
            store.place.set(store.original)
        try:
            yield
        finally:
            for store, value in changed:
                store.place.set(value)


def extend(target: list[Any], _: None, items: list[Any]) -> None:
    target.extend(items)
