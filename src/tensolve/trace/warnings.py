"""Which of NumPy's operations each node belongs to, as far as warnings go.

A node warns only if it is made inside an ``operation``, as those of a ufunc or a cast
are. The outermost operation gives the name.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tensolve.graph.float_errors import SCALAR, is_safe_with, possible_errors
from tensolve.graph.nodes import (
    Constant,
    Contract,
    Location,
    Map,
    Node,
    Reduce,
    Scan,
    Update,
)
from tensolve.graph.warnings import ERRORS, Operation, noting_errors
from tensolve.trace.aborts import Unsupported


class Warnings:
    def __init__(
        self, location: Callable[[], Location], is_sure_to_run: Callable[[], bool]
    ) -> None:
        self._is_sure_to_run = is_sure_to_run
        self.operations: list[Operation] = []
        self.modules: dict[str, str] = {}
        """The module of each file whose functions the trace has entered."""
        self._location, self._numbers = location, itertools.count()
        self.modes: Mapping[str, str] = {}
        self._current: Operation | None = None

    def new_site(self) -> int:
        return next(self._numbers)

    def site_of(self, node: Node) -> int:
        """A node gets its site when first heard, which may be after it is made."""
        if node.site is None:
            node.site = self.new_site()
        return node.site

    def merge_sites(self, merged: Mapping[int | None, int | None]) -> None:
        """Nodes have turned out equal, and each of these sites stands for another."""
        for sites in (operation.sites for operation in self.operations):
            sites |= {new for old in sites if (new := merged.get(old)) is not None}

    @contextmanager
    def errstate(self, all: str | None = None, **modes: str | None) -> Iterator[None]:
        outside = self.modes
        given = {error: mode for error in ERRORS if (mode := modes.get(error) or all)}
        self.modes = {**outside, **given}
        try:
            yield
        finally:
            self.modes = outside

    def silence(self) -> AbstractContextManager[None]:
        """For steps that NumPy does not take, or that cannot fail."""
        return self.errstate(all="ignore")

    def call_under(
        self, modes: Mapping[str, Any], function: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        with self.errstate(**modes):
            return function(*args, **kwargs)

    @contextmanager
    def operation(
        self,
        name: str,
        text: str | None = None,
        *,
        relays: bool = False,
        is_first: bool = False,
    ) -> Iterator[Operation]:
        """``name`` ends NumPy's message, as in "overflow encountered in reduce".

        One with a ``text``, or that ``is_first``, is no part of the operation around
        it: NumPy is done with it before it starts on that.
        """
        outer = self._current
        if outer is not None and text is None and not is_first:
            yield outer
            return
        where = self._location()
        position = self.new_site() if outer is None else outer.position
        place = position, where, self.modules.get(where.file)
        self._current = made = Operation(name, *place, self.modes, text, relays)
        try:
            yield made
        finally:
            self._current = outer
            if made.sites or made.certain:
                self.operations.append(made)

    def always(self, text: str) -> None:
        """A warning that every call gives."""
        with self.operation("", text) as operation:
            self._note_certain(operation, {"invalid"})

    @contextmanager
    def folding(self, name: str) -> Iterator[None]:
        """NumPy works on constants inside this, and every call repeats its warnings."""
        with noting_errors() as met:
            yield
        if met := {error for error in met if self.modes.get(error) != "ignore"}:
            with self.operation(name) as operation:
                self._note_certain(operation, met)

    def _note_certain(self, operation: Operation, errors: Set[str]) -> None:
        if not self._is_sure_to_run():
            raise Unsupported(
                "NumPy would warn of this line whenever it runs", "heed the warning"
            )
        operation.certain.update(errors)

    def listener(self, node: Node) -> Operation | None:
        """The operation that would report the node's errors, if it can have any."""
        operation = self._current
        if operation is None:
            return None
        modes = {} if operation.text else self.modes
        errors = _possible_errors(node, operation.name)
        return operation if any(modes.get(x) != "ignore" for x in errors) else None


def is_small(value: Any) -> bool:
    """Whether it is a Python number that no cast warns of, as most constants are."""
    return type(value) in (int, float) and abs(value) < 65504


def _possible_errors(node: Node, name: str) -> Set[str]:
    match node:
        case Map(op=op, operands=operands):
            for position, x in enumerate(operands):
                if isinstance(x, Constant) and is_safe_with(op, position, x.value):
                    return set()
            form = [x.dtype for x in operands], node.dtype
            return possible_errors(name if name == SCALAR + op else op, *form)
        case Reduce() | Scan():
            return possible_errors(node.op, [node.operand.dtype] * 2, node.dtype)
        case Contract():
            return possible_errors("multiply", [node.dtype] * 2, node.dtype)
        case Update(combine=str(op)):
            wide = node.value.dtype
            narrowing = possible_errors("cast", [wide], node.dtype)
            return possible_errors(op, [wide] * 2, wide) | narrowing
    return set()
