"""``tensolve.jit``.

Importing this loads what every first call needs: the tracer, the dispatcher and LLVM.
The passes wait for a miss in the disk cache.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from operator import attrgetter
from types import MethodType, SimpleNamespace
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    NamedTuple,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    overload,
)

from tensolve.errors import NotCompiledError

# Importing `fingerprint` takes the digest of our source, before any upgrade can land.
from tensolve.runtime import fingerprint, threads  # noqa: F401
from tensolve.runtime.abi import UnsupportedPlatform, check
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.notices import Notices
from tensolve.runtime.tracebacks import without_our_frames
from tensolve.signals import interruptible
from tensolve.trace import History, Jitted

if TYPE_CHECKING:
    from tensolve.report import Report
    from tensolve.runtime.dispatch import Dispatcher
    from tensolve.runtime.variant import Executor


@interruptible
def _import_dispatcher() -> None:
    with suppress(Exception), COMPILING:  # Without LLVM, a first call says so.
        import_module("tensolve.runtime.dispatch")
        import_module("tensolve.runtime.cpu.executor")


_import_dispatcher()

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
S = TypeVar("S")

_GPUS = ("cuda", "cuda-sim")


class CacheInfo(NamedTuple):
    traces: int
    """Runs of the tracer that gave a verdict, be it to compile or not."""
    compiles: int
    """Runs of LLVM on this function's behalf."""


class _Signature:
    """The function's, for those parts of ``inspect`` that ignore ``__wrapped__``."""

    def __get__(self, jitted: Any, owner: type | None = None) -> Any:
        from inspect import signature

        with suppress(ValueError):
            return None if jitted is None else signature(jitted.__wrapped__)
        return None


class JitFunction(Jitted, Generic[P, R]):
    """A function that is compiled when it is called."""

    # With __call__ in a slot, Python goes straight to each instance's native entry.
    # The rest are slots so that functools.wraps does not copy them to a wrapper.
    __slots__ = (
        "__call__",
        "_dispatcher",
        "_executors",
        "_history",
        "_papers",
        "_settings",
    )

    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str

    __signature__ = _Signature()

    if TYPE_CHECKING:

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __init__(
        self, function: Callable[P, R], strict: bool, reorder: bool, device: str | None
    ) -> None:
        functools.update_wrapper(self, function)
        for ours in ("explain", "cache_info"):
            vars(self).pop(ours, None)
        self._settings = strict, reorder, device
        self._history = History()
        self._dispatcher: Dispatcher | None = None
        self._executors = _Executors(function, reorder, device)
        self._papers = _proxies(self, function, self._settings)
        self._route(self._first_call)

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """What a call would do, and why. The arguments are left untouched.

        ``measure=True`` also times each kernel beside NumPy. If the function has a
        parameter of that name, the keyword is its own: use ``Report.measure()``.
        """
        with COMPILING:
            interruptible(import_module)("tensolve.report")
        from tensolve.pipeline import Options
        from tensolve.report import Subject, explain

        (_, reorder, device), dispatcher = self._settings, self._dispatcher
        subject = Subject(
            self.__wrapped__,
            Options(reorder=reorder),
            device,
            self._history,
            dispatcher.verdicts if dispatcher else (),
            dispatcher.limit_notice() if dispatcher else None,
            dispatcher.python_lines() if dispatcher else (),
        )
        return explain(subject, args, kwargs)

    def cache_info(self) -> CacheInfo:
        traces = self._dispatcher.all_traces() if self._dispatcher else 0
        return CacheInfo(traces, sum(x.compiles for x in [*self._executors.values()]))

    # A type checker sees through `classmethod` and `staticmethod`, so the first
    # parameter has to tell it whether this binds the instance, the class or nothing.
    @overload
    def __get__(
        self: Callable[Concatenate[S, Q], R], instance: S, owner: type | None = None
    ) -> JitMethod[Q, R]: ...
    @overload
    def __get__(
        self: Callable[Concatenate[S, Q], R], instance: object, owner: S
    ) -> JitMethod[Q, R]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else _Bound(self, instance)

    def __repr__(self) -> str:
        return f"<jitted {self.__wrapped__!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from tensolve.trace.syntax.shipping import packed

        proxies, sources = self._papers, packed(self.__wrapped__)
        if _find(proxies.name) is self:
            return _revive, (proxies.name, sources), proxies.contents
        return _revive, (None, sources), proxies.contents()

    def __setstate__(self, contents: Any) -> None:
        if not hasattr(self, "_settings"):
            JitFunction.__init__(
                self, *(contents() if callable(contents) else contents)
            )

    def _route(self, target: Callable[..., Any]) -> None:
        setattr(self, "__call__", target)  # noqa: B010

    def _first_call(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._start(args, kwargs)(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = without_our_frames(error.__traceback__)
            raise

    def _get_dispatcher(self) -> Dispatcher:
        if self._dispatcher is None:
            check()
            from tensolve.runtime.dispatch import Dispatcher

            settings = self._settings[0], self._history, self._executors
            self._dispatcher = Dispatcher(self.__wrapped__, *settings)
        return self._dispatcher

    @interruptible
    def _start(self, args: tuple[Any, ...], kwargs: Any) -> Callable[..., Any]:
        function, (strict, *_) = self.__wrapped__, self._settings
        if os.environ.get("TENSOLVE_DISABLE_JIT", "0").strip() not in ("", "0"):
            self._route(function)
            return function
        threads.get_num_threads()  # Settles the count that machine code reads.
        try:
            with COMPILING:
                dispatcher = self._get_dispatcher()
                # From Python, since the native entry may still be with LLVM.
                outcome = dispatcher.consider(0, args, kwargs)
                self._route(dispatcher.call)
        except UnsupportedPlatform as error:
            notice = Notices(function).refusal(str(error), "see docs/runtime.md")
        except Exception as error:
            notice = Notices(function).fault(error)
        else:
            return dispatcher.act_on(outcome)
        if strict:
            raise NotCompiledError(notice.text)
        self._route(function)
        Notices(function).warn(notice)
        return function


class _Executors(dict[bool, "Executor"]):
    """One function's, by whether they are for a GPU. Each is made on first need."""

    def __init__(self, function: Any, reorder: bool, device: str | None) -> None:
        self._function, self._options = function, {"reorder": reorder}
        self._device = device

    def __call__(self, has_device_arrays: bool) -> Executor:
        return self[has_device_arrays or self._device in _GPUS]

    @interruptible
    def __missing__(self, on_gpu: bool) -> Executor:
        with COMPILING:
            if not on_gpu:
                from tensolve.runtime.cpu.executor import CpuExecutor

                return self.setdefault(on_gpu, CpuExecutor(self._options))
            from tensolve.runtime.cuda.devices import open_gpu
            from tensolve.runtime.cuda.executor import GpuExecutor

            gpus = functools.partial(open_gpu, self._device), self._device
            executor = GpuExecutor(self._options, self._function, *gpus)
            return self.setdefault(on_gpu, executor)


class JitMethod(Protocol[P, R_co]):
    """A jitted function that is bound to an object."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    def explain(self, /, *args: Any, **kwargs: Any) -> Report: ...
    def cache_info(self) -> CacheInfo: ...


class _Bound(functools.partial[Any]):
    # A true bound method could not pass its object on to `explain`. One of these is
    # made for every call, so its attributes wait until somebody asks.
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        jitted: Any = self.func
        (instance,) = self.args
        match name:
            case "__self__":
                return instance
            case "__func__":
                return jitted
            case "__wrapped__":
                return MethodType(jitted.__wrapped__, instance)
            case "explain":
                return functools.partial(jitted.explain, instance)
        return getattr(jitted, name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Bound):
            return NotImplemented
        return self.func is other.func and self.args[0] is other.args[0]

    def __hash__(self) -> int:
        return hash((id(self.func), id(self.args[0])))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.func.__get__, self.args

    __signature__ = _Signature()
    # The class has these two of its own, which would hide the function's.
    __doc__ = property(attrgetter("func.__doc__"))
    __module__ = property(attrgetter("func.__module__"))


def _proxies(jitted: Any, function: Any, settings: tuple[Any, ...]) -> SimpleNamespace:
    """Two plain functions that stand for a decorated one in a pickle.

    The decorator has taken the original's name, so ``pickle`` cannot write that.
    These it writes by name, while cloudpickle may send them by value, as it would
    the original. ``name`` is empty, so that a recursive function can be revived
    before its contents arrive.

    Stored pickles spell out ``_papers``, ``_revive`` and this module's name, so
    those must stay.
    """

    def name() -> None: ...

    def contents() -> tuple[Any, ...]:
        return function, *settings

    for proxy in (name, contents):
        proxy.__module__ = jitted.__module__
        owner = getattr(jitted, "__qualname__", "<locals>")
        proxy.__qualname__ = f"{owner}._papers.{proxy.__name__}"
    return SimpleNamespace(name=name, contents=contents)


def _find(name: Any) -> Any:
    """The jitted function that this very proxy belongs to, if it has its name."""
    found: Any = sys.modules.get(name.__module__)
    for part in name.__qualname__.split(".")[:-2]:
        found = getattr(found, part, None)
    return (
        found if isinstance(found, JitFunction) and found._papers.name is name else None
    )


def _revive(name: Any, sources: Any = ()) -> Any:
    if sources:
        from tensolve.trace.syntax.source import brought

        brought.update(sources)
    return (name and _find(name)) or JitFunction.__new__(JitFunction)


@overload
def jit(
    fn: Callable[P, R],
    /,
    *,
    strict: bool = False,
    reorder: bool = True,
    device: str | None = None,
) -> JitFunction[P, R]: ...
@overload
def jit(
    *, strict: bool = False, reorder: bool = True, device: str | None = None
) -> Callable[[Callable[P, R]], JitFunction[P, R]]: ...
def jit(
    fn: Any = None,
    /,
    *,
    strict: bool = False,
    reorder: bool = True,
    device: str | None = None,
) -> Any:
    """Compile a plain NumPy function when it is called.

    A call that cannot be compiled runs as plain NumPy with a ``NotCompiledWarning``,
    or with ``strict=True`` raises ``NotCompiledError``. ``reorder=False`` keeps
    products in their written order. By default a call runs where its arrays are;
    ``device="cuda"`` copies NumPy arrays to a GPU, and ``"cuda-sim"`` simulates one.
    """
    if device not in (None, "cpu", *_GPUS):
        raise ValueError(
            f"device must be None, 'cpu', 'cuda' or 'cuda-sim', not {device!r}"
        )
    if fn is None:
        return functools.partial(jit, strict=strict, reorder=reorder, device=device)
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(JitFunction(fn.__func__, bool(strict), bool(reorder), device))
    if not callable(fn):
        raise TypeError(f"jit takes a function, not {type(fn).__name__}")
    plain = fn.__wrapped__ if isinstance(fn, JitFunction) else fn
    return JitFunction(plain, bool(strict), bool(reorder), device)
