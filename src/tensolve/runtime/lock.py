"""The one lock under which tensolve imports, traces, plans and uses LLVM.

A fork waits for it, so a child never inherits half a compilation, nor a module
that a vanished thread was importing.
"""

import gc

# Fork hooks run newest first. A holder may log, so logging's hook must be older.
import logging  # noqa: F401
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from tensolve.system import system

COMPILING = threading.RLock()

_SWITCH_SECONDS = 1e-4
"""How long a helper waits for the GIL after each of its many short calls into LLVM."""

_held_for_fork = ExitStack()
_settings_changed = ExitStack()
_helpers: list["_Helper"] = []


class _Helper(threading.Thread):
    def __init__(self, work: Callable[[], None]) -> None:
        # Not a daemon: LLVM must not be running when the process takes it down.
        super().__init__(name="tensolve-compile", daemon=False)
        self._work, self.done = work, threading.Event()

    def run(self) -> None:
        try:
            self._work()
        finally:
            self.done.set()


def start_helper(work: Callable[[], None], most: int) -> None:
    """Work for the lock's holder on a thread, unless ``most`` do or none can start.

    The garbage collector is paused. On a helper it would run finalisers, which may
    want a lock that the waiting caller has.
    """
    if sum(x.is_alive() for x in _helpers) < most and not sys.is_finalizing():
        pause_collector()
        if (usual := sys.getswitchinterval()) > 2 * _SWITCH_SECONDS:
            _settings_changed.callback(sys.setswitchinterval, usual)
            sys.setswitchinterval(_SWITCH_SECONDS)
        _helpers.append(_Helper(work))
        with suppress(RuntimeError):
            _helpers[-1].start()


def join_helpers() -> None:
    """Those that an interrupt left behind are waited for too."""
    try:
        for helper in filter(_Helper.is_alive, _helpers.copy()):
            # After Ctrl-C in a long `join`, exit would no longer wait for the thread.
            helper.done.wait()
            helper.join()
        _helpers.clear()
    finally:
        restore_interpreter()


def pause_collector() -> None:
    """Until ``restore_interpreter``. Each full collection searches the user's heap."""
    if gc.isenabled():
        _settings_changed.callback(gc.enable)
        gc.disable()


def restore_interpreter() -> None:
    _settings_changed.close()


def _before_fork() -> None:
    COMPILING.acquire()
    _held_for_fork.callback(COMPILING.release)
    join_helpers()
    # Finalisers and other libraries reach llvmlite without our lock.
    if (ffi := sys.modules.get("llvmlite.binding.ffi")) and hasattr(ffi, "lib"):
        _held_for_fork.enter_context(ffi.lib._lock)


def _after_fork() -> None:
    _held_for_fork.pop_all().close()


system.at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
)
