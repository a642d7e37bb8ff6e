"""Every rule gives NumPy's warnings: the same categories and texts, in the same order.

The expressions are those of ``test_functions`` and some more, on data that make
trouble. The default run takes a seeded sample, and compiles a smaller one;
``TENSOLVE_TEST_WHOLE_GRID=1`` takes it all.
"""

# ruff: noqa: E501

import itertools
import random
import re
import warnings

import numpy as np
import pytest

import tensolve
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Unused
from tensolve.trace import History, trace
from tests.oracle import WHOLE_GRID, Interpreted
from tests.trace import expressions
from tests.trace.test_functions import arguments, function_of, parse

# Here ``a`` and ``b`` are scalars, and ``p`` and ``q`` Python numbers.
_MORE = """
x.mean(), x.mean(1), x.mean(0, keepdims=True), x.mean(dtype="f2"), x.mean(dtype="i4"), x.mean(1, "f4"), x.mean(where=k > 5), x.mean(1, where=k > 1), np.mean(a), x.mean(out=np.ones((), "f4"))
x.var(), x.std(), x.var(0), x.std(1, ddof=1), x.var(ddof=999), x.var(0, ddof=len(x)), x.var(where=k > 5), x.var(1, where=k > 1), np.var(a), x.var(dtype="f4"), x.var(ddof=1.5)
x[k > 5].mean(), x[k > 5].std(), x[k > 0].mean(), x[k > 0].var(ddof=1), x[k[:, 0] > 5].mean(0), x[k[:, 0] > 5].mean(1), np.average(x[k > 5]), np.nanmean(x[k > 5]), np.nanvar(x[k > 5])
np.nanmean(x), np.nanmean(x, 1), np.nanvar(x), np.nanvar(x, 1), np.nanstd(x, 1, ddof=1), np.nanvar(x, 0, ddof=999), np.nanvar(x, 1, where=k > 0), np.nanmean(x, dtype="f2")
np.nanmin(x), np.nanmax(x, 1), np.nanmin(x, 1, initial=1), np.nansum(x), np.nanprod(x, 1), np.nancumsum(x), np.nanargmax(x, 1), np.nanmax(x[k > 0])
np.median(x, 1), np.median(x[k > 5]), np.nanmedian(x), np.nanmedian(x, 1), np.nanmedian(x[k > 5]), np.nanpercentile(x, 50, 1), np.nanquantile(x, 0.5), (1 / y, np.nanmedian(x, 1), x / 0)
np.cov(x[:, :1]), np.cov(x, ddof=999), np.cov(x[0, k[0] > 5]), np.cov(x, aweights=k[0] + 1, ddof=999), np.cov(x, fweights=k[0] + 1, ddof=999), np.corrcoef(x[:, :1])
x[0] @ y[0], x[0].dot(y[0]), np.dot(x, a), np.dot(a, b), np.dot(x[0], 0), np.dot(x[None], y.T), np.inner(x[0], y[0]), np.inner(x, a), np.tensordot(x, y, 0), la.multi_dot([x, y.T]), x.T @ y
np.einsum("ij,ij->ij", x, y), np.einsum("ij->", x), np.einsum("ij,kj", x, y, optimize=True), np.einsum("ij,ij->ij", x, y, optimize=True), np.einsum("ij->i", x, optimize=True)
la.norm(x, axis=1), la.norm(x[0]), la.norm(x[0], 2), la.norm(x, "fro"), la.norm(x, axis=(0, 1)), la.norm(x, -1, 1), la.norm(x[0], 3), la.norm(x[0], -2), la.norm(x[0], 0.5), la.norm(x, 1), la.vector_norm(x), la.norm(x, 0, 0)
iufc: np.round(x, 2), np.round(x, -2), np.round(a, 3), np.round(x, 20), np.round(x, -20)
biuf: divmod(x, y), divmod(a, b), divmod(x, 0), divmod(a, 0), np.divmod(a, b), divmod(x, -1), np.modf(x), np.frexp(x), np.modf(a), np.divmod(x, y, out=(x * 0, y * 0), where=k > 5)
np.isclose(x, -y), np.isclose(a, b), np.isclose(x, y, 1e300), np.isclose(x, y, atol=np.inf), np.isclose(x, 1e300), np.isclose(x, p), np.sinc(a), np.nan_to_num(x, nan=1e300), np.nan_to_num(x, posinf=1e300), np.nan_to_num(x)
np.linspace(a, b, 5), np.linspace(-a, b, 1), np.linspace(a, a, 3), np.linspace(p, q, 4), np.linspace(0, np.inf, 3), np.linspace(0, 1e300, 3, dtype="i4"), np.logspace(0, 400, 3), np.linspace(0, a, 4, False), np.linspace(0, 1e300, 3, dtype="f4")
iufc: np.gradient(x[0]), np.gradient(x[0], 0), np.gradient(x[0], a), np.gradient(x[0], y[0]), np.gradient(x[0], k[0] * 0), np.gradient(x[0], y[0], edge_order=2), np.gradient(x[0], k[0] * 0, edge_order=2), np.gradient(x[0], a, edge_order=2)
np.polyval(x[0], a), np.polyval([1, 0], x), np.trapezoid(x, y), np.trapezoid(x, dx=a), np.cross(x[0, :3], y[0, :3]), np.vander(x[0], 4), np.ptp(a), np.trace(x), np.angle(a, True), np.average(x, weights=y), np.average(x, 1, y)
changed(x, lambda c: np.add.at(c, (k, k), y)), changed(x, lambda c: np.multiply.at(c, k[:, 0], a)), changed(x, lambda c: np.subtract.at(c, 0, y[0])), changed(x, lambda c: np.add.at(c, k[0], 1e300)), changed(x, lambda c: np.maximum.at(c, k[0], a))
np.divide.outer(x[0], y[0]), np.multiply.outer(x, a), np.divide.reduce(x), np.multiply.accumulate(x), np.add.reduce(x, initial=1e300), np.add.reduce(x, where=k > 5), np.prod(x, initial=a), np.floor_divide.reduce(x)
x**2, x**0.5, x**-1, x**-1.0, x**2.0, x**0, x**1, x**3, x**-2.0, x**y, x**a, x**p, 2**x, 0.0**x, np.power(x, 2), np.power(x, 0.5), np.power(x, -1.0), changed(x, lambda c: c.__ipow__(2))
a**2, a**0.5, a**-1.0, a**b, 2.0**a, a**p, a[...] ** 2, a[...] ** 0.5, a ** b[...], np.power(a, b), pow(a, 2)
a + b, a - b, a * b, a / b, a // b, a % b, -a, abs(a), a + 1, 2 * a, a / 0, a // 0, 0 % a, a * 2.5, a * 1e300, a * 2j, a * p, p / a, a // -1, a * True, a << b, a < 1e300
a * k[0, 0], k[0, 0] / a, a * np.float32(9), np.float16(9) * a, a * np.int8(9), np.uint8(9) * a, np.uint64(9) * a, a / np.False_, np.True_ / a, np.complex64(9) * a, a * np.float64(9)
a[...] * b, a * b[...], a[...] / 0, -a[...], np.multiply(a, b), np.divide(a, 0), changed(a[...], lambda c: c.__imul__(b)), np.negative(a), np.abs(a)
biuf: float(a) * float(b), float(a) - float(b), float(a) * 1e300, a.item() + b.item(), x * (float(a) * 1e300), complex(a) * 1e300, float(a) / 1e-300, math.exp(-abs(float(a))), x * float(a)
x.astype("f4"), x.astype("f2"), x.astype("i4"), x.astype("i8"), x.astype(bool), x.astype("c8"), a.astype("f4"), np.float32(a), np.float64(x), np.int64(a), np.asarray(x, "f4"), np.array([a, b], "f4"), np.full(3, a, "f4"), np.full_like(k, a), float(a)
changed(k, lambda c: c.__setitem__(..., x)), changed(k * 1.0, lambda c: c.__setitem__(0, x[0])), changed(k.astype("f2"), lambda c: c.__setitem__((0, 0), a)), changed(k.astype("f2"), lambda c: c.__setitem__(k > 0, x[k > 0])), changed(k.astype("f2"), lambda c: c.__setitem__(k > 5, a)), changed(k.astype("f2"), lambda c: c.fill(a)), changed(k.astype("f2"), lambda c: c.__setitem__([0], x[0]))
changed(x, lambda c: c.__setitem__(0, 1e300)), changed(x, lambda c: c.fill(1e300)), changed(x, lambda c: c.__setitem__(k > 5, 1e300)), changed(x, lambda c: c.__setitem__(0, p)), changed(x, lambda c: c.__iadd__(y * 1.0)), changed(k.astype("f2"), lambda c: np.copyto(c, x, "unsafe")), changed(k.astype("f2"), lambda c: np.copyto(c, x, "unsafe", k > 5))
np.add(x, y, out=k.astype("f2"), casting="unsafe"), np.add(x, y, out=k * 1, casting="unsafe"), np.add(x, y, dtype="f2", casting="unsafe"), np.maximum(x, y, dtype="f2", casting="unsafe"), np.add(x, y, out=k.astype("f2"), casting="unsafe", where=k > 5), np.log(x, out=x * 1.0, where=k > 5), np.matmul(x, y.T, dtype="f2"), np.matmul(x, y.T, out=(k @ k.T).astype("f2"))
x.sum(dtype="f2"), x.sum(0, "f4"), x.sum(dtype="i8"), x.prod(dtype="f8"), x.cumsum(0, "f2"), x.sum(0, out=k[0].astype("f2")), x.cumsum(0, out=k.astype("f2")), x.any(), x.sum(dtype="f2", where=k > 5), np.trace(x, dtype="f2"), np.concatenate([x, y], dtype="f2", casting="unsafe")
x + 1e300, x * p, x < 1e300, np.where(k, x, 1e300), np.clip(x, 0, 1e300), np.maximum(x, p), np.full(3, 1e300, x.dtype), np.full(3, np.nan, x.dtype), np.array([1e300, 1e300], x.dtype), np.select([k > 0], [x], 1e300), np.pad(x, 1, constant_values=1e300), np.insert(x, 0, 1e300), x * 10**40
f: np.log(0), np.sqrt(-1.0), np.float64(1) / 0, np.float32(1e300), np.int8(127) + np.int8(1), np.exp(p), np.log(p) * x, np.sqrt(len(x) - 99), np.ones(3) / 0, np.log(np.zeros(x.shape)), np.mean([]), np.float32(p), np.divide(1, 0), np.log([0, -1]), np.float64(1e300) ** 2, np.sum([1e308, 1e308]), (x / 0, x / 0), np.arange(3) / 0, np.log(np.zeros(0)), np.float32(1e30) * np.float32(1e30), np.zeros(3) ** -1, np.arange(0, 9e4, 1e4, "f2"), np.float64(p) * q, np.var([1.0], ddof=1)
f: np.errstate(all="ignore")(lambda: x / 0)(), np.errstate(divide="ignore")(lambda: x / 0)(), np.errstate(all="ignore")(lambda: x[:0].mean())(), np.errstate(all="ignore")(lambda: np.log(p * 0))(), np.errstate(over="ignore")(lambda: la.det(x[:1, :1] * y[:1, :1]))()
"""
ROWS = [*expressions.ROWS, *_MORE.strip().split("\n")]
PARAMETERS = "x, y, z, k, a, b, p, q"

# BLAS multiplies infinities by its padding.
_ACCIDENTS = re.compile("invalid .* (dot|matmul|vecdot|matvec|vecmat)")
_LEFT_OUT = re.compile(
    "|".join(
        [
            # Some of these values make NumPy itself hang or run out of memory.
            r"lstsq|svd|pinv|matrix_rank|norm\(x, (2|'nuc')|-2, \(2|bincount\(x",
            # The order of roundings decides.
            r"matrix_power.*6|^f2: np.(nanmean\(z, where|logaddexp\.)|initial=1e",
            r"^c16: np.(gradient.*order=2|einsum.*optimize|cov.*weights)",
            # NumPy also works on values that it drops.
            r"^c16: la.\w*norm|cumsum\(0, out|out=z \+ 0j",
            # "divide" and "scalar divide" change places.
            r"^f[24]: x.var\(ddof=1.5|^c16: np.(linspace|sinc.a)",
            # It warns for each item, and we for all.
            r"np.array\(\[1e|pad.*mean",
        ]
    )
)
_DROPS_A_VALUE = re.compile(r"out=|changed|_from|x.T @ x, 0|diff.x.:2")
DTYPES = ("?", "i1", "u1", "i8", "f2", "f4", "f8", "c16")
SHAPES = ((4, 5), (1, 1), (0, 3), (3, 0))


def _extremes(dtype):
    if dtype.kind == "b":
        return []
    limits = (np.iinfo if dtype.kind in "iu" else np.finfo)(dtype)
    if dtype.kind in "iu":
        return [limits.max, limits.min]
    return [limits.max, np.inf, np.nan, -1]


def troubles(dtype, shape):
    """Ordinary arguments, then some with one special value throughout, or in a row."""
    yield arguments(dtype, shape, "C")
    for value in (0, *_extremes(np.dtype(dtype))):
        for rows in (slice(None), slice(1)):
            x, y, _, k = arguments(dtype, shape, "C")
            x[...], y[...] = abs(x), abs(y)  # Else the order of a sum would tell.
            x[rows] = y[rows] = value
            yield x, y, x.copy(), k


def with_numbers(x, y, z, k):
    a, b = (array.flat[0] if array.size else array.dtype.type(1) for array in (x, y))
    return x, y, z, k, a, b, float(a.real), float(b.real)


def heard(function, args):
    """None if the call raises."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            function(*args)
        except (ArithmeticError, LookupError, TypeError, ValueError, RuntimeError):
            return None
    others = (x for x in caught if x.category is not tensolve.NotCompiledWarning)
    return [(x.category.__name__, str(x.message)) for x in others]


def differences(expression, dtype, shape, way=Interpreted):
    function = function_of([expression], PARAMETERS)
    compiled = way(function, strict=False)
    for args in itertools.starmap(with_numbers, troubles(dtype, shape)):
        if (expected := heard(function, args)) is None:
            continue
        both = heard(compiled, args), expected
        actual, expected = (
            x and [y for y in x if not _ACCIDENTS.match(y[1])] for x in both
        )
        if actual != expected:
            yield args[4], actual, expected


def cases(row):
    parts, dtypes = parse(row)
    return [
        (expression, dtype)
        for expression, dtype in itertools.product(parts, DTYPES)
        if dtype in dtypes and not _LEFT_OUT.search(f"{dtype}: {expression}")
    ]


@pytest.mark.parametrize("row", ROWS)
def test_traced(row):
    points = [(*case, shape) for case in cases(row) for shape in SHAPES]
    if not WHOLE_GRID:
        usual = [x for x in points if x[1:] == ("f8", SHAPES[0])]
        points = usual + random.Random(row).sample(points, min(len(points), 4))
    assert not [(point, *found) for point in points for found in differences(*point)]


@pytest.mark.parametrize("row", _MORE.strip().split("\n"))
def test_compiled(row):
    usual = [case for case in cases(row) if case[1] == "f8"]
    for case in usual if WHOLE_GRID else [random.Random(row).choice(usual)]:
        assert not list(differences(*case, SHAPES[0], tensolve.jit)), case


@pytest.mark.parametrize(
    "dropped", ["np.sort(1 / x)", "np.median(x + 1e308)", "x[1 / x > 0]"]
)
def test_what_goes_into_a_dropped_library_call_warns(dropped):
    function, args = eval(f"lambda x: ({dropped}, 0)[1]"), [np.zeros(20)]
    assert heard(tensolve.jit(function, strict=True), args) == heard(function, args)


def test_every_step_of_a_compiled_chain_warns():
    assert not list(
        differences("la.multi_dot([x, y.T, x])", "f8", SHAPES[0], tensolve.jit)
    )


@pytest.mark.parametrize("row", ROWS)
def test_nothing_is_computed_only_for_its_warnings(row):
    args, wasteful = with_numbers(*arguments("f8", SHAPES[0], "C")), []
    for expression in (expression for expression, dtype in cases(row) if dtype == "f8"):
        with warnings.catch_warnings(action="error"):  # Nor does tracing warn.
            verdict = trace(function_of([expression], PARAMETERS), args, {}, History())
        if isinstance(verdict, Trace) and Unused in map(type, verdict.graph.nodes):
            wasteful.append(expression)
    assert not [x for x in wasteful if not _DROPS_A_VALUE.search(x)]


@pytest.mark.parametrize(
    "function",
    [np.dot, np.inner, np.matmul, np.vecdot, np.matvec, np.vecmat, np.outer, np.vdot],
)
def test_infinity_times_zero_is_invalid_in_a_product(function):
    args = np.full((3, 3), np.inf), np.zeros((3, 3))
    overflows = heard(function, [np.full((3, 3), 1e300)] * 2)
    expected = [(x, text.replace("overflow", "invalid value")) for x, text in overflows]
    assert heard(Interpreted(function), args) == expected


def test_a_library_call_warns_in_its_turn_from_the_users_line():
    def function(x):
        return np.log(x), np.nanmedian(x * np.nan, 1), 1 / x

    compiled, x = tensolve.jit(function, strict=True), np.zeros((2, 3))
    assert heard(compiled, [x]) == heard(function, [x])
    with pytest.warns(RuntimeWarning) as caught:
        compiled(x)
    line = function.__code__.co_firstlineno + 1
    assert {(each.filename, each.lineno) for each in caught} == {(__file__, line)}
