"""Questions about classes, which may change between calls. Each answer is guarded."""

from __future__ import annotations

from abc import ABCMeta
from types import WrapperDescriptorType
from typing import Any

from tensolve.graph.guards import (
    ABSENT,
    Attribute,
    Computed,
    Equals,
    Fixed,
    Guard,
    HasType,
    Is,
    Item,
    Source,
    class_attribute,
    is_mutable_class,
)


class Classes:
    def __init__(self, guards: list[Guard]) -> None:
        self._guards = guards
        self._sources: dict[tuple[int, str], Source] = {}
        self._asked: set[tuple[int, ...]] = set()

    def attribute(self, kind: type, name: str) -> Any:
        """What the class holds or inherits, or ``ABSENT``.

        Of the user's own values only the type is guarded: to use one, lift it.
        """
        self.source(kind, name)
        return class_attribute(kind, name)

    def has(self, kind: type, name: str) -> bool:
        return self.attribute(kind, name) is not ABSENT

    def source(self, kind: type, name: str) -> Source:
        """How each call finds that attribute."""
        key = id(kind), name
        if key not in self._sources:
            source = Computed(class_attribute, (Fixed(kind), Fixed(name)))
            self._sources[key] = source
            if is_mutable_class(kind):
                found = class_attribute(kind, name)
                is_ours = found is ABSENT or type(found) is WrapperDescriptorType
                guard = Is(source, found) if is_ours else HasType(source, type(found))
                self._guards.append(guard)
        return self._sources[key]

    def is_subclass(self, kind: type, base: type) -> bool:
        answer = issubclass(kind, base)
        # An abstract class may be given more subclasses, and never forgets one.
        may_change = not answer if isinstance(base, ABCMeta) else is_mutable_class(kind)
        if may_change and kind is not base and self._is_new(kind, base):
            test = Computed(issubclass, (Fixed(kind), Fixed(base)))
            self._guards.append(Is(test, answer))
        return answer

    def guard_count(self, kind: type) -> None:
        """Notice a new attribute of the class's own, whatever its name."""
        if self._is_new(kind):
            count = Computed(len, (Attribute(Fixed(kind), "__dict__"),))
            self._guards.append(Equals(count, len(vars(kind))))

    def guard_bases(self, kind: type) -> None:
        """Hold a class that is used for real to its bases and their counts."""
        order = Attribute(Fixed(kind), "__mro__")
        for at, base in enumerate(kind.__mro__):
            self._guards.append(Is(Item(order, at), base))
            if is_mutable_class(base):
                self.guard_count(base)

    def guard_code(self, kind: type, name: str) -> None:
        """Hold a generated method, which is imitated and not inlined, to its code."""
        code = getattr(kind, name).__code__
        if self._is_new(kind, code):
            method = Attribute(Fixed(kind), name)
            self._guards.append(Is(Attribute(method, "__code__"), code))

    def _is_new(self, *question: object) -> bool:
        key = tuple(map(id, question))
        is_new = key not in self._asked
        self._asked.add(key)
        return is_new
