"""Windows. ``posix`` says what each public function means."""

import ctypes
import mmap
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from tensolve.system.coff import Block

assert sys.platform == "win32"

import msvcrt  # noqa: E402

_COMMIT_AND_RESERVE, _RELEASE = 0x3000, 0x8000
_READ_WRITE, _EXECUTE_READ = 0x04, 0x20

_FILE_OBJECT, _OWNER_AND_ACCESS_LIST = 1, 0x1 | 0x4
_TOKEN_QUERY, _TOKEN_USER = 0x8, 1
_DENYING_ENTRY = 1
_MAY_CHANGE = 0x2 | 0x4 | 0x40000 | 0x80000 | 0x10000000 | 0x40000000
"""The rights to write, append, set the access list or the owner, and generic ones."""
_AS_GOOD_AS_THE_OWNER = "S-1-3-4", "S-1-5-18", "S-1-5-32-544"
"""Whoever owns the file, the system, and administrators."""

# Instances of our own, so that no other library sees the types that we give.
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_c_library = ctypes.CDLL("ucrtbase")
_kernel.VirtualAlloc.restype = c_void_p


def obstacle() -> str | None:
    # The processor's own name would mislead: Windows on Arm runs x86-64 programs too.
    if "(AMD64)" not in sys.version:
        return "on Windows it needs a Python for x86-64"
    is_free_threaded = any("t-win" in suffix for suffix in EXTENSION_SUFFIXES)
    return "it needs a build with the GIL" if is_free_threaded else None


class _Linked(dict[str, int]):
    """Unlike a plain dictionary, it can have a finaliser."""


def link(
    images: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int]
) -> Any:
    block, linked = Block(images), _Linked()
    size = c_size_t(block.size)
    _check(start := _kernel.VirtualAlloc(None, size, _COMMIT_AND_RESERVE, _READ_WRITE))
    release = _kernel.VirtualFree, c_void_p(start), c_size_t(0), _RELEASE
    # At exit, other threads may still be running our code.
    weakref.finalize(linked, *release).atexit = False
    contents = block.placed(start, lambda x: imports.get(x) or _address_of(x))
    ctypes.memmove(start, contents, block.size)
    code = c_void_p(start), c_size_t(block.code_size)
    _check(_kernel.VirtualProtect(*code, _EXECUTE_READ, byref(c_uint32())))
    _kernel.FlushInstructionCache(_this_process(), *code)
    linked.update((name, start + block.offsets[name]) for name in exports)
    return linked


@cache
def _address_of(name: str) -> int:
    """Of what our code imports. ``ntdll`` has the function that probes the stack."""
    return _find(name, ctypes.pythonapi, _kernel, _c_library, ctypes.CDLL("ntdll"))


def function_address(library: str, name: str) -> int | None:
    return _find(name, ctypes.CDLL(library), _c_library)


def _find(name: str, *libraries: ctypes.CDLL) -> int:
    for library in libraries:
        with suppress(AttributeError):
            return ctypes.cast(library[name], c_void_p).value or 0
    raise AttributeError(f"no library has {name}")


def at_fork(**hooks: Callable[[], None]) -> None:
    """There is no fork."""


def keeping_signal_action(number: int) -> AbstractContextManager[None]:
    """A signal has no state but its handler."""
    return nullcontext()


def user() -> int:
    return int(_own_identity().rpartition("-")[2])


def open_privately(path: str, flags: int) -> int:
    """A new file has the access list of its folder."""
    return os.open(path, flags, 0o600)


def is_private(descriptor: int) -> bool:
    owner, entries, whole = c_void_p(), c_void_p(), c_void_p()
    handle = c_void_p(msvcrt.get_osfhandle(descriptor))
    wanted = byref(owner), None, byref(entries), None, byref(whole)
    if _security.GetSecurityInfo(handle, _FILE_OBJECT, _OWNER_AND_ACCESS_LIST, *wanted):
        return False
    try:
        # With no list, as on a FAT disk, anyone may write.
        if not (owner.value and entries.value):
            return False
        writers = {_identity(owner.value), *_writers(entries.value)}
        return writers <= {_own_identity(), *_AS_GOOD_AS_THE_OWNER}
    finally:
        _kernel.LocalFree(whole)


class _AccessEntry(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_uint8),
        ("flags", ctypes.c_uint8),
        ("size", ctypes.c_uint16),
        ("rights", c_uint32),
        ("identity", ctypes.c_uint8),
    )


def _writers(access_list: int) -> Iterator[str]:
    found, index = ctypes.POINTER(_AccessEntry)(), 0
    while _security.GetAce(c_void_p(access_list), index, byref(found)):
        entry, index = found.contents, index + 1
        if entry.kind != _DENYING_ENTRY and entry.rights & _MAY_CHANGE:
            yield _identity(ctypes.addressof(entry) + _AccessEntry.identity.offset)


@cache
def _own_identity() -> str:
    token, answer = c_void_p(), (c_uint64 * 32)()
    with ExitStack() as cleanup:
        _check(_security.OpenProcessToken(_this_process(), _TOKEN_QUERY, byref(token)))
        cleanup.callback(_kernel.CloseHandle, token)
        room = answer, ctypes.sizeof(answer), byref(c_uint32())
        _check(_security.GetTokenInformation(token, _TOKEN_USER, *room))
    return _identity(answer[0])


def _identity(address: int) -> str:
    """A security identifier, as text."""
    text = ctypes.c_wchar_p()
    _check(_security.ConvertSidToStringSidW(c_void_p(address), byref(text)))
    try:
        return str(text.value)
    finally:
        _kernel.LocalFree(text)


def memory_bytes() -> int:
    # A `MEMORYSTATUSEX` begins with its own size, and its second word is the total.
    status = (c_uint64 * 8)(64)
    _check(_kernel.GlobalMemoryStatusEx(status))
    return int(status[1])


def blank_pages(size: int) -> Any:
    return mmap.mmap(-1, size, access=mmap.ACCESS_READ)


def _this_process() -> c_void_p:
    return c_void_p(-1)


def _check(succeeded: int | None) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
