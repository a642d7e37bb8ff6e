"""Each operation's rule, against differences of NumPy's own results."""

import math

import numpy as np
import pytest
import scipy.linalg as sl
import scipy.sparse
import scipy.special
from numpy import fft, linalg
from numpy.lib.stride_tricks import sliding_window_view

import tensolve
from tensolve.autodiff import calls, elementwise
from tensolve.graph import python_numbers
from tensolve.trace.rules.registry import SCIPY_UFUNCS
from tests.autodiff.differences import (
    assert_gradient,
    assert_near,
    differences,
    evaluated,
    normal,
)
from tests.trace.test_manual import LIBRARY

SPECIAL = [getattr(scipy.special, name) for name in SCIPY_UFUNCS]
UFUNCS = {
    x.__name__: x
    for x in (*vars(np).values(), *SPECIAL)
    if isinstance(x, np.ufunc) and x.nout == 1 and not x.signature
    if any(types.startswith("d") and types.endswith("d") for types in x.types)
}
ON_INTEGERS = {
    *(f"{op}_overflows" for op in ("add", "subtract", "multiply", "power")),
    *("multiply_high", "multiply_add_remainder", "power_remainder", "bit_length"),
    *("rounded_quotient", "falling_factorial", "binomial"),
    *("truncate", "frexp_exponent"),
}


def test_every_operation_has_a_rule():
    own = {"where", "clip", "cast", "copy", "real", "imag", "complex"}
    operations = {*UFUNCS, *own, *python_numbers.OPERATIONS} - ON_INTEGERS
    assert operations == elementwise.RULES.keys() | elementwise.STEPS


def test_every_library_call_has_a_rule_or_a_reason():
    gives_integers = {"argsort", "argpartition", "lexsort", "searchsorted", "digitize"}
    gives_integers |= {"isin", "packbits", "unpackbits", "linalg.matrix_rank"}
    gives_integers |= {"nonzero", "flatnonzero", "argwhere"}
    gives_integers |= {f"tri{x}_indices{y}" for x in "lu" for y in ("", "_from")}
    made_of_others = {"linalg.svdvals", "linalg.tensorinv", "linalg.tensorsolve"}
    made_of_others |= {"compress", "extract", "histogramdd"}
    ruled = {x.replace(":", ".").removeprefix("numpy.") for x in calls.RULES}
    assert {*LIBRARY} - ruled == gives_integers | made_of_others


def weighed(y):
    """A scalar that tells every element from every other."""
    flat = np.ravel(y)
    weights = np.cos(np.arange(flat.size) + 0.5)
    if flat.dtype.kind == "c":
        return np.sum(flat.real * weights + flat.imag * weights**2)
    return np.sum(flat * weights)


@pytest.mark.parametrize("name", sorted(UFUNCS.keys() - {"ldexp", "spacing"}))
def test_ufunc(name):
    ufunc = UFUNCS[name]
    x = np.random.default_rng(1).uniform(0.1, 0.9, (2, 5)) + (name == "arccosh")
    if ufunc.nin == 1:
        assert_gradient(lambda x: weighed(ufunc(x)), x)
    else:
        assert_gradient(lambda x: weighed(ufunc(x[0], x[1])), x)
    is_smooth = ufunc not in SPECIAL and name not in elementwise.SELECTIONS
    if is_smooth and f"{'D' * ufunc.nin}->D" in ufunc.types:
        assert_gradient(
            lambda x: weighed(ufunc(*(x[0] - 1j * x[1], x[1] + 0.5j)[: ufunc.nin])),
            x,
        )


def spd(x):
    return x[:4, :4] @ x[:4, :4].T + 3 * np.eye(4)


def overwritten(x):
    y = np.sin(x)
    z = y * x
    y[1:3, ::2] = z[:2, :3] ** 2
    y[0] *= y[-1]
    y[:, 1:] += y[:, :-1]
    y.T[2] -= 1 / z[:, 0]
    np.fill_diagonal(y, x[0, :4])
    y.reshape(-1)[3:9:2] = x[1, 1]
    return y * z


def masked(x):
    y = x.copy()
    y[x > 0] = np.sqrt(x[x > 0])
    y[0, x[1] < 0] *= x[2, 2]
    return y * y[y < 0.5].sum()


def repeated_places(x):
    y = x[0] * 2
    y[[1, 3, 1, 1]] = x[1, :4] ** 2
    return y


def at(ufunc):
    def function(x):
        y = x[0] * 2
        ufunc.at(y, [1, 3, 1, 1, 0], np.sin(x[1]))
        return y * y

    return function


SECOND_ROW = normal(4, 5)[:, :4] * [[0], [1], [0], [0]]

SPARSE = scipy.sparse.csr_array(normal(3, 4).clip(0))

CASES = {
    "powers": lambda x: x**2 + x**3 + x**4 + (x * x + 1) ** -0.5 + 2**x + x**0,
    "clip": lambda x: np.clip(x, x[0] - 1, 0.7 + x[1] ** 2),
    "ldexp": lambda x: np.ldexp(x, 3),
    "casts": lambda x: x.astype(int) * x + (x + 0j).conj().real * np.round(x),
    "angle": lambda x: np.angle(x[0] + 1j * x[1]) + np.abs(x[2] - 1j * x[3]),
    "gamma": lambda x: math.gamma(x[0, 0]) + math.lgamma(x[0, 1] - 3),
    "fractions": lambda x: math.modf(x[0, 0] * 9)[0] * math.frexp(x[0, 1])[0],
    "fsum": lambda x: math.fsum(x[0] ** 2) * math.fsum([x[1, 1], x[2, 2]]),
    "sums": lambda x: x.sum(0) * x.mean(1, keepdims=True) + x.sum(),
    "extrema": lambda x: x.max(0) * x.min() + np.ptp(x, axis=1)[:, None],
    "product": lambda x: x.prod(0) + (x - x[1, 1]).prod() + x.T.prod(1),
    "moments": lambda x: x.var(0) + x.std() + linalg.norm(x, axis=0),
    "symmetric folds": lambda x: np.logaddexp.reduce(x) * np.hypot.reduce(x),
    "cumsum": lambda x: x.cumsum(1) * x.cumsum(0),
    "cumprod": lambda x: (x - x[1, 2]).cumprod(1),
    "running maximum": lambda x: np.maximum.accumulate(x),
    "running logaddexp": lambda x: np.logaddexp.accumulate(x, axis=1),
    "products": lambda x: x @ x.T @ x * (x[0] @ x[1]) + np.outer(x[:, 0], x[1]),
    "einsum": lambda x: np.einsum("ij,kj,kl->i", x, x, x) + np.trace(x[:, :4]),
    "slices": lambda x: x[::-1, 1::2] * x[1, ::-3] + x[2:3, :2],
    "whole reversed": lambda x: x[::-1] * x[:, ::-1] + x.T.T,
    "diagonal": lambda x: np.diagonal(x, 1) * np.diag(x[0, :4]),
    "reshapes": lambda x: x.T.reshape(2, 10) * x.reshape(2, 2, 5)[:, 1].ravel(),
    "split axes": lambda x: x[:, 1:].reshape(2, 2, 2, 2).mean((1, 3)) ** 2,
    "windows": lambda x: sliding_window_view(x, (2, 3)) ** 2,
    "joins": lambda x: np.vstack([x, x[:1] ** 2]) * np.roll(x, 2, 1).sum(0),
    "pads": lambda x: np.pad(x, 1, "reflect") * np.pad(x, 1) + np.tile(x[0, 0], 7),
    "gathers": lambda x: x[[0, 2, 2], [1, 1, 1]] * x[:, [4, 0, 4]],
    "take along": lambda x: np.take_along_axis(x, x.argsort(1)[:, :2], 1),
    "repeat": lambda x: np.repeat(x[0], (x[1] > 0) + 1) ** 2,
    "differences": lambda x: np.diff(x) * np.gradient(x, axis=0)[:, 1:],
    "writes": overwritten,
    "masks": masked,
    "repeated places": repeated_places,
    **{f"{x.__name__}.at": at(x) for x in (np.add, np.subtract, np.maximum)},
    "bincount": lambda x: np.bincount([0, 2, 2, 1, 0], x[0] ** 2),
    "sort": lambda x: np.sort(x) * np.sort(x, 0) + np.sort(x, None)[3],
    "partition": lambda x: np.partition(x, 2)[:, 2] * np.partition(x, 7, None)[7],
    "median": lambda x: np.median(x, 0) * np.median(x, 1, keepdims=True),
    "quantiles": lambda x: np.quantile(x, [0.3, 0.8], 1) * np.percentile(x, 37),
    "nanmedian": lambda x: np.nanmedian(np.where(x > 1, np.nan, x), 0),
    "interp": lambda x: np.interp(x[0] * 2, np.sort(x[1]), x[2]),
    "interp ends": lambda x: np.interp(x * 2, np.sort(x[1]), x[2], x[3, 0], 2.0),
    **{
        f"{f.__name__} {mode} {n}": lambda x, f=f, mode=mode, n=n: f(
            x[0, :n], x[1:].ravel()[: 8 - n], mode
        )
        for f in (np.convolve, np.correlate)
        for mode in ("full", "same", "valid")
        for n in (2, 4, 5)
    },
    "solve": lambda x: linalg.solve(x[:, :4], x) * linalg.solve(spd(x), x[:, 4])[0],
    "stacked solve": lambda x: linalg.solve(np.stack([spd(x), x[:, 1:]]), x[:, 0]),
    "complex solve": lambda x: linalg.solve(x[:, :4] + 1j * x[:, 1:], x),
    "inv": lambda x: linalg.inv(x[:, :4] + 1j * x[:, 1:]),
    "det": lambda x: linalg.det(x[:, :4]) + linalg.slogdet(x[:, 1:])[1],
    "singular det": lambda x: linalg.det(x[:, :4] - SECOND_ROW),
    "cholesky": lambda x: linalg.cholesky(spd(x) + x[:, 1:] / 4),
    "upper cholesky": lambda x: linalg.cholesky(spd(x) + x[:, 1:] / 4, upper=True),
    "eigh": lambda x: (e := linalg.eigh(x[:, :4]))[1] ** 2 * e[0],
    "eigvalsh": lambda x: linalg.eigvalsh(x[:, :4], "U"),
    "singular values": lambda x: linalg.svdvals(x),
    "full svd": lambda x: (s := linalg.svd(x.T))[1] * s[2] ** 2,
    "wide svd": lambda x: (s := linalg.svd(x, False))[0] * s[1] ** 2 @ s[2],
    "tall svd": lambda x: (s := linalg.svd(x.T, False))[0] ** 2 @ s[2] ** 2,
    "qr": lambda x: (f := linalg.qr(x.T))[0] @ f[1] ** 2 + linalg.qr(x.T, "r")[1],
    "pinv": lambda x: linalg.pinv(x) * linalg.pinv(x.T).T,
    "lstsq": lambda x: linalg.lstsq(x.T[:, :3], x[3])[0],
    **{
        f"{f.__name__} {n} {norm}": lambda x, f=f, n=n, norm=norm: f(
            x if f in (fft.rfft, fft.ihfft) else x + 1j * x[::-1], n, norm=norm
        )
        for f in (fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft)
        for n, norm in ((None, None), (4, "ortho"), (11, "forward"))
    },
    "filters": lambda x: np.einsum(
        "hwij,cij->hwc", sliding_window_view(x, (2, 2)), x[:3, 1:].reshape(3, 2, 2)
    ),
    "logsumexp": lambda x: (
        scipy.special.logsumexp(x, 1) * scipy.special.softmax(x[:, 0])
    ),
    "sparse": lambda x: (
        (SPARSE @ x) ** 2 * (SPARSE @ x[:, 0] @ SPARSE @ x) + (x.T @ SPARSE.T).T
    ),
    "scipy solve": lambda x: (
        sl.solve(x[:, :4], x) * sl.solve(spd(x) + x[:, 1:] / 4, x, assume_a="pos")
    ),
    "triangular": lambda x: (
        sl.solve_triangular(spd(x), x, lower=True)
        * sl.solve_triangular(x[:, 1:], x[:, 0], "T", unit_diagonal=True)[1]
    ),
    "scipy cholesky": lambda x: sl.cholesky(spd(x) + x[:, 1:] / 4),
    "cho_solve": lambda x: (
        sl.cho_solve(sl.cho_factor(spd(x)), x)
        * sl.cho_solve(sl.cho_factor(spd(x), lower=True), x[:, 0])[1]
    ),
    "planes": lambda x: fft.irfft2(fft.rfft2(x) ** 2, (3, 6)) * fft.fft2(x)[1, 1].imag,
    "volumes": lambda x: fft.ifftn(fft.rfftn(x, (6, 3), (1, 0))),
}


@pytest.mark.parametrize("name", CASES)
def test_rule(name):
    case = CASES[name]
    assert_gradient(lambda x: weighed(case(x)), normal(4, 5))


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"singular det", "full svd"}))
def test_rule_twice(name):
    assert_second_derivative(CASES[name])


def assert_second_derivative(case):
    """Along one direction, against differences of the gradient."""
    x, direction = normal(4, 5), normal(4, 5, seed=1)
    gradient = tensolve.grad(lambda x: weighed(case(x)) ** 2)
    along = tensolve.grad(lambda x: np.sum(gradient(x) * direction))
    slope = evaluated(gradient)
    expected = differences(lambda h: slope(x + h * direction), 0.0, step=1e-5)
    assert_near(evaluated(along)(x), expected, 1e-6)


@pytest.mark.parametrize("p", [-1.0, 0.0, 0.5, 1.0, 2.0])
@pytest.mark.parametrize(
    "function",
    [
        lambda p, x: np.sum(x**p) + x[0] ** p + 1.7**p,
        lambda p, x: np.sum((x + 1j) ** p).real,
        lambda p, x: scipy.special.log_expit(p) + np.sinc(p),
        lambda p, x: scipy.special.logsumexp(np.array([p, 0, 1, 2])),
    ],
)
def test_where_the_forward_pass_has_a_special_case(function, p):
    assert_gradient(function, p, np.abs(normal(9)))


KINKS = [
    (lambda x: np.abs(x).sum(), [0.0, -2.0], [0, -1]),
    (lambda x: np.maximum(x, 0).sum(), [0.0, 2.0], [0.5, 1]),
    (lambda x: np.clip(x, 0, 1).sum(), [0.0, 1.0], [0.5, 0.5]),
    (lambda x: x.max(), [3.0, 1.0, 3.0], [0.5, 0, 0.5]),
    (lambda x: np.sort(x)[0], [1.0, 1.0], [1, 0]),
    (lambda x: np.hypot(x[0], x[1]), [0.0, 0.0], [0, 0]),
    (lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), [-1.0, 0.0, 4.0], [0, 0, 0.25]),
    (lambda x: np.where(x > 0, x * np.log(x), 0).sum(), [0.0, 1.0], [0, 1]),
    (lambda x: np.log(x)[1:].sum(), [0.0, 2.0], [0, 0.5]),
    (lambda x: np.nansum(x**2), [np.nan, 2.0], [0, 4]),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("function", "x", "expected"), KINKS)
def test_kinks_and_unchosen_arms(function, x, expected):
    assert_near(evaluated(tensolve.grad(function))(np.array(x)), expected, 0)


def test_masked_rows_of_a_product_may_hold_nan():
    data = normal(6, 3)
    data[2, 1] = np.nan

    def loss(w, data):
        return np.where(np.isnan(data).any(1), 0, (data @ w) ** 2).sum()

    assert_gradient(loss, normal(3), data)
