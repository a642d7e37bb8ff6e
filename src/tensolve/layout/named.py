"""The layouts that Hopper and Blackwell instructions read and write, by name."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from inspect import signature
from math import gcd
from operator import index

from tensolve.layout.base import WARPS, Layout, RuleError, dimensions
from tensolve.layout.memory import CHUNK_BYTES, SWIZZLES, SMEMTransforms, TMEMLayout
from tensolve.layout.registers import Splat, Strided, Tiled
from tensolve.layout.tiling import Dim, Replicated, TiledBase


def _accumulator(rows: int, columns: int = 8, vector: int = 2) -> Tiled:
    """Each warp takes a quarter of the rows, and four lanes share a row."""
    tiles = [(rows, columns), (rows // WARPS, columns), (8, columns), (vector,)]
    return Tiled(tiles, [-7], [-3, -2], -1)


def _transposed(rows: int) -> Tiled:
    tiles = [(rows, 8), (rows // WARPS, 8), (8, 8), (2, 2), (2, 1)]
    return Tiled(tiles, [-10], [-6, -3, -5], -2)


@lru_cache(maxsize=64)
def tmem_native(vector_length: int = 2) -> Tiled:
    """A thread per row, as tensor memory is loaded."""
    return Tiled([(128, vector_length), (32, vector_length)], [-4], [-2], -1)


@lru_cache(maxsize=64)
def m64_collective(columns: int = 16) -> Tiled:
    """The accumulator of a 64-row product shared by two blocks."""
    tiles = [(64, columns), (32, _half(columns)), (8, 8), (2,)]
    return Tiled(tiles, [-6, -7], [-3, -2], -1)


def mma_lhs(bitwidth: int = 16, m_warps: int = 4) -> Tiled:
    k = _per_word(bitwidth)
    tiles = [(16 * m_warps, 8 * k), (16, 4 * k), (8, 4 * k), (k,)]
    return Tiled(tiles, [-7, Replicated(_n_warps(m_warps))], [-3, -2], -1)


def mma_rhs(bitwidth: int = 16, m_warps: int = 4) -> Tiled:
    k = _per_word(bitwidth)
    tiles = [(8 * k, 8 * _n_warps(m_warps)), (4 * k, 8), (k, 1)]
    return Tiled(tiles, [Replicated(m_warps), -5], [-3, -4], -2)


def mma_acc(m_warps: int = 4) -> Tiled:
    tiles = [(16 * m_warps, 8 * _n_warps(m_warps)), (16, 8), (8, 8), (2,)]
    return Tiled(tiles, [-7, -6], [-3, -2], -1)


def smem_gmem_copy(
    row_tiles: int = 4, col_tiles: int = 1, swizzle: int = 128, bitwidth: int = 16
) -> Tiled:
    """Copies tiles of 8 swizzled rows with the widest vectors that keep lanes busy."""
    row_tiles, col_tiles, swizzle = map(index, (row_tiles, col_tiles, swizzle))
    warp_rows = gcd(row_tiles, WARPS)
    warp_columns = WARPS // warp_rows
    if col_tiles % warp_columns or swizzle not in SWIZZLES:
        raise ValueError("a copy needs a multiple of 4 tiles, and a swizzle")
    width = swizzle // 4 * _per_word(bitwidth)
    vector = width * CHUNK_BYTES // swizzle
    rows, columns = 8, width  # one warp's share
    if swizzle == 32:  # a tile has work for only 16 lanes
        if col_tiles // warp_columns % 2 == 0:
            columns *= 2
        elif row_tiles // warp_rows % 2 == 0:
            rows *= 2
        else:
            vector //= 2
    tiles = [
        (rows * warp_rows, columns * warp_columns),
        (rows, columns),
        (8, width),
        (min(8, 32 * vector // width), width),
        (vector,),
    ]
    return Tiled(tiles, [-9, -8], [-7, -6, -3, -2], -1)


@lru_cache(maxsize=64)
def tmem_default(packing: int = 1) -> TMEMLayout:
    return TMEMLayout([(128, packing), (32, packing)], [-4], [-2], -1)


@lru_cache(maxsize=64)
def tmem_half_lane(columns: int = 16, packing: int = 1) -> TMEMLayout:
    """64 rows: the right half of the columns goes to the upper 16 rows of each bank."""
    tiles = [(64, columns), (16, _half(columns, packing)), (packing,)]
    return TMEMLayout(tiles, [-5], [-4, -3], -1)


@lru_cache(maxsize=64)
def tmem_m64_collective(columns: int = 16, packing: int = 1) -> TMEMLayout:
    """64 rows: the right half of the columns goes to the upper two banks."""
    tiles = [(64, columns), (32, _half(columns, packing)), (packing,)]
    return TMEMLayout(tiles, [-4, -5], [-3], -1)


def _half(columns: int, packing: int = 1) -> int:
    half, packing = index(columns) // 2, index(packing)
    if columns % 16 or not 0 < packing < half or half % packing:
        raise RuleError(
            f"{columns} columns must be a multiple of 16, "
            f"with two or more packs of {packing} in each half"
        )
    return half


def _per_word(bitwidth: int) -> int:
    if bitwidth < 1 or 32 % bitwidth:
        raise ValueError(f"elements of {bitwidth} bits do not fill a 32-bit register")
    return 32 // index(bitwidth)


def _n_warps(m_warps: int) -> int:
    if m_warps not in (1, 2, 4):
        raise ValueError(f"m_warps is 1, 2 or 4, not {m_warps}")
    return WARPS // index(m_warps)


WGMMA = _accumulator(64)
WGMMA_TRANSPOSED = _transposed(64)
WGMMA_ROW = WGMMA.reduce([-1])
WGMMA_COL = WGMMA.reduce([-2])
WGMMA_ACC_32BIT = Tiled([*WGMMA.tiles, (1,)], [-8], [-4, -3], -1)
WGMMA_8BIT = _accumulator(64, 16, 4)
WGMMA_UPCAST_2X = Tiled(
    [(64, 16), (16, 16), (8, 16), (8,), (4,)], [-8], [-4, -2, -3], -1
)
WGMMA_UPCAST_4X = _accumulator(64, 32, 8)
TCGEN05 = _accumulator(128)
TCGEN05_TRANSPOSED = _transposed(128)
TCGEN05_ROW = TCGEN05.reduce([-1])
TCGEN05_COL = TCGEN05.reduce([-2])
TMEM_NATIVE = tmem_native(2)
TMA_INDICES = Tiled([(16,), (4,)], [-2], [Replicated(32)], -1)
TMA_INDICES_4 = Tiled([(4,)], [Replicated(4)], [Replicated(32)], -1)
TMEM_SCALES = TMEMLayout([(128, 4), (32, 1)], [Replicated(4)], [-2], -3)
TMEM_SCALES_128_LANE = tmem_default(4)
TMEM_B_SCALES_M64_COLLECTIVE = TMEMLayout(
    [(256, 4), (128, 4), (32, 4)], [Replicated(2), -6], [-2], -1
)
TMEM_SPARSE_META = TMEMLayout(
    [(128, 16), (32, 1), (16, 1), (8, 1)], [-8], [-2, -4, -6], -7
)

LAYOUTS: dict[str, TiledBase] = {
    name: value for name, value in globals().items() if isinstance(value, TiledBase)
}

FAMILIES: dict[str, Callable[..., Layout]] = {
    family.__name__.upper(): family
    for family in (
        tmem_native,
        m64_collective,
        mma_lhs,
        mma_rhs,
        mma_acc,
        smem_gmem_copy,
        tmem_default,
        tmem_half_lane,
        tmem_m64_collective,
    )
}
FAMILIES["SWIZZLE"] = lambda bytes=128: SMEMTransforms((), bytes)


def by_name(text: str) -> Layout:
    """The layout called, say, ``WGMMA``, ``SWIZZLE(64)`` or ``MMA_LHS(m_warps=2)``."""
    match = re.fullmatch(r"(\w+)(?:\((.*)\))?", "".join(text.split()))
    name, arguments = (match[1].upper(), match[2]) if match else (text, None)
    if name in LAYOUTS and not arguments:
        return LAYOUTS[name]
    if name not in FAMILIES:
        names = ", ".join({**LAYOUTS, **FAMILIES})
        raise ValueError(f"no layout is called {text!r}; the names are {names}")
    parameters = list(signature(FAMILIES[name]).parameters)
    values: dict[str, int] = {}
    for position, argument in enumerate(arguments.split(",") if arguments else []):
        key, _, value = argument.rpartition("=")
        key = key or "".join(parameters[position : position + 1])
        if (
            key not in parameters
            or key in values
            or not re.fullmatch("[0-9]{1,6}", value)
        ):
            raise ValueError(f"{name} takes whole numbers for {', '.join(parameters)}")
        values[key] = int(value)
    return FAMILIES[name](**values)


@cache
def _names() -> dict[Layout, str]:
    names: dict[Layout, str] = {}
    for n in 1, 2, 4, 8, 16, 32:
        names[tmem_native(n)] = f"TMEM_NATIVE({n})"
        names[tmem_default(n)] = f"TMEM_DEFAULT({n})"
    fixed = {layout: name for name, layout in reversed(LAYOUTS.items())}
    del fixed[TMEM_SCALES_128_LANE]  # better known as TMEM_DEFAULT(4)
    return names | fixed


def describe(layout: Layout) -> str:
    """A layout's name if it has one, and otherwise its parameters."""
    match layout:
        case Splat():
            return f"splat({dimensions(layout.shape)})"
        case Strided():
            return f"strided({dimensions(layout.shape)}, vec_size={layout.vec_size})"
        case SMEMTransforms(tiling, swizzle):
            tile = f"tile {dimensions(tiling)}" if tiling else "untiled"
            return f"smem({tile}, swizzle {swizzle})" if swizzle else f"smem({tile})"
        case TiledBase() if layout not in _names():
            return (
                f"{'tmem' if isinstance(layout, TMEMLayout) else 'tiled'}"
                f"({' / '.join(map(dimensions, layout.tiles))}, "
                f"warps {_digits(layout.warp_dims)}, "
                f"lanes {_digits(layout.lane_dims)}, vector {layout.vector_dim})"
            )
    return _names()[layout]


def _digits(dims: tuple[Dim, ...]) -> str:
    return " ".join(
        str(dim) if isinstance(dim, int) else f"{type(dim).__name__}({dim.times})"
        for dim in dims
    )
