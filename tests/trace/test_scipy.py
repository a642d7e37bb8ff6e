"""The functions of SciPy and opt_einsum that have rules, against themselves."""

# ruff: noqa: E501

import warnings

import numpy as np
import opt_einsum
import pytest

import tensolve
from tests.control_oracle import assert_same_calls
from tests.oracle import Interpreted

scipy = pytest.importorskip("scipy")
from scipy import fft, linalg, ndimage, signal, sparse, special, stats  # noqa: E402
from scipy.spatial import distance  # noqa: E402

NAMES = {"np": np, "la": linalg, "fft": fft, "nd": ndimage, "sp": special}
NAMES |= {"distance": distance, "oe": opt_einsum, "sg": signal, "st": stats}

CALLED = """
la.solve(s, v); la.solve(s, x, assume_a="pos", check_finite=False); la.inv(s); la.det(s)
la.solve_triangular(s, x, lower=True, trans="T"); la.cholesky(s, lower=True); la.expm(s / 99)
la.cho_solve(la.cho_factor(s), v); la.cho_solve((la.cholesky(s), False), x); la.lu(x)
la.lu_solve(la.lu_factor(s), x, trans=1); la.lu(x.T, permute_l=True); la.pinv(x); la.eigh(s)
la.eigh(s, s + np.eye(len(s)), eigvals_only=True); la.eigh(s, subset_by_index=[1, 5])
la.eigvalsh(s); la.eigvals(s); la.qr(x); la.qr(x, mode="economic", pivoting=True); la.svd(x)
la.svd(x, full_matrices=False); la.svd(x, compute_uv=False); la.svdvals(x)
la.solve_banded((1, 1), np.stack([v, v * 0 + 20, v]), x); la.solve(s * 0, v); la.solve(s, v[1:])
la.solveh_banded(np.stack([v, v * 0 + 20]), v); la.solve_discrete_lyapunov(s / 99, s)
la.solve_continuous_lyapunov(s, s); la.cholesky(-s); la.inv(s * np.nan)
fft.fft(x); fft.rfft(x, 8, axis=0, workers=1); fft.irfft(x, norm="ortho"); fft.hfft(v)
fft.irfft2(fft.rfft2(x), s=x.shape, overwrite_x=True); fft.fftn(x, (4,)); fft.ihfft2(x)
fft.dct(x, 1); fft.idstn(x, axes=0); fft.dctn(x, s=(5, 6)); fft.rfft(v, fft.next_fast_len(13))
nd.gaussian_filter(x, 9); nd.uniform_filter(x, size=(3, 2), mode="wrap"); nd.sobel(x > 0)
nd.median_filter(x, 3); nd.convolve(x, s); nd.convolve1d(x, v, axis=0); nd.shift(x, c)
nd.binary_dilation(x > 0, iterations=2); nd.maximum_filter1d(x, 3); nd.grey_opening(x, 2)
nd.correlate(x, x[:2, :3]); nd.laplace((x * 9).astype(int)); nd.rank_filter(x, 1, 3)
sp.gamma(x); sp.digamma(x.T); sp.erfinv(v / 9); sp.gammainc(c, abs(x)); sp.jv(2, v); sp.j0(c)
sp.eval_legendre(3, x); sp.ndtr(x * 1j); sp.logsumexp(x, 0, v[:, None], return_sign=True)
sp.logsumexp(v[v > 9]); distance.cdist(x, x[1:], "cosine"); distance.pdist(x, "cityblock")
distance.cdist(x, x, "minkowski", p=c); distance.cdist(x, x, w=x[0] ** 2)
sg.convolve(x, s); sg.correlate(x, x[:2, :4], "same"); sg.convolve2d(x[:3, :2], x, "valid")
sg.fftconvolve(v, v[:4], "valid"); sg.oaconvolve(v, v); sg.correlate2d(x, s, boundary="wrap")
la.cholesky(s + np.triu(s * np.nan, 1), lower=True); la.lu_factor(s * 0); la.lu_factor(x)
la.solve_triangular(s.T, v, unit_diagonal=True); la.solve_triangular(s - np.diag(np.diag(s)), v)
la.solve_banded((1, 1), np.stack([v, v, v]) * 0, v); la.lu_solve(la.lu_factor(s), w)
sg.convolve2d(x, x[:3, :3], fillvalue=c); nd.convolve((x * 9).astype(int), s[:7, :5])
sg.lfilter([1, 0.5], [2, v[0] / 9], x, axis=0); sg.lfilter(v[:3], 1.0, v)
"""
COMPILED = """
fft.fftshift(x); fft.rfftfreq(len(v), c); sp.ndtr(x.T * 9); sp.log_expit(w * 99); sp.ndtr(c)
sp.softmax(x, axis=1); sp.softmax(x.T); sp.log_softmax(x, axis=0); sp.log_softmax(w, -1)
sp.logsumexp(x); sp.logsumexp(w, axis=1); sp.logsumexp(x.T, axis=0, keepdims=True); sp.ndtr(w)
sp.logsumexp(v * 0); sp.logsumexp(np.stack([v * 0, v - 40]), 0); distance.cdist(x, x[1:] * 2)
distance.cdist(x.T, x.T, "sqeuclidean"); distance.cdist(x, w, metric="cityblock")
nd.laplace(x); nd.laplace(w.T, mode="constant", cval=c); nd.laplace(v, mode="wrap")
nd.convolve(x, x[:3, :5]); nd.correlate(w, np.eye(3), mode="mirror")
nd.convolve(x.T, [[0, 1, 2]], mode="nearest"); nd.correlate(v, [1, 2, 4.5], mode="constant")
nd.gaussian_filter(x, c); nd.gaussian_filter(w, (0, 0.6), mode="constant"); nd.sobel(w, 0)
nd.gaussian_filter1d(x, c, 0, truncate=0.1); nd.prewitt(x.T, mode="wrap"); nd.convolve(x, s[:7, :5])
nd.convolve1d(x, v[:5], axis=0, mode="mirror"); nd.correlate1d(w, [1, 0, 2], mode="nearest")
sg.convolve2d(x, x[:3, :4], "same", "wrap"); sg.correlate2d(w, x[:4, :2], "same", "symm")
sg.convolve2d(x.T, s[:6, :5], boundary="symm"); sg.correlate2d(x, s[:6, :6], "valid")
sg.convolve2d((x * 50).astype("i1"), np.arange(4, dtype="i1").reshape(2, 2), mode="same")
sg.correlate2d(x > 0, np.ones((6, 6), int), "same"); sg.convolve2d(w, [[0, 1.5]], "valid")
nd.convolve((x * 50).astype(int), np.ones((3, 3)) / 9, mode="wrap"); st.norm.pdf(w.T)
nd.correlate(abs(x * 50).astype("u1"), [[1, -2, 3]], mode="constant", cval=c); st.norm.cdf(c)
st.norm.logpdf(x, v[:, None], scale=x[0]); st.norm.cdf(w, 1, x); st.norm.sf(x=v, loc=c)
st.norm.pdf(v, v[0], v[::-1]); st.norm.logpdf(np.arange(len(v)), 2, 3); st.norm.sf(v * 20)
st.norm(v, scale=2).pdf(v[::-1]); st.norm().cdf(v)
oe.contract("ij,kj,k->i", x, x, v); oe.contract("ij,jk", s, x, optimize="greedy")
oe.contract("αβ,αβ", x, x); oe.contract("ij,ji", s, s); oe.contract("...j,j", x, x[0])
oe.contract(x, [70, 99], v, [70], x[0], [99], []); oe.contract(x, ("a", "b"), v, ("a",))
"""


def expressions(table):
    return [x.strip() for line in table.strip().splitlines() for x in line.split(";")]


def arguments(rows, columns, dtype):
    """A matrix, one with infinities and a NaN, a definite one, a vector, a number."""
    random = np.random.default_rng(rows)
    x, v = random.standard_normal((rows, columns)), random.standard_normal(rows)
    w, s = x.copy(), x @ x.T + rows * np.eye(rows)
    w[0, 0], w[1], w[2, 2], w[3, 3] = np.inf, -np.inf, np.nan, -np.inf
    return *(each.astype(dtype) for each in (x, w, s, v)), rows / 8


def check(expression, compile, dtype):
    function = eval(f"lambda x, w, s, v, c: {expression}", NAMES)
    makers = [lambda n=n: arguments(*n, dtype) for n in ((11, 9), (10, 13))]
    assert_same_calls(
        compile(function), function, makers, slack=100, layout="oe." not in expression
    )
    return function


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("expression", expressions(CALLED + COMPILED[1:]))
def test_function(expression, dtype):
    check(expression, Interpreted, dtype)


@pytest.mark.parametrize("expression", expressions(COMPILED)[::3])
def test_formulas_need_no_library(expression):
    function = check(expression, tensolve.jit(strict=True), "f8")
    report = tensolve.jit(function).explain(*arguments(11, 9, "f8"))
    assert report.to_dict()["library_calls"] == []


@pytest.mark.parametrize("expression", expressions(CALLED)[::9])
def test_calls_from_compiled_code(expression):
    check(expression, tensolve.jit(strict=True), "f8")


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("call", ["x, 4", "w", "x.T, (1, 5), mode='constant'"])
def test_the_uniform_filter(call, dtype):
    check(f"nd.uniform_filter({call})", tensolve.jit(strict=True), dtype)


def test_a_flat_image_has_no_slope():
    stencil = np.array([1, -8, 0, 8, -1]) / 12
    slope = tensolve.jit(lambda x: ndimage.correlate1d(x, stencil), strict=True)
    assert not slope(np.full((300, 200), 0.1)).any()


def test_a_gaussian_filter_takes_one_trace_for_all_widths_and_has_a_gradient():
    blur = tensolve.jit(lambda x, s: ndimage.gaussian_filter(x, s), strict=True)
    x = np.random.default_rng(0).random((40, 50))
    for sigma in (1.0, 1.7, 3.2):
        np.testing.assert_allclose(blur(x, sigma), ndimage.gaussian_filter(x, sigma))
    assert blur.cache_info().traces == 1
    slope = tensolve.grad(lambda x: (blur(x, 2.0) ** 2).sum() / 2)(x)
    np.testing.assert_allclose(slope, blur(blur(x, 2.0), 2.0))


def test_an_argument_that_may_be_overwritten_is_scipys_to_overwrite():
    def function(s):
        return linalg.cholesky(s.T, overwrite_a=True)

    make = [lambda: arguments(11, 9, "f8")[2:3]]
    assert_same_calls(tensolve.jit(function), function, make)


@pytest.mark.parametrize(
    "kind",
    ["csr_array", "csc_array", "coo_array", "dia_array", "bsr_array", "csr_matrix"],
)
def test_sparse_times_dense(kind):
    def function(matrix, x, v):
        for _ in range(len(v)):
            v = np.tanh(matrix @ (v @ matrix) / matrix.shape[0])
        return v, matrix.dot(x[0]), x.T @ matrix, matrix @ x.T

    def make(rows, dtype):
        x, _, _, v, _ = arguments(rows, 9, "f8")
        matrix = getattr(sparse, kind)((x * (x > 0.5) * 2).astype(dtype))
        return matrix, x, v

    compiled = tensolve.jit(function, strict=True)
    for rows, dtype in ((11, "f8"), (14, "f8"), (11, "f4"), (11, "i8"), (11, "c16")):
        actual, expected = compiled(*make(rows, dtype)), function(*make(rows, dtype))
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-7, strict=True)
            assert ours.strides == theirs.strides
    assert compiled.cache_info().traces <= 5


def test_a_sparse_matrix_is_read_afresh_and_shares_its_transposes_data():
    def function(matrix, v):
        before = matrix.T @ v
        matrix.data[:] *= 2
        return before, matrix.T @ v, matrix.T * v

    x, _, _, v, _ = arguments(11, 9, "f8")
    compiled, ours, theirs = tensolve.jit(function), *map(sparse.csr_matrix, [x, x])
    with warnings.catch_warnings(action="ignore"):
        for _ in range(3):
            np.testing.assert_allclose(compiled(ours, v), function(theirs, v))
    transposed = tensolve.jit(lambda matrix, v: matrix.T @ v, strict=True)
    for matrix in (ours, ours[:, 1:], ours):
        np.testing.assert_allclose(transposed(matrix, v), matrix.T @ v)
    with pytest.raises(ValueError, match="mismatch"):
        transposed(ours, v[1:])


@pytest.mark.parametrize("weights", [[-1, 0, 1], [1, -2, 1]])
def test_a_filter_pairs_opposite_terms_before_it_weighs_them(weights):
    ramp, weights = np.arange(50.0) + 1.7e15, np.array(weights) / 0.6
    found = tensolve.jit(lambda x, w: ndimage.correlate1d(x, w), strict=True)(
        ramp, weights
    )
    np.testing.assert_array_equal(found, ndimage.correlate1d(ramp, weights))


def test_each_weight_of_a_symmetric_filter_has_its_own_derivative():
    x, weights = np.arange(20.0) ** 2, np.array([1.0, 2.0, 1.0])
    slope = tensolve.grad(lambda w, x: ndimage.correlate1d(x, w)[5])(weights, x)
    np.testing.assert_allclose(slope, x[4:7])
