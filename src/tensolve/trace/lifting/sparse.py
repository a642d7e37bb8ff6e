"""Stand-ins for the methods of SciPy's sparse matrices: products with dense arrays.

A matrix is an object like any other, whose arrays are inputs. A product is a library
call, which puts those arrays into an empty matrix of the same class.
"""

import pkgutil
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

import numpy as np

from tensolve.graph.guards import Attribute, Computed
from tensolve.graph.nodes import Returned
from tensolve.trace.aborts import Foreign, PlainRaises
from tensolve.trace.arithmetic import as_integer
from tensolve.trace.arrays import Array
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import SPARSE, ArrayTracer
from tensolve.trace.lifting.objects import ObjectTracer
from tensolve.trace.recorder import Recorder, qualified_name
from tensolve.trace.rules.registry import Effect, Rule
from tensolve.trace.strides import c_order

_COMPRESSED = "data", "indices", "indptr"
_ARRAYS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("csr", "csc", "bsr"), _COMPRESSED),
    "dia": ("data", "offsets"),
    "coo": ("data", "coords"),
}
_resolve = cache(pkgutil.resolve_name)


def sparse_method(session: Context, method: FunctionType) -> Callable[..., Any] | None:
    if method.__module__.startswith(f"{SPARSE}linalg"):
        return None
    owner, _, name = method.__qualname__.rpartition(".")
    multiplies = ("matmul", "mul") if owner == "spmatrix" else ("matmul",)
    if name in (f"__{word}__" for word in multiplies) or name == "dot":
        return partial(_product, session, False)
    if name in (f"__r{word}__" for word in multiplies):
        return partial(_product, session, True)
    return partial(_transpose, session) if name == "transpose" else None


def _format(session: Context, matrix: Any) -> str:
    kind = type(matrix._traced_) if type(matrix) is ObjectTracer else type(matrix)
    known = kind.__name__[:3]
    if not kind.__module__.startswith(SPARSE) or known not in _ARRAYS:
        session.refuse(f"it uses a sparse `{kind.__name__}`", "pass a `csr_array`")
    return known


def _product(session: Context, is_reflected: bool, matrix: Any, dense: Any) -> Any:
    names = _ARRAYS[_format(session, matrix)]
    if type(dense) is not ArrayTracer or dense.ndim not in (1, 2):
        session.refuse("it multiplies a sparse matrix by no dense vector or matrix")
    state = tuple(getattr(matrix, name) for name in names)
    kind = type(matrix._traced_)
    return session.call(_PRODUCT, (kind, matrix._shape, state, dense, is_reflected))


def _transpose(session: Context, matrix: Any, *options: Any, **named: Any) -> Any:
    """Each call takes it as it begins, which is right while it shares the arrays."""
    known = _format(session, matrix)
    real, source, lifter = matrix._traced_, matrix._source_, session.lifter
    is_shared = known in ("csr", "csc") and not (options or named)
    for name in _COMPRESSED if is_shared else ():
        present = getattr(matrix, name)
        with session:
            given = lifter.lift(getattr(real, name), Attribute(source, name))
        is_shared &= present is given
    with session:
        if not is_shared:
            raise Foreign(
                "it transposes a sparse matrix that is not a CSR or CSC one as given",
                "pass the transpose in",
            )
        return lifter.lift(real.T, Computed(_transposed, (source,)))


def _transposed(matrix: Any) -> Any:
    return matrix.T


class _Product(Effect):
    def rule(self) -> Rule:
        return _rule


_PRODUCT: Any = _Product()


def _rule(
    t: Recorder, kind: Any, sides: Any, state: Any, dense: Array, is_reflected: bool
) -> Array:
    extents = [as_integer(t, side) for side in sides]
    if len(extents) != 2 or not all(t.sizes.at_least(n, 2) for n in extents):
        raise Foreign("it multiplies by a sparse vector", "pass a dense one")
    rows, columns = map(t.sizes.extent, extents)
    inner, outer = (rows, columns) if is_reflected else (columns, rows)
    if not t.sizes.equal(inner, dense.shape[-1 if is_reflected else 0]):
        raise PlainRaises
    shape = (*dense.shape[:-1], outer) if is_reflected else (outer, *dense.shape[1:])
    order = c_order(dense.ndim)[:: -1 if is_reflected else 1]
    example = kind((2, 2), dtype=state[0].dtype) @ np.zeros(2, dense.dtype)

    def nodes(value: Any) -> Any:
        return tuple(map(nodes, value)) if isinstance(value, tuple) else value.node

    form = qualified_name(kind), (rows, columns), nodes(state), dense.node, is_reflected
    returns = [Returned(shape, example.dtype, order)]
    (node,) = t.library(qualified_name(sparse_product), form, returns, may_raise=True)
    return Array.of(t, node, order)


def sparse_product(
    name: str, shape: tuple[int, int], state: Any, dense: Any, is_reflected: bool
) -> Any:
    matrix = object.__new__(kind := _resolve(name))
    vars(matrix).update(
        zip(_ARRAYS[kind.__name__[:3]], state, strict=True), _shape=shape
    )
    return dense @ matrix if is_reflected else matrix @ dense
