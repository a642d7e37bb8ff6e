"""The disk cache: bytes under a key, which may vanish at any time.

An entry is trusted only if the present user owns it, nobody else can write it, and
its checksum covers both its key and its content. It appears by a rename, so readers
see all of it or none. Any trouble with the disk is a miss.

Entries are spread over buckets, each with an equal part of the size limit, so
that making room never lists the whole cache. File times decide only which
entries go first.
"""

import hashlib
import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tensolve.system import system

LIMIT = 256 << 20

_BUCKETS = 64
_BLOCK = 4096
_CHECKSUM = hashlib.sha256().digest_size
_SUFFIX = ".tensolve"

_log = logging.getLogger("tensolve")


def default_folder() -> Path:
    try:
        if chosen := os.environ.get("TENSOLVE_CACHE_DIR"):
            return Path(chosen).expanduser()
        import platformdirs

        return platformdirs.user_cache_path("tensolve")
    except RuntimeError:
        # A user with no home, as in some containers, does without a cache.
        return Path(os.devnull)


class Usage(NamedTuple):
    entries: int
    size: int


class DiskCache(NamedTuple):
    folder: Path
    limit: int = LIMIT

    def read(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            with open(path, "rb", opener=system.open_privately) as file:
                if not system.is_private(file.fileno()):
                    return None
                stored = file.read(os.fstat(file.fileno()).st_size) or b""
        except OSError:
            return None
        packed = stored[_CHECKSUM:]
        if stored[:_CHECKSUM] != _checksum(key, packed):
            _log.debug("ignoring the damaged cache entry %s", path)
            return None
        with suppress(OSError):
            os.utime(path)
        return zlib.decompress(packed)

    def write(self, key: str, content: bytes) -> None:
        path, packed = self._path(key), zlib.compress(content, 1)
        room = self.limit // _BUCKETS - _on_disk(_CHECKSUM + len(packed))
        if room < 0:
            return
        draft = path.with_name(f"draft-{os.urandom(8).hex()}{_SUFFIX}")
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            path.parent.mkdir(0o700, exist_ok=True)
            _shrink(path.parent, room)
            with open(draft, "xb", opener=system.open_privately) as file:
                file.write(_checksum(key, packed) + packed)
            draft.replace(path)
        except OSError as error:
            _log.debug("cannot write to the cache: %s", error)
            with suppress(OSError):
                draft.unlink()

    def usage(self) -> Usage:
        sizes = [s.st_size for bucket in self._buckets() for _, s in _entries(bucket)]
        return Usage(len(sizes), sum(map(_on_disk, sizes)))

    def clear(self) -> None:
        """Delete our entries, and nothing else that the folder may hold."""
        for bucket in self._buckets():
            _shrink(bucket, 0)
            with suppress(OSError):
                bucket.rmdir()

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(key.encode()).hexdigest()
        return self._bucket(int(name, 16) % _BUCKETS) / f"{name}{_SUFFIX}"

    def _bucket(self, number: int) -> Path:
        # Users who share a folder cannot enter each other's buckets.
        return self.folder / f"{system.user()}-{number:02}"

    def _buckets(self) -> Iterator[Path]:
        return filter(Path.is_dir, map(self._bucket, range(_BUCKETS)))


def _checksum(key: str, packed: bytes) -> bytes:
    return hashlib.sha256(key.encode() + packed).digest()


def _on_disk(size: int) -> int:
    return max(-(-size // _BLOCK), 1) * _BLOCK


def _entries(bucket: Path) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(bucket) as listing:
        for entry in listing:
            if entry.name.endswith(_SUFFIX):
                with suppress(FileNotFoundError):
                    yield entry.path, entry.stat(follow_symlinks=False)


def _shrink(bucket: Path, room: int) -> None:
    """Keep the most recently used entries that fit."""
    for path, status in sorted(_entries(bucket), key=lambda e: -e[1].st_mtime_ns):
        room -= _on_disk(status.st_size)
        if room < 0:
            Path(path).unlink(missing_ok=True)
