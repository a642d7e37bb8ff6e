"""JAX's variables, layouts and constraints as ours, and our layouts as JAX's.

A class or a field that is not listed here is an error: dropping it could give a kernel
layouts that compute the wrong thing.
"""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from numbers import Integral
from pathlib import PurePath
from typing import Any

import jax
from jax.experimental.mosaic.gpu import constraints as cs
from jax.experimental.mosaic.gpu import dialect, launch_context, tcgen05, utils
from jax.experimental.mosaic.gpu import fragmented_array as fa

from tensolve.interop.jax import UnsupportedJaxError
from tensolve.layout import constraints, expressions
from tensolve.layout.base import Layout, row_major
from tensolve.layout.constraints import Constraint
from tensolve.layout.memory import SMEMTransforms, TMEMLayout
from tensolve.layout.registers import RegisterLayout, Splat, Strided, Tiled
from tensolve.layout.tiling import Dim, Replicated, TiledBase
from tensolve.layout.variables import ArrayType, Variable

HAS_SWIZZLE = jax.__version_info__ >= (0, 11)
WRAPS_TILES = jax.__version_info__ < (0, 12, 2)
TILED_FIELDS = "tiling warp_dims lane_dims vector_dim"
if jax.__version_info__ >= (0, 12):
    # Set only beside an Unreduced digit, which no layout in a kernel's IR can have.
    TILED_FIELDS += " unreduced_operation"

# JAX's class, and ours with JAX's fields in the order of our arguments.
NODES: dict[str, tuple[Callable[..., Any], str]] = {
    "Reduce": (expressions.Reduce, "expression axes rank keep_dims"),
    "Reshape": (expressions.Reshape, "expression source_shape target_shape"),
    "Transpose": (expressions.Transpose, "expression permutation"),
    "CollapseShape": (
        expressions.CollapseShape,
        "expression source_shape reassociation",
    ),
    "AlwaysTrue": (constraints.AlwaysTrue, ""),
    "Equals": (constraints.Equals, "lhs rhs"),
    "Relayout": (constraints.Relayout, "source target bitwidth strict"),
    "NotOfType": (constraints.NotOfType, "expr type"),
    "OneOf": (constraints.OneOf, "expr allowed"),
    "Divides": (constraints.Divides, "expr tiling_multiple"),
    "MinorDimDivisibleBy": (constraints.MinorDimDivisibleBy, "expr divisor"),
    "IsValidMmaTiling": (
        constraints.IsValidMmaTiling,
        "expr bitwidth allow_unswizzled",
    ),
    "IsSupportedBroadcast": (constraints.IsSupportedBroadcast, "src dst dims"),
    "IsTransferableTmemRegisters": (
        constraints.IsTransferableTmemRegisters,
        "source target shape bitwidth",
    ),
    "IsTransferableSmemRegisters": (
        constraints.IsTransferableSmemRegisters,
        "source target shape strides bitwidth optimized",
    ),
}
KINDS = {
    fa.WGSplatFragLayout: Splat,
    fa.WGStridedFragLayout: Strided,
    fa.TiledLayout: Tiled,
}


_recipes: dict[type, tuple[Callable[..., Any], list[str]]] = {}


def _unknown(what: str) -> UnsupportedJaxError:
    return UnsupportedJaxError(
        f"tensolve does not know {what} in JAX {jax.__version__}; "
        "call tensolve.interop.jax.uninstall() to use JAX's own search"
    )


def _require_fields(kind: Any, names: str) -> list[str]:
    fields = {field.name for field in dataclasses.fields(kind)}
    if changed := fields.symmetric_difference(names.split()):
        raise _unknown(f"{kind.__name__} with or without {', '.join(sorted(changed))}")
    return names.split()


def _recipe(kind: type) -> tuple[Callable[..., Any], list[str]]:
    if (recipe := _recipes.get(kind)) is None:
        name = kind.__name__
        if name not in NODES or getattr(cs, name, None) is not kind:
            raise _unknown(f"the constraint or expression {name}")
        make, names = NODES[name]
        recipe = _recipes[kind] = make, _require_fields(kind, names)
    return recipe


class DowngradableTransfer(constraints.IsTransferableSmemRegisters):
    """Before 0.12: a transfer that must be fast only if the array is tiled."""

    def can_move(self, registers: RegisterLayout, memory: SMEMTransforms) -> bool:
        fields: dict[str, Any] = vars(self) | {"optimized": bool(memory.tiling)}
        return constraints.IsTransferableSmemRegisters(**fields).can_move(
            registers, memory
        )


class TiledTransfer(constraints.IsTransferableSmemRegisters):
    """What JAX's lowering of an asynchronous store needs, beyond what it states."""

    def can_move(self, registers: RegisterLayout, memory: SMEMTransforms) -> bool:
        return bool(memory.tiling)

    def __str__(self) -> str:
        return f"{self.target} is tiled, for an asynchronous store"


def unstated(stated: Iterable[Constraint]) -> Iterator[Constraint]:
    for given in stated:
        match given:
            case constraints.IsTransferableSmemRegisters(
                source=Variable() as value
            ) if site_of(value).operation == "async_store_smem":
                yield TiledTransfer(**vars(given))


class Site:
    """The key of a variable: JAX's own, and its place in the kernel."""

    def __init__(self, variable: Any, number: int) -> None:
        self.variable = variable
        self.number = number
        # JAX's key may be anything with a shape and a memory space.
        self._is_in_kernel = hasattr(variable.key, "operation")

    @cached_property
    def operation(self) -> str:
        if not self._is_in_kernel:
            return str(self.variable.key)
        name: str = self.variable.key.operation.operation.name
        return name.removeprefix("mosaic_gpu.")

    @cached_property
    def place(self) -> str:
        location = str(self._is_in_kernel and self.variable.key.operation.location)
        if line := re.search(r'"([^"]+)":(\d+):\d+', location):
            return f"{self.operation} at {PurePath(line[1]).name}:{line[2]}"
        return self.operation

    def __str__(self) -> str:
        if not self._is_in_kernel:
            return self.operation
        return f"{self.operation}.{self.variable.key.type.name.lower()}#{self.number}"


class Translator:
    """Translates one system, and remembers each variable and layout both ways."""

    def __init__(self, blackwell: bool) -> None:
        self._blackwell = blackwell
        self._variables: dict[Any, Variable] = {}
        self._by_identity: dict[int, Variable] = {}  # JAX's variables hash slowly
        self._types: dict[Any, ArrayType] = {}
        self._ours: dict[Any, Layout] = {}
        self._theirs: dict[Layout, Any] = {}

    def variable(self, theirs: Any) -> Variable:
        if (ours := self._by_identity.get(id(theirs))) is None:
            new = Variable(Site(theirs, len(self._variables)), self._type(theirs))
            ours = self._by_identity[id(theirs)] = self._variables.setdefault(
                theirs, new
            )
        return ours

    def _type(self, variable: Any) -> ArrayType:
        if (value := getattr(variable.key, "value", None)) is None:
            # Each constraint that depends on the width of an element states it.
            space, shape = _space(variable), tuple(variable.key.shape)
            return ArrayType(space, shape, 32, row_major(shape) * (space == "smem"))
        if (array := self._types.get(mlir_type := value.type)) is None:
            shape, bitwidth = tuple(mlir_type.shape), _bitwidth(mlir_type.element_type)
            space = _space(variable)
            strides = mlir_type.get_strides_and_offset()[0] if space == "smem" else ()
            array = self._types[mlir_type] = ArrayType(
                space, shape, bitwidth, tuple(strides)
            )
        if array.space == "tmem" and isinstance(value.owner, dialect.TmemAllocOp):
            return array._replace(collective=bool(value.owner.collective))
        return array

    def constraint(self, theirs: Any) -> Constraint:
        """Our constraint, with JAX's as its origin."""
        make, names = _recipe(type(theirs))
        fields = [self._field(getattr(theirs, name)) for name in names]
        if make is constraints.IsTransferableSmemRegisters:
            *fields, optimized = fields
            if optimized == "DOWNGRADABLE":
                make = DowngradableTransfer
            fields += [optimized not in (False, "UNOPTIMIZED"), self._blackwell]
        ours: Constraint = make(*fields, origin=theirs)
        return ours

    def _field(self, value: Any) -> Any:
        kind = type(value)
        if kind is cs.Variable:
            return self.variable(value)
        if isinstance(value, int):
            return value
        if kind is tuple or kind is list:
            return tuple([self._field(item) for item in value])
        if isinstance(value, cs.Constant):
            return self.layout(value)
        if isinstance(value, type) and value in KINDS:
            return KINDS[value]
        if kind.__name__ == "OptimizedTransferKind":
            return value.name
        if isinstance(value, Integral):
            return int(value)
        make, names = _recipe(kind)
        return make(*[self._field(getattr(value, name)) for name in names])

    def layout(self, theirs: Any) -> Layout:
        if (ours := self._ours.get(theirs)) is None:
            ours = self._ours[theirs] = layout_from_jax(theirs)
            self._theirs[ours] = theirs
        return ours

    def constant(self, ours: Layout) -> Any:
        if (theirs := self._theirs.get(ours)) is None:
            theirs = self._theirs[ours] = layout_to_jax(ours)
        return theirs


def site_of(variable: Variable) -> Site:
    assert isinstance(variable.key, Site)
    return variable.key


def _space(variable: Any) -> Any:
    if (space := variable.memory_space.name.lower()) not in ("reg", "smem", "tmem"):
        raise _unknown(f"the memory space {space}")
    return space


def _bitwidth(element_type: Any) -> int:
    try:
        return int(utils.bitwidth(element_type))
    except NotImplementedError:  # an index or a pointer
        return 64


def layout_from_jax(constant: Any) -> Layout:
    if type(constant) is cs.SMEMTransforms:
        _require_fields(
            cs.SMEMTransforms, "tiling swizzle" if HAS_SWIZZLE else "tiling"
        )
        tile = (
            constant.tiling.tiling
            if WRAPS_TILES and constant.tiling
            else constant.tiling
        )
        return SMEMTransforms(
            tuple(tile or ()), constant.swizzle if HAS_SWIZZLE else None
        )
    layout = constant.value
    kind = TMEMLayout if type(layout) is tcgen05.TMEMLayout else KINDS.get(type(layout))
    if kind is None:
        raise _unknown(f"the layout {type(layout).__name__}")
    if kind is Splat:
        _require_fields(type(layout), "shape")
        return Splat(tuple(layout.shape))
    if kind is Strided:
        _require_fields(type(layout), "shape vec_size")
        return Strided(tuple(layout.shape), layout.vec_size)
    _require_fields(type(layout), TILED_FIELDS)
    warps, lanes = (
        map(_dim_from_jax, layout.warp_dims),
        map(_dim_from_jax, layout.lane_dims),
    )
    tiled = TMEMLayout if kind is TMEMLayout else Tiled
    return tiled(layout.tiling.tiles, warps, lanes, int(layout.vector_dim))


def _dim_from_jax(dim: Any) -> Dim:
    if isinstance(dim, (int, Integral)):
        return int(dim)
    if type(dim) is fa.Replicated:
        return Replicated(dim.times)
    raise _unknown(f"the dimension {dim}")


def layout_to_jax(layout: Layout) -> Any:
    match layout:
        case Splat(shape):
            return cs.RegisterLayout(fa.WGSplatFragLayout(shape))
        case Strided(shape, vec_size):
            return cs.RegisterLayout(fa.WGStridedFragLayout(shape, vec_size))
        case SMEMTransforms(tiling, swizzle):
            tile: Any = tiling
            if WRAPS_TILES:
                tile = launch_context.TileTransform(tiling) if tiling else None
            return (
                cs.SMEMTransforms(tile, swizzle)
                if HAS_SWIZZLE
                else cs.SMEMTransforms(tile)
            )
    assert isinstance(layout, TiledBase)
    warps, lanes = (
        tuple(dim if isinstance(dim, int) else fa.Replicated(dim.times) for dim in dims)
        for dims in (layout.warp_dims, layout.lane_dims)
    )
    fields = fa.Tiling(layout.tiles), warps, lanes, layout.vector_dim
    if isinstance(layout, TMEMLayout):
        return cs.TMEMLayout(tcgen05.TMEMLayout(*fields))
    return cs.RegisterLayout(fa.TiledLayout(*fields))
