"""A tensor compiler for plain NumPy functions."""

import gc
from importlib import import_module
from typing import TYPE_CHECKING

from tensolve.errors import CompilerFaultWarning, NotCompiledError, NotCompiledWarning

if TYPE_CHECKING:
    from tensolve import index, layout, order
    from tensolve.decorator import jit
    from tensolve.runtime.threads import get_num_threads, set_num_threads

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

    def _import(module):
        """Importing makes no garbage, so the time to search for some is saved."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return import_module(module)
        finally:
            if was_enabled:
                gc.enable()

    def __getattr__(name):
        if name in _HOMES:
            from tensolve.signals import interruptible

            globals()[name] = getattr(interruptible(_import)(_HOMES[name]), name)
            return globals()[name]
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
