"""Tracing one call, from its arguments to a verdict."""

import contextlib
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from tensolve.errors import Answers
from tensolve.graph.guards import Argument, CallForm, Fixed, Refusal, Trace
from tensolve.graph.nodes import Location
from tensolve.graph.traverse import bails_out
from tensolve.signals import check_interrupt
from tensolve.symbolic import Symbol
from tensolve.trace.aborts import (
    Aborted,
    Foreign,
    PlainRaises,
    Retrace,
    TooLong,
    TooManyValues,
    UnknownSize,
    Unsupported,
)
from tensolve.trace.devices import leading_to_gpu
from tensolve.trace.hazards import guard_copies
from tensolve.trace.history import Extents, History
from tensolve.trace.lifting.commit import outcome, prepare_to_raise
from tensolve.trace.lifting.context import RetraceState
from tensolve.trace.lifting.handlers import abort_reason
from tensolve.trace.lifting.results import Results
from tensolve.trace.lifting.session import Session
from tensolve.trace.patches import refuse_patches
from tensolve.trace.recorder import Recorder, Routine
from tensolve.trace.rounding import require_one_rounding

_MOST_ATTEMPTS = 1000
"""Each learns something of a loop or a list, so only a fault could need more."""


def trace(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    known: Answers = (),
) -> Trace | Refusal | None:
    """How to make calls like this one, or None if the plain function would raise.

    Nothing that the caller can see changes. ``known`` replaces the first guesses.
    """
    attempts = partial(_attempts, function, args, kwargs, history, known)
    verdict, extents = attempts(RetraceState())
    if not isinstance(verdict, Trace):
        return verdict
    history.note_extents(extents)
    if axes := history.open_axes():
        general, _ = attempts(RetraceState(open_axes=axes))
        # One that bails out would leave to Python the calls in which 1 is broadcast.
        if isinstance(general, Trace) and not bails_out(general.graph):
            return general
    return verdict


def _attempts(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    known: Answers,
    carried: RetraceState,
) -> tuple[Trace | Refusal | None, Extents]:
    start = _definition(args[0] if function is operator.call and args else function)
    assumes_unlikely = False
    routines: set[Routine] = set()
    for _ in range(_MOST_ATTEMPTS):
        t = Recorder(history, start)
        t.known, t.assumes_unlikely, t.routines = known, assumes_unlikely, routines
        t.moved_arguments = carried.moved_arguments
        session = Session(t, function, carried)
        t.before_error = partial(prepare_to_raise, session)
        if carried.rewrites:
            from tensolve.trace.control.hooks import Rewriter

            session.control = Rewriter(session)
        verdict: Trace | Refusal
        try:
            verdict = _attempt(session, args, kwargs)
        except Retrace:
            continue
        except PlainRaises:
            if assumes_unlikely or len(t.answers) <= len(known):
                return None, {}
            assumes_unlikely = True  # It may raise only because a guess is wrong.
            continue
        except Unsupported as why:
            why.location = why.location or t.location
            may_differ = not isinstance(why, Foreign)
            may_gain = session.has_output or (may_differ and session.has_loop)
            if may_gain and not carried.rewrites:
                carried.rewrites = True
                continue
            may_unroll = not (carried.unrolls_all or isinstance(why, TooLong))
            if may_differ and carried.has_rolled and may_unroll:
                # What stopped it may be a value that a loop left to run time.
                carried.first_refusal = carried.first_refusal or why
                carried.unrolls_all = True
                continue
            if isinstance(why, TooLong):
                t.sizes.widen_pins()
            is_from_unrolling = isinstance(why, TooLong | TooManyValues | UnknownSize)
            told = (is_from_unrolling and carried.first_refusal) or why
            if isinstance(why, TooLong) and told is not why:
                why, why.is_local = told, True
            is_local = why.is_local and bool(why.lines or why.variable)
            blame = is_local, why.lines, why.variable
            wording = told.location or start, told.cause, told.advice
            verdict = Refusal(tuple(t.guards), *wording, *blame)
        finally:
            session.release()
        check_interrupt()
        history.note_pins(t.pins)
        return verdict, session.inputs.extents
    raise AssertionError("the trace keeps starting again")


def _attempt(session: Session, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Trace:
    t, lift = session.t, session.lifter.lift
    function = session.root if type(session.root) is FunctionType else None
    code = function.__code__ if function else None
    t.guards.append(CallForm(len(args), tuple(kwargs), function, code))
    refuse_patches(t)
    results, start, given = Results(session), t.location, args
    with contextlib.suppress(Aborted):
        with session:
            lifted = lift(session.root, Fixed(session.root))
            args = [lift(arg, Argument(i)) for i, arg in enumerate(args)]
            kwargs = {key: lift(arg, Argument(key)) for key, arg in kwargs.items()}
        try:
            returned = lifted(*args, **kwargs)
        except Exception as error:
            raise session.abort_reason or abort_reason(error) from None
        with session:
            t.location = start
            session.finish()
            require_one_rounding(t)
            result = outcome(session, results, returned)
            session.inputs.guard_writes()
            session.inputs.guard_open_extents()
            guard_copies(t)
    if session.abort_reason is not None:
        raise session.abort_reason
    sizes = {s: value for s, value in t.sizes.values.items() if isinstance(s, Symbol)}
    sizes |= session.inputs.open_sizes
    graph = t.graph(results.outputs)
    replay = None
    if session.first_output and leading_to_gpu(t.guards):
        raise session.first_output
    if session.first_output and bails_out(graph):
        from tensolve.trace.control import replaying

        called, _ = replaying.called(session.root, given)
        if not replaying.can_replay(called, session.writers):
            raise session.first_output
        replay = replaying.replay
    warnings = tuple(t.warnings.operations)
    facts = bool(t.answers), warnings, results.unknown_orders, tuple(t.deferred)
    indices = {counter: t.sizes.resolve(x) for counter, x in t.indices.items()}
    effects = (*t.streams,), bool(session.first_output or session.state.changed())
    return Trace(
        tuple(t.guards),
        graph,
        result,
        sizes,
        *facts,
        indices,
        *effects,
        session.watch.has_begun,
        replay,
    )


def _definition(function: Callable[..., Any]) -> Location:
    code = getattr(function, "__code__", None)
    code = code or getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return Location(f"<{type(function).__name__}>", 0)
    return Location(code.co_filename, code.co_firstlineno)
