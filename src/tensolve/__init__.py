"""A tensor compiler for plain NumPy functions."""

from importlib import import_module
from typing import TYPE_CHECKING

from tensolve.errors import CompilerFaultWarning, NotCompiledError, NotCompiledWarning

if TYPE_CHECKING:
    from tensolve import index, layout, order
    from tensolve.decorator import jit
    from tensolve.runtime.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "CompilerFaultWarning",
    "NotCompiledError",
    "NotCompiledWarning",
    "get_num_threads",
    "index",
    "jit",
    "layout",
    "order",
    "set_num_threads",
]

# Imported on first use, so that a solver's users do not pay for the compiler.
_HOMES = {
    "jit": "tensolve.decorator",
    "get_num_threads": "tensolve.runtime.threads",
    "set_num_threads": "tensolve.runtime.threads",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _HOMES:
            from tensolve.importing import import_lasting
            from tensolve.signals import interruptible

            globals()[name] = getattr(interruptible(import_lasting)(_HOMES[name]), name)
            return globals()[name]
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
