"""Every test run has a disk cache of its own, and no fault of ours goes unseen.

A bare ``pytest`` runs the quick tests, and ``pytest -m slow`` the others. Tests that
are named, by a path or with ``-k``, all run.
"""

import os
import shutil
import signal
import tempfile
from collections import Counter

import pytest

QUICK_CASES = 2
"""Of each parametrised test."""

SLOW_SUITES = (
    "tests/benchmarks/",
    "tests/codegen/cuda/",
    "tests/cuda/",
    "tests/fuzz/",
    "tests/runtime/test_compile_queue.py",
    "tests/runtime/test_dask.py",
    "tests/runtime/test_processes.py",
    "tests/runtime/test_warm_start.py",
    "tests/tools/",
)


def pytest_configure(config):
    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder = tempfile.mkdtemp(prefix="tensolve-tests-")
    os.environ["TENSOLVE_CACHE_DIR"] = folder
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    config.addinivalue_line("filterwarnings", "error::tensolve.CompilerFaultWarning")
    config.addinivalue_line("markers", "cuts: strict lets Python run single lines")
    config.addinivalue_line("markers", "slow: a bare pytest leaves it out")
    is_bare = config.args_source is pytest.Config.ArgsSource.TESTPATHS
    if is_bare and not (config.option.markexpr or config.option.keyword):
        config.option.markexpr = "not slow"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    cases = Counter()
    for item in items:
        cases[test := item.nodeid.partition("[")[0]] += 1
        if cases[test] > QUICK_CASES or test.startswith(SLOW_SUITES):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def strict_means_whole(request, monkeypatch):
    """Most tests take `strict` for proof that every line compiles."""
    from tensolve.runtime.dispatch import Dispatcher

    in_python = Dispatcher._in_python

    def unless_strict(self, *args):
        return None if self._strict else in_python(self, *args)

    if not request.node.get_closest_marker("cuts"):
        monkeypatch.setattr(Dispatcher, "_in_python", unless_strict)
