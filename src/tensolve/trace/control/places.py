"""Where a body can keep a value: its variables, and the containers that they lead to.

Of what the function did not make itself, only the trace's stores can change.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

from tensolve.trace.aborts import NewKeys, Unfit
from tensolve.trace.control.unions import NOTHING
from tensolve.trace.lifting.containers import DictTracer, ListTracer
from tensolve.trace.lifting.instances import InstanceTracer
from tensolve.trace.lifting.numeric import ArrayTracer
from tensolve.trace.lifting.state import UNBOUND, Place
from tensolve.trace.lifting.tracer import Composite, StandIn, real_type
from tensolve.trace.syntax.statements import Site


class Resized(Exception):
    """A list must become arrays, as only run time knows its length or an index."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items


class Places:
    """All that the closures of a loop or a branch reach, with its values on entry."""

    def __init__(self, site: Site, *closures: Callable[..., Any] | None) -> None:
        self.site = site
        self.all: list[Place] = []
        self.entry: list[Any] = []
        self.existing: dict[int, Any] = {}
        """By id, the objects that there were before."""
        self._contents: list[tuple[Any, Any]] = []
        self._names: dict[int, str] = {}
        for closure in closures:
            for name, cell in _cells(closure):
                self._names[id(cell)] = name
        self._known: set[tuple[int, Any]] = set()
        self._walk(*closures)
        for number, value in enumerate(self.entry):
            if type(value) is ArrayTracer and (variable := self.variable(number)):
                storage = value._traced_.storage
                if value._traced_.shape == storage.node.shape:
                    storage.variable = variable

    def adopt(self, place: Place) -> None:
        """A place of the caller's, which still has the value that it had on entry."""
        self._walk(self._add(*place))

    def _walk(self, *roots: Any) -> None:
        pending = list(roots)
        while pending:
            if id(value := pending.pop()) not in self.existing:
                self.existing[id(value)] = value
                pending += self._enter(value)

    def variable(self, number: int) -> str | None:
        name = self._names.get(id(self.all[number].holder))
        return name if name and name.isidentifier() else None

    def name(self, number: int) -> str | None:
        """That of a variable which the statement itself assigns."""
        name = self._names.get(id(self.all[number].holder))
        return name if name in self.site.assigned else None

    def matters_after(self, number: int) -> bool:
        return self.name(number) in (None, *self.site.read_after)

    def matters_to_step(self, number: int) -> bool:
        return self.name(number) in (None, *self.site.read_by_step)

    def changes(self) -> dict[int, Any]:
        """By number, the new values."""
        for container, before in self._contents:
            if isinstance(container, list):
                if len(container) != len(before):
                    raise Resized(container)
            elif not _has_same_keys(container, before):
                raise NewKeys(type(container).__name__)
        pairs = enumerate(zip(self.all, self.entry, strict=True))
        return {k: now for k, (place, old) in pairs if (now := place.get()) is not old}

    def as_read(self, number: int, value: Any) -> Any:
        """The value, unless no one can read it."""
        name = self.name(number)
        is_safe = name is not None and name not in self.site.unsure
        return NOTHING if value is UNBOUND and is_safe else value

    def restore(self) -> None:
        for container, before in self._contents:
            container.clear()
            is_list = isinstance(container, list)
            (container.extend if is_list else container.update)(before)
        for place, value in zip(self.all, self.entry, strict=True):
            place.set(value)

    @contextmanager
    def holding(self, values: Mapping[int, Any]) -> Iterator[None]:
        """For a while, the places are as a body left them."""
        before = {number: self.all[number].get() for number in values}
        try:
            for number, value in values.items():
                self.all[number].set(value)
            yield
        finally:
            for number, value in before.items():
                self.all[number].set(value)

    def _add(self, holder: Any, key: Any) -> Any:
        place = Place(holder, key)
        if (id(holder), key) not in self._known:
            self._known.add((id(holder), key))
            self.all.append(place)
            self.entry.append(place.get())
        return place.get()

    def _enter(self, value: Any) -> Iterator[Any]:
        """Note the value's own places, and give what it holds."""
        kind = type(value)
        if kind is FunctionType:
            yield from (cell for _, cell in _cells(value))
            yield from (value.__defaults__, value.__kwdefaults__, vars(value))
        elif kind is CellType:
            yield self._add(value, None)
        elif kind is InstanceTracer:
            yield value._own_
        elif isinstance(value, Composite):
            yield from value._parts_()
        elif isinstance(value, tuple):
            yield from value
        elif isinstance(value, list | dict | set) and kind not in (
            ListTracer,
            DictTracer,
        ):
            self._contents.append(
                (value, dict(value) if isinstance(value, dict) else list(value))
            )
            keys = range(len(value)) if isinstance(value, list) else value
            yield from [self._add(value, key) for key in keys if kind is not set]
        elif kind in (MethodType, BuiltinMethodType):
            yield from (value.__self__, getattr(value, "__func__", None))
        elif kind is partial:
            yield from (value.func, value.args, value.keywords)
        elif not isinstance(value, StandIn) and hasattr(kind, "__next__"):
            raise Unfit(
                f"it uses a `{real_type(value).__name__}` from outside a loop "
                "or a branch that depends on the data",
                "index a list or an array instead",
            )


def _has_same_keys(container: Any, before: Any) -> bool:
    """A dict's order shows."""
    kind = list if isinstance(container, dict) else set
    return bool(kind(container) == kind(before))


def _cells(function: Any) -> Iterator[tuple[str, CellType]]:
    if type(function) is FunctionType:
        yield from zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        )
