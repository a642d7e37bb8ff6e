"""What rewritten code calls, and the making of that code."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from tensolve.graph.guards import Attribute, Source
from tensolve.trace.control import output, tables
from tensolve.trace.control.branching import Closure
from tensolve.trace.control.flags import as_bool, negated, reject
from tensolve.trace.control.folds import Folds, Generator, compare
from tensolve.trace.control.integers import is_run_time
from tensolve.trace.control.letters import Letters
from tensolve.trace.control.lists import GrowingListTracer, Indexed, LocalListTracer
from tensolve.trace.control.queues import DequeTracer, Heap
from tensolve.trace.control.raising import defer, raise_unbound
from tensolve.trace.control.tracing import Control
from tensolve.trace.control.unions import NOTHING, UnionTracer, each_case, is_number
from tensolve.trace.control.walks import RangeTracer, Walk
from tensolve.trace.eager import Call
from tensolve.trace.lifting.frames import user_would_handle
from tensolve.trace.lifting.instances import InstanceTracer
from tensolve.trace.lifting.modules import ModuleTracer
from tensolve.trace.lifting.numeric import ArrayTracer
from tensolve.trace.lifting.state import UNBOUND
from tensolve.trace.lifting.strings import LetterTracer, StringTracer
from tensolve.trace.lifting.tracer import real_type
from tensolve.trace.syntax import source
from tensolve.trace.syntax.building import with_code
from tensolve.trace.syntax.statements import Rewritten, rewrite

_COMPARISONS = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
}
_PROTOCOL_ERRORS = frozenset(["StopIteration", "AttributeError"])
"""A `for` or `hasattr` catches these with no `try` in sight."""


class Rewriter(Control):
    def on_queue(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function is deque:
            return DequeTracer(self, *args, **kwargs)
        return getattr(Heap(self, *args[:1]), function.__name__)(*args[1:], **kwargs)

    def rewritten(
        self, copy: FunctionType, real: FunctionType, place: Source
    ) -> FunctionType | None:
        """The lifted copy of a function, with hooks; or None if it has no source."""
        code = real.__code__
        source.text_of(code, real.__globals__)  # This finds a module's loader.
        if (made := _rewritten(code, code.co_filename)) is None:
            return None
        hooks = Hooks(self, made, code.co_name, Attribute(place, "__globals__"))
        return with_code(copy, made.code, CellType(hooks))


@lru_cache(maxsize=1 << 9)
def _rewritten(code: CodeType, file: str) -> Rewritten | None:
    """Code objects from different files can be equal."""
    definition = source.definition(code)
    return None if definition is None else rewrite(code, definition)


class Hooks:
    """For one function. Its statements are known by their numbers among its sites."""

    def __init__(
        self, control: Control, rewritten: Rewritten, name: str, scope: Source
    ) -> None:
        self._control, self._session, self._t = control, control.session, control.t
        self._sites, self._name, self._scope = rewritten.sites, name, scope
        self._code = id(rewritten.code)

    # Variables.

    def nothing(self) -> Any:
        return NOTHING

    def assign(self, variable: Closure, value: Any) -> Any:
        (cell,) = variable.__closure__ or ()
        cell.cell_contents = value
        return value

    def bound(self, value: Any, name: str, is_free: bool = False) -> Any:
        if type(value) is not UnionTracer:
            return value
        with self._session:
            unbound = self._control.key_of(UNBOUND)
            reject(self._t, value._test_(unbound), raise_unbound, name, is_free)
            return value._only_([key for key in value._cases_ if key != unbound])

    # Branches.

    def branch(
        self, site: int | None, test: Any, then: Closure, otherwise: Closure
    ) -> Any:
        if site is None:
            return self._control.branch(test, then, otherwise, label="if")
        place = self._sites[site]
        return self._control.branch(test, then, otherwise, place, place.label)

    def negate(self, value: Any) -> Any:
        flag = self._control.truth(value)
        with self._session:
            return as_bool(self._session, negated(self._t, flag))

    def connect_tests(self, is_and: bool, first: Any, second: Closure) -> Any:
        flag = self._control.connect(is_and, self._control.truth(first), second)
        return as_bool(self._session, flag)

    def connect(self, is_and: bool, first: Any, second: Closure) -> Any:
        return self._control.either(is_and, first, second, lambda: first)

    def compare(self, op: str, left: Any, right: Any) -> Any:
        return compare(self._control, _COMPARISONS[op], left, right)

    def is_same(self, left: Any, right: Any) -> Any:
        if left is right:
            return True
        for union, other in ((left, right), (right, left)):
            if type(union) is UnionTracer and other is None:
                with self._session:
                    return as_bool(
                        self._session, union._test_(self._control.key_of(None))
                    )
            if type(union) is UnionTracer:
                return union._split_(lambda case: self.is_same(case, other))  # noqa: B023
        if real_type(left) is not real_type(right):
            return False
        if real_type(left) is bool:
            return left == right
        if self._may_be_same(left) or self._may_be_same(right):
            self._session.refuse(
                "it uses `is` on values that depend on the data",
                "use `==`, or keep a flag",
            )
        return False

    def _may_be_same(self, value: Any) -> bool:
        """Whether a loop or a branch may have given another object this stand-in."""
        if type(value) is ArrayTracer and not value._traced_.is_scalar:
            return value._traced_.identity is not None or (
                value._traced_.is_view and self._session.has_merged
            )
        if type(value) in (StringTracer, LetterTracer):
            return True
        is_container = isinstance(value, list | dict | tuple | InstanceTracer)
        return is_run_time(self._session, value) or (
            is_container and self._session.has_merged
        )

    def is_among(self, item: Any, items: Any) -> Any:
        session = self._session
        if type(items) is ArrayTracer and items._traced_.ndim:
            return as_bool(session, self._control.truth((items == item).any()))
        is_whole = (
            type(item) is not UnionTracer
            and is_number(kind := real_type(item))
            and kind(1) / 2 != kind(0.5)
        )
        if (
            type(items) in (range, RangeTracer)
            and is_whole
            and type(items.step) is int
            and items.step == 1
        ):
            return self.connect_tests(
                True, items.start <= item, lambda: item < items.stop
            )
        if is_key := tables.is_run_time_key(session, item):
            items = tables.members(session, items)
        if type(item) is LetterTracer and type(items) is str:
            return Folds(self._control, self._code, -1).contains(tuple(items), item)
        is_listed = isinstance(items, tuple | list | frozenset | set)
        if type(items) is GrowingListTracer:
            is_listed = is_whole
        elif is_listed:
            is_listed = is_key or any(is_run_time(session, x) for x in (item, *items))
        if not is_listed:
            return each_case(items, lambda case: item in case)
        listed = items if isinstance(items, list) else tuple(items)
        return Folds(self._control, self._code, -1).contains(listed, item)

    def fail(self, statement: Closure) -> None:
        if not self._t.depth or user_would_handle():
            statement()
        if caught := _PROTOCOL_ERRORS.intersection(statement.__code__.co_names):
            self._session.refuse(f"the data decide whether it raises {min(caught)}")
        with self._session:
            defer(self._session, statement, self._name, self._scope)

    def require(self, test: Any, statement: Closure) -> None:
        self._control.branch(test, lambda: None, lambda: self.fail(statement))

    # Output.

    def text(self, kind: str, /, *args: Any, **kwargs: Any) -> Any:
        return output.TextTracer(self._session, kind, args, kwargs)

    def output(
        self,
        caller: Closure,
        owner: Any,
        name: str | None,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """A statement that calls ``owner``, or its attribute of this name."""
        if name is not None and type(owner) is ModuleTracer:
            owner, name = getattr(owner, name), None
        if not output.is_output(owner, name):
            named = {key: output.as_text(value) for key, value in kwargs.items()}
            (owner if name is None else getattr(owner, name))(
                *map(output.as_text, args), **named
            )
            return
        with self._session:
            code = caller.__code__.replace(co_name=self._name)
            output.write(
                self._session, code, self._scope, Call(owner, args, kwargs), name
            )

    # Loops.

    def for_each(
        self,
        site: int,
        items: Any,
        step: Callable[[Any], None],
        goes_on: Closure | None,
    ) -> None:
        place = self._sites[site]
        self._control.each(
            items, step, goes_on, place, (self._code, site), place.label or "for"
        )

    def while_true(
        self,
        site: int,
        test: Closure,
        step: Closure,
        goes_on: Closure | None,
        *known: Closure,
    ) -> None:
        self._control.repeat_while(
            test, step, goes_on, known, self._sites[site], (self._code, site)
        )

    def walk(self, function: Any, /, *args: Any, **kwargs: Any) -> Walk:
        return Walk(function, args, kwargs)

    def generator(self, produce: Callable[..., None]) -> Generator:
        return Generator(produce)

    def fold(self, function: Any, site: int, /, *args: Any, **kwargs: Any) -> Any:
        return Folds(self._control, self._code, site).call(function, *args, **kwargs)

    # Lists.

    def new_list(self, items: list[Any] | Generator) -> Any:
        if type(items) is Generator:
            return Folds(self._control, self._code, -1).listed(items)
        return LocalListTracer.of(self._session, items)

    def extend(self, owner: Any, items: Any) -> None:
        if real_type(owner) not in (list, deque):
            self._session.refuse("it passes a generator to a method `extend`")
        folds = Folds(self._control, self._code, -1)
        folds.each(items, lambda item: owner.append(item))  # Its class may change.

    def row(self, items: Any) -> Any:
        """One of the lists that NumPy is about to make an array of."""
        return (
            self._session.call(np.array, (items,))
            if type(items) is GrowingListTracer
            else items
        )

    def indexed(self, value: Any) -> Any:
        if type(value) in (str, StringTracer):
            return Letters(self._session, value)
        if isinstance(value, tuple | list):
            return Indexed(self._session, value)
        return tables.Table(self._control, value) if tables.is_table(value) else value

    def search(self, owner: Any, name: str, /, *args: Any) -> Any:
        return tables.search(self._control, owner, name, args)
