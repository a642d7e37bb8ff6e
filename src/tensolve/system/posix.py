"""Linux and macOS."""

import ctypes
import mmap
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any

_PROCESSORS = "x86_64", "aarch64", "arm64"
_SIGACTION_BYTES = 512
"""More than any platform's ``struct sigaction``, which is only copied."""

_names = count()


def obstacle() -> str | None:
    """Why our machine code cannot run here, if it cannot."""
    if sys.platform not in ("linux", "darwin"):
        return "it needs Linux, macOS or Windows"
    if os.uname().machine not in _PROCESSORS or sys.maxsize < 1 << 32:
        return "it needs a 64-bit x86 or Arm processor"
    return "it needs a build with the GIL" if "t" in sys.abiflags else None


def link(
    images: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int]
) -> Any:
    """The address of each export, by name. The code goes with the last reference."""
    import llvmlite.binding as llvm

    builder = llvm.JITLibraryBuilder()
    for image in images:
        builder.add_object_img(image)
    builder.add_current_process()
    for name in exports:
        builder.export_symbol(name)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    return builder.link(_linker(), f"tensolve{next(_names)}")


@cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The older linker maps each section apart, at times beyond the code's reach.
    linker = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
    # Exit clears modules while other threads may still be running our code.
    ctypes.pythonapi["Py_IncRef"](ctypes.py_object(linker))
    return linker


def function_address(library: str, name: str) -> int | None:
    """One that a library exports, or takes from the C library; or AttributeError."""
    return ctypes.cast(ctypes.CDLL(library)[name], ctypes.c_void_p).value


def at_fork(**hooks: Callable[[], None]) -> None:
    os.register_at_fork(**hooks)


@contextmanager
def keeping_signal_action(number: int) -> Iterator[None]:
    """Setting a handler resets ``siginterrupt`` and evicts C handlers; undo that."""
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    _c_library().sigaction(number, None, action)
    try:
        yield
    finally:
        _c_library().sigaction(number, action, None)


@cache
def _c_library() -> ctypes.PyDLL:
    return ctypes.PyDLL(None)


def user() -> int:
    return os.geteuid()


def open_privately(path: str, flags: int) -> int:
    # Without O_NONBLOCK, a pipe in a file's place would hang the call.
    return os.open(path, flags | os.O_NONBLOCK, 0o600)


def is_private(descriptor: int) -> bool:
    """Whether the present user owns an open file, and nobody else can write it."""
    status = os.fstat(descriptor)
    return status.st_uid == user() and not status.st_mode & 0o022


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")


def blank_pages(size: int) -> Any:
    """A read-only buffer of zeros, which takes no memory."""
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
