"""Every test run has a disk cache of its own, and no fault of ours goes unseen."""

import os
import shutil
import signal
import tempfile

import pytest


def pytest_configure(config):
    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder = tempfile.mkdtemp(prefix="tensolve-tests-")
    os.environ["TENSOLVE_CACHE_DIR"] = folder
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    config.addinivalue_line("filterwarnings", "error::tensolve.CompilerFaultWarning")
    config.addinivalue_line("markers", "cuts: strict lets Python run single lines")


@pytest.fixture(autouse=True)
def strict_means_whole(request, monkeypatch):
    """Most tests take `strict` for proof that every line compiles."""
    from tensolve.runtime.dispatch import Dispatcher

    in_python = Dispatcher._in_python

    def unless_strict(self, *args):
        return None if self._strict else in_python(self, *args)

    if not request.node.get_closest_marker("cuts"):
        monkeypatch.setattr(Dispatcher, "_in_python", unless_strict)
