"""Compile elementwise operations as loops over arrays, and operands to try them on."""

import ctypes
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.special

from tensolve.codegen import elementwise
from tensolve.codegen.cpu.machine import compile_object
from tensolve.codegen.cpu.target import host
from tensolve.codegen.ir import I64, PTR, Module
from tensolve.system import system

SPECIAL = ["erf", "erfc", "expit", "logit", "xlogy", "gammaln"]
UFUNCS = {
    **{u.__name__: u for u in vars(np).values() if isinstance(u, np.ufunc)},
    **{name: getattr(scipy.special, name) for name in SPECIAL},
    "clip": np._core.umath.clip,
}


@dataclass(frozen=True)
class Loop:
    """An operation with its dtypes, spelt as in ``ufunc.types``: ``"dd->d"``."""

    op: str
    types: str
    second: float | None = None
    """The second operand, if it is known when compiling."""

    @property
    def dtypes(self):
        return [_dtype(code) for code in self.types.split("->")[0]]

    @property
    def to(self):
        return _dtype(self.types[-1])

    @property
    def stored(self):
        """The dtype of what ``emit`` gives."""
        return self.to

    def emit(self, operands):
        known = [] if self.second is None else [None, self.dtypes[1].type(self.second)]
        op = self.op.removeprefix("scalar ")
        return elementwise.apply(op, operands, self.dtypes, self.to, known)


def _dtype(code):
    if code == "E":
        return np.dtype(pytest.importorskip("ml_dtypes").bfloat16)
    return np.dtype(code)


def float_loop(op, code):
    return Loop(op, f"{code * UFUNCS[op].nin}->{code}")


def emit(loops, lanes, fma=True, quiet=False, gpu=False):
    module = Module(fma, gpu, quiet, converts=gpu)
    for number, loop in enumerate(loops):
        pointers = [PTR] * (1 + len(loop.dtypes))
        function = module.function(f"loop{number}", [I64, *pointers])
        length, out, *inputs = function.arguments
        with function.loop(0, length, lanes) as at:
            operands = [
                _load(pointer, dtype, at, lanes)
                for pointer, dtype in zip(inputs, loop.dtypes, strict=True)
            ]
            _store(out, loop.stored, at, lanes, loop.emit(operands))
        function.ret()
    return str(module)


def _load(pointer, dtype, at, lanes):
    count, part = elementwise.part_count(dtype), elementwise.storage(dtype)
    mixed = pointer.at(at * count, part).load(part.times(lanes * count))
    parts = [mixed.shuffle(range(n, lanes * count, count)) for n in range(count)]
    return elementwise.unpack(dtype, parts)


def _store(pointer, dtype, at, lanes, number):
    parts, part = elementwise.pack(dtype, number), elementwise.storage(dtype)
    assert [p.type for p in parts] == [part.times(lanes)] * elementwise.part_count(
        dtype
    )
    if len(parts) == 1:
        pointer.at(at, part).store(parts[0])
        return
    for lane, n in itertools.product(range(lanes), range(2)):
        pointer.at((at + lane) * 2 + n, part).store(parts[n].extract(lane))


class Compiled:
    """Many loops in one module. ``compiled(loop, *arrays)`` runs one."""

    def __init__(self, loops, lanes=4, fma=True, target=None):
        self.lanes, target = lanes, target or host()
        self.names = {loop: f"loop{n}" for n, loop in enumerate(loops)}
        ir = emit(loops, lanes, fma and target.fma, target.quiet_comparisons)
        image = compile_object(ir, target)
        self.library = system.link([image], self.names.values(), {})

    def entry(self, loop):
        pointers = [ctypes.c_void_p] * (1 + len(loop.dtypes))
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *pointers)
        return signature(self.library[self.names[loop]])

    def __call__(self, loop, *arrays):
        length = len(arrays[0])
        padding = -length % self.lanes
        inputs = [
            np.pad(np.asarray(array, dtype), (0, padding))
            for array, dtype in zip(arrays, loop.dtypes, strict=True)
        ]
        out = np.empty(length + padding, loop.stored)
        self.entry(loop)(len(out), *(array.ctypes.data for array in (out, *inputs)))
        return out[:length]


def edges(dtype):
    """The values of a real dtype at which operations tend to go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, info.eps, info.max, np.inf]
        sizes = np.array([*sizes, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 1000], dtype)
        return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 12, info.bits - 1, info.bits, info.bits + 1, info.max]
    values += [info.max - 1, info.min, info.min + 1, *(-v for v in values)]
    return np.array([v for v in values if info.min <= v <= info.max], dtype)


def random_bits(rng, dtype, count):
    """Values spread evenly over the patterns of a real dtype, with NaN quiet."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    values = rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    return np.where(np.isnan(values), np.nan, values) if dtype.kind == "f" else values


def combinations(*columns):
    return [grid.ravel() for grid in np.meshgrid(*columns, indexing="ij")]


def operands(dtypes, count=1000):
    """Every combination of edges, then random patterns, then everyday values."""
    rng = np.random.default_rng(0)
    return [
        np.concatenate(
            [
                column,
                random_bits(rng, dtype, count),
                rng.normal(0, 30, count).astype("d" if dtype.kind == "f" else "q"),
            ],
            dtype=dtype,
            casting="unsafe",
        )
        for column, dtype in zip(combinations(*map(edges, dtypes)), dtypes, strict=True)
    ]


def assert_none(wrong, actual, expected, inputs):
    rows = [
        f"{[x[at].item() for x in inputs]}: {actual[at]!r}, not {expected[at]!r}"
        for at in np.flatnonzero(wrong)[:6]
    ]
    assert not rows, "\n".join([f"{wrong.sum()} wrong", *rows])


def differs(actual, expected):
    """Where the bits differ, with all NaNs alike."""
    if expected.dtype.kind == "c":
        return differs(actual.real, expected.real) | differs(actual.imag, expected.imag)
    wrong = actual != expected
    if expected.dtype.kind == "f":
        wrong |= np.signbit(actual) != np.signbit(expected)
        wrong &= ~(np.isnan(actual) & np.isnan(expected))
    return wrong
