import compileall
import os
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest

import tensolve
from tests.systems import WINDOWS

PRELUDE = """
import gc, os, sys, threading, time, warnings
import numpy as np
import tensolve

warnings.simplefilter("error", tensolve.CompilerFaultWarning)
jit = tensolve.jit(strict=True)

def softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)

def sample(*shape):
    return np.random.default_rng(0).normal(size=shape)

def agrees(f, *args):
    np.testing.assert_allclose(f(*args), f.__wrapped__(*args), rtol=1e-9)

def resident():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
"""


class Python:
    """Runs scripts in processes of their own, with two threads unless told."""

    def __init__(self, folder, site):
        self._folder, self._site, self._started = folder, site, []

    def start(self, source, **variables):
        script = self._folder / f"script{len(self._started)}.py"
        script.write_text(PRELUDE + textwrap.dedent(source))
        return self.start_file(script, **{"TENSOLVE_NUM_THREADS": 2, **variables})

    def start_file(self, script, **variables):
        environment = {k: v for k, v in os.environ.items() if "NUM_THREADS" not in k}
        environment["PYTHONPATH"] = str(self._site)
        environment |= {name: str(value) for name, value in variables.items()}
        process = subprocess.Popen(
            [sys.executable, "-X", "faulthandler", script],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def finish(self, process, quiet=True):
        output, errors = process.communicate(timeout=90)
        assert process.returncode == 0, errors
        assert not (quiet and errors), errors
        return output.strip()

    def __call__(self, source, **variables):
        return self.finish(self.start(source, **variables))

    def stop_all(self):
        for process in self._started:
            if process.poll() is None:
                process.kill() if WINDOWS else os.killpg(process.pid, signal.SIGKILL)
                process.communicate()


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A byte-compiled copy of the package: it starts fast, and no edit reaches it."""
    site = tmp_path_factory.mktemp("site")
    ignore = shutil.ignore_patterns("__pycache__")
    source, copy = tensolve.__path__[0], shutil.copyfile  # Wine 8 aborts in `copy2`.
    shutil.copytree(source, site / "tensolve", ignore=ignore, copy_function=copy)
    compileall.compile_dir(site, quiet=2)
    return site


@pytest.fixture
def python(tmp_path, site):
    runner = Python(tmp_path, site)
    yield runner
    runner.stop_all()
