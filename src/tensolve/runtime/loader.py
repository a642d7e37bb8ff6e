"""Machine code in this process, from the disk cache or from LLVM.

Callers hold ``lock.COMPILING``.
"""

import ctypes
import logging
from collections.abc import Iterable, Mapping
from weakref import WeakValueDictionary

import llvmlite.binding as llvm
import numpy as np

from tensolve.codegen.cpu.target import Target
from tensolve.graph import sorters
from tensolve.program.steps import ENTRY, Routine
from tensolve.runtime import abi, compile_queue, fingerprint
from tensolve.runtime.disk import DiskCache, default_folder
from tensolve.system import system

_log = logging.getLogger("tensolve")
_routines: WeakValueDictionary[tuple[str, Target], "Library"] = WeakValueDictionary()


class Library:
    """Linked code, which is unmapped with the last reference to this."""

    def __init__(
        self,
        images: Iterable[bytes],
        exports: Iterable[str],
        imports: Mapping[str, int],
    ) -> None:
        self._addresses = system.link(images, exports, imports)

    def __getitem__(self, name: str) -> int:
        return int(self._addresses[name])


def disk() -> DiskCache:
    return DiskCache(default_folder())


def cache_key(target: object, *parts: str) -> str:
    """A key that no other target or version of tensolve, LLVM or NumPy shares."""
    versions = fingerprint.SOURCE, str(llvm.llvm_version_info), np.__version__
    return "\n".join([*versions, repr(target), *parts])


def find(digest: str, target: Target) -> Library | None:
    """A routine that needs no compiling."""
    if library := _routines.get((digest, target)):
        return library
    image = disk().read(cache_key(target, "routine", digest))
    return None if image is None else _link(image, digest, target)


class Batch:
    """Routines that are compiled side by side, from the moment each is added."""

    def __init__(self, target: Target) -> None:
        self._target, self.compiles = target, 0
        self._added: dict[str, Library | compile_queue.Job] = {}

    def add(self, routine: Routine) -> None:
        if routine.digest in self._added:
            return
        if library := find(routine.digest, self._target):
            self._added[routine.digest] = library
        else:
            _log.debug("compiling routine %s", routine.digest)
            self.compiles += 1
            self._added[routine.digest] = compile_queue.Job(routine.ir, self._target)

    def libraries(self, routines: Iterable[Routine]) -> dict[str, Library]:
        """Add these too, and wait for all."""
        for routine in routines:
            self.add(routine)
        return {
            digest: x
            if isinstance(x, Library)
            else _install(x.image(), digest, self._target)
            for digest, x in self._added.items()
        }


def keep_forever(thing: object) -> None:
    """Exit clears modules while other threads may still be running our code."""
    abi.python_function("Py_IncRef", None, ctypes.py_object)(thing)


def _install(image: bytes, digest: str, target: Target) -> Library:
    library = _link(image, digest, target)
    disk().write(cache_key(target, "routine", digest), image)
    return library


def _link(image: bytes, digest: str, target: Target) -> Library:
    imports = sorters.addresses() if sorters.PREFIX.encode() in image else {}
    _routines[digest, target] = library = Library([image], [ENTRY], imports)
    return library
