import numpy as np
import pytest

import tensolve
from tensolve.pipeline import Compiler
from tensolve.runtime import cache, fingerprint, loader


@pytest.fixture
def plans(monkeypatch, tmp_path):
    """Runs a new jitted copy of a function, and says whether the passes ran."""
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path))
    runs, original = [], Compiler.program_for
    monkeypatch.setattr(
        Compiler, "program_for", lambda *args: runs.append(1) or original(*args)
    )

    def run(function, x, **settings):
        runs.clear()
        result = tensolve.jit(function, strict=True, **settings)(x)
        np.testing.assert_array_equal(result, function(x))
        return bool(runs)

    return run


def test_the_key_is_what_is_computed(plans, monkeypatch):
    x = np.arange(20.0)
    assert plans(lambda x: x + 2, x)
    assert not plans(lambda other: other + 2, np.arange(21.0))
    assert plans(lambda x: x + 3, x)
    assert plans(lambda x: x + 2, x.astype("f4"))
    assert plans(lambda x: x + 2, x[::2])
    assert plans(lambda x: x + 2, x, reorder=False)
    monkeypatch.setattr(fingerprint, "SOURCE", "another version")
    assert plans(lambda x: x + 2, x)
    monkeypatch.setattr(loader.llvm, "llvm_version_info", (99, 0, 0))
    assert plans(lambda x: x + 2, x)


def test_a_program_whose_code_was_evicted_is_made_again(plans, monkeypatch):
    assert plans(np.negative, np.ones(20))
    with monkeypatch.context() as evicted:
        evicted.setattr(cache.loader, "find", lambda digest, target: None)
        assert plans(np.negative, np.ones(20))
    assert not plans(np.negative, np.ones(20))
