"""Work for LLVM, done by short-lived threads while Python gets on with its own.

A helper leaves when nothing is waiting. The thread that wants a result takes work
too, so all is done even if no helper can start. Callers hold ``lock.COMPILING``.
"""

from collections import deque
from contextlib import suppress

from tensolve.codegen.cpu.machine import Unit, compile_object
from tensolve.codegen.cpu.target import Target
from tensolve.runtime import lock, threads
from tensolve.signals import check_interrupt

_waiting: deque["Job"] = deque()


class Job:
    """The compiling of one module, which begins now if a thread is free.

    Parsing takes many short calls, and after each a helper may wait milliseconds for
    the GIL. So the caller parses, unless the module is not needed ``soon``.
    """

    def __init__(self, ir: str, target: Target, soon: bool = True) -> None:
        self._ir, self._target = ir, target
        self._unit = Unit(ir, target) if soon else None
        self._is_done = False
        check_interrupt()
        _waiting.append(self)
        lock.start_helper(_work, threads.get_num_threads() - 1)

    def run(self) -> None:
        self._unit = self._unit or Unit(self._ir, self._target)
        self._unit.generate()
        self._is_done = True

    def image(self) -> bytes:
        _work()
        if not self._is_done:
            lock.join_helpers()
        if self._unit and self._is_done:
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
            job = _waiting.popleft()
            with suppress(Exception):
                job.run()
