"""What kind of thing a value from outside is, which decides its stand-in."""

from __future__ import annotations

import builtins
import functools
import itertools
import math
import operator
import sys
from enum import Enum
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodType,
    ModuleType,
    NoneType,
    UnionType,
)
from typing import Any

import numpy as np

from tensolve.graph.dtypes import compiles
from tensolve.graph.nodes import DType
from tensolve.graph.warnings import only_warns
from tensolve.trace.aborts import Unfit, Unsupported
from tensolve.trace.calls import SUBSCRIPTED
from tensolve.trace.inputs import defect
from tensolve.trace.lifting.functions import Jitted
from tensolve.trace.rules.registry import optional_rule

_HARMLESS_NAMES = {
    builtins: "abs all any bool chr dict divmod enumerate filter format frozenset iter"
    " list map max min next object repr reversed round set slice sorted str"
    " tuple zip NotImplemented",
    itertools: "accumulate chain combinations combinations_with_replacement compress"
    " count cycle islice pairwise permutations product repeat starmap zip_longest",
    operator: "abs add and_ call eq floordiv ge getitem gt iadd imul invert isub"
    " itemgetter itruediv le lshift lt matmul mod mul ne neg not_ or_ pos pow rshift"
    " setitem sub truediv truth xor",
    functools: "partial reduce",
    math: "prod",
    np: "s_ index_exp",
}
HARMLESS = {
    id(getattr(module, name))
    for module, names in _HARMLESS_NAMES.items()
    for name in names.split()
} | {id(NoneType)}
"""They reach a value only through its special methods, so the real ones will do."""

_UNDER_ERRSTATE = np.errstate()(abs).__code__


def is_numpy_scalar(value: Any) -> bool:
    is_generic = isinstance(value, np.generic)
    return is_generic and compiles(value.dtype) and type(value) is value.dtype.type


def is_about_random_numbers(value: Any) -> bool:
    """Whether it is a class of ``np.random``, an instance, a method or a function."""
    if (random := sys.modules.get("numpy.random")) is None:
        return False
    owner = value.__self__ if type(value) is MethodType else value
    kind = owner if type(owner) is type else type(owner)
    is_function = value is random.default_rng or value is random.seed
    return is_function or str(kind.__module__).startswith("numpy.random")


def is_bare(dtype: DType) -> bool:
    """Whether it holds no metadata and no fields, either of which can change."""
    return dtype.metadata is None and dtype.names is None and dtype.subdtype is None


def is_immutable(value: Any) -> bool:
    return type(value) in (int, float, complex, tuple, slice) or is_numpy_scalar(value)


def is_literal(values: Any) -> bool:
    return type(values) is range or all(type(v) in (str, int) for v in values)


def is_library(value: Any) -> bool:
    """Whether this is a function or class of NumPy or of Python itself."""
    if isinstance(value, np.ufunc):
        # One from `np.frompyfunc` holds a function of the user's.
        return value.ntypes != 1 or not value.types[0].endswith("O")
    if type(value) is type(np.sum) or id(value) in SUBSCRIPTED or optional_rule(value):
        return True
    if isinstance(value, BuiltinFunctionType):
        return isinstance(value.__self__, ModuleType | np.ufunc | None)
    if type(value) is FunctionType:
        module = value.__globals__.get("__name__", "")
    elif isinstance(value, type):
        module = value.__module__
    else:
        return False
    package = module.partition(".")[0]
    return package in ("numpy", "ml_dtypes") or package in sys.stdlib_module_names


def errstate_around(value: Any) -> dict[str, Any] | None:
    """The settings, if this is a function under ``@np.errstate`` that compiles."""
    if type(value) is not FunctionType or value.__code__ is not _UNDER_ERRSTATE:
        return None
    cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
    state, wrapped = cells["self"].cell_contents, cells["func"].cell_contents
    kinds = "all", "divide", "over", "under", "invalid"
    modes = {kind: getattr(state, f"_{kind}", "raise") for kind in kinds}
    is_intact = wrapped is value.__dict__["__wrapped__"]
    return modes if is_intact and only_warns(modes) else None


def has_fixed_identity(value: Any) -> bool:
    """Whether a call with another such object needs another trace."""
    if type(value) is FunctionType and "<" not in value.__qualname__:
        return True
    if isinstance(value, Enum):
        return bool(type(value).__weakrefoffset__)  # Else a guard would keep it alive.
    kinds = type | ModuleType | Jitted | UnionType
    return isinstance(value, kinds) or id(value) in HARMLESS or is_library(value)


def foreign_array(kind: type) -> Unsupported | None:
    if not any(hasattr(kind, name) for name in ("__array__", "__array_ufunc__")):
        return None
    return Unfit(
        f"a `{kind.__name__}` is not a plain NumPy array",
        "pass np.asarray of it, if its extra behaviour is not needed",
    )


def is_defective(array: Any) -> bool:
    return defect(array) is not None
