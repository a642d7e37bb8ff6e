"""The border between the user's code and the tracer's."""

import math
import operator
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import TracebackType
from typing import Any, NoReturn

import numpy as np

from tensolve.graph.guards import Fixed, Source
from tensolve.signals import check_interrupt
from tensolve.symbolic import Expr
from tensolve.trace.aborts import (
    AVOID_BRANCHING,
    MOVE_IT_OUT,
    Aborted,
    PlainRaises,
    Retrace,
    UnknownOrder,
    Unsupported,
)
from tensolve.trace.arithmetic import WideInteger
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.calls import trace_call
from tensolve.trace.eager import Call, EagerValue
from tensolve.trace.inputs import Inputs
from tensolve.trace.lifting.classes import Classes
from tensolve.trace.lifting.containers import make_record
from tensolve.trace.lifting.context import RetraceState
from tensolve.trace.lifting.frames import (
    HANDLED,
    blame_caller,
    user_line,
    user_lines,
    user_would_handle,
)
from tensolve.trace.lifting.handlers import Watch
from tensolve.trace.lifting.lifter import CONSTANT_TYPES, SHARED_INTS, Lifter
from tensolve.trace.lifting.numeric import ArrayTracer, FloatTracer, IntTracer
from tensolve.trace.lifting.objects import LibraryTracer, ObjectTracer
from tensolve.trace.lifting.state import State
from tensolve.trace.lifting.tracer import Composite, real_type
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.operands import constant_scalar, weak_kind
from tensolve.trace.rules.operators import TAKE_WIDE_INTEGERS

_BRANCHES = "it may branch on the values in an array", AVOID_BRANCHING
_INTEGERS = (int, bool, IntTracer)
_KEEP_A_NUMBER = (int, float, complex, operator.pos, operator.index)


class Session:
    """The tracer's work is done ``with`` the session.

    An exception there becomes the ``abort_reason``, and what the user's code sees is
    ``Aborted``. Should it swallow that, the next entry raises it again.
    """

    def __init__(
        self, t: Recorder, root: Callable[..., Any], carried: RetraceState
    ) -> None:
        self.t = t
        self.root = root
        self.carried = carried
        self.abort_reason: Exception | None = None
        self.compares_truth = self._has_truth = False
        self.control: Any = None
        self.state, self.has_unwinding = State(), False
        self.first_output: Unsupported | None = None
        """What to say if the trace turns out to have a way back to the plain call."""
        self.writers: set[tuple[str, str] | None] = set()
        """The file and the name of the function with each output; None for a helper."""
        self.tally: Source = Fixed(None)
        """Of a call's output so far."""
        self.scopes: dict[int, Any] = {}
        self.listed: dict[int, Any] = {}
        """The lifted globals of each module."""
        self.tags: dict[Hashable, int] = {}
        self.bounds: dict[GraphNumber, float] = {}
        self.has_output = self.has_loop = self.has_merged = self.has_plain_identity = (
            False
        )
        """Whether it met these, a body made a value, and an `is` ran with no hook."""
        self.inputs = Inputs(t, carried.overlaps, carried.open_axes)
        self.classes = Classes(t.guards)
        self.lifter = Lifter(self)
        self.watch = Watch(self._abort_later)

    def __enter__(self) -> None:
        check_interrupt()
        if self.abort_reason is not None:
            raise Aborted
        self.t.location = user_line() or self.t.location

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not isinstance(error, Exception):
            return
        if isinstance(error, RecursionError):
            error = Unsupported("it nests calls or data too deeply", "use a loop")
        elif isinstance(error, PlainRaises) and user_would_handle():
            error = Unsupported(*HANDLED)
        if isinstance(error, Unsupported):
            blame_caller(error)
            error.lines = error.lines or user_lines()
        self.abort_reason = error
        raise Aborted

    def finish(self) -> None:
        """Catch what no stand-in could notice."""
        with self.state.undone():
            self.lifter.finish()
        is_hidden = self.has_plain_identity and (self._has_truth or self.has_merged)
        if is_hidden or (self._has_truth and self.compares_truth):
            self.require_control()
            raise Unsupported(*_BRANCHES)
        if self.t.has_unknown_identity and self.carried.compares_identity:
            raise UnknownOrder("what `is` says of two arrays")

    def release(self) -> None:
        """Stand-ins form cycles, which must not keep the caller's objects alive."""
        self.watch.stop()
        self.inputs.release()
        self.lifter.release()
        self.t.guards.clear()
        self.t.memo.clear()
        self.t.deferred.clear()
        self.state.stores.clear()
        self.scopes.clear()
        self.listed.clear()
        if isinstance(self.abort_reason, Unsupported | PlainRaises | Retrace):
            self.abort_reason.__traceback__ = None
        self.abort_reason = None

    def is_lasting(self, scope: dict[str, Any]) -> bool:
        """Whether these globals outlive the trace, so that guards may hold them."""
        module = sys.modules.get(str(scope.get("__name__")))
        return scope is getattr(self.root, "__globals__", None) or (
            scope is getattr(module, "__dict__", None)
        )

    def require_identity(self) -> None:
        """Start again, unless values were lifted so that ``is`` can tell them apart."""
        if not self.carried.compares_identity:
            self.carried.compares_identity = True
            self.abort(Retrace())

    def require_control(self) -> None:
        """Start again, unless functions were rewritten to show their control flow."""
        if not self.carried.rewrites:
            self.carried.rewrites = True
            self.abort(Retrace())

    def refuse(self, cause: str, advice: str = MOVE_IT_OUT) -> NoReturn:
        self.abort(Unsupported(cause, advice))

    def abort(self, reason: Exception) -> NoReturn:
        with self:
            raise reason

    def _abort_later(self, reason: Exception) -> None:
        self.abort_reason = self.abort_reason or reason

    def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        """Trace a call of something that has a rule."""
        if self.control and (
            by_cases := self.control.special_call(function, args, kwargs or {})
        ):
            return by_cases()
        with self:
            named = {key: self.unwrap(value) for key, value in (kwargs or {}).items()}
            checks = self.t.checks
            call = Call(function, self._operands(function, args), named)
            result = trace_call(self.t, call)
            if self.t.checks > checks and user_would_handle():
                raise Unsupported(*HANDLED)
            if call.args and _returns_its_argument(call, result):
                return args[0]
            if type(result) is float and result != result:
                # Rules share equal results, but two NaNs differ by identity alone.
                is_given = any(result is arg for arg in args)
                return result if is_given else math.copysign(result, result)
            return self.wrap(result)

    def _operands(self, function: Any, args: Sequence[Any]) -> tuple[Any, ...]:
        """Only Python's own arithmetic takes an int that may not fit 64 bits."""
        if function in TAKE_WIDE_INTEGERS and all(type(x) in _INTEGERS for x in args):
            return tuple(x._exact_ if type(x) is IntTracer else x for x in args)
        return tuple(map(self.unwrap, args))

    def unwrap(self, value: Any) -> Any:
        """A value of the user's as rules see it."""
        kind = type(value)
        if kind in (ArrayTracer, IntTracer, FloatTracer, LibraryTracer):
            return value._traced_
        if kind in CONSTANT_TYPES or isinstance(value, np.dtype | type):
            return value
        if isinstance(value, Composite):
            return value._operand_()
        if kind is slice:
            return slice(*map(self.unwrap, (value.start, value.stop, value.step)))
        if isinstance(value, tuple | list):
            items = map(self.unwrap, value)
            return tuple(items) if isinstance(value, tuple) else list(items)
        if isinstance(value, np.generic):
            return constant_scalar(self.t, value)
        if isinstance(value, ObjectTracer):
            raise value._obstacle_()
        raise Unsupported(
            f"it passes a `{real_type(value).__name__}` to NumPy",
            "pass an array, a number, a list or a tuple",
        )

    def wrap(self, value: Any) -> Any:
        """A rule's result as the user sees it."""
        if isinstance(value, Array):
            if value.tracer is None:
                value.tracer = ArrayTracer(self, value)
            return value.tracer
        is_wide = isinstance(value, WideInteger)
        if self.carried.compares_identity and (is_wide or weak_kind(value) is int):
            value = self._shared(value)
        if is_wide:
            return IntTracer(self, value)
        if isinstance(value, Expr):
            value = self.t.sizes.resolve(value)
            return IntTracer(self, value) if value.constant is None else value.constant
        if isinstance(value, EagerValue | GraphNumber):
            kind = weak_kind(value)
            self._has_truth |= kind is bool
            return (IntTracer if kind is int else FloatTracer)(self, value)
        if type(value) in (tuple, list):
            return type(value)(map(self.wrap, value))
        if isinstance(value, tuple):
            return make_record(self, type(value), map(self.wrap, value))
        return value

    def _shared(self, number: Any) -> Any:
        """Python has one object for each small int, so `is` tells its value."""
        sizes = self.t.sizes
        if isinstance(number, int):
            return number
        if not isinstance(number, Expr) or sizes.depends_on_data(number):
            self.require_control()
            if not self.has_plain_identity:
                return number
            raise Unsupported(
                "it uses `is`, and an int that depends on the data", "use `==`"
            )
        low, high = SHARED_INTS[0], SHARED_INTS[-1]
        is_shared = sizes.at_least(high, number) and sizes.at_least(number, low)
        return sizes.pin(number) if is_shared else number


def _returns_its_argument(call: Call, result: Any) -> bool:
    """``float(x)`` and ``+x`` are the very object ``x``, which `is` can tell."""
    given = call.args[0]
    if isinstance(result, EagerValue) and isinstance(given, EagerValue):
        return result.value is given.value and call.function in _KEEP_A_NUMBER
    is_number = isinstance(result, Expr | GraphNumber)
    return is_number and result is given and call.function in _KEEP_A_NUMBER
