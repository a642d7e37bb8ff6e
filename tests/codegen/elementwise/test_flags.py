"""An operation raises a flag wherever NumPy warns, and seldom elsewhere."""

from dataclasses import dataclass

import numpy as np
import pytest

from tensolve.codegen import elementwise
from tensolve.codegen.cpu.target import host
from tensolve.codegen.ir import BOOL, Module
from tensolve.graph.float_errors import possible_errors
from tests.codegen.cpu.test_targets import TARGETS, runs_here
from tests.codegen.elementwise.conditions import (
    OPS,
    loops_of,
    special_operands,
    watched,
)
from tests.codegen.elementwise.harness import Compiled, Loop, assert_none, operands
from tests.systems import WINDOWS, math_library

LIBM = math_library()
FLAGS = 0b11100 if WINDOWS else 0b1101 if host().is_x86 else 0b111
"""``FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW``"""

BUILDS = [
    (TARGETS[name], TARGETS[name].vector_bytes // 4)
    for name in ("sse2", "avx2", "avx512", "neon")
    if runs_here(TARGETS[name])
] + [(host(), 1)]
"""Targets and lanes."""


def raised(compiled, loop, inputs):
    """Whether each row of ``compiled.lanes`` elements raises a flag."""
    rows = [np.ascontiguousarray(x).reshape(-1, compiled.lanes) for x in inputs]
    entry, out = compiled.entry(loop), np.empty(compiled.lanes, loop.stored)
    starts = [x.ctypes.data + x.strides[0] * np.arange(len(x)) for x in rows]
    target, found = out.ctypes.data, []
    for pointers in np.transpose(starts).tolist():
        LIBM.feclearexcept(FLAGS)
        entry(compiled.lanes, target, *pointers)
        found.append(LIBM.fetestexcept(FLAGS))
    return np.array(found, bool)


def trials(loop):
    inputs = special_operands(loop)
    if loop.second is None and loop.dtypes[0].kind in "fiu":
        spread = operands(loop.dtypes, 100)
        inputs = [np.append(a, b[-200:]) for a, b in zip(inputs, spread, strict=True)]
    return inputs


def must_be_quiet(loop, inputs):
    """Finite operands, but for the few whose flag would cost time to avoid."""
    moderate = (np.abs(inputs) < 1e30).all(axis=0)
    if loop.to.kind == "c" and loop.op == "xlogy":
        return moderate & (inputs[1] != 0)
    if loop.to.kind == "c" and loop.op in ("power", "float_power", "sign"):
        return moderate
    if loop.op in ("xlogy", "gammaln") or loop.second == -0.5:
        return moderate
    # SSE2 shifts 32-bit integers by way of floats.
    return np.isfinite(inputs).all(axis=0) & (loop.op != "left_shift")


def check(loops):
    can_fail = [x for x in loops if possible_errors(x.op, x.dtypes, x.to)]
    conditions = can_fail and Compiled([watched(loop) for loop in can_fail])
    builds = [Compiled(loops, lanes, target=target) for target, lanes in BUILDS]
    for loop in loops:
        inputs = trials(loop)
        warns = np.zeros(len(inputs[0]), bool)
        if loop in can_fail:
            warns = conditions(watched(loop), *inputs) != 0
        silent = np.flatnonzero(~warns & must_be_quiet(loop, inputs))
        tried = np.append(np.flatnonzero(warns), silent)
        for compiled in builds:
            # Other lanes may send a vector down a rare path, or keep it from one.
            shape = len(tried), compiled.lanes
            mixed = np.random.default_rng(0).choice(silent, shape)
            mixed[:, -1] = tried
            for rows in (tried.repeat(compiled.lanes), mixed):
                flags = raised(compiled, loop, [x[rows] for x in inputs])
                wrong, shown = flags != warns[tried], [x[tried] for x in inputs]
                assert_none(wrong, flags, warns[tried], shown)


@pytest.mark.parametrize("op", [op for op in OPS if loops_of(op, "fdiIq")])
def test_real_operations(op):
    check(loops_of(op, "fdiIq"))


@pytest.mark.parametrize("op", [op for op in OPS if loops_of(op, "D")])
def test_complex_operations(op):
    check(loops_of(op, "D"))


def test_float16():
    ops = ["add", "multiply", "floor_divide", "exp", "tan", "nextafter", "spacing"]
    check([loop for op in ops for loop in loops_of(op, "e")])


def test_bfloat16():
    check([Loop("add", "EE->E"), Loop("log", "E->E"), Loop("cast", "d->E")])


@pytest.mark.parametrize("source", "HqefdD")
def test_casts(source):
    check([Loop("cast", f"{source}->{to}") for to in "biIqQefF"])


@pytest.mark.parametrize(
    ("op", "codes", "constants"),
    [
        ("power", "fd", [-7, -2.5, -2, -1, -0.5, 0.3, 0.5, 1.5, 2, 3, 7]),
        ("power", "D", [2, -1, 0.5]),
        ("divide", "fd", [0.25, 3]),
        ("floor_divide", "bq", [7, -1]),
        ("remainder", "I", [8]),
    ],
)
def test_known_operands(op, codes, constants):
    check([Loop(op, f"{c}{c}->{c}", second) for c in codes for second in constants])


def test_other_routines_of_a_function():
    loops = [Loop(op, "d->d") for op in ("precise exp", "precise log")]
    check(loops + [Loop("rough power", "dd->d", y) for y in (-2, -0.5, 1.5, 3)])


@pytest.mark.parametrize("op", ["floor_divide", "remainder", "fmod"])
def test_a_known_divisor_of_zero(op):
    loops = [Loop(op, f"{c}{c}->{c}", 0) for c in "bqd"]
    for target, lanes in BUILDS:
        compiled = Compiled(loops, lanes, target=target)
        for loop in loops:
            assert raised(compiled, loop, [np.ones(lanes, loop.to)] * 2).all()


@pytest.mark.parametrize(
    ("op", "value"),
    [
        *((op, -np.inf) for op in ("exp", "tanh", "expit", "erf", "logaddexp")),
        *((op, np.inf) for op in ("log", "sqrt", "arctan", "hypot", "cbrt")),
        *((op, np.nan) for op in ("log", "log10", "sqrt", "add", "divide", "equal")),
    ],
)
def test_common_operands_that_are_not_finite_raise_no_flag(op, value):
    loops = loops_of(op, "fd?")
    loops = [loop for loop in loops if loop.dtypes[0].kind == "f"]
    for target, lanes in BUILDS:
        compiled = Compiled(loops, lanes, target=target)
        for loop in loops:
            inputs = [np.full(lanes, value, dtype) for dtype in loop.dtypes]
            assert not raised(compiled, loop, inputs).any(), (loop, target.cpu)


@pytest.mark.skipif(not host().quiet_comparisons, reason="needs AVX")
def test_nan_is_ordered_without_a_flag():
    loops = [Loop(op, "dd->?") for op in ("less", "greater_equal")]
    loops += [Loop(op, "ff->f") for op in ("fmax", "fmin", "heaviside")]
    loops += [Loop(op, "ff->f", 0) for op in ("maximum", "minimum")]
    loops += [Loop(op, "d->?") for op in ("isnan", "isinf", "isfinite")]
    compiled = Compiled(loops, 16)
    for loop in loops:
        inputs = [x.repeat(16) for x in special_operands(loop)]
        assert not raised(compiled, loop, inputs).any(), loop


@dataclass(frozen=True)
class Flagging(Loop):
    def emit(self, operands):
        elementwise.raise_flag_where(operands[0][0])
        return operands[0]


@pytest.mark.parametrize("lanes", [1, 4])
def test_a_flag_is_raised_on_demand(lanes):
    loop = Flagging("copy", "?->?")
    wanted = np.arange(2 * lanes) == 2 * lanes - 1
    assert raised(Compiled([loop], lanes), loop, [wanted]).tolist() == [False, True]


def test_a_gpu_has_no_flag_to_raise():
    function = Module(gpu=True).function("f", [BOOL])
    before = str(function)
    elementwise.raise_flag_where(function.arguments[0])
    assert str(function) == before
