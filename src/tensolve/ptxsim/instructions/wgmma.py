"""A warpgroup's instructions: Hopper's asynchronous products, and ``setmaxnreg``."""

import re
from functools import lru_cache

import numpy as np

from tensolve.ptxsim.clocks import WARP
from tensolve.ptxsim.decoder import Decoder, decodes
from tensolve.ptxsim.errors import KernelFault, UnsupportedPtx
from tensolve.ptxsim.formats import DTYPES, Array, widen
from tensolve.ptxsim.frame import Frame, Source, Step
from tensolve.ptxsim.instructions.matrices import unpacked
from tensolve.ptxsim.records import CHUNK, WARPGROUP
from tensolve.ptxsim.syntax import Operand
from tensolve.ptxsim.tensorcores import Product, Promise, fragment, promised
from tensolve.ptxsim.tensormaps import swizzled

_ROWS, _DEPTH_BYTES = 64, 32
_SWIZZLES = {1: 128, 2: 64, 3: 32}
_ACCUMULATORS = {
    "f16": ("f32", "f16"),
    "bf16": ("f32",),
    "tf32": ("f32",),
    "s8": ("s32",),
    "u8": ("s32",),
}


def _need_hopper(d: Decoder) -> None:
    d.need("sync")
    d.need("aligned")
    if d.bindings.module.target != "sm_90a":
        raise UnsupportedPtx("the target must be sm_90a")


def _converge(d: Decoder) -> None:
    """Make each thread wait for its whole warpgroup."""
    _need_hopper(d)
    d.gate = lambda frame: np.array([frame.active.count == WARPGROUP])


def _engine(frame: Frame) -> int:
    number = frame.team.span.start // WARPGROUP
    return frame.batch.clocks.engine(f"a wgmma of warpgroup {number}")


def _uniform(value: Array) -> int:
    if len(value) > 1 and np.count_nonzero(value != value[0]):
        raise KernelFault("the threads of a warpgroup disagree on an operand")
    return int(value[0])


@decodes("wgmma.fence", cooperative=True)
def _fence(d: Decoder) -> Step:
    _converge(d)
    return lambda frame: frame.team.tensor_cores.fence(frame.registers)


@decodes("wgmma.commit_group", cooperative=True)
def _commit(d: Decoder) -> Step:
    _converge(d)
    return lambda frame: frame.team.tensor_cores.commit()


@decodes("wgmma.wait_group", cooperative=True)
def _wait(d: Decoder) -> Step:
    _converge(d)
    allowed = d.integer(d.exactly(1)[0])

    def step(frame: Frame) -> None:
        if started := frame.team.tensor_cores.wait(allowed):
            clock = frame.batch.clocks.blank()
            clock[_engine(frame)] = started + 1
            frame.batch.clocks.acquire(frame.ids, clock)

    return step


@lru_cache(maxsize=1024)
def _chunks(descriptor: int, rows: int, itemsize: int, is_k_major: bool) -> Array:
    """The addresses of an operand's chunks, with its contiguous axis innermost."""
    start, leading, stride = ((descriptor >> at & 0x3FFF) << 4 for at in (0, 16, 32))
    width = _SWIZZLES.get(descriptor >> 62)
    if width is None or descriptor >> 49 & 7:
        raise KernelFault(
            f"the descriptor {descriptor:#x} has no swizzle, or has a base offset; "
            "neither is modelled"
        )
    if is_k_major:
        outer, inner = np.arange(rows)[:, None], np.arange(0, _DEPTH_BYTES, CHUNK)
    else:
        outer = np.arange(_DEPTH_BYTES // itemsize)[:, None]
        boxes, within = np.divmod(np.arange(0, rows * itemsize, CHUNK), width)
        inner = boxes * leading + within
    offsets = outer // 8 * stride + outer % 8 * width + inner
    return swizzled(start + offsets, width).ravel()


def _numbers(elements: Array, type: str) -> Array:
    """float64 holds every product of two elements, and sums them closely."""
    return widen(elements, type).astype(np.float64)


class _SharedOperand:
    def __init__(
        self, d: Decoder, operand: Operand, type: str, rows: int, is_k_major: bool
    ) -> None:
        self._descriptor = d.source(operand, "u64")
        self._type, self._rows, self._is_k_major = type, rows, is_k_major

    def read(self, frame: Frame, stamp: int) -> Array:
        """A matrix with K along its rows."""
        memory, clocks, dtype = (
            frame.batch.memory,
            frame.batch.clocks,
            DTYPES[self._type],
        )
        descriptor = _uniform(self._descriptor(frame))
        chunks = _chunks(descriptor, self._rows, dtype.itemsize, self._is_k_major)
        chunks = memory.chunks(chunks, frame.ids)
        slot = clocks.threads // WARP + frame.team.span.start // WARPGROUP
        memory.shared_records.check_engine_read(clocks, chunks, frame.ids)
        memory.shared_records.note_engine_read(chunks, slot, stamp)
        rows = memory.shared.rows(dtype, CHUNK // dtype.itemsize).take(
            chunks // CHUNK, 0
        )
        values = _numbers(rows, self._type)
        if self._is_k_major:
            return values.reshape(self._rows, -1)
        return values.reshape(-1, self._rows).T


class _RegisterOperand:
    """A matrix of 64 rows, spread over the warpgroup."""

    def __init__(self, d: Decoder, items: list[str], type: str, packed: int) -> None:
        self._sources: list[Source] = [d.source(item, "b32") for item in items]
        self.slots = [d.slot(item, 32, d.reads)[0] for item in items]
        self._type = type
        columns = 2 * len(items) * 4 // DTYPES[type].itemsize
        self._places = fragment(_ROWS, columns, packed)

    def read(self, frame: Frame, stamp: int) -> Array:
        values = [frame.registers[slot] for slot in self.slots]
        frame.team.tensor_cores.check_fenced(self.slots, values)
        words = np.stack([frame.gather(source(frame)) for source in self._sources])
        matrix = np.empty(self._places.size)
        matrix[self._places] = _numbers(unpacked(words, DTYPES[self._type]), self._type)
        return matrix.reshape(_ROWS, -1)


def _shape(d: Decoder, type: str) -> int:
    depth = _DEPTH_BYTES // DTYPES[type].itemsize
    for modifier in d.modifiers:
        found = re.fullmatch(rf"m{_ROWS}n(\d+)k{depth}", modifier)
        if found and int(found[1]) in range(8, 257, 8):
            d.need(modifier)
            return int(found[1])
    raise UnsupportedPtx(f"expected the shape m{_ROWS}nNk{depth}")


@decodes("wgmma.mma_async", cooperative=True)
def _multiply(d: Decoder) -> Step:
    _converge(d)
    result, a_type = d.need("f32", "f16", "s32"), d.need(*_ACCUMULATORS)
    b_type = d.need(*(("s8", "u8") if result == "s32" else (a_type,)))
    if result not in _ACCUMULATORS[a_type]:
        raise UnsupportedPtx(f"products of .{a_type} are not summed in .{result}")
    columns, itemsize = _shape(d, a_type), DTYPES[a_type].itemsize
    in_registers = len(d.operands) > 1 and isinstance(d.operands[1], list)
    sign_count = 0 if result == "s32" else 2
    flag_count = 2 - in_registers if itemsize == 2 else 0
    totals, a, b, keep, *constants = d.exactly(4 + sign_count + flag_count)
    signs = list(map(d.integer, constants[:sign_count]))
    flags = [0, 0, *map(d.integer, constants[sign_count:])][-2:]
    if not (set(signs) <= {1, -1} and set(flags) <= {0, 1}):
        raise UnsupportedPtx("signs are 1 or -1, and transpose flags 0 or 1")
    left = (
        _RegisterOperand(d, d.items(a, 4), a_type, 4 // itemsize)
        if in_registers
        else _SharedOperand(d, a, a_type, _ROWS, not flags[0])
    )
    right = _SharedOperand(d, b, b_type, columns, not flags[1])
    items = d.items(totals, columns // (4 if result == "f16" else 2))
    accumulator, keeps = _RegisterOperand(d, items, result, 2), d.source(keep, "pred")
    d.writes += accumulator.slots
    sign, dtype = int(np.prod(signs)), DTYPES[result]

    def step(frame: Frame) -> None:
        cores, clocks = frame.team.tensor_cores, frame.batch.clocks
        stamp = clocks.engine_stamp(_engine(frame))
        total = left.read(frame, stamp) @ right.read(frame, stamp).T
        if sign < 0:
            total = -total
        if not _uniform(keeps(frame)):
            cores.check_fenced([], [])
        elif earlier := promised([frame.registers[s] for s in accumulator.slots]):
            total += earlier.matrix.view(dtype)
        else:
            total += accumulator.read(frame, stamp)
        rounded = (total.astype(np.int64) if result == "s32" else total).astype(dtype)
        product = Product(rounded, result, clocks.now)
        cores.start(product)
        for number, slot in enumerate(accumulator.slots):
            frame.registers[slot] = Promise(product, number)

    return step


@decodes("setmaxnreg", cooperative=True)
def _set_register_limit(d: Decoder) -> Step:
    """Warps that ask for more registers wait until others give theirs up.

    The warps of a warpgroup may run different copies of it, as Triton's do.
    """
    _need_hopper(d)
    grows, _ = d.need("inc", "dec") == "inc", d.need("u32")
    limit = d.integer(d.exactly(1)[0])
    if limit not in range(24, 257, 8):
        raise UnsupportedPtx("the limit is a multiple of 8 from 24 to 256")

    def changes(frame: Frame) -> Array:
        change: Array = limit - frame.batch.register_limits[frame.ids]
        return change

    def step(frame: Frame) -> None:
        change = changes(frame)
        if (change < 0 if grows else change > 0).any():
            raise KernelFault(f"the limit is {limit - change[0]} already")
        frame.batch.register_limits[frame.ids] = limit
        frame.batch.spare_registers -= int(change.sum())
        frame.batch.clocks.tick()

    d.gate = lambda f: np.array([changes(f).sum() <= f.batch.spare_registers])
    return step
