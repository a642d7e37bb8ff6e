"""Operations on real dtypes whose result is NumPy's to the bit."""

from functools import cache

import numpy as np
import pytest

from tensolve.codegen.elementwise import OPERATIONS, supports
from tests.codegen.elementwise.accuracy import FUNCTIONS
from tests.codegen.elementwise.harness import (
    UFUNCS,
    Compiled,
    Loop,
    assert_none,
    differs,
    operands,
)

REAL = "?bBhHiIqQefd"
ROUNDED = {*FUNCTIONS, "float_power", "logaddexp", "logaddexp2"}
SINGLE_OUTPUT = {
    name: ufunc
    for name, ufunc in UFUNCS.items()
    if ufunc.nout == 1 and ufunc.signature is None and name != "isnat"
}
OTHERS = {
    "frexp_mantissa": (lambda x: np.frexp(x)[0], ["e->e", "f->f", "d->d"]),
    "frexp_exponent": (lambda x: np.frexp(x)[1], ["e->i", "f->i", "d->i"]),
    "modf_fraction": (lambda x: np.modf(x)[0], ["e->e", "f->f", "d->d"]),
    "where": (np.where, ["???->?", "?bb->b", "?ee->e", "?dd->d", "fqq->q"]),
    "copy": (np.copy, ["?->?", "e->e"]),
    "real": (np.real, ["i->i", "d->d"]),
    "imag": (np.imag, ["i->i", "d->d"]),
}


def exact_loops(op):
    if op in OTHERS:
        return [Loop(op, types) for types in OTHERS[op][1]]
    spellings = (t.replace("l", "q").replace("L", "Q") for t in UFUNCS[op].types)
    codes = set(REAL[:-3] if op in ROUNDED else REAL) | set("->")
    return [
        Loop(op, types) for types in dict.fromkeys(spellings) if set(types) <= codes
    ]


def check(compiled, loop):
    inputs = operands(loop.dtypes)
    if loop.op == "power":
        inputs[1] = np.maximum(inputs[1], 0)
    if loop.second is not None:
        inputs[1] = np.full_like(inputs[1], loop.second)
    numpy = OTHERS[loop.op][0] if loop.op in OTHERS else UFUNCS[loop.op]
    actual, expected = compiled(loop, *inputs), numpy(*inputs)
    assert expected.dtype == actual.dtype
    wrong = differs(actual, expected)
    if loop.op in ("maximum", "minimum", "fmax", "fmin", "clip", "nextafter"):
        # Which of two equal zeros NumPy returns depends on the CPU and the position.
        wrong &= ~((actual == expected) & (sum(x == 0 for x in inputs) > 1))
    if loop.op == "reciprocal" and actual.dtype == np.uint64:
        wrong &= inputs[0] != 0  # C leaves it undefined, and its compilers differ.
    assert_none(wrong, actual, expected, inputs)


def test_every_numeric_loop_of_every_ufunc_is_supported():
    assert set(SINGLE_OUTPUT) <= OPERATIONS
    missing = {
        (name, types)
        for name, ufunc in SINGLE_OUTPUT.items()
        for types in ufunc.types
        if set(types) <= set(REAL + "lLFD->")
        and not supports(name, Loop(name, types).dtypes)
    }
    assert {name for name, _ in missing} <= {"erf", "erfc", "xlogy"}
    assert all(types[0] in "FD" for _, types in missing)


def test_other_dtypes_are_not_supported():
    for dtype in ("O", "M8[s]", "U3", "g", "G"):
        assert not supports("add", [np.dtype(dtype)] * 2)


@pytest.mark.parametrize(
    "op", [op for op in [*SINGLE_OUTPUT, *OTHERS] if exact_loops(op)]
)
def test_matches_numpy(op):
    compiled = Compiled(exact_loops(op))
    for loop in exact_loops(op):
        check(compiled, loop)


@pytest.mark.parametrize("lanes", [1, 64])
def test_matches_numpy_at_the_extreme_lane_counts(lanes):
    loops = [Loop(op, "bb->b") for op in ("floor_divide", "power", "gcd", "left_shift")]
    loops += [Loop("less", "qQ->?"), Loop("fmod", "ff->f"), Loop("add", "ee->e")]
    compiled = Compiled(loops, lanes)
    for loop in loops:
        check(compiled, loop)


def test_remainders_are_exact_without_fused_multiply_add():
    loops = exact_loops("fmod")[-3:]
    compiled = Compiled(loops, fma=False)
    for loop in loops:
        check(compiled, loop)


@pytest.mark.parametrize(
    ("op", "codes", "constants"),
    [
        ("divide", "efd", [2, -0.25, 3, 0, np.inf, 2.0**-14]),
        ("divide", "f", [2.0**127, 2.0**-149]),
        ("divide", "d", [2.0**1023, 2.0**-1074]),
        ("floor_divide", "biq", [7, -4, -1, 0]),
        ("remainder", "BIQd", [8, 10, 0]),
        ("power", "bq", [0, 1, 2, 13]),
        ("maximum", "fi", [0]),
    ],
)
def test_known_operands_change_no_result(op, codes, constants):
    loops = [Loop(op, f"{c}{c}->{c}", second) for c in codes for second in constants]
    compiled = Compiled(loops)
    for loop in loops:
        check(compiled, loop)


@cache
def casts():
    return Compiled([Loop("cast", f"{a}->{b}") for a in REAL for b in REAL])


@pytest.mark.parametrize("source", REAL)
def test_casts_match_numpy(source):
    (x,) = operands([np.dtype(source)])
    for to in REAL:
        actual, expected = casts()(Loop("cast", f"{source}->{to}"), x), x.astype(to)
        wrong = differs(actual, expected)
        if source in "efd" and to in "bBhHiIqQ":
            wrong &= (x >= np.iinfo(to).min) & (x.astype("d") < np.iinfo(to).max + 1.0)
        assert_none(wrong, actual, expected, [x])


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        ("b", [-1, 44, 0, 0, 0]),
        ("B", [255, 44, 0, 0, 0]),
        ("i", [-1, 300, -(2**31), -(2**31), -(2**31)]),
        ("q", [-1, 300, -(2**63), -(2**63), -(2**63)]),
        ("Q", [2**64 - 1, 300, 0, 2**63, 2**63]),
    ],
)
def test_floats_out_of_range_cast_as_on_x86(to, expected):
    x = [-1.5, 300.5, np.inf, -1e30, np.nan]
    assert casts()(Loop("cast", f"d->{to}"), x).tolist() == expected


def test_wide_integers_of_every_length_convert_both_ways():
    patterns = np.random.default_rng(0).integers(-(2**63), 2**63, 400)
    ties = (2**53 + np.arange(-8, 8)) << 9
    whole = np.append(patterns, [ties, -ties]) >> np.arange(64)[:, None]
    real = whole.ravel() * 0.75
    assert (casts()(Loop("cast", "q->d"), whole.ravel()) == whole.ravel() * 1.0).all()
    assert (casts()(Loop("cast", "d->q"), real) == real.astype("q")).all()


def test_every_float16_and_every_tie_between_two_converts():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    wide = halves.astype("f")
    assert not differs(casts()(Loop("cast", "e->f"), halves), wide).any()
    for code in "fd":
        ties = np.append((wide[:-1] + wide[1:]) / 2, 65520).astype(code)
        x = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9)])
        assert not differs(casts()(Loop("cast", f"{code}->e"), x), x.astype("e")).any()


def test_any_byte_but_zero_is_true():
    flags = np.array([0, 1, 2, 128], np.uint8).view(bool)
    assert casts()(Loop("cast", "?->i"), flags).tolist() == [0, 1, 1, 1]
