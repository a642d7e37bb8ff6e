"""NumPy's own judgement of a traced call, which it makes again on dummy arrays."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensolve.graph.warnings import ABOUT_USAGE, ignore, overhearing
from tensolve.symbolic import Atom, Expr, Symbol
from tensolve.trace.aborts import PlainRaises, warned_about
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.eager import Call, EagerValue, Method
from tensolve.trace.recorder import Recorder

_SMALL = 3
"""The least extent that all of NumPy takes: ``cross`` needs three elements."""
_MOST_SMALL_AXES = 8


def numpy_raises(t: Recorder, call: Call) -> bool:
    """Whether NumPy rejects the call at its present sizes, whatever the data."""
    # Zeros are valid indices, and ones are valid weights and divisors.
    return all(_failure(call, _Dummies(t, fill)) for fill in (0, 1))


def require_accepted(t: Recorder, call: Call) -> None:
    """End the trace if NumPy would reject or deprecate what a rule has taken.

    A miniature of the call costs the same at any size. Its sizes may not fit each
    other, so only an error that they cannot explain counts, and the real sizes must
    confirm it.
    """
    if not _is_numpys(call.function):
        return
    key = require_accepted, call.function, _form(call.args), _form(call.kwargs)
    if key in t.memo:
        return
    t.memo[key] = None
    miniatures = _miniatures(t, call)
    failure = _failure(call, miniatures, *ABOUT_USAGE)
    if failure is None:
        return
    if isinstance(failure, ABOUT_USAGE):
        raise warned_about(failure)
    given = miniatures.of((*call.args, *call.kwargs.values()))
    if not _may_be_about_sizes(failure, given) and numpy_raises(t, call):
        raise PlainRaises


def sample_results(t: Recorder, call: Call) -> Iterator[Any]:
    """What NumPy returns for some dummy arrays that it accepts, the cheapest first."""
    for dummies in (_miniatures(t, call), _Dummies(t, 0), _Dummies(t, 1)):
        with suppress(Exception):
            yield _run(call, dummies)


def arrays_in(values: Any) -> Iterator[Array]:
    for value in values:
        if isinstance(value, Array):
            yield value
        elif isinstance(value, tuple | list):
            yield from arrays_in(value)


@contextmanager
def silenced(*raised: type[Warning]) -> Iterator[None]:
    """These kinds of warning are raised, and the rest ignored."""
    with overhearing(ignore, *raised), np.errstate(all="ignore"):
        yield


def _may_be_about_sizes(error: Exception, given: tuple[Any, ...]) -> bool:
    if isinstance(error, TypeError | AttributeError | OverflowError):
        return False
    words = (repr(x) for x in given if isinstance(x, str | bytes))
    return not any(map(_is_huge, given)) and not any(x in str(error) for x in words)


def _is_huge(value: Any) -> bool:
    """Such a Python int is no size, and NumPy may take it for an object."""
    return type(value) is int and value.bit_length() > 60


def _is_numpys(function: Any) -> bool:
    """Operators have no options, and Python's own functions are left to Python."""
    if isinstance(getattr(function, "__self__", function), Method | np.ufunc):
        return True
    return (getattr(function, "__module__", None) or "").startswith("numpy")


def _form(value: Any) -> Any:
    """Calls of one form get the same judgement."""
    kind = type(value)
    if kind is Array:
        return value.dtype, value.ndim, value.is_scalar
    if kind is dict:
        return _form(tuple(value.items()))
    if kind in (tuple, list):
        return kind, *map(_form, value)
    if kind is EagerValue:
        return type(value.value)
    if kind is GraphNumber:
        return _form(value.kind())
    is_word = isinstance(value, str | bytes | bool | type | np.dtype)
    return (kind, value) if is_word or _is_huge(value) else kind


def _miniatures(t: Recorder, call: Call) -> "_Dummies":
    axes = sum(x.ndim for x in arrays_in((*call.args, *call.kwargs.values())))
    return _Miniatures(t, _SMALL if axes <= _MOST_SMALL_AXES else 1)


def _run(call: Call, dummies: "_Dummies", *raised: type[Warning]) -> Any:
    with silenced(*raised):
        named = {key: dummies.of(value) for key, value in call.kwargs.items()}
        return call.function(*dummies.of(call.args), **named)


def _failure(
    call: Call, dummies: "_Dummies", *raised: type[Warning]
) -> Exception | None:
    try:
        _run(call, dummies, *raised)
    except Exception as error:
        return error.with_traceback(None)
    return None


class _Dummies:
    """Real values for a call's arguments; most arrays are full of one number."""

    def __init__(self, t: Recorder, fill: int) -> None:
        self._t, self._fill = t, fill

    def of(self, value: Any) -> Any:
        if isinstance(value, Array):
            return self._array(value)
        if isinstance(value, tuple | list):
            return type(value)(map(self.of, value))
        if isinstance(value, slice):
            return slice(*self.of((value.start, value.stop, value.step)))
        return self._number(value)

    def _array(self, x: Array) -> Any:
        if x.is_scalar:
            return x.dtype.type(self._fill) if x.eager is None else self.of(x.eager)
        shape = self._shape(x)
        if not self._fill:
            array = np.zeros(shape, x.dtype)
        elif x.eager is not None and not x.is_written:
            # No one number makes a permutation, or a matrix with an inverse.
            array = np.array(x.eager.value)
        else:  # Unlike zeros, real ones would take memory.
            array = as_strided(np.ones(1, x.dtype), shape, [0] * x.ndim)
        if not x.writable:
            array.flags.writeable = False
        return array

    def _shape(self, x: Array) -> tuple[int, ...]:
        """The values given to run-time symbols need not agree with their facts."""
        return tuple(max(self._number(extent), 0) for extent in x.shape)

    def _number(self, value: Any) -> Any:
        if isinstance(value, Expr):
            # A dummy mask selects nothing, or a few.
            least = {
                x: max(x.low or 0, 0) for x in value.atoms if isinstance(x, Symbol)
            }
            counts: dict[Atom, int] = {x: n + 4 * self._fill for x, n in least.items()}
            return value.evaluate(counts | self._t.sizes.values)
        if isinstance(value, GraphNumber):
            return value.kind(self._fill)
        return value.value if isinstance(value, EagerValue) else value


class _Miniatures(_Dummies):
    """As dummies, with no extent, number or list of data beyond a bound."""

    def __init__(self, t: Recorder, bound: int) -> None:
        super().__init__(t, 1)
        self._bound = bound

    def of(self, value: Any) -> Any:
        is_data = type(value) is list and len(value) > _MOST_SMALL_AXES
        return super().of(value[: self._bound] if is_data else value)

    def _array(self, x: Array) -> Any:
        if x.is_scalar:
            return super()._array(x) if x.dtype == bool else x.dtype.type(1)
        return np.ones(self._shape(x), x.dtype)

    def _number(self, value: Any) -> Any:
        value = super()._number(value)
        if type(value) is int and not _is_huge(value):
            return max(-self._bound, min(value, self._bound))
        if type(value) is range:
            return value[: self._bound]
        return type(value)(1) if type(value) in (float, complex) else value
