"""Cases run in another process, so that a crash or a hang is reported as a find."""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tensolve.codegen.cpu.target import Target
from tests.fuzz.control.judge import check as check_script
from tests.fuzz.control.scripts import Script
from tests.fuzz.judge import check

_BUSY_SECONDS = 60
"""In processor time, so that a loaded machine makes no case look like a hang."""
_BLOCKED_SECONDS = 1200
"""By the clock, since a deadlock takes no processor time."""
_CASES_IN_A_LIFE = 1000
"""Machine code is never unloaded, so a process is replaced now and then."""


@dataclass(frozen=True)
class Verdict:
    """How each call went, or else what ``failure`` there was."""

    tally: Counter = field(default_factory=Counter)
    failure: str = ""


class Worker:
    """``vector_bytes`` plans for another processor; LLVM makes it run on this one."""

    def __init__(self, vector_bytes=None):
        self._process, self._served, self._vector_bytes = None, 0, vector_bytes

    def judge(self, case):
        if self._process is None:
            self._start()
        try:
            pickle.dump(case, self._process.stdin)
            self._process.stdin.flush()
            verdict = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            code = self._process.wait()
            self._errors.seek(0)
            verdict = Verdict(failure=f"died ({code})\n{self._errors.read()[:1500]}")
            self.close()
        self._served += 1
        if self._served % _CASES_IN_A_LIFE == 0:
            self.close()
        return verdict

    def _start(self):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        serving = f"from {__name__} import serve; serve({self._vector_bytes})"
        self._process = subprocess.Popen(
            [sys.executable, "-X", "faulthandler", "-c", serving],
            cwd=Path(__file__).parents[2],
            env={"TENSOLVE_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"} | os.environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._errors.close()
            self._process = None


def _verdict(case):
    signal.setitimer(signal.ITIMER_PROF, _BUSY_SECONDS)
    faulthandler.dump_traceback_later(_BLOCKED_SECONDS, exit=True)
    try:
        return Verdict((check_script if isinstance(case, Script) else check)(case))
    except Exception as error:
        return Verdict(failure="".join(traceback.format_exception_only(error)))
    finally:
        faulthandler.cancel_dump_traceback_later()
        signal.setitimer(signal.ITIMER_PROF, 0)


def serve(vector_bytes):
    faulthandler.register(signal.SIGPROF, chain=True)
    if vector_bytes:
        Target.vector_bytes, Target.registers = vector_bytes, 32
    with suppress(EOFError), os.fdopen(os.dup(1), "wb") as verdicts:
        os.dup2(2, 1)  # LAPACK prints its complaints.
        while True:
            pickle.dump(_verdict(pickle.load(sys.stdin.buffer)), verdicts)
            verdicts.flush()
