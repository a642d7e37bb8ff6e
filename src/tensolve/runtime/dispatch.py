"""One function's scripts, and what happens when none of them takes a call.

A call that an earlier trace covers never reaches this Python. The methods that
scripts ask give back a function, which the native entry then calls with the
user's arguments.
"""

from __future__ import annotations

import logging
import math
import operator
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from tensolve.errors import Answers, NotCompiledError
from tensolve.graph.guards import (
    BindArray,
    BindScalar,
    CallForm,
    Guard,
    HasType,
    Holds,
    Refusal,
    Trace,
    Weak,
    Writable,
)
from tensolve.graph.nodes import Repeat
from tensolve.graph.traverse import bails_out, walk
from tensolve.runtime import assemble, retries, support
from tensolve.runtime.assemble import Function
from tensolve.runtime.bytecode import Script
from tensolve.runtime.cache import Executable, Sizes
from tensolve.runtime.entry import entry, preparing_runtime, runtime
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.notices import Notice, Notices
from tensolve.runtime.tracebacks import without_our_frames
from tensolve.runtime.variant import Executor, Variant
from tensolve.runtime.warnings import Reporter
from tensolve.runtime.weak import weakened
from tensolve.signals import interruptible
from tensolve.symbolic import Expr
from tensolve.trace import History, trace
from tensolve.trace.chunked import binds_dask_array
from tensolve.trace.devices import is_on_gpu, leading_to_gpu

if TYPE_CHECKING:
    from tensolve.runtime.splitting import Instead, Splits
    from tensolve.trace.syntax.regions import PythonLine

MOST_TRACES = 128
MOST_ALIKE = 16
"""Traces that differ only in the values they depend on, and could run plain."""
_MOST_SPLITS = 4
_MANY_GUARDS = 1000
"""A verdict with more took long to reach, and hardly any other call would match it."""

_MOST_RAISED = 8

_log = logging.getLogger("tensolve")


class Dispatcher:
    """``call`` stands in for the function.

    ``executor_for`` is told whether a call has device arrays. One that does has no
    plain way, so it raises where another would warn.
    """

    def __init__(
        self,
        function: Function,
        strict: bool,
        history: History,
        executor_for: Callable[[bool], Executor],
        known: Answers = (),
        instead: Instead | None = None,
    ) -> None:
        self.function, self.notices, self.traces = function, Notices(function), 0
        self._strict, self._history, self._known = strict, history, known
        self._executor_for = executor_for
        self._instead, self._parts = instead, list[Dispatcher]()
        self.splits: Splits | None = None
        self._retries: dict[Answers, Dispatcher] = {}
        self.verdicts: tuple[Trace | Refusal, ...] = ()
        self._raised = 0
        """How many traces in a row have found that the plain function raises."""
        self._outlines: Counter[Hashable] = Counter()
        # The only record of the scripts, so that Ctrl-C cannot leave two at odds.
        self._holder: list[tuple[Script, ...]] = [(self._asking(0),)]

    @cached_property
    def call(self) -> Function:
        """Needs ``lock.COMPILING`` the first time."""
        weakref.finalize(self, runtime().free_spares).atexit = False
        return runtime().builtin(self._holder)

    def replace(self, place: int, script: Script) -> None:
        scripts = self._holder[0]
        self._holder[0] = (*scripts[:place], script, *scripts[place + 1 :])

    def decline(self, notice: Notice, on_gpu: bool = False) -> Function:
        """Something to take a call that cannot be compiled."""
        if self._strict or on_gpu:
            return entry(assemble.raising(NotCompiledError, notice.text))
        self.notices.warn(notice)
        return self.function

    def knowing(self, answers: Answers) -> Function:
        """What takes over after a wrong guess: a dispatcher that starts from these."""
        if answers not in self._retries:
            settings = self._strict, self._history, self._executor_for, answers
            retry = Dispatcher(self.function, *settings, self._instead)
            retry.notices = self.notices
            self._retries.setdefault(answers, retry)
        return self._retries[answers].call

    def all_traces(self) -> int:
        others = *self._retries.values(), *self._parts
        return self.traces + sum(x.all_traces() for x in others)

    def _part(self, instead: Instead) -> Function:
        """For a region of the function, or a helper that Python calls."""
        settings = self._strict, History(), self._executor_for, (), instead
        part = Dispatcher(operator.call, *settings)
        part.notices = self.notices
        self._parts.append(part)
        return part.call

    def _in_python(
        self, verdict: Trace | Refusal, args: Sequence[Any]
    ) -> Function | None:
        """Something in Python that takes such calls with no warning, if there is."""
        if self._instead is not None:
            return self._instead(verdict, args)
        if not (isinstance(verdict, Refusal) and verdict.is_local):
            return None
        from tensolve.runtime.splitting import Splits

        self.splits = self.splits or Splits(self._part, self._loop_in_python)
        return self.splits.around(verdict, self.function)

    def _loop_in_python(self, line: PythonLine) -> None:
        notice = self.notices.refusal(
            f"{line.cause}, which leaves the whole loop around it to Python",
            "move that out of the loop, or do it only once in many steps",
            line.location,
        )
        if self._strict:
            raise NotCompiledError(notice.text)
        self.notices.warn(notice)

    def python_lines(self) -> list[PythonLine]:
        """Those at which calls have cut the function."""
        splits = (x.splits for x in (self, *self._retries.values()))
        return [line for each in splits if each for line in each.lines]

    def _plain(self, notice: Notice, guards: Iterable[Guard] = ()) -> Script:
        if self._strict:
            return assemble.raising(NotCompiledError, notice.text, guards)
        return assemble.forwarding(self.function, guards)

    def _give_up(self, notice: Notice) -> None:
        """Send all other calls the plain way, unless some may have device arrays."""
        if not any(leading_to_gpu(verdict.guards) for verdict in self.verdicts):
            self._end_with(self._plain(notice))

    def _end_with(self, *scripts: Script) -> None:
        self._holder[0] = (*self._holder[0][:-1], *scripts)

    def _asking(self, place: int) -> Script:
        return assemble.asking(partial(self._miss, place))

    def _miss(self, place: int, /, *args: Any, **kwargs: Any) -> Function:
        return self.act_on(self.consider(place, args, kwargs))

    def act_on(self, outcome: Function | Notice) -> Function:
        return self.decline(outcome) if isinstance(outcome, Notice) else outcome

    def consider(
        self, place: int, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Function | Notice:
        """What to do with a call that the first ``place`` scripts did not take."""
        on_gpu = any(map(is_on_gpu, (*args, *kwargs.values())))
        if not (on_gpu or support.errors_pass()):
            return self.function
        if self._raised >= _MOST_RAISED and not (on_gpu or self._strict):
            return self._expect_exception
        outcome = self._compile(place, args, kwargs)
        self._raised = self._raised + 1 if outcome is None else 0
        if outcome is None:
            return self._executor_for(on_gpu).plain(self.function)
        if on_gpu and isinstance(outcome, Notice):
            return self.decline(outcome, on_gpu)
        return outcome

    def _expect_exception(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls that keep raising are not traced, until one of them returns."""
        try:
            result = self.function(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = without_our_frames(error.__traceback__)
            raise
        self._raised = 0
        return result

    @interruptible
    def _compile(
        self, place: int, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Function | Notice | None:
        """None if NumPy raises for these arguments."""
        with COMPILING, preparing_runtime():
            if place < len(self._holder[0]) - 1:
                return self.call  # Another thread traced meanwhile.
            try:
                outcome = self._trace(place, args, kwargs)
            except Exception as error:
                outcome = self.notices.fault(error)
                self._outlines["fault"] += 1
                if self._exhausted():
                    self._give_up(outcome)
        return outcome

    def _trace(
        self, place: int, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Function | Notice | None:
        if notice := self.limit_notice():
            self._give_up(notice)
            return notice
        verdict = trace(self.function, args, kwargs, self._history, self._known)
        if verdict is None:
            return None
        verdict = weakened(verdict)
        on_gpu = bool(leading_to_gpu(verdict.guards))
        outcome: Function | Notice
        if not on_gpu and (split := self._in_python(verdict, args)):
            self._outlines["split"] += 1
            # A cut function is right for any call, so it ends a row of such verdicts.
            is_last = self._outlines["split"] == _MOST_SPLITS
            if self._instead or is_last or len(verdict.guards) > _MANY_GUARDS:
                self._end_with(assemble.forwarding(split))
                self.verdicts, self.traces = (*self.verdicts, verdict), self.traces + 1
                return split
            script, outcome = assemble.forwarding(split, verdict.guards), split
        elif isinstance(verdict, Refusal):
            _log.info("refused %s: %s", self.notices.name, verdict.cause)
            outcome = self.notices.refusal(
                verdict.cause, verdict.advice, verdict.location
            )
            if on_gpu:  # It is not kept: the next such array may be a usable one.
                return self.decline(outcome, on_gpu)
            script = self._plain(outcome, verdict.guards)
        elif binds_dask_array(verdict.guards):
            from tensolve.runtime.cluster.calls import on_dask

            reorder = self._executor_for(False).options["reorder"]
            settings = self.function, reorder, self.notices, self.decline
            outcome = on_dask(verdict, *settings)
            script = assemble.forwarding(outcome, verdict.guards)
        else:
            _log.info(
                "traced %s: %d nodes", self.notices.name, len(verdict.graph.nodes)
            )
            variant = _Traced(self, place, verdict, self._executor_for(on_gpu))
            script, outcome = variant.script, variant.call
        self._end_with(script, self._asking(place + 1))
        self.verdicts += (verdict,)
        self.traces += 1
        if not on_gpu:
            self._outlines[_outline(verdict.guards)] += 1
        return outcome

    def limit_notice(self) -> Notice | None:
        """Why calls of a new kind are no longer traced, once that is so."""
        if not self._exhausted():
            return None
        return self.notices.refusal(
            f"it has been traced {self.traces} times, which is its limit",
            "pass values that keep changing as arrays, or decorate only the "
            "part that does not depend on them",
        )

    def _exhausted(self) -> bool:
        alike = max(self._outlines.values(), default=0)
        return self.traces >= MOST_TRACES or alike >= MOST_ALIKE


class _Traced(Variant):
    """One of a dispatcher's traces. It turns faults into notices."""

    def __init__(
        self, dispatcher: Dispatcher, place: int, trace: Trace, executor: Executor
    ) -> None:
        self._dispatcher, self._place = dispatcher, place
        self._notices, self._on_gpu = dispatcher.notices, leading_to_gpu(trace.guards)
        self._fault: Notice | None = None
        programs = []
        if (sizes := executor.first_sizes(trace)) is not None:
            with suppress(Exception):  # A call that does need it meets the fault again.
                programs.append(executor.program_for(trace.graph, sizes))
        function = dispatcher.function
        if trace.replay is not None:
            function = partial(trace.replay, function)
        if self._on_gpu:
            can_bail_out = bails_out(trace.graph)
            function = self._bailed_out() if can_bail_out else self._guard_failed()
        writes = any(isinstance(guard, Writable) for guard in trace.guards)
        has_effects = trace.has_effects or trace.has_handler or bool(trace.streams)
        has_loop = any(isinstance(node, Repeat) for node in walk(trace.graph))
        # Only Python knows which effects precede a warning, and which of two is first.
        replays_from = 1 if has_effects else 2 if has_loop else math.inf
        reporter = Reporter(trace.warnings, math.inf if writes else replays_from)
        super().__init__(trace, executor, function, reporter, programs)

    def fault(self, description: str) -> Function:
        return self._decline(self._notices.fault(AssertionError(description)))

    def _decline(self, notice: Notice) -> Function:
        return self._dispatcher.decline(notice, bool(self._on_gpu))

    def _provide(self, sizes: Sizes) -> Function:
        if self._fault is None:
            super()._provide(sizes)
        return self.call if self._fault is None else self._decline(self._fault)

    @interruptible
    def _extend(self, sizes: Sizes) -> None:
        _log.info("%s needs a program for %s", self._notices.name, sizes)
        try:
            super()._extend(sizes)
        except self._executor.errors:
            raise
        except Exception as error:
            self._fault = self._notices.fault(error)
        else:
            self._dispatcher.replace(self._place, self.script)

    def _assemble(self, programs: Sequence[Executable]) -> Script:
        script = super()._assemble(programs)
        if not self._trace.speculates:
            return script
        attempt = partial(
            retries.attempt, self._entry(script), self._dispatcher.knowing
        )
        return assemble.forwarding(attempt, self._trace.guards)

    def _bailed_out(self) -> Function:
        notice = self._notices.refusal(
            "the data led to something that only Python can do, such as an int beyond "
            "64 bits, and arguments that it writes may have changed",
            "keep numbers as NumPy scalars, or pass NumPy arrays",
        )
        return self._decline(notice)

    def _guard_failed(self) -> Function:
        notice = self._notices.refusal(
            "a value that it reads is too large, or changed as the call began",
            "keep integers within 64 bits, and do not share values that change "
            "with other threads",
        )
        return self._decline(notice)


def _outline(guards: Iterable[Guard]) -> Hashable:
    """What is left of guards without the particular values that they ask for."""
    parts: set[Hashable] = set()
    for guard in guards:
        match guard:
            case CallForm():
                parts.add(guard)
            case HasType(_, Weak(expected)) | HasType(_, expected):
                parts.add(expected)
            case BindScalar(_, index, dtype):
                parts.add((index, dtype))
            case BindArray(_, index, dtype, shape, strides):
                degenerate = tuple(n if n in (0, 1) else None for n in shape)
                parts.add((index, dtype, degenerate, *map(_monomials, strides)))
            case Holds(condition):
                parts.add((condition.relation, _monomials(condition.value)))
    return frozenset(parts)


def _monomials(value: Expr) -> Hashable:
    return tuple(monomial for monomial, _ in value.terms)
