"""Complex operations against NumPy."""

import numpy as np
import pytest

from tensolve.codegen.elementwise.complexes import COMPLEX
from tensolve.codegen.elementwise.math.complex_plane import FUNCTIONS
from tests.codegen.elementwise.harness import (
    UFUNCS,
    Compiled,
    Loop,
    assert_none,
    combinations,
    differs,
    edges,
    operands,
)

ROUNDED = [*FUNCTIONS, "absolute", "sign"]
PRODUCTS = ["multiply", "square", "power", "float_power", "xlogy"]
EXACT = [op for op in COMPLEX if op not in (*ROUNDED, *PRODUCTS, "real", "imag")]
FEW = [0.0, -0.0, 1, -2.5, np.inf, -np.inf, np.nan]


def join(real, imaginary, code):
    z = np.empty(len(real), code)
    z.real, z.imag = real, imaginary
    return z


def loops_of(op):
    return [Loop(op, types) for types in UFUNCS[op].types if types[0] in "FD"]


def everyday(code, count=500, seed=0):
    return join(*np.random.default_rng(seed).normal(0, 2, (2, count)), code)


def special_and_everyday(loop):
    code, arity = loop.types[0], len(loop.dtypes)
    columns = combinations(*[join(*combinations(FEW, FEW), code)] * arity)
    return [np.append(z, everyday(code, seed=n)) for n, z in enumerate(columns)]


def strays(actual, expected, ulps):
    """Where a part is out by more than ``ulps`` of the larger part, or in kind."""
    info = np.finfo(expected.dtype)
    parts = [(actual.real, expected.real), (actual.imag, expected.imag)]
    sizes = [np.nan_to_num(np.abs(e), posinf=0) for _, e in parts]
    allowed = ulps * info.eps * np.maximum(np.maximum(*sizes), info.tiny)
    near = [(np.abs(a - e) <= allowed) | ~differs(a, e) for a, e in parts]
    # C99 leaves open the sign of an infinity beside a NaN.
    unsigned = [np.isnan(expected) & (np.abs(a) == np.abs(e)) for a, e in parts]
    return ~((near[0] | unsigned[0]) & (near[1] | unsigned[1]))


@pytest.mark.parametrize("op", [*EXACT, "logical_and", "logical_not"])
def test_matches_numpy_to_the_bit(op):
    compiled = Compiled(loops_of(op))
    for loop in loops_of(op):
        inputs = special_and_everyday(loop)
        if op == "reciprocal":  # At zero it depends on the version: the tracer decides.
            inputs = [z[z != 0] for z in inputs]
        actual, expected = compiled(loop, *inputs), UFUNCS[op](*inputs)
        assert_none(differs(actual, expected), actual, expected, inputs)


@pytest.mark.parametrize("op", ROUNDED)
def test_functions_match_numpy_over_the_plane(op):
    compiled = Compiled(loops_of(op))
    for loop in loops_of(op):
        code = loop.types[0]
        z = join(*operands([np.dtype(code.lower())] * 2), code)
        z = np.concatenate([z, everyday(code), np.exp(1j * everyday(code).real)])
        if op == "log1p":
            # NumPy takes log(abs(1 + z)), which cancels near 1 and can overflow.
            z = z[(np.abs(np.abs(z + 1) - 1) > 0.25) & np.isfinite(np.abs(z))]
        actual, expected = compiled(loop, z), UFUNCS[op](z)
        assert_none(strays(actual, expected, 8), actual, expected, [z])


@pytest.mark.parametrize("op", ["sqrt", "log", *(f for f in FUNCTIONS if "arc" in f)])
def test_signed_zeros_choose_the_side_of_a_branch_cut(op):
    loop = Loop(op, "D->D")
    z = join(*combinations(edges("d")[:-1], edges("d")[:-1]), "D")
    actual, expected = Compiled([loop])(loop, z), UFUNCS[op](z)
    wrong = np.signbit(actual.view("d")) != np.signbit(expected.view("d"))
    assert_none(wrong.reshape(-1, 2).any(axis=1), actual, expected, [z])


@pytest.mark.parametrize("op", PRODUCTS)
def test_products_and_powers_match_numpy(op):
    compiled = Compiled(loops_of(op))
    for loop in loops_of(op):
        inputs = special_and_everyday(loop)
        if "power" in op:
            inputs[1][-200:] = np.arange(200) % 15 - 7
        actual, expected = compiled(loop, *inputs), UFUNCS[op](*inputs)
        assert_none(strays(actual, expected, 32), actual, expected, inputs)


def test_known_exponents():
    loops = [Loop("power", "DD->D", second) for second in (1, 2, 3, -2, 0.5 + 1j)]
    compiled = Compiled(loops)
    z = everyday("D")
    for loop in loops:
        actual, expected = compiled(loop, z, z), np.power(z, loop.second)
        assert_none(strays(actual, expected, 16), actual, expected, [z])


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_casts_and_parts():
    z = np.array([1.5 - 2j, 0, 1e-60j, -70000.25])
    cases = [
        (Loop("cast", f"{a}->{b}"), [z.astype(a)], z.astype(a).astype(b))
        for a, b in ["DF", "FD", "D?", "Di", "De", "Fd", "?F", "qD", "eD"]
    ]
    cases += [
        (Loop("real", "D->d"), [z], z.real),
        (Loop("imag", "D->d"), [z], z.imag),
        (Loop("complex", "dd->D"), [z.real, z.imag], z),
        (Loop("where", "?DD->D"), [z.real > 0, z, -z], np.where(z.real > 0, z, -z)),
    ]
    compiled = Compiled([loop for loop, _, _ in cases])
    for loop, inputs, expected in cases:
        assert not differs(compiled(loop, *inputs), expected).any(), loop
