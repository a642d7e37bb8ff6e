"""What tests need of the operating system."""

import ctypes
import ctypes.util
import signal
import sys
import threading
from contextlib import contextmanager

import pytest

WINDOWS = sys.platform == "win32"

posix = pytest.mark.skipif(WINDOWS, reason="needs POSIX")


def math_library():
    return ctypes.CDLL("ucrtbase" if WINDOWS else ctypes.util.find_library("m"))


@contextmanager
def signalling(handler, after, every=0):
    """Have a signal call the handler after so many seconds, and then repeatedly."""
    number = signal.SIGINT if WINDOWS else signal.SIGALRM
    before = signal.signal(number, handler)
    try:
        with (_thread_timer if WINDOWS else _system_timer)(number, after, every):
            yield
    finally:
        signal.signal(number, before)


@contextmanager
def _system_timer(_, after, every):
    signal.setitimer(signal.ITIMER_REAL, after, every)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def _thread_timer(number, after, every):
    """Windows has no timers that signal. Its Ctrl-C comes from another thread too."""
    is_over = threading.Event()

    def tick(seconds):
        while seconds and not is_over.wait(seconds):
            signal.raise_signal(number)
            seconds = every

    (thread := threading.Thread(target=tick, args=(after,))).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
