import ctypes
import os
import stat
import subprocess
import sys

import numpy as np
import pytest

from tensolve.runtime.disk import DiskCache, default_folder
from tensolve.runtime.fingerprint import digest_of
from tests.systems import WINDOWS, posix


@pytest.fixture
def cache(tmp_path):
    return DiskCache(tmp_path / "cache")


def files(cache):
    return sorted(path for path in cache.folder.rglob("*") if path.is_file())


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def let_anyone_write(path):
    if not WINDOWS:
        return path.chmod(0o666)
    security, rights = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
    parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse("D:(A;;FA;;;WD)", 1, ctypes.byref(rights), None)
    assert security.SetFileSecurityW(str(path), 4, rights)


def test_what_is_written_is_read(cache):
    assert cache.read("key") is None
    cache.write("key", b"old")
    cache.write("key", b"new")
    assert (cache.read("key"), cache.read("other")) == (b"new", None)
    assert cache.usage().entries == len(files(cache)) == 1


@posix
def test_entries_are_private_whatever_the_umask(cache):
    before = os.umask(0)
    try:
        cache.write("key", b"content")
    finally:
        os.umask(before)
    for path in [cache.folder, *cache.folder.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_an_entry_that_others_could_have_written_is_ignored(cache):
    cache.write("key", b"content")
    let_anyone_write(files(cache)[0])
    assert cache.read("key") is None


@pytest.mark.skipif(
    WINDOWS or os.geteuid() != 0, reason="only root can give a file away"
)
def test_another_users_entry_is_ignored(cache):
    cache.write("key", b"content")
    os.chown(files(cache)[0], 12345, -1)
    assert cache.read("key") is None


def test_any_damage_is_a_miss(cache):
    cache.write("key", noise(60))
    [path] = files(cache)
    good = path.read_bytes()
    for n in range(len(good)):
        flipped = good[:n] + bytes([good[n] ^ 1]) + good[n + 1 :]
        for bad in (good[:n], flipped, good + good[n:]):
            path.write_bytes(bad)
            assert cache.read("key") is None


def test_an_entry_under_the_wrong_name_is_a_miss(cache):
    cache.write("first", b"1")
    [first] = files(cache)
    cache.write("second", b"2")
    [second] = set(files(cache)) - {first}
    first.replace(second)
    assert cache.read("second") is None


@pytest.mark.parametrize("make", [os.mkdir] if WINDOWS else [os.mkfifo, os.mkdir])
def test_something_that_is_no_file_is_a_miss(cache, make):
    cache.write("key", b"content")
    [path] = files(cache)
    path.unlink()
    make(path)
    assert cache.read("key") is None


def test_the_size_is_bounded_and_used_entries_stay(tmp_path):
    cache = DiskCache(tmp_path, limit=64 * 4 * 4096)
    cache.write("favourite", b"kept")
    for n in range(600):
        cache.write(str(n), noise(3000, n))
        assert cache.read("favourite") == b"kept"
    assert cache.limit / 2 < cache.usage().size <= cache.limit
    cache.write("huge", noise(cache.limit))
    assert cache.read("huge") is None


def test_clearing_spares_what_is_not_ours(cache):
    cache.write("key", b"content")
    others = [cache.folder / "notes.txt", files(cache)[0].with_name("notes.txt")]
    for path in others:
        path.write_text("mine")
    cache.clear()
    assert files(cache) == sorted(others)


def test_a_folder_that_cannot_exist_only_misses(tmp_path):
    (tmp_path / "file").touch()
    cache = DiskCache(tmp_path / "file" / "cache")
    cache.write("key", b"content")
    assert (cache.read("key"), cache.usage().entries) == (None, 0)


RACER = """
import sys
from pathlib import Path
from tensolve.runtime.disk import DiskCache

cache, mine = DiskCache(Path(sys.argv[1])), sys.argv[2].encode()
for n in range(300):
    cache.write("key", mine * 50_000)
    found = cache.read("key")
    # Windows lets nobody open a file just as it is being replaced.
    assert (found is None and sys.platform == "win32") or found == found[:1] * 50_000
"""


def test_racing_writers_never_show_a_partial_entry(cache):
    command = [sys.executable, "-c", RACER, str(cache.folder)]
    racers = [subprocess.Popen([*command, name]) for name in "abc"]
    assert [racer.wait(60) for racer in racers] == [0, 0, 0]
    assert len(files(cache)) == 1


def test_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path))
    assert default_folder() == tmp_path
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", "")
    assert "tensolve" in default_folder().parts and default_folder().is_absolute()


@posix
def test_a_user_with_no_home_does_without(monkeypatch):
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", "~no-such-user/cache")
    cache = DiskCache(default_folder())
    cache.write("key", b"content")
    assert (cache.read("key"), cache.usage().entries) == (None, 0)


def test_the_fingerprint_follows_content_and_not_times(tmp_path):
    source = tmp_path / "module.py"
    source.write_text("a = 1")
    first, times = digest_of(str(tmp_path)), source.stat()
    os.utime(source, (0, 0))
    assert digest_of(str(tmp_path)) == first
    source.write_text("a = 2")
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert digest_of(str(tmp_path)) != first
