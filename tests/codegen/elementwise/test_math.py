"""The real math functions: accuracy, special values and exact cases."""

import re
from functools import cache

import numpy as np
import pytest

from tensolve.codegen import elementwise
from tensolve.codegen.cpu.machine import compile_assembly
from tensolve.codegen.cpu.target import Target
from tensolve.codegen.elementwise.math.short_powers import ROUGH
from tensolve.codegen.ir import Module
from tests.codegen.elementwise.accuracy import (
    FUNCTIONS,
    HAS_LONG_DOUBLE,
    reference,
    samples,
    ulps,
)
from tests.codegen.elementwise.harness import (
    SPECIAL,
    UFUNCS,
    Compiled,
    Loop,
    assert_none,
    combinations,
    differs,
    edges,
    emit,
    float_loop,
    operands,
)

CODES = "fd" if HAS_LONG_DOUBLE else "f"


@cache
def compiled(name, lanes=8, fma=True):
    return Compiled([float_loop(name, code) for code in "fd"], lanes, fma)


def run(name, *inputs, **options):
    return compiled(name, **options)(float_loop(name, inputs[0].dtype.char), *inputs)


def hard_operands(name, code, count):
    special = combinations(*[edges(code)] * UFUNCS[name].nin)
    if name == "gammaln":
        special = [np.abs(special[0])]
    return list(map(np.append, special, samples(name, code, count)))


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_four_ulp(name, code):
    by_mpmath = code == "d" and name in ("erf", "erfc", "gammaln")
    inputs = hard_operands(name, code, 100 if by_mpmath else 2000)
    exact = reference(name, *inputs)
    for fma in (True, False):
        actual = run(name, *inputs, fma=fma)
        wrong = ulps(actual, exact) > 4
        assert_none(wrong, actual, exact, inputs)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_zeros_infinities_and_nans_are_numpys(name):
    for code in "fd":
        inputs = combinations(*[edges(code)] * UFUNCS[name].nin)
        actual, expected = run(name, *inputs), UFUNCS[name](*inputs)
        special = [~np.isfinite(x) | (x == 0) for x in (actual, expected)]
        wrong = differs(actual, expected) & (special[0] | special[1])
        if name == "gammaln":
            wrong &= np.abs(inputs[0]) != np.finfo(code).smallest_subnormal
        assert_none(wrong, actual, expected, inputs)


@pytest.mark.parametrize("name", ["exp", "log", "log10", "power", "sin", "cos", "tan"])
def test_a_lane_depends_on_neither_neighbours_nor_lane_count(name):
    for code in "fd":
        inputs = hard_operands(name, code, 300)
        order = np.random.default_rng(0).permutation(len(inputs[0]))
        inputs = [x[order] for x in inputs]
        alone = run(name, *inputs, lanes=1)
        for lanes in (2, 8, 32):
            together = run(name, *inputs, lanes=lanes)
            assert_none(differs(together, alone), together, alone, inputs)


@pytest.mark.parametrize("fma", [True, False])
@pytest.mark.parametrize("code", "fd")
def test_results_that_a_float_can_hold_are_exact(code, fma):
    whole = np.arange(-10, 11)
    base, exponent = combinations(np.arange(-25, 26), np.arange(6))
    tens = [10**k for k in range(23 if code == "d" else 11)]
    cases = [
        ("exp", [[0]], [1]),
        ("cos", [[0, np.pi]], [1, -1]),
        ("sin", [[np.pi / 2, -np.pi / 2]], [1, -1]),
        ("cosh", [[0]], [1]),
        ("tanh", [[30, -np.inf]], [1, -1]),
        ("arcsin", [[1]], [np.pi / 2]),
        ("arccos", [[-1, 0, 1]], [np.pi, np.pi / 2, 0]),
        ("arctan", [[1, np.inf]], [np.pi / 4, np.pi / 2]),
        ("exp2", [whole], 2.0**whole),
        ("log2", [2.0**whole], whole),
        ("log10", [tens], range(len(tens))),
        ("cbrt", [np.arange(-250, 250) ** 3], range(-250, 250)),
        ("hypot", [[3, 5], [4, 12]], [5, 13]),
        ("power", [base, exponent], base**exponent),
        ("power", [[10] * len(tens), range(len(tens))], tens),
        ("power", [whole**2, [0.5] * len(whole)], np.abs(whole)),
        ("expit", [[0]], [0.5]),
    ]
    for name, inputs, expected in cases:
        actual = run(name, *(np.array(x, code) for x in inputs), fma=fma)
        np.testing.assert_array_equal(actual, np.array(expected, code), name)


@pytest.mark.parametrize("code", "fd")
def test_bounded_functions_keep_their_bounds(code):
    near = np.linspace(-1, 1, 50_001) * 30 * np.sqrt(np.finfo(code).eps)
    cases = {"cos": near, "sin": near + np.pi / 2, "tanh": np.linspace(5, 25, 50_001)}
    for name, x in cases.items():
        assert np.abs(run(name, x.astype(code))).max() == 1


@pytest.mark.skipif(not HAS_LONG_DOUBLE, reason="needs a wider float as the reference")
def test_the_float_nearest_to_a_multiple_of_a_right_angle():
    x = np.array([6381956970095103 * 2.0**797, 6381956970095103 * 2.0**798])
    for name in ("sin", "cos", "tan"):
        assert ulps(run(name, x), reference(name, x)).max() <= 4


@pytest.mark.parametrize("code", CODES)
def test_known_exponents_are_as_good_as_unknown_ones(code):
    exponents = [*np.arange(-3.5, 4), *range(-17, 18), 0.25, np.inf]
    loops = [Loop("power", f"{code}{code}->{code}", y) for y in exponents]
    loops += [Loop("rough power", f"{code}{code}->{code}", y) for y in ROUGH]
    (anywhere,) = hard_operands("exp", code, 1000)
    info = np.finfo(code)
    limits = np.array([[info.max], [info.tiny], [info.smallest_subnormal]], "g")
    around = 1 + np.arange(-20, 20) * info.eps / 2
    for fma in (True, False):
        powers = Compiled(loops, fma=fma)
        for loop in loops:
            roots = limits ** (1 / np.longdouble(loop.second)) * around.astype("g")
            x = np.append(anywhere, roots.astype(code))
            y = np.full_like(x, loop.second)
            actual, exact = powers(loop, x, y), reference("power", x, y)
            assert_none(ulps(actual, exact) > 4, actual, exact, [x, y])


@pytest.mark.parametrize("code", "fd")
def test_known_exponents_keep_the_zeros_and_infinities_of_pow(code):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1], code)
    exponents = [*np.arange(-2.5, 3), *range(-6, 7)]
    loops = [
        Loop(op, f"{code}{code}->{code}", y)
        for op in ("power", "rough power")
        for y in exponents
    ]
    powers = Compiled(loops)
    for loop in loops:
        y = np.full_like(x, loop.second)
        actual, expected = powers(loop, x, y), x**y
        assert_none(differs(actual, expected), actual, expected, [x, y])


@pytest.mark.parametrize("name", ["logaddexp", "logaddexp2"])
def test_logaddexp_is_accurate_beside_its_larger_term(name):
    for code in "fd":
        a, b = operands([np.dtype(code)] * 2)
        actual, expected = run(name, a, b), UFUNCS[name](a, b)
        size = np.abs(np.maximum(a, b)) + np.abs(expected) + np.finfo(code).tiny
        close = np.abs(actual - expected) <= 4 * np.finfo(code).eps * size
        assert_none(differs(actual, expected) & ~close, actual, expected, [a, b])


def test_gammaln_of_negative_numbers():
    x = -np.random.default_rng(0).uniform(0, 40, 2000)
    np.testing.assert_allclose(run("gammaln", x), UFUNCS["gammaln"](x), 2e-15, 5e-15)


def test_float16_is_float32_rounded():
    names = [name for name in FUNCTIONS if name not in SPECIAL]
    loops = [float_loop(name, "e") for name in names]
    functions = Compiled(loops)
    for loop in loops:
        inputs = operands(loop.dtypes)
        expected = run(loop.op, *(x.astype("f") for x in inputs)).astype("e")
        actual = functions(loop, *inputs)
        assert_none(differs(actual, expected), actual, expected, inputs)


@pytest.mark.parametrize(
    "target",
    [
        Target("x86_64-unknown-linux-gnu", "x86-64-v2", ""),
        Target("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512f,+fma"),
        Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
        Target("nvptx64-nvidia-cuda", "sm_90", ""),
    ],
    ids=lambda target: target.cpu,
)
def test_no_target_needs_a_library(target):
    names = ["power", "sin", "gammaln", "fmod", "floor_divide", "rint", "erfc"]
    loops = [float_loop(name, code) for name in names for code in "fd"]
    loops += [Loop("cast", "d->e"), Loop("add", "ee->e"), Loop("cast", "d->Q")]
    lanes = 1 if target.cpu == "sm_90" else 4
    assembly = compile_assembly(emit(loops, lanes, target.fma), target)
    callees = re.findall(
        r"^\s(?:callq|bl|call\.uni)\s+([\w@]+)", assembly, re.MULTILINE
    )
    assert callees
    assert all(callee.startswith("tensolve_") for callee in callees)


@pytest.mark.parametrize(
    ("value", "parts"),
    [
        (np.True_, ["i1 1"]),
        (np.uint64(2**64 - 1), ["i64 18446744073709551615"]),
        (np.float16(0.1), ["float 0x3fb9980000000000"]),
        (
            np.complex64(1 - 2j),
            ["float 0x3ff0000000000000", "float 0xc000000000000000"],
        ),
    ],
)
def test_constants(value, parts):
    function = Module().function("f", [])
    assert [str(part) for part in elementwise.constant(function, value)] == parts
