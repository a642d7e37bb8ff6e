"""Noticing that a function of NumPy or ``math`` has been replaced, as by a mock.

The rules are written in those very functions, so they cannot be trusted meanwhile.
"""

import math
import operator
from types import BuiltinFunctionType

import numpy as np

from tensolve.graph.guards import Computed, Fixed, Is
from tensolve.trace.aborts import Unfit
from tensolve.trace.recorder import Recorder

_KINDS = np.ufunc, type(np.sum), BuiltinFunctionType
_ORIGINALS = [
    (vars(module), name, value)
    for module in (np, np.linalg, math)
    for name, value in vars(module).items()
    if type(value) in _KINDS
]


def refuse_patches(t: Recorder) -> None:
    for scope, name, original in _ORIGINALS:
        if scope.get(name) is not original:
            now = Computed(scope.get, (Fixed(name),))
            t.guards.append(Is(Computed(operator.is_, (now, Fixed(original))), False))
            raise Unfit(
                f"`{scope['__name__']}.{name}` has been replaced",
                "call the replacement by a name of its own",
            )
