import os

import pytest

import tensolve
from tensolve.runtime import threads


@pytest.fixture(autouse=True)
def unset(monkeypatch):
    before = threads.SETTING.value
    threads.SETTING.value = 0
    monkeypatch.delenv("TENSOLVE_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield
    threads.SETTING.value = before


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"), [("3", "7", 3), ("", "7", 7), ("", " 6,2", 6)]
)
def test_the_environment_sets_the_default(monkeypatch, ours, openmp, expected):
    monkeypatch.setenv("TENSOLVE_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert tensolve.get_num_threads() == expected
    tensolve.set_num_threads(2)
    assert tensolve.get_num_threads() == 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_otherwise_the_usable_cpus_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert tensolve.get_num_threads() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("text", "cpus"), [("max 100000\n", None), ("150000 100000\n", 2), ("1 1000", 1)]
)
def test_a_containers_quota(tmp_path, text, cpus):
    (tmp_path / "cpu.max").write_text(text)
    assert threads.container_quota(tmp_path / "cpu.max") == cpus


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100"}


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        (None, {}, set()),
        (None, {"cpu.max": "200 100"}, {2}),
        ("0::/", {"cpu.max": "200 100"}, {2}),
        ("0::/job/step", {"job/cpu.max": "300 100", "job/step/cpu.max": "max 1"}, {3}),
        ("0::/job", {"job/cpu.max": "400 100", "other/cpu.max": "100 100"}, {4}),
        ("3:cpuset:/a\n2:cpu,cpuacct:/b", version_1("cpu,cpuacct/b", "250"), {3}),
        ("2:cpu,cpuacct:/docker/hidden", version_1("cpu", "100"), {1}),
        ("2:cpu:/", version_1("cpu", "-1"), set()),
    ],
)
def test_quotas_of_nested_and_older_cgroups(tmp_path, membership, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    if membership:
        files["proc/self/cgroup"] = membership
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert set(threads.cgroup_quotas(tmp_path)) == quotas


@pytest.mark.parametrize("bad", ["0", "-1", "two", "1.5", "99999"])
def test_a_bad_variable_is_named(monkeypatch, bad):
    monkeypatch.setenv("TENSOLVE_NUM_THREADS", bad)
    with pytest.raises(ValueError, match="TENSOLVE_NUM_THREADS"):
        tensolve.get_num_threads()


def test_a_bad_count_is_refused():
    for count in (0, -1, 2**64 + 1):
        with pytest.raises(ValueError, match="1 to 1024"):
            tensolve.set_num_threads(count)
    with pytest.raises(TypeError):
        tensolve.set_num_threads(2.0)
