"""Work for LLVM, done by short-lived threads while Python gets on with its own.

A helper leaves when nothing is waiting. The thread that wants a result takes work
too, so all is done even if no helper can start. Callers hold ``lock.COMPILING``.
"""

from bisect import insort
from contextlib import suppress

from tensolve.codegen.cpu.machine import Unit, compile_object
from tensolve.codegen.cpu.target import Target
from tensolve.runtime import lock, threads
from tensolve.signals import check_interrupt

_waiting: list["Job"] = []
"""The longest is last and is taken first, so that the threads end together."""


class Job:
    """The compiling of one module, which begins now if a thread is free."""

    def __init__(self, ir: str, target: Target) -> None:
        self._ir, self._target = ir, target
        self._unit: Unit | None = None
        check_interrupt()
        insort(_waiting, self, key=lambda job: len(job._ir))
        lock.start_helper(_work, threads.get_num_threads() - 1)

    def run(self) -> None:
        unit = Unit(self._ir, self._target)
        unit.generate()
        self._unit = unit

    def image(self) -> bytes:
        _work()
        if self._unit is None:
            lock.join_helpers()
        if self._unit is not None:
            return self._unit.image()
        # It was dropped or interrupted, or else it fails again where that is seen.
        return compile_object(self._ir, self._target)


def close() -> None:
    """Drop what has not begun, and leave no helper behind."""
    _waiting.clear()
    lock.join_helpers()


def _work() -> None:
    with suppress(IndexError):
        while True:
            check_interrupt()
            job = _waiting.pop()
            with suppress(Exception):
                job.run()
