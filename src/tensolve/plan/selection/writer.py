"""Making the nodes that stand for one call."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from tensolve.autodiff.values import Value, with_extent
from tensolve.autodiff.writer import Sizes, Writer
from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import (
    Call,
    Check,
    Concatenate,
    Constant,
    DType,
    Node,
    Result,
    Returned,
    Shape,
    Size,
    View,
)
from tensolve.graph.selection import BY_NUMPY, DISTINCT, RANKED, SEARCH
from tensolve.graph.transforms import ROOTS, TRANSFORM
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.selection import WITH_NUMBERS, called
from tensolve.symbolic import ONE, Condition, Expr, ExprLike, Symbol, total


class Declined(Exception):
    """NumPy's own routine is the one to call."""


class Usage(NamedTuple):
    """What the graph does with a call's first result."""

    readers: Sequence[Node]
    is_returned: bool
    shows_order: bool
    """Whether the order of its elements may reach the caller."""
    is_in_loop: bool


class _Settled:
    """After tracing, no more is learnt about sizes."""

    @staticmethod
    def resolve_all(shape: Shape) -> Shape:
        return shape


class Planning(Writer):
    """``has_routines`` says whether the device has those of ``graph.selection``."""

    def __init__(
        self, node: Node, assumptions: Assumptions, has_routines: bool
    ) -> None:
        super().__init__(cast(Sizes, _Settled), node.location)
        self.assumptions, self.has_routines = assumptions, has_routines

    def at_least(self, value: ExprLike, bound: ExprLike) -> bool:
        return self.assumptions.holds(Condition.at_least(value, bound))

    def pinned(self, size: Expr) -> int:
        """Its present value, for which alone the plan then holds."""
        symbols = (x for x in size.atoms if isinstance(x, Symbol))
        number = size.evaluate({x: self.assumptions.value(x) or 0 for x in symbols})
        require(self.assumptions.holds(Condition.equal(size, number)))
        return number

    def number(self, given: Any, dtype: DType) -> Value:
        if isinstance(given, Expr):
            given = Value(self, self.size(given))
        if isinstance(given, Value):
            return given.cast(dtype)
        require(isinstance(given, int | float))
        return Value(self, self.constant(given, dtype))


class Expansion(Planning):
    def __init__(
        self, call: Call, usage: Usage, assumptions: Assumptions, has_routines: bool
    ) -> None:
        super().__init__(call, assumptions, has_routines)
        self.call, self.usage, self.returned = call, usage, call.returns[0]
        self.name = called(call).partition(":")[2]
        self.has_numbers = call.function == WITH_NUMBERS
        self.parts: dict[View, tuple[Value, tuple[Expr, ...]]] = {}
        """For a reader of a part that is made alone: that, and where it begins."""

    def given(self) -> tuple[list[Any], dict[str, Any]]:
        """The call's arguments and keywords, with values for nodes."""
        arguments = self.call.arguments[self.has_numbers :]
        return list(map(self._value, arguments)), dict(self.call.keywords)

    def _value(self, given: Any) -> Any:
        if isinstance(given, tuple):
            return tuple(map(self._value, given))
        return Value(self, given) if isinstance(given, Node) else given

    def library(
        self,
        function: str,
        arguments: Sequence[Any],
        returns: Sequence[Returned],
        amends: bool = False,
        binds: tuple[Symbol, ...] = (),
        **keywords: Any,
    ) -> list[Value]:
        """One of NumPy's raises and warns in place of the original call."""
        is_numpys = function not in (RANKED, SEARCH, DISTINCT, ROOTS, TRANSFORM)
        if is_numpys and self.has_numbers:
            function, arguments = WITH_NUMBERS, (function, *arguments)
        form = _nodes(tuple(arguments)), tuple(keywords.items()), tuple(returns)
        call = self.append(Call, (), BOOL, function, *form, is_numpys, amends, binds)
        call.site = self.call.site if is_numpys else None
        return [
            Value(self, self.append(Result, x.shape, x.dtype, call, number))
            for number, x in enumerate(returns)
        ]

    def check(
        self, when: Value, function: str, *arguments: Any, amends: bool = False
    ) -> Check:
        form = function, _nodes(arguments), anywhere(when).node, self.call.may_raise
        check = self.append(Check, (), BOOL, *form, amends)
        check.site = self.call.site
        return check

    def unless(self, doubt: Value, result: Value, first: Expr | None = None) -> Value:
        """The result, or NumPy's if any of the flags is set."""
        call, node = self.call, result.node
        is_own = isinstance(node, Result) and node in self.nodes
        fresh = node if is_own else self.fresh(node)
        written = call.function, call.arguments, call.keywords, first
        check = self.check(doubt, BY_NUMPY, fresh, *written, amends=True)
        return Value(self, self.append(Result, fresh.shape, fresh.dtype, check, 0))


def require(holds: object) -> None:
    if not holds:
        raise Declined


def is_real(dtype: DType) -> bool:
    return dtype.kind in "iu" or dtype.char in "fd"


def common_dtype(*values: Value) -> DType:
    require(all(is_real(x.dtype) or x.dtype.kind == "b" for x in values))
    require(is_real(dtype := np.result_type(*(x.dtype for x in values))))
    return dtype


def anywhere(flags: Value) -> Value:
    return flags.reduce("logical_or", range(flags.ndim))


def element(x: Value, index: ExprLike, axis: int = 0) -> Value:
    part = x.slice(axis, index, ONE)
    kept = [a for a in range(x.ndim) if a != axis]
    return part.view(tuple(x.shape[a] for a in kept), kept)


def joined(parts: Iterable[Value], axis: int = 0) -> Value:
    """A scalar counts as a vector."""
    first, *others = (x if x.ndim else x.expand(0) for x in parts if 0 not in x.shape)
    if not others:
        return first
    length = total(x.shape[axis] for x in (first, *others))
    form = first.dtype, tuple(x.node for x in (first, *others)), axis
    shape = with_extent(first.shape, axis, length)
    return Value(first.w, first.w.add(Concatenate, shape, *form))


def as_size(given: Value) -> Expr:
    """An int that the program passed."""
    node = given.node
    require(not node.shape and node.dtype.kind in "iu")
    require(isinstance(node, Constant | Size))
    return (
        node.value
        if isinstance(node, Size)
        else ONE * int(Value(given.w, node).constant)
    )


def _nodes(given: Any) -> Any:
    if isinstance(given, tuple):
        return tuple(map(_nodes, given))
    return given.node if isinstance(given, Value) else given
