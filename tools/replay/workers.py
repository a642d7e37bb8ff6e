"""Calls are compared in other processes, so that a crash or a hang is a difference."""

import signal
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context

from tools.replay.comparison import Verdict, compare

_PATIENCE_SECONDS = 20
_CALLS_IN_A_LIFE = 1000
"""Machine code is never unloaded, so a process is replaced now and then."""


def verdicts(trials):
    """One for each pair of a call and whether its constants are passed."""
    done = 0
    while done < len(trials):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            for trial in trials[done : done + _CALLS_IN_A_LIFE]:
                done += 1
                try:
                    yield pool.submit(_compare_in_time, *trial).result()
                except BrokenProcessPool:
                    cause = f"it died, or ran for more than {_PATIENCE_SECONDS} s"
                    yield Verdict("compiled", {"crash": cause})
                    break


def _compare_in_time(call, passes_constants):
    # With no handler, the signal ends the process even inside machine code.
    signal.setitimer(signal.ITIMER_PROF, _PATIENCE_SECONDS)
    try:
        return compare(call, passes_constants)
    except Exception:
        return Verdict("plain", {"fault": traceback.format_exc()})
