"""Tracing a derivative: the function runs as ever, and its nodes are differentiated."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensolve.autodiff.foreign import CALL, Differentiable
from tensolve.autodiff.jacobians import jacobian
from tensolve.autodiff.writer import NoDerivative, Writer
from tensolve.graph.dtypes import kind_of
from tensolve.graph.guards import Attribute, Source
from tensolve.graph.nodes import Map, Node, Returned
from tensolve.trace.aborts import (
    MOVE_IT_OUT,
    MOVE_THE_CALL,
    PlainRaises,
    Unfit,
    Unsupported,
)
from tensolve.trace.arithmetic import pin
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.lifting.containers import RecordTracer, make_record
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.tracer import Composite, real_type
from tensolve.trace.recorder import FLOAT64
from tensolve.trace.rules.operands import as_array, node_as, weak_kind
from tensolve.trace.strides import c_order

_NO_PYTHON = (
    "wrap that function in `tensolve.differentiable`, outside this one, or compute "
    "it beforehand and pass the result in"
)


class Request(NamedTuple):
    """``kind`` is "grad", "value_and_grad" or "jacobian"."""

    kind: str
    argnums: int | tuple[int, ...]
    has_aux: bool

    @staticmethod
    def of(kind: str, argnums: Any = 0, has_aux: Any = False) -> Request:
        is_many = isinstance(argnums, tuple | list | range)
        numbers = tuple(argnums) if is_many else (argnums,)
        if not numbers or any(type(x) is not int for x in numbers):
            raise TypeError(
                f"argnums must be an int or a tuple of ints, not {argnums!r}"
            )
        return Request(kind, numbers if is_many else argnums, bool(has_aux))

    def positions(self, args: Sequence[Any]) -> list[int]:
        """Those of the arguments to differentiate by, which are checked."""
        numbers = self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(
                f"{self.kind} has argnums={self.argnums}, but the call has "
                f"{len(args)} positional arguments"
            )
        for number in numbers:
            self._require_floats(args[number], f"argument {number}")
        return [number % len(args) for number in numbers]

    def split(self, returned: Any) -> tuple[Any, Any]:
        """The value, which is checked, and what comes with it."""
        if self.has_aux and not (_is_sequence(returned) and len(returned) == 2):
            raise TypeError("with has_aux=True, the function must return a pair")
        value, aux = returned if self.has_aux else (returned, None)
        self._require_floats(value, "the result")
        if self.kind != "jacobian" and not _is_scalar(value):
            raise TypeError(
                f"{self.kind} needs a function that returns a scalar: sum the result, "
                "or use has_aux=True or jacobian"
            )
        return value, aux

    def _require_floats(self, tree: Any, name: str) -> None:
        for leaf in _leaves(tree):
            if isinstance(leaf, Composite) or real_type(leaf) is float:
                continue
            dtype = getattr(leaf, "dtype", None)
            if not isinstance(dtype, np.dtype) or kind_of(dtype) != "f":
                found = real_type(leaf).__name__ if dtype is None else dtype
                raise TypeError(
                    f"{self.kind} needs real floats, as arrays or numbers in tuples, "
                    f"lists and dicts, but {name} has the type {found}"
                )


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) and not isinstance(value, Composite)


def _is_scalar(value: Any) -> bool:
    if isinstance(value, Composite):
        return True
    is_tree = value is None or isinstance(value, tuple | list | dict)
    return not is_tree and not getattr(value, "ndim", 0)


def _leaves(tree: Any) -> Iterator[Any]:
    if _is_sequence(tree) or isinstance(tree, dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(item)
    elif tree is not None:
        yield tree


def _rebuilt(session: Context, tree: Any, leaves: Iterator[Any]) -> Any:
    """The same containers around other leaves."""
    if isinstance(tree, dict):
        return {key: _rebuilt(session, x, leaves) for key, x in tree.items()}
    if not _is_sequence(tree):
        return None if tree is None else next(leaves)
    items = [_rebuilt(session, x, leaves) for x in tree]
    if isinstance(tree, RecordTracer):
        return make_record(session, real_type(tree), items)
    return tuple(items) if isinstance(tree, tuple) else items


class _Variable:
    """A copy of one array or number, so that all its uses are this argument's."""

    def __init__(self, session: Context, leaf: Any) -> None:
        t, self._given = session.t, session.unwrap(leaf)
        is_array = isinstance(self._given, Array)
        source = self._given.node if is_array else node_as(t, self._given, FLOAT64)
        self.node = t.append(Map, t.shape(source), source.dtype, "copy", (source,))
        self._copy: Any = GraphNumber(self.node, float)
        if is_array:
            self._copy = Array.of(t, self.node, self._given.kept_order())
            self._copy.is_scalar = self._given.is_scalar
            self._copy.writable = self._given.writable
        self.tracer = session.wrap(self._copy)

    def write_back(self) -> None:
        if isinstance(self._copy, Array) and self._copy.storage.node is not self.node:
            self._given.write(self._copy.node)


def differentiate(
    session: Context, request: Request, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    t, given = session.t, list(args)
    positions = _checked(session, request.positions, args)
    variables: dict[int, list[_Variable]] = {}
    leaves = {at: [_settled(session, x) for x in _leaves(args[at])] for at in positions}
    with session:
        start = len(t.nodes)
        for at, own in leaves.items():
            variables[at] = [_Variable(session, leaf) for leaf in own]
            given[at] = _rebuilt(session, args[at], (x.tracer for x in variables[at]))
    t.derivatives += 1
    try:
        returned = function(*given, **kwargs)
    finally:
        t.derivatives -= 1
        why = session.abort_reason
        if isinstance(why, Unsupported) and why.advice in (MOVE_IT_OUT, MOVE_THE_CALL):
            why.advice = _NO_PYTHON
    value, aux = _checked(session, request.split, returned)
    settled = [_settled(session, leaf) for leaf in _leaves(value)]
    with session:
        results = [as_array(t, session.unwrap(leaf)).node for leaf in settled]
        if request.kind != "jacobian" and results[0].shape:
            raise PlainRaises
        for at, own in variables.items():
            if [*map(id, _leaves(given[at]))] != [id(x.tracer) for x in own]:
                raise Unfit(f"it changes the items of argument {at}", "change a copy")
        wanted = [x.node for at in positions for x in variables[at]]
        for variable in (x for own in variables.values() for x in own):
            variable.write_back()
        blocks = _blocks(session, start, wanted, results)
        is_many = isinstance(request.argnums, tuple)
        model = tuple(args[at] for at in positions) if is_many else args[positions[0]]
        trees = (_rebuilt(session, model, iter(row)) for row in blocks)
        derivative = _rebuilt(session, value, trees)
    if request.kind == "value_and_grad":
        return ((value, aux) if request.has_aux else value), derivative
    return (derivative, aux) if request.has_aux else derivative


def _checked(session: Context, check: Callable[[Any], Any], value: Any) -> Any:
    """The plain call makes the same check, and raises its error."""
    try:
        return check(value)
    except TypeError:
        session.abort(PlainRaises())


def _settled(session: Context, leaf: Any) -> Any:
    """A number whose type only run time knows, or a list that a loop has made."""
    return session.call(np.float64, (leaf,)) if isinstance(leaf, Composite) else leaf


def _blocks(
    session: Context, start: int, arguments: Sequence[Node], results: list[Node]
) -> list[list[Any]]:
    t = session.t
    w, forward = Writer(t.sizes, t.location), t.nodes[start:]
    try:
        blocks = jacobian(w, forward, arguments, results)
    except NoDerivative as error:
        cause = f"there is no derivative for {error.subject}"
        raise Unfit(cause, error.advice, error.location) from None
    t.nodes[start:] = forward + w.nodes
    return [[session.wrap(Array.result(t, x)) for x in row] for row in blocks]


def lift_differentiable(
    session: Context, function: Differentiable, source: Source
) -> Callable[..., Any]:
    like = session.lifter.lift(function.like, Attribute(source, "like"))
    return partial(_call_foreign, session, function.number, like)


def _call_foreign(
    session: Context, number: int, like: Any, /, *args: Any, **kwargs: Any
) -> Any:
    t = session.t
    if kwargs or not args:
        session.refuse("a `differentiable` function gets keywords", "pass by position")
    args = tuple(_settled(session, x) for x in args)
    returned = args[0] if like is None else like(*args)

    def argument(value: Any) -> Any:
        if isinstance(value, Array | GraphNumber) or weak_kind(value) is float:
            return as_array(t, value).node
        return value if weak_kind(value) is int else pin(t, value)

    with session:
        model = as_array(t, session.unwrap(returned))
        given = number, model.shape, *(argument(session.unwrap(x)) for x in args)
        returns = [Returned(model.shape, model.dtype, c_order(model.ndim))]
        (result,) = t.library(CALL, given, returns, may_raise=True)
        return session.wrap(Array.result(t, result))
