"""Zeros keep their signs, and infinities and NaN fall where NumPy's do."""

import operator
import platform

import numpy as np
import pytest

import tensolve
from tests.oracle import Interpreted, jitted


def assert_same_specials(actual, expected):
    assert type(actual) is type(expected)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    for ours, theirs in ((actual.real, expected.real), (actual.imag, expected.imag)):
        tolerance = 8 * np.finfo(ours.dtype).eps if ours.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance)
        zeros = (ours == 0) & (theirs == 0)
        np.testing.assert_array_equal(
            np.signbit(ours[zeros]), np.signbit(theirs[zeros])
        )


def assert_agrees(source, calls, compile=tensolve.jit):
    plain = eval(source, {"np": np, "operator": operator})
    compiled = compile(plain, strict=True)
    for args in calls:
        try:
            expected = plain(*args)
        except ValueError:
            with pytest.raises(ValueError):
                compiled(*args)
        else:
            assert_same_specials(compiled(*args), expected)


pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BASES = [-np.inf, -0.0, 0.0, 4.0, np.inf, -4.0, np.nan] * 3
POWERS = [
    "x ** p[0]",
    "x ** p[0, ...]",
    "x ** p[:1]",
    "x ** p[0].item()",
    "x ** np.full(len(x), p[0])",
    "x ** np.full(len(x), 0.5, x.dtype)",
    "x ** np.broadcast_to(p[0], x.shape)",
    "x[:1] ** p[:1]",
    "x[0] ** p[0]",
    "x[1] ** 0.5",
    "x[0, ...] ** 0.5",
    "x[0] ** p[0, ...]",
    "operator.ipow(x.copy(), p[0])",
    "np.power(x, p[0])",
    "np.power(x[0], p[0])",
    "np.power(x, 0.5)",
    "np.float_power(x, 0.5)",
    "x ** q",
    "x ** float(q)",
    "np.power(x, q)",
]


@pytest.mark.parametrize("dtypes", ["dd", "ff", "fd", "df", "ee", "dq"])
@pytest.mark.parametrize("form", POWERS)
def test_an_exponent_that_is_one_number(form, dtypes):
    x = np.array(BASES, dtypes[0])
    exponents = [np.array([y, 9]).astype(dtypes[1]) for y in (3, 0.5, 2, -1, 1, 0)]
    compile = tensolve.jit if dtypes == "dd" else Interpreted
    assert_agrees(f"lambda x, p, q: {form}", [(x, p, p[0]) for p in exponents], compile)


@pytest.mark.parametrize("form", ["x ** p[0]", "x ** p[0].item()", "x ** q"])
@pytest.mark.parametrize("dtypes", ["Dd", "Dq", "Fd", "?q", "bq", "bd"])
def test_shortcuts_that_change_a_dtype_or_a_formula(form, dtypes):
    values = [-4, 0, 2] + [-np.inf] * (dtypes[0] in "FD")
    x = np.array(values).astype(dtypes[0])
    exponents = [np.array([y, 9]).astype(dtypes[1]) for y in (3, 0.5, 2, -1, 1, 0)]
    if form.endswith("item()") and dtypes == "bq":
        pytest.skip("a Python int from an array may not fit int8")
    calls = [(x, p, p[0]) for p in exponents]
    assert_agrees(f"lambda x, p, q: {form}", calls, Interpreted)


EDGES = [0.0, -0.0, -0.3, 0.3, -1, 1, -2.5, np.inf, -np.inf, np.nan, -0.04] * 2
ZEROS = """
    z.sum(); z.sum(0); z.sum(()); z[0, 0].sum(); z[0, 0].mean(); z.mean(1); z.prod(())
    z.sum(initial=-0.0); z.sum(0, initial=-0.0); z[:0].sum(0, initial=-0.0)
    z.sum(initial=z[0, 0]); (-z).sum(initial=-0.0); z[z != 0].sum(initial=-0.0)
    z.sum(where=x.real > 0, initial=-0.0); np.nansum(z, initial=-0.0); z.cumsum(1)
    z @ (z.T + 1); z[:, :1] @ (z[:1] + 1); np.dot(z, 2.0); np.outer(z[0], z[0] + 1)
    np.tensordot(z[0], z[0] + 1, 0); np.einsum("ij,ij->ij", z, z + 1)
    x.round(1); -x; x + 0; 0 - x; x * 0; x.conj(); x.imag; np.where(x == 1, -0.0, x)
    np.linspace(p, -1, 3); np.arange(-0.0, 3); np.arange(p, 3); np.array([0.0, -0.0])
"""
REAL_ZEROS = """
    x % -1; x // 1; np.sign(x); abs(x); x.astype("e"); x.clip(0, 1); x.clip(z, 1)
    x.clip(z - 1, z + 0); np.maximum(x, 0); np.minimum(0, x); x ** 3; x ** -1.5
"""


def each(forms):
    return [
        form.strip() for line in forms.strip().split("\n") for form in line.split(";")
    ]


@pytest.mark.parametrize(
    ("form", "dtype"),
    [(form, dtype) for form in each(ZEROS) for dtype in "dF"]
    + [(form, dtype) for form in each(REAL_ZEROS) for dtype in "de"],
)
def test_the_sign_of_a_zero(form, dtype):
    breaks_ties = "imum" in form or "clip" in form
    if breaks_ties and platform.machine() != "x86_64":
        pytest.skip("NumPy's choice between equal zeros is the processor's")
    x = np.array([EDGES, EDGES[::-1], np.roll(EDGES, 3)], dtype)
    assert_agrees(f"lambda x, z, p: {form}", [(x, -np.zeros_like(x), -0.0)])


def test_a_modulus_that_overflows_under_log1p():
    assert_agrees("lambda z: np.log1p(z)", [(np.array([1.5e308 + 1.5e308j, 1e308j]),)])


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_product_starts_from_its_initial_value(axis):
    calls = [(np.full((2, 2), 1e160), start) for start in (1e-300, 0.0)]
    assert_agrees(f"lambda x, p: x.prod({axis}, initial=p)", calls)


@pytest.mark.parametrize(
    "form", ["np.arange(0, n + 1, n // 10)", "np.arange(n, -1, -n // 10)"]
)
def test_the_steps_of_a_wide_range_are_counted_in_floats(form):
    plain = eval(f"lambda n: {form}")
    compiled = jitted(plain, strict=False)
    for n in (1000, 10**15, 10**18):
        assert_same_specials(compiled(n), plain(n))
