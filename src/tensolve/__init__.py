"""A tensor compiler for plain NumPy functions."""

from importlib import import_module
from typing import TYPE_CHECKING

from tensolve.errors import CompilerFaultWarning, NotCompiledError, NotCompiledWarning

if TYPE_CHECKING:
    from tensolve import index, layout, order
    from tensolve.decorator import jit
    from tensolve.derivatives import differentiable, grad, jacobian, value_and_grad
    from tensolve.runtime.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "CompilerFaultWarning",
    "NotCompiledError",
    "NotCompiledWarning",
    "differentiable",
    "get_num_threads",
    "grad",
    "index",
    "jacobian",
    "jit",
    "layout",
    "order",
    "set_num_threads",
    "value_and_grad",
]

# Imported on first use, so that a solver's users do not pay for the compiler.
_HOMES = {
    "jit": "tensolve.decorator",
    "grad": "tensolve.derivatives",
    "value_and_grad": "tensolve.derivatives",
    "jacobian": "tensolve.derivatives",
    "differentiable": "tensolve.derivatives",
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
