"""Calls that NumPy makes between kernels.

A rule gives the shapes of the results. Their dtypes, memory order and types are those
that the function itself gives for examples: tiny arrays like the real ones.
"""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tensolve.graph.nodes import Order, Returned, Shape
from tensolve.symbolic import Expr
from tensolve.trace.arithmetic import pin
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.eager import EagerValue
from tensolve.trace.recorder import Recorder, qualified_name
from tensolve.trace.rules.operands import node_as, weak_kind
from tensolve.trace.validation import arrays_in, silenced

_EXAMPLE_EXTENT = 4
_MOST_LONG_AXES = 6


def call(
    t: Recorder,
    function: Callable[..., Any],
    shapes: Sequence[Shape],
    /,
    *args: Any,
    may_raise: bool = True,
    sampled: Callable[..., Any] | None = None,
    name: str | None = None,
    **kwargs: Any,
) -> list[Array]:
    """``sampled`` takes the examples in its place. ``name`` says where to find it."""
    leaves = list(_leaves((*args, *kwargs.values())))
    arrays = [x for x in leaves if isinstance(x, Array)]
    samples = _sample_results(t, sampled or function, args, kwargs)
    if not all(isinstance(sample, np.ndarray | np.generic) for sample in samples):
        raise TypeError("it returns something other than arrays")
    returns = [
        Returned(t.sizes.resolve_all(shape), sample.dtype, _order_of(sample))
        for shape, sample in zip(shapes, samples, strict=True)
    ]
    # Numbers travel as arrays of no axes, so real ones could not be told from them.
    sends_numbers = all(x.ndim for x in arrays)

    def argument(value: Any) -> Any:
        if isinstance(value, EagerValue | GraphNumber) and sends_numbers:
            return node_as(t, value, np.dtype(weak_kind(value)))
        if isinstance(value, EagerValue | GraphNumber):
            return pin(t, value)
        return value.node if isinstance(value, Array) else value

    name = name or qualified_name(function)
    if sends_numbers and any(isinstance(x, EagerValue | GraphNumber) for x in leaves):
        name, args = qualified_name(with_numbers), (name, *args)
    named = {key: _mapped(argument, value) for key, value in kwargs.items()}
    nodes = t.library(
        name, _mapped(argument, args), returns, may_raise=may_raise, **named
    )
    return [
        (Array.result if isinstance(sample, np.generic) else Array.of)(t, node, r.order)
        for node, sample, r in zip(nodes, samples, returns, strict=True)
    ]


def with_numbers(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function with Python numbers, whose dtype adapts, as it was written."""

    def number(value: Any) -> Any:
        return (
            value.item() if isinstance(value, np.ndarray) and not value.ndim else value
        )

    named = {key: _mapped(number, value) for key, value in kwargs.items()}
    return pkgutil.resolve_name(name)(*_mapped(number, args), **named)


def _sample_results(
    t: Recorder, function: Any, args: Any, kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """What the function returns for examples."""
    rank = max((x.ndim for x in arrays_in((*args, *kwargs.values()))), default=0)
    # With many axes, an example must not be larger than the least real array.
    extent = _EXAMPLE_EXTENT if rank <= _MOST_LONG_AXES else 2

    def stand_in(value: Any) -> Any:
        if isinstance(value, Array):
            shape = [int(n == 1) if n in (0, 1) else extent for n in value.shape]
            return _example(value, shape)
        if isinstance(value, Expr):
            is_unknown = t.sizes.depends_on_data(value)
            return extent if is_unknown else t.sizes.value(value)
        if isinstance(value, GraphNumber):
            return value.kind(1)
        return value.value if isinstance(value, EagerValue) else value

    named = {key: _mapped(stand_in, value) for key, value in kwargs.items()}
    with silenced():
        returned = function(*_mapped(stand_in, args), **named)
    return returned if isinstance(returned, tuple) else (returned,)


def _example(x: Array, shape: list[int]) -> Any:
    """A real array of this shape, with the order and the broadcast axes of ``x``."""
    order, steps = x.kept_order(), x.strides
    stored = [
        1 if steps[axis] == 0 and 0 not in shape else shape[axis] for axis in order
    ]
    # Zeros are valid indices, and a lone one is a valid period.
    dense = (np.zeros if shape else np.ones)(stored, x.dtype)
    array = dense.transpose([order.index(axis) for axis in range(x.ndim)])
    return array if list(array.shape) == shape else np.broadcast_to(array, shape)


def _order_of(sample: Any) -> Order:
    return tuple(sorted(range(sample.ndim), key=lambda axis: -sample.strides[axis]))


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(_mapped(function, item) for item in value)
    return function(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
