"""The instructions by which a script notices floating-point errors, and warns."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from tensolve.program.steps import ERROR_TABLE, Call
from tensolve.runtime import abi, library
from tensolve.runtime.bytecode import Cell, Op, Writer
from tensolve.runtime.operands import Memory
from tensolve.runtime.warnings import HARMLESS_FILTERS, LOG, Reporter


class Reporting:
    """For one program. Each launch adds the processor's flags to ``flags``.

    If a flag is up before any watched launch, the script goes to ``restart``. That
    is None if the program has no more watchful variant.
    """

    def __init__(
        self, writer: Writer, reporter: Reporter, restart: Cell | None
    ) -> None:
        self._writer, self._reporter = writer, reporter
        self.restart = restart
        self.looped: int | None = None
        """Once a subroutine has begun, the end of its sites."""
        self.flags = writer.compute(Op.ADD_CAPPED, *[writer.number(0)] * 2)
        self.table: Memory | None = None
        self._journal: Cell | None = None

    def begin_watching(self, written: Sequence[Cell]) -> Memory | None:
        """Call this before the first watched launch, with the arguments to write."""
        writer, reporter = self._writer, self._reporter
        if not reporter.operations:
            return None
        self.restart_if_flagged()
        self.restart = None
        data, size = writer.register(), writer.number(reporter.table_bytes)
        self.table = Memory(
            writer.create(Op.TEMPORARY, data, size), data, ERROR_TABLE.dtype
        )
        writer.emit(Op.CLEAR, data, size)
        if written:
            journal = self.journal()
            names = writer.object(warnings), writer.object("filters")
            filters = writer.create(Op.ATTRIBUTE, *names)
            with self._if(self._differs(filters, HARMLESS_FILTERS)):
                writer.call_for_effect(reporter.save, journal, *written)
        return self.table

    def journal(self) -> Cell:
        """Call this first where the script is sure to pass."""
        if self._journal is None:
            self._journal = self._writer.create(Op.LIST)
        return self._journal

    def call(
        self,
        function: Callable[..., Any],
        site: int | None,
        has_written: bool,
        arguments: Sequence[Cell],
    ) -> Cell:
        """A library call, whose result is an owned cell."""
        if self.looped is not None:
            self.restart_if_flagged()
        state = site, has_written, self.looped
        reported = partial(self._reporter.call, function, *state)
        with self._records() as records:
            return self._writer.call(reported, *records, *arguments)

    def call_natively(
        self, call: Call, has_written: bool, arguments: Sequence[Cell]
    ) -> Cell:
        """As ``call``, with no Python frame of ours unless something is amiss."""
        writer, reporter, site = self._writer, self._reporter, call.site
        if self.looped is not None:
            self.restart_if_flagged()
        function = reporter.overheard(library.resolve(call.function), site)
        names = tuple(name for name, _ in call.keywords)
        is_silent = call.function in library.SILENT
        state = None if is_silent else reporter.error_state(site)
        raised, after = writer.label(), writer.label()
        result = writer.create(
            Op.LIBRARY,
            writer.object(function),
            writer.object(names) if names else writer.number(0),
            writer.number(len(arguments) - len(names)),
            writer.object(abi.error_state()),
            writer.number(0) if is_silent else writer.object(state),
            raised,
            *arguments,
        )
        writer.jump(after)
        writer.place(raised)
        fail = partial(reporter.fail, site, has_written, self.looped)
        with writer.dropping(), self._records() as records:
            writer.call(fail, *records, result)
            writer.emit(Op.RAISE, writer.call(type, result), result)
        writer.place(after)
        if not is_silent and self._journal is not None:
            lines = writer.create(Op.ATTRIBUTE, *map(writer.object, (LOG, "lines")))
            with self._if(self._differs(lines, ())):
                writer.call_for_effect(LOG.move_to, self._journal, writer.object(site))
            writer.vacate(Op.DROP, lines)
        return result

    def finish(self) -> None:
        writer, reporter = self._writer, self._reporter
        if not reporter.operations:
            return
        reasons = [writer.number(1)] if reporter.certain else []
        self.restart_if_flagged()
        if self.table is not None:
            reasons.append(self.flags)
        if self._journal is not None:
            reasons.append(self._differs(self._journal, []))
        if reasons:
            with self._if(*reasons), self._records() as records:
                writer.call_for_effect(reporter.report, *records)
        if self.table is not None:
            writer.vacate(Op.RECYCLE, self.table.owner)

    def restart_if_flagged(self) -> None:
        writer = self._writer
        if self.restart is None:
            return
        with self._if(self.flags):
            answer = writer.call(self._reporter.suspect)
            is_calm = self._differs(answer, True)
            writer.vacate(Op.DROP, answer)
            writer.emit(Op.IF, is_calm, self.restart)
            writer.copy(self.flags, writer.number(0))

    def _differs(self, thing: Cell, other: object) -> Cell:
        return self._writer.compute(Op.DIFFERS, thing, self._writer.object(other))

    @contextmanager
    def _if(self, *reasons: Cell) -> Iterator[None]:
        writer, after = self._writer, self._writer.label()
        first, *others = reasons
        for other in others:
            first = writer.compute(Op.MAXIMUM, first, other)
        writer.emit(Op.IF, first, after)
        yield
        writer.place(after)

    @contextmanager
    def _records(self) -> Iterator[tuple[Cell, Cell]]:
        """The journal and the table as Python sees them."""
        writer, table = self._writer, self.table
        journal = writer.object(()) if self._journal is None else self._journal
        if table is None:
            yield journal, writer.object(None)
            return
        layout = writer.number(self._reporter.table_bytes), writer.number(1)
        place = table.owner, table.data, writer.object(table.dtype)
        window = writer.create(Op.WINDOW, *place, *layout)
        yield journal, window
        writer.vacate(Op.DROP, window)
