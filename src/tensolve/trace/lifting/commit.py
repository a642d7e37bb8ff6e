"""Making a trace's stores for real: as the call returns, or before it raises."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensolve.errors import unwinding
from tensolve.graph.guards import Computed, Fixed, Item, Packed, Source
from tensolve.graph.nodes import (
    EVALUATE,
    FACTORISING,
    INTERRUPTED,
    MOST_FACTORISED_ROWS,
    OUTPUT_FAILED,
    Call,
    Check,
    Constant,
    MayRaise,
    Node,
    Result,
    Returned,
)
from tensolve.symbolic import Condition
from tensolve.trace.aborts import Aborted, Foreign, Unsupported
from tensolve.trace.lifting.results import Results
from tensolve.trace.lifting.session import Session
from tensolve.trace.lifting.state import UNBOUND, Store
from tensolve.trace.lifting.tracer import Composite
from tensolve.trace.recorder import BOOL, Cause, Recorder


def outcome(session: Session, results: Results, returned: Any) -> Source:
    """What the call gives, once it has made the stores."""
    changed = session.state.changed()
    results.expect((returned, *(value for _, value in changed)))
    result = results.source(returned)
    if not changed:
        return result
    session.lifter.guard_distinct([store.real for store, _ in changed])
    writes = [_write(session, results, *each) for each in changed]
    if session.has_unwinding:
        writes.append(Computed(unwinding.take, ()))
    # Every value is got before any is stored.
    values = (write.operands[-1] for write in writes if write.operands)
    return Item(Packed(tuple, (result, *values, *writes)), 0)


def prepare_to_raise(session: Session, cause: Cause) -> None:
    """Have the stores so far made if the next call into Python raises."""
    if not (changed := session.state.changed()):
        return
    t, session.has_unwinding = session.t, True
    when = None if isinstance(cause, tuple) else cause
    is_long = any(isinstance(x, list) and isinstance(x, Composite) for _, x in changed)
    if isinstance(cause, tuple) and t.depth:
        if is_long and not _is_compiled(t, *cause):
            raise Foreign("a library call may raise, after a loop has added to a list")
        when = t.append(MayRaise, (), BOOL, "copy", (t.constant(True, BOOL),))
    if when is not None and not isinstance(when, Constant) and session.control:
        session.control.rarely(when, partial(_defer_stores, session, None))
    else:
        _defer_stores(session, when)


def _is_compiled(t: Recorder, function: str, arguments: Sequence[Node]) -> bool:
    """Whether planning is sure to replace this library call."""
    return function in FACTORISING and all(
        t.sizes.expect(Condition.at_least(MOST_FACTORISED_ROWS, extent))
        for operand in arguments
        for extent in t.shape(operand)[-2:]
    )


def safe_point(session: Session) -> None:
    """Have the stores so far made here, if a signal handler has raised."""
    _unwind_if(session, INTERRUPTED, _stop)


def after_output(session: Session) -> bool:
    """The same if the output before it has failed. False if it is to raise at once."""
    return _unwind_if(session, OUTPUT_FAILED, _raise_failure)


def _unwind_if(session: Session, test: str, fail: Callable[[], None]) -> bool:
    """Whether there are stores, and a branch that makes them and then fails."""
    if not (session.control and session.state.changed()):
        return False
    t, flag = session.t, Returned((), BOOL, ())

    def unwind() -> None:
        _defer_stores(session, None)
        defer(session, Computed(fail, ()), Results(session), must_raise=True)

    call = t.append(Call, (), BOOL, test, (), (), (flag,), False)
    call.site = None  # It never warns.
    try:
        session.control.rarely(t.append(Result, (), BOOL, call, 0), unwind)
    except Aborted:  # A value that cannot be stored may be replaced before the end.
        if not isinstance(session.abort_reason, Unsupported):
            raise
        session.abort_reason = None
        return False
    return True


def defer(
    session: Session,
    source: Source,
    results: Results,
    when: Node | None = None,
    must_raise: bool = False,
) -> None:
    """Evaluate a source at this point of the call, on the arrays of these results."""
    t = session.t
    t.deferred.append(source)
    arguments = len(t.deferred) - 1, *(output.node for output in results.outputs)
    flag = t.constant(True, BOOL) if when is None else when
    t.append(Check, (), BOOL, EVALUATE, arguments, flag, True, False, must_raise)


def pending(session: Session, results: Results) -> Source:
    """A tuple of the stores so far, each as a function and its arguments."""
    writes = (_write(session, results, *each) for each in session.state.changed())
    calls = (Packed(tuple, (Fixed(x.function), *x.operands)) for x in writes)
    return Packed(tuple, tuple(calls))


def _defer_stores(session: Session, when: Node | None) -> None:
    results = Results(session)
    defer(
        session, Computed(_before_raising, (pending(session, results),)), results, when
    )


def _write(session: Session, results: Results, store: Store, value: Any) -> Computed:
    try:
        with session:
            source = results.source(value)
    except Aborted:
        if isinstance(why := session.abort_reason, Unsupported) and not why.lines:
            why.variable = store.variable
        raise
    write: Callable[..., object] = store.write
    if isinstance(value, Composite) and any(x is UNBOUND for x in value._parts_()):
        write = partial(_unless_unbound, write)
    return Computed(write, (store.target, Fixed(store.key), source))


def _unless_unbound(write: Callable[..., object], *operands: Any) -> None:
    if operands[-1] is not UNBOUND:
        write(*operands)


def _stop() -> None:
    raise KeyboardInterrupt  # The runtime puts the handler's own in its place.


def _raise_failure() -> None:
    error, unwinding.failure = unwinding.failure, None
    assert error is not None
    raise error


def _before_raising(writes: Sequence[Sequence[Any]]) -> None:
    unwinding.writes = writes
