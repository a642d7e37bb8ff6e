"""The disk cache as a user meets it: from one process to the next."""

import pytest

from tests.systems import posix

REPORT = """
f = jit(lambda x: np.linalg.solve(softmax(x) + np.eye(len(x)), x[0]))
agrees(f, sample(40, 40))
print(f.cache_info().compiles > 0, "tensolve.pipeline" in sys.modules)
"""
COLD, WARM = "True True", "False False"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return sorted(folder.rglob("*.tensolve"))


def test_racing_processes_leave_a_cache_that_needs_no_pass(python, folder):
    for racer in [python.start(REPORT) for _ in range(3)]:
        python.finish(racer)
    assert python(REPORT, PYTHONHASHSEED=1) == WARM
    assert not list(folder.rglob("draft-*"))


def test_damaged_entries_are_rebuilt(python, folder):
    assert python(REPORT) == COLD
    for n, path in enumerate(entries(folder)):
        good = path.read_bytes()
        path.write_bytes(good[:50] if n % 2 else good[:40] + b"\0" * 8 + good[48:])
    assert python(REPORT) == COLD
    assert python(REPORT) == WARM


def test_different_processors_share_a_folder(python, folder):
    baseline = """
import llvmlite.binding as llvm
llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: "generic", llvm.FeatureMap
"""
    assert [python(REPORT), python(baseline + REPORT)] == [COLD, COLD]
    assert [python(REPORT), python(baseline + REPORT)] == [WARM, WARM]


@posix
def test_a_full_disk_only_costs_time(python, folder):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert python(full + REPORT, PYTHONDONTWRITEBYTECODE=1) == COLD
    assert not entries(folder)


def test_a_folder_that_cannot_be_written_only_costs_time(python, folder):
    folder.touch()
    assert python(REPORT) == COLD
