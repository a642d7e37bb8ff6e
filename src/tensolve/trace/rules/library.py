"""Calls that NumPy makes between kernels.

A rule gives the shapes of the results. Their dtypes, memory order and types are those
that the function itself gives for specimens: tiny arrays like the real ones.
"""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tensolve.graph.nodes import Returned, Shape
from tensolve.symbolic import Expr
from tensolve.trace.arithmetic import pin
from tensolve.trace.arrays import Array, Datum
from tensolve.trace.blanks import arrays_in, silenced
from tensolve.trace.host import Host
from tensolve.trace.recorder import Recorder, qualified_name
from tensolve.trace.rules.operands import node_as, weak_kind
from tensolve.trace.rules.specimens import form_of, order_of, specimen

_SPECIMEN_EXTENT = 4
_MOST_LONG_AXES = 6


def call(
    t: Recorder,
    function: Callable[..., Any],
    shapes: Sequence[Shape],
    /,
    *args: Any,
    may_raise: bool = True,
    **kwargs: Any,
) -> list[Array]:
    leaves = list(_leaves((*args, *kwargs.values())))
    arrays = [x for x in leaves if isinstance(x, Array)]
    samples = samples_of(t, function, args, kwargs)
    returns = [
        Returned(t.sizes.resolve_all(shape), sample.dtype, order_of(sample))
        for shape, sample in zip(shapes, samples, strict=True)
    ]
    # Numbers travel as arrays of no axes, so real ones could not be told from them.
    sends_numbers = all(x.ndim for x in arrays)

    def argument(value: Any) -> Any:
        if isinstance(value, Host | Datum) and sends_numbers:
            return node_as(t, value, np.dtype(weak_kind(value)))
        if isinstance(value, Host | Datum):
            return pin(t, value)
        return value.node if isinstance(value, Array) else value

    name = qualified_name(function)
    if sends_numbers and any(isinstance(x, Host | Datum) for x in leaves):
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


def samples_of(
    t: Recorder, function: Any, args: Any, kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """What the function returns for specimens."""
    rank = max((x.ndim for x in arrays_in((*args, *kwargs.values()))), default=0)
    # With many axes, a specimen must not be larger than the least real array.
    extent = _SPECIMEN_EXTENT if rank <= _MOST_LONG_AXES else 2

    def stand_in(value: Any) -> Any:
        if isinstance(value, Array):
            shape = [int(n == 1) if n in (0, 1) else extent for n in value.shape]
            return specimen(form_of(value), shape, value.dtype)
        if isinstance(value, Expr):
            is_unknown = t.sizes.depends_on_data(value)
            return extent if is_unknown else t.sizes.value(value)
        if isinstance(value, Datum):
            return value.kind(1)
        return value.value if isinstance(value, Host) else value

    named = {key: _mapped(stand_in, value) for key, value in kwargs.items()}
    with silenced():
        returned = function(*_mapped(stand_in, args), **named)
    return returned if isinstance(returned, tuple) else (returned,)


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
