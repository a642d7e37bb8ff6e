"""Python's arithmetic on numbers that change from call to call.

An int is an ``Expr`` for as long as polynomials can say what it is. Everything else
is left to Python itself, in the guards, so it keeps Python's results and errors.
"""

import math
import operator
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from tensolve.graph.guards import (
    Computed,
    Equals,
    Fixed,
    HasType,
    Integer,
    Is,
    Item,
    Packed,
    Source,
)
from tensolve.graph.warnings import ABOUT_USAGE, ignore, noting_errors, overhearing
from tensolve.symbolic import Expr
from tensolve.trace.aborts import (
    PlainRaises,
    Unsupported,
    warned_about,
)
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.eager import Call, EagerValue
from tensolve.trace.recorder import Recorder
from tensolve.trace.sizes import MAX_INTEGER, Sizes

_MAX_TERMS = 32
_ERRORS = (ArithmeticError, LookupError, TypeError, ValueError)

_INVERTIBLE = "sin cos tan sinh cosh tanh"
_SAME_NAME = f"sqrt cbrt exp exp2 expm1 log log2 log10 log1p {_INVERTIBLE}"
REAL_FUNCTIONS: dict[Any, str] = {
    **{getattr(math, name): name for name in _SAME_NAME.split()},
    **{getattr(math, f"a{name}"): f"arc{name}" for name in _INVERTIBLE.split()},
}
"""The ufunc that each computes."""

_POLYNOMIAL: dict[Callable[..., Any], Callable[..., Any]] = {
    operator.add: lambda s, a, b: a + b,
    operator.sub: lambda s, a, b: a - b,
    operator.mul: lambda s, a, b: a * b,
    operator.neg: lambda s, a: -a,
    operator.pos: lambda s, a: a,
    operator.invert: lambda s, a: -a - 1,
    operator.abs: lambda s, a: a if s.at_least(a, 0) else -a,
    operator.floordiv: Sizes.floor_divide,
    operator.mod: lambda s, a, b: a - b * s.floor_divide(a, b),
    operator.eq: Sizes.equal,
    operator.ne: lambda s, a, b: not s.equal(a, b),
    operator.ge: Sizes.at_least,
    operator.le: lambda s, a, b: s.at_least(b, a),
    operator.lt: lambda s, a, b: not s.at_least(a, b),
    operator.gt: lambda s, a, b: not s.at_least(b, a),
    bool: lambda s, a: not s.equal(a, 0),
    int: lambda s, a: a,
}


class WideInteger:
    """A ufunc on Python's ints, not yet computed since 64 bits may be too few.

    It lies from ``low`` to ``high``. Only the operators on ints are given one.
    """

    def __init__(self, op: str, operands: tuple[Any, ...], low: int, high: int) -> None:
        self.op, self.operands, self.low, self.high = op, operands, low, high
        self.depth: int = 1 + max(getattr(x, "depth", 0) for x in operands)
        self.has_top_bit: bool = any(map(_has_top_bit, operands))
        """Whether it is made from something that only a uint64 can hold."""


def _has_top_bit(number: Any) -> bool:
    if isinstance(number, GraphNumber):
        return bool(number.node.dtype == np.uint64)
    if isinstance(number, WideInteger):
        return number.has_top_bit
    return isinstance(number, int) and number >= 2**63


def arithmetic(t: Recorder, function: Callable[..., Any], *operands: Any) -> Any:
    """Apply an operator, or another pure function, to Python numbers."""
    if all(_is_small_integer(operand) for operand in operands):
        exprs = [t.sizes.resolve(+x if isinstance(x, bool) else x) for x in operands]
        if function is operator.pow and exprs[1:] in ([2], [3]):
            square = arithmetic(t, operator.mul, exprs[0], exprs[0])
            last = 1 if exprs[1] == 2 else exprs[0]
            return arithmetic(t, operator.mul, square, last)
        if function in _POLYNOMIAL:
            result = _POLYNOMIAL[function](t.sizes, *exprs)
            if isinstance(result, bool) or _is_tame(t.sizes, result):
                return result
    key = function, *(map(_key, operands))
    if key not in t.memo:
        t.memo[key] = compute(t, Call(function, operands, {}))
    return t.memo[key]


def _key(value: Any) -> Hashable:
    """Text tells 1 from 1.0, and 0.0 from -0.0."""
    if isinstance(value, tuple | list):
        return type(value), *map(_key, value)
    return (
        value
        if isinstance(value, Expr | EagerValue | Array | GraphNumber)
        else repr(value)
    )


def _is_small_integer(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < MAX_INTEGER
    return isinstance(value, Expr)


def _is_tame(sizes: Sizes, value: Expr) -> bool:
    return (
        len(value.terms) <= _MAX_TERMS
        and all(abs(c) < MAX_INTEGER and len(m) <= _MAX_TERMS for m, c in value.terms)
        and (sizes.depends_on_data(value) or abs(sizes.value(value)) < MAX_INTEGER)
    )


def compute(t: Recorder, call: Call) -> Any:
    """Have each call make this one, whose operands hold no array data."""
    eager = eager_call(t, call)
    return eager.value if isinstance(eager.source, Fixed) else lift_number(t, eager)


def eager_call(t: Recorder, call: Call, errors: list[str] | None = None) -> EagerValue:
    """With ``errors``, the graph gives the warnings, and these only receive them."""
    args = [to_eager(t, arg) for arg in call.args]
    kwargs = {name: to_eager(t, value) for name, value in call.kwargs.items()}
    named = {name: eager.value for name, eager in kwargs.items()}
    run = partial(call.function, *(eager.value for eager in args), **named)
    heard: list[str] = []
    try:
        if errors is None and all(type(x) in (int, float) for x in run.args):
            value = run()  # Python's own arithmetic never warns.
        else:
            with noting_errors() as met, overhearing(heard.append, *ABOUT_USAGE):
                value = run()
    except _ERRORS as error:
        # The trace goes on if this stands in an arm that the data may never take.
        doomed = Call(partial(_raises, call.function), tuple(args), kwargs)
        t.guards.append(Is(doomed.source(lambda eager: eager.source), True))
        raise PlainRaises from error
    except ABOUT_USAGE as warning:
        raise warned_about(warning) from None
    if errors is None:
        for text in heard:
            t.warnings.always(text)
    else:
        errors += (*met, *heard)
    if all(isinstance(eager.source, Fixed) for eager in (*args, *kwargs.values())):
        return EagerValue(Fixed(value), value)
    function = call.function
    if heard or errors is not None:
        function = partial(_unheard if heard else _silently, function)
    real = Call(function, tuple(args), kwargs)
    return EagerValue(real.source(lambda eager: eager.source), value)


@np.errstate(all="ignore")
def _silently(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _raises(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> bool:
    try:
        _unheard(function, *args, **kwargs)
    except _ERRORS:
        return True
    return False


def _unheard(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with overhearing(ignore):
        return _silently(function, *args, **kwargs)


def lift_number(t: Recorder, eager: EagerValue) -> Any:
    """Guard the kind of a Python number, or of a tuple of them."""
    source, value = eager.source, eager.value
    if isinstance(value, bool | np.bool):
        t.guards.append(Is(source, value))
        return value
    if isinstance(value, int):
        if abs(value) < MAX_INTEGER:
            return t.integer(source, value)
        t.note_pin(value)
        t.guards.append(Equals(source, value))
        return value
    if isinstance(value, tuple):
        parts = (EagerValue(Item(source, i), part) for i, part in enumerate(value))
        return tuple(lift_number(t, part) for part in parts)
    t.guards.append(HasType(source, type(value)))
    return eager


def is_eager(t: Recorder, value: Any) -> bool:
    if isinstance(value, Array):
        return value.is_scalar and value.eager is not None
    if isinstance(value, tuple | list):
        return all(is_eager(t, item) for item in value)
    if isinstance(value, Expr):
        return not t.sizes.depends_on_data(value)
    return not isinstance(value, GraphNumber | WideInteger | slice)


def to_eager(t: Recorder, value: Any) -> EagerValue:
    if isinstance(value, EagerValue):
        return value
    if isinstance(value, Expr):
        value = t.sizes.resolve(value)
        present = t.sizes.value(value)
        return EagerValue(integer_source(t, value), present)
    if isinstance(value, tuple | list):
        kind: Any = tuple if isinstance(value, tuple) else list
        items = [to_eager(t, item) for item in value]
        whole = kind(item.value for item in items)
        if all(isinstance(item.source, Fixed) for item in items):
            return EagerValue(Fixed(whole), whole)
        return EagerValue(Packed(kind, tuple(item.source for item in items)), whole)
    if isinstance(value, Array) and value.is_scalar and value.eager is not None:
        return value.eager
    if isinstance(value, Array | GraphNumber):
        raise Unsupported(
            "Python needs the value of an array, as for a dict's key or for text, "
            "and only run time knows it",
            "keep tables in arrays, and make text in a `print` or after the call",
        )
    return EagerValue(Fixed(value), value)


def integer_source(t: Recorder, value: Expr) -> Source:
    if value.constant is not None:
        return Fixed(value.constant)
    t.sizes.require_fit(value)
    return Integer(value)


def pin(t: Recorder, value: Any) -> Any:
    """Specialise the trace to the present value of a number."""
    if isinstance(value, Expr):
        return t.sizes.pin(value)
    eager = to_eager(t, value)
    if not isinstance(eager.source, Fixed) and (pin, eager) not in t.memo:
        # Text tells 0.0 from -0.0, and finds one NaN equal to another.
        t.note_pin(_spell(eager.value))
        t.guards.append(Equals(Computed(_spell, (eager.source,)), _spell(eager.value)))
        t.memo[pin, eager] = True
    return eager.value


def _spell(number: Any) -> str:
    return repr(number.item() if isinstance(number, np.generic) else number)


def as_integer(t: Recorder, value: Any) -> Expr:
    """What ``operator.index`` would give, as an expression."""
    if type(value) is int or isinstance(value, Expr):
        return t.sizes.resolve(value)
    if isinstance(value, bool) or not isinstance(value, Array | GraphNumber):
        raise TypeError("an integer is required")
    if isinstance(value, Array) and value.dtype.kind not in "iu":
        raise TypeError(f"an integer is required, and not a {value.dtype}")
    return t.sizes.resolve(arithmetic(t, operator.index, value))
