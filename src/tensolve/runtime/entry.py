"""The native runtime, loaded once, and builtins that enter it."""

import ctypes
import marshal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from tensolve import signals
from tensolve.codegen.cpu.target import host
from tensolve.runtime import abi, compile_queue, loader, lock, threads
from tensolve.runtime.bytecode import Script
from tensolve.system import system

_EXPORTS = (
    "enter",
    "on_threads",
    "free_spares",
    "before_fork",
    "after_fork_in_child",
    "result_malloc",
    "result_free",
)
_OBJECTS = {
    "ndarray": np.ndarray,
    "byte": np.dtype(np.uint8),
    "no_keywords": (),
    "is_from_handler": signals.is_from_handler,
    "intercept": signals.INTERCEPTION.begin,
    "stop_intercepting": signals.INTERCEPTION.end,
    "raise_intercepted": signals.INTERCEPTION.raise_error,
    "intercepted": signals.INTERCEPTION.errors,
}


class Runtime:
    def __init__(self, images: Sequence[bytes]) -> None:
        abi.check()
        default_capsule, default = abi.default_handler()
        self._handler = abi.Handler.from_buffer_copy(default)
        self._capsule = abi.handler_capsule(self._handler)
        handlers = {"default_handler": default_capsule, "result_handler": self._capsule}
        imports = {name: id(thing) for name, thing in (_OBJECTS | handlers).items()}
        imports |= {"default_malloc": default.malloc, "default_free": default.free}
        imports |= abi.numpy_functions() | {"threads": threads.SETTING_ADDRESS}
        self._library = loader.Library(images, _EXPORTS, imports)
        self._handler.name = b"tensolve"
        self._handler.malloc = self._library["result_malloc"]
        self._handler.free = self._library["result_free"]
        self._method = abi.Method(
            b"enter", self._library["enter"], abi.FASTCALL_WITH_KEYWORDS, None
        )
        self._new_builtin = abi.python_function(
            "PyCFunction_NewEx",
            ctypes.py_object,
            ctypes.c_void_p,
            ctypes.py_object,
            ctypes.c_void_p,
        )
        kind = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
        self.on_threads = kind(self._library["on_threads"])
        self.free_spares = self._procedure("free_spares")
        system.at_fork(
            before=self._procedure("before_fork"),
            after_in_child=self._procedure("after_fork_in_child"),
        )
        loader.keep_forever((self, threads.SETTING))

    def builtin(self, holder: list[tuple[Script, ...]]) -> Callable[..., Any]:
        """A function that tries the scripts in ``holder[0]``, as they are by then."""
        method = ctypes.addressof(self._method)
        made: Callable[..., Any] = self._new_builtin(method, holder, None)
        return made

    def _procedure(self, name: str) -> Callable[[], None]:
        return ctypes.PYFUNCTYPE(None)(self._library[name])


@cache
def runtime() -> Runtime:
    """Needs ``lock.COMPILING`` the first time."""
    try:
        return Runtime(_begin()())
    finally:
        compile_queue.close()


@contextmanager
def preparing_runtime() -> Iterator[None]:
    """Let LLVM work on it while a function is traced. Needs ``lock.COMPILING``."""
    try:
        lock.pause_collector()
        _begin()
        yield
        runtime()
    finally:
        lock.restore_interpreter()


def entry(*scripts: Script) -> Callable[..., Any]:
    """A function that tries these scripts; the last must not decline."""
    return runtime().builtin([scripts])


@cache
def _begin() -> Callable[[], list[bytes]]:
    """Begin to get the runtime's machine code; the result waits for it."""
    key = loader.cache_key(host(), "runtime")
    if stored := loader.disk().read(key):
        return partial(marshal.loads, stored)
    from tensolve.runtime.native.interpreter import runtime_ir

    jobs = [compile_queue.Job(ir, host()) for ir in runtime_ir(host())]

    def finish() -> list[bytes]:
        images = [job.image() for job in jobs]
        loader.disk().write(key, marshal.dumps(images))
        return images

    return finish
