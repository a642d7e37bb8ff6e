"""Stand-ins for arrays and for Python's numbers. Operators go to their rules."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from tensolve.graph.guards import Computed, Fixed, Is, Source
from tensolve.trace.aborts import AVOID_BRANCHING, HIDDEN_BRANCH, PlainRaises, TooLong
from tensolve.trace.arithmetic import WideInteger, is_eager, pin
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.eager import EagerValue, Method, Property
from tensolve.trace.history import SMALL_EXTENT
from tensolve.trace.lifting.tracer import (
    BINARY_OPERATORS,
    ORDERINGS,
    UNARY_OPERATORS,
    Tracer,
)
from tensolve.trace.memmap import unknown_type

SPARSE = "scipy.sparse."
MAX_ITERATIONS = 20_000
_FEW_SCALAR_OPERATIONS = 40


class NumericTracer(Tracer):
    def _pinned_(self) -> Any:
        """The real number, for Python's own use; the trace holds for it alone."""
        with self._session_:
            if not is_eager(self._session_.t, self._traced_):
                self._session_.require_control()
            return pin(self._session_.t, self._traced_)

    def _converted_(self, function: Callable[..., Any]) -> Any:
        value = self._session_.call(function, (self,))
        return value._pinned_() if isinstance(value, NumericTracer) else value

    def _takes_(self, other: Any) -> bool:
        return isinstance(other, NumericTracer | int | float | complex | np.generic)

    def __getattr__(self, name: str) -> Any:
        kind, session = self._real_type_(), self._session_
        if not hasattr(kind, name):
            raise self._lacks_(name)
        if not callable(getattr(kind, name)):
            return session.call(Property(name), (self,))
        return lambda *args, **named: session.call(Method(name), (self, *args), named)

    def __bool__(self) -> bool:
        answer = self._session_.call(bool, (self,))
        if type(answer) is not bool:
            self._session_.require_control()
            self._session_.refuse(*HIDDEN_BRANCH)
        return answer

    def __int__(self) -> Any:
        return self._converted_(int)

    def __float__(self) -> Any:
        return self._converted_(float)

    def __complex__(self) -> Any:
        return self._converted_(complex)

    def __round__(self, *digits: Any) -> Any:
        return self._session_.call(round, (self, *digits))

    def __pow__(self, other: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            return self._session_.call(pow, (self, other, modulus))
        return _binary(operator.pow)(self, other)

    def __eq__(self, other: Any) -> Any:
        self._guard_distinct_(other)
        return _binary(operator.eq)(self, other)

    def _guard_distinct_(self, other: Any) -> None:
        """A container finds a NaN equal to itself, without asking ``==``.

        So two stand-ins that are unequal must not stand for one object.
        """
        session, left, right = self._session_, _inexact(self), _inexact(other)
        if not left or not right or left[0] is right[0] or left[1] == right[1]:
            return
        if any(type(source) is Fixed and x == x for source, x in (left, right)):
            return
        is_same = left[1] is right[1]
        if is_same:
            session.require_identity()
        with session:
            test = Computed(operator.is_, (left[0], right[0]))
            session.t.guards.append(Is(test, is_same))
        if is_same:
            session.refuse("it compares a NaN with itself", "use `math.isnan`")

    def __hash__(self) -> int:
        value = self._pinned_()
        if value != value:  # A NaN is hashed by its address.
            self._session_.require_identity()
        return hash(value)

    def __repr__(self) -> str:
        return repr(self._pinned_())

    def __str__(self) -> str:
        return str(self._pinned_())

    def __format__(self, specification: str) -> str:
        return format(self._pinned_(), specification)


class IntTracer(NumericTracer):
    @property
    def _exact_(self) -> Any:
        return vars(self)["_traced_"]

    @property
    def _traced_(self) -> Any:
        """To ask for a wide int makes its nodes, in the present scope."""
        if not isinstance(self._exact_, WideInteger):
            return self._exact_
        from tensolve.trace.numbers.wide import narrow

        with self._session_:
            return narrow(self._session_.t, self._exact_)

    def _real_type_(self) -> type:
        return int

    def __index__(self) -> Any:
        return self._pinned_()


class FloatTracer(NumericTracer):
    """A Python float or complex, or a bool that came out of an array."""

    _traced_: EagerValue | GraphNumber

    def _real_type_(self) -> type:
        number = self._traced_
        return type(number.value) if isinstance(number, EagerValue) else number.kind


class ArrayTracer(NumericTracer):
    """An ``ndarray`` or a NumPy scalar."""

    _traced_: Array

    def _real_type_(self) -> type:
        return self._traced_.dtype.type if self._traced_.is_scalar else np.ndarray

    def _require_known_type_(self) -> None:
        if self._traced_.is_mapped:
            self._session_.abort(unknown_type())

    def _lacks_(self, name: str) -> AttributeError:
        self._require_known_type_()
        return super()._lacks_(name)

    def _takes_(self, other: Any) -> bool:
        """A sparse matrix has priority."""
        kind = type(other._traced_) if isinstance(other, Tracer) else type(other)
        return not str(kind.__module__).startswith(SPARSE)

    def __getattr__(self, name: str) -> Any:
        if name in ("tolist", "flat") and self._traced_.ndim:
            self._session_.require_control()
            return self._session_.control.elements(self, name)
        return super().__getattr__(name)

    def __getitem__(self, key: Any) -> Any:
        return self._session_.call(operator.getitem, (self, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._session_.call(operator.setitem, (self, key, value))

    def __float__(self) -> Any:
        # Only C code asks, and it may go on to try the value as an array.
        return self.__array__() if self._traced_.ndim else super().__float__()

    def __int__(self) -> Any:
        return self.__array__() if self._traced_.ndim else super().__int__()

    def __round__(self, *digits: Any) -> Any:
        x = self._traced_
        if x.is_scalar and x.dtype.char in "efd" and digits and digits[0] is not None:
            return self.round(*digits)
        return super().__round__(*digits)

    def __delitem__(self, key: Any) -> NoReturn:
        self._session_.abort(PlainRaises())

    def __index__(self) -> Any:
        return self._converted_(operator.index)

    def __len__(self) -> Any:
        return self._converted_(len)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, self._positions_())

    def __reversed__(self) -> Iterator[Any]:
        return map(self.__getitem__, self._positions_()[::-1])

    def _positions_(self) -> range:
        return steps(self._session_, self._session_.call(len, (self,)))

    def __contains__(self, item: Any) -> NoReturn:
        self._session_.require_control()
        self._session_.refuse("it asks whether an array holds a value", AVOID_BRANCHING)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._session_.refuse("it hands an array to code that cannot be traced")


def _inexact(number: Any) -> tuple[Source, Any] | None:
    """The source and the value of a real float or complex number, if it is one."""
    if isinstance(number, FloatTracer | ArrayTracer):
        eager: Any = number._traced_
        eager = eager.eager if isinstance(eager, Array) else eager
        if not isinstance(eager, EagerValue):
            return None
        source, number = eager.source, eager.value
    else:
        source = Fixed(number)
    is_inexact = isinstance(number, float | complex | np.inexact)
    return (source, number) if is_inexact else None


def steps(session: Any, *bounds: Any) -> range:
    """A range for Python to loop over, if the loop is not better made a node."""
    is_known = not any(isinstance(x, NumericTracer) for x in bounds)
    is_short = is_known and not range(*bounds)[SMALL_EXTENT:]
    if not is_short or session.t.scalar_operations > _FEW_SCALAR_OPERATIONS:
        session.require_control()
    return bounded(session, range(*bounds))


def bounded(session: Any, steps: range) -> range:
    """Refuse a long loop at once, and not when its trace has grown too long."""
    if steps[MAX_ITERATIONS:]:
        session.abort(TooLong(f"it loops more than {MAX_ITERATIONS:,} times"))
    return steps


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: self._session_.call(function, (self,))


def _binary(function: Callable[..., Any], reflected: bool = False) -> Any:
    def method(self: NumericTracer, other: Any) -> Any:
        if not self._takes_(other):
            return NotImplemented
        operands = (other, self) if reflected else (self, other)
        return self._session_.call(function, operands)

    return method


def _define_operators() -> None:
    for name in (*BINARY_OPERATORS, "divmod"):
        function = getattr(operator, f"__{name}__", divmod)
        if name != "pow":
            setattr(NumericTracer, f"__{name}__", _binary(function))
        setattr(NumericTracer, f"__r{name}__", _binary(function, reflected=True))
    for name in BINARY_OPERATORS:
        setattr(ArrayTracer, f"__i{name}__", _binary(getattr(operator, f"i{name}")))
    for name in (*ORDERINGS, "ne"):
        setattr(NumericTracer, f"__{name}__", _binary(getattr(operator, name)))
    for name in UNARY_OPERATORS:
        setattr(NumericTracer, f"__{name}__", _unary(getattr(operator, name)))
    for name in ("floor", "ceil", "trunc"):
        setattr(NumericTracer, f"__{name}__", _unary(getattr(math, name)))


_define_operators()
