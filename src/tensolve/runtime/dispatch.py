"""One function's scripts, and what happens when none of them takes a call.

A call that an earlier trace covers never reaches this Python. The methods that
scripts ask give back a function, which the native entry then calls with the
user's arguments.
"""

from __future__ import annotations

import logging
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from tensolve.codegen.cpu.target import host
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
)
from tensolve.graph.warnings import WATCHFUL
from tensolve.runtime import assemble, support
from tensolve.runtime.assemble import Function
from tensolve.runtime.bytecode import Script
from tensolve.runtime.cache import MOST_PROGRAMS, Executable, ProgramCache, all_hold
from tensolve.runtime.entry import entry, preparing_runtime, runtime
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.notices import Notice, Notices
from tensolve.runtime.retries import Retries
from tensolve.runtime.warnings import Reporter
from tensolve.runtime.weak import weakened
from tensolve.signals import interruptible
from tensolve.symbolic import Expr, Symbol
from tensolve.trace import History, trace
from tensolve.trace.devices import is_on_gpu, leading_to_gpu

MOST_TRACES = 128
MOST_ALIKE = 16
"""Traces that differ only in the values that they depend on."""

_log = logging.getLogger("tensolve")


class Dispatcher:
    """``call`` stands in for the function; ``on_gpu()`` does for device arrays."""

    def __init__(
        self,
        function: Function,
        strict: bool,
        options: Mapping[str, bool],
        history: History,
        on_gpu: Callable[[], Function],
        known: Answers = (),
    ) -> None:
        self.function, self.options = function, options
        self.notices = Notices(function)
        self.traces = self.compiles = 0
        self._strict, self._history, self._on_gpu = strict, history, on_gpu
        self._known = known
        knowing = partial(Dispatcher, function, strict, options, history, on_gpu)
        self.retries = Retries(knowing, self.notices)
        self.verdicts: tuple[Trace | Refusal, ...] = ()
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

    def decline(self, notice: Notice) -> Function:
        """Something to take a call that cannot be compiled."""
        if self._strict:
            return entry(self._plain(notice))
        self.notices.warn(notice)
        return self.function

    def count_compile(self) -> None:
        self.compiles += 1

    def _plain(self, notice: Notice, guards: Iterable[Guard] = ()) -> Script:
        if self._strict:
            return assemble.raising(NotCompiledError, notice.text, guards)
        return assemble.forwarding(self.function, guards)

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
        if any(map(is_on_gpu, (*args, *kwargs.values()))):
            return self._on_gpu()
        if not support.errors_pass():
            return self.function
        return self._compile(place, args, kwargs)

    @interruptible
    def _compile(
        self, place: int, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Function | Notice:
        with COMPILING, preparing_runtime():
            if place < len(self._holder[0]) - 1:
                return self.call  # Another thread traced meanwhile.
            try:
                outcome = self._trace(place, args, kwargs)
            except Exception as error:
                outcome = self.notices.fault(error)
                self._outlines["fault"] += 1
                if self._exhausted():
                    self._end_with(self._plain(outcome))
        return outcome

    def _trace(
        self, place: int, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Function | Notice:
        if notice := self.limit_notice():
            self._end_with(self._plain(notice))
            return notice
        verdict = trace(self.function, args, kwargs, self._history, self._known)
        if verdict is None:
            return self.function
        verdict = weakened(verdict)
        if guards := leading_to_gpu(verdict.guards):
            if place < MOST_TRACES:
                forward = assemble.forwarding(self._on_gpu(), guards)
                self._end_with(forward, self._asking(place + 1))
            return self._on_gpu()
        outcome: Function | Notice
        if isinstance(verdict, Refusal):
            _log.info("refused %s: %s", self.notices.name, verdict.cause)
            outcome = self.notices.refusal(
                verdict.cause, verdict.advice, verdict.location
            )
            script = self._plain(outcome, verdict.guards)
        else:
            _log.info(
                "traced %s: %d nodes", self.notices.name, len(verdict.graph.nodes)
            )
            variant = _Variant(self, place, verdict)
            script, outcome = variant.script, variant.entry()
        self._end_with(script, self._asking(place + 1))
        self.verdicts += (verdict,)
        self.traces += 1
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


class _Variant:
    """A trace, and the programs that have been needed for it so far."""

    def __init__(self, dispatcher: Dispatcher, place: int, trace: Trace) -> None:
        self.function, self._notices = dispatcher.function, dispatcher.notices
        self._dispatcher, self._place, self._trace = dispatcher, place, trace
        self._store = ProgramCache(
            trace.graph, dispatcher.options, host(), dispatcher.count_compile
        )
        self._programs: tuple[Executable, ...] = ()
        self._fault: Notice | None = None
        self._reporter = Reporter(trace.warnings)
        with suppress(Exception):  # A call that does need it meets the fault again.
            calm = {WATCHFUL: 0} if trace.warnings else {}
            self._programs = (self._store.load(trace.sizes | calm),)
        self.script = self._assemble(self._programs)

    def entry(self) -> Function:
        """Takes a call for which the guards have just been found to hold."""
        return entry(self.script, assemble.asking(self._unmatched))

    def choose(
        self, programs: Sequence[Executable], symbols: Sequence[Symbol], *sizes: int
    ) -> int | Function:
        values = dict(zip(symbols, sizes, strict=True))
        for place, program in enumerate(programs):
            if all_hold(program.conditions, values):
                return place
        if self._fault is None:
            with COMPILING:
                self._provide(values)
        if self._fault is not None:
            return self._dispatcher.decline(self._fault)
        return self.entry()

    def fault(self, description: str) -> Function:
        return self._dispatcher.decline(
            self._notices.fault(AssertionError(description))
        )

    def _assemble(self, programs: Sequence[Executable]) -> Script:
        script = assemble.compiled(self._trace, programs, self, self._reporter)
        if not self._trace.guesses:
            return script
        run = entry(script, assemble.asking(self._unmatched))
        attempt = partial(self._dispatcher.retries.attempt, run)
        return assemble.forwarding(attempt, self._trace.guards)

    @interruptible
    def _provide(self, sizes: Mapping[Symbol, int]) -> None:
        """Get a program for these sizes, unless another thread just did."""
        programs = self._programs
        try:
            if not any(all_hold(program.conditions, sizes) for program in programs):
                _log.info("%s needs a program for %s", self._notices.name, sizes)
                programs = (*programs, self._store.load(sizes))[-MOST_PROGRAMS:]
            self.script = self._assemble(programs)
        except Exception as error:
            self._fault = self._notices.fault(error)
            return
        self._programs = programs
        self._dispatcher.replace(self._place, self.script)

    def _unmatched(self, /, *args: Any, **kwargs: Any) -> Function:
        if not support.errors_pass():
            return self.function
        notice = self._notices.refusal(
            "a value that it reads is too large, or changed as the call began",
            "keep integers within 64 bits, and do not share values that change "
            "with other threads",
        )
        return self._dispatcher.decline(notice)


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
