"""The rules of SciPy's functions and of NumPy's rarer ones, against differences."""

import numpy as np
import pytest
import scipy.fft as sf
import scipy.linalg as sl
import scipy.ndimage as nd
import scipy.signal as sg
import scipy.special as sp
from numpy import linalg
from scipy.spatial.distance import pdist

import tensolve
from tensolve.autodiff import special
from tests.autodiff.differences import (
    assert_gradient,
    assert_hessian,
    compiled,
    evaluated,
    normal,
)
from tests.autodiff.test_rules import assert_second_derivative, spd, weighed


@pytest.mark.parametrize("name", sorted(special.SLOPES.keys() - {"_zeta"}))
def test_special_function(name):
    slopes, x = special.SLOPES[name], np.random.default_rng(1).uniform(0.1, 0.9, (3, 5))

    def case(x):
        operands = (x[k] if slope else 1.5 for k, slope in enumerate(slopes))
        return weighed(getattr(sp, name)(*operands))

    assert_gradient(case, x)


def test_log_ndtr_far_in_its_tails():
    slope = evaluated(tensolve.grad(lambda x: sp.log_ndtr(x).sum()))
    np.testing.assert_allclose(
        slope(np.array([-1e9, 0, 99])), [1e9, (2 / np.pi) ** 0.5, 0]
    )


def both(x):
    return x[:, :4] + 1j * x[::-1, 1:]


def hermitian(x):
    return both(x) @ both(x).conj().T + 9 * np.eye(4) + both(x) / 4


LU = sl.lu_factor(spd(normal(4, 5)) + normal(4, 4))
MODES = "reflect", "mirror", "nearest", "wrap", "constant"
FORMS = "gen", "sym", "diagonal", "tridiagonal", "upper triangular", "lower triangular"
METHODS = "linear", "lower", "hazen", "weibull", "median_unbiased", "normal_unbiased"
SHAPES = {"square": np.s_[:, 1:], "tall": np.s_[:, 3:], "wide": np.s_[1:]}


def flat(*arrays):
    return np.concatenate([np.ravel(x) for x in arrays])


def multiplied_at(x):
    y = x[0].copy()
    np.multiply.at(y, [0, 0, 2, 2, 2, 3, 3, 1, 0, 3], x[1:3].ravel())
    return y


def drawn(x, rng):
    found = [
        getattr(rng, name)(x, x[::-1] ** 2)
        for name in ("lognormal", "laplace", "logistic", "gumbel")
    ]
    found += [getattr(rng, name)(1 + x**2) for name in ("weibull", "power", "pareto")]
    found += [
        rng.rayleigh(x[0] ** 2, x.shape),
        rng.gamma(2.0, x**2),
        rng.gumbel(x[0, 0]),
    ]
    found += [rng.triangular(x[0] - 5, x, x[1] + 9)]
    return flat(*found, rng.multivariate_normal(x[0, 1:], spd(x), (2, 3)))


CASES = {
    "digamma": lambda x: sp.digamma(x),
    "logsumexp": lambda x: sp.logsumexp(x, 1, b=x[0] ** 2),
    "signed logsumexp": lambda x: sp.logsumexp(x, 0, x[::-1], True, True)[0],
    "complex eigh": lambda x: (e := linalg.eigh(both(x)))[1] ** 2 * e[0],
    "upper complex eigh": lambda x: linalg.eigh(both(x), "U")[1] ** 2,
    "complex eigvalsh": lambda x: linalg.eigvalsh(both(x)),
    "complex cholesky": lambda x: linalg.cholesky(hermitian(x)),
    "upper complex cholesky": lambda x: linalg.cholesky(hermitian(x), upper=True),
    "complex slogdet": lambda x: np.array(linalg.slogdet(both(x))),
    "complex svdvals": lambda x: linalg.svdvals(both(x)[1:]),
    "eigvals": lambda x: linalg.eigvals(x[:, :4]) + sl.eigvals(both(x)),
    "real eig": lambda x: (e := linalg.eig(spd(x) + x[:, 1:] / 9))[1] ** 2 * e[0],
    "eig": lambda x: (e := linalg.eig(x[:, :4]))[1] ** 2 * e[0],
    "complex eig": lambda x: linalg.eig(both(x))[1] ** 2,
    "cond": lambda x: linalg.cond(x),
    "residuals": lambda x: linalg.lstsq(x.T[:, :3], x[2:].T ** 2, 1e-9)[1].sum(),
    "no residuals": lambda x: (s := linalg.lstsq(x, x[:, 0] ** 2))[0] + s[1].sum(),
    "polyfit": lambda x: (
        np.polyfit(x[0], x[1], 2) + np.polyfit(x[0], x[2:].T, 2, w=x[1]).T
    ),
    "reduceat": lambda x: np.add.reduceat(x, [1, 1, 3, 0, 2], 1) ** 2,
    "scipy inv": lambda x: sl.inv(spd(x)) * sl.det(x[:, 1:]) + sl.pinv(x)[1:],
    "scipy svd": lambda x: sl.svd(x, False)[0] ** 2 * sl.svdvals(x),
    "scipy qr": lambda x: sl.qr(x.T, mode="economic")[0],
    "scipy eigh": lambda x: (e := sl.eigh(x[:, 1:], spd(x)))[1] ** 2 * e[0],
    "some eigenvalues": lambda x: sl.eigvalsh(
        x[:, 1:], lower=False, subset_by_index=(0, 1)
    ),
    "expm": lambda x: 99 * sl.expm(x[:, :4]) + sl.expm(both(x)),
    "lyapunov": lambda x: sl.solve_continuous_lyapunov(spd(x) + x[:, 1:], x[:, :4]),
    "discrete lyapunov": lambda x: sl.solve_discrete_lyapunov(x[:, 1:] / 4, x[:, :4]),
    "banded": lambda x: sl.solve_banded((2, 1), x + 5 * np.eye(4)[1][:, None], x[:2].T),
    "upper bands": lambda x: sl.solveh_banded(x[:3] + 9 * np.eye(3)[2][:, None], x[3]),
    "lower bands": lambda x: sl.solveh_banded(
        x[:2] + 9 * np.eye(2, 1), x.T, lower=True
    ),
    "lu_solve": lambda x: sl.lu_solve(LU, x) * sl.lu_solve(LU, x, 1),
    **{
        f"{f.__name__} {kind}": lambda x, f=f, kind=kind: (
            f(x, kind) * f(x, kind, 6, 0, "ortho")[2:]
            + f(x, kind, 4, norm="forward")[:, :1]
        )
        for f in (sf.dct, sf.idct, sf.dst, sf.idst)
        for kind in (1, 2, 3, 4)
    },
    **{
        f"{f.__name__} {mode}": lambda x, f=f, mode=mode: (
            f(x, np.sin(x[:2, :3]), mode).sum(0)[1] * f(x[2:, 1:] ** 2, x, mode)
        )
        for f in (sg.convolve, sg.correlate, sg.convolve2d, sg.correlate2d)
        for mode in ("full", "same", "valid")
    },
    "vectors": lambda x: (
        sg.correlate(x[0, :2], x[1], "same")
        * sg.fftconvolve(x[2, :2], x[3, 1:], "same")
    ),
    "lfilter": lambda x: (
        sg.lfilter(x[0, :3], x[1, :2] + 3, x, 0)
        * sg.lfilter([1, x[2, 0]], [2, 0, x[3, 1]], x)
    ),
    "multiply.at": multiplied_at,
    **{
        f"{ufunc.__name__}.reduceat": lambda x, f=ufunc: f.reduceat(x, [1, 3, 0, 2], 1)
        for ufunc in (np.multiply, np.maximum, np.fmin, np.logaddexp, np.hypot)
    },
    "unique": lambda x: flat(np.unique(x[[0, 1, 0]]), np.unique(x, True, axis=1)[0]),
    "sets": lambda x: flat(
        *(f(x[:3], x[2:]) for f in (np.union1d, np.intersect1d, np.setxor1d)),
        np.setdiff1d(x, x[1]),
    ),
    "histogram": lambda x: flat(*np.histogram(x, 4, weights=x[::-1])),
    "density": lambda x: flat(
        *np.histogram(x, 3, (-1, x[0, 0] + 3), True, 2 + x[::-1])
    ),
    "given edges": lambda x: np.histogram(x[1:], np.sort(x[0]), density=True)[0],
    "histogram2d": lambda x: flat(
        *np.histogram2d(*x[:2], (2, 3), None, True, x[2] ** 2)
    ),
    "histogramdd": lambda x: np.histogramdd(x[:3].T, 2, weights=x[3])[0],
    **{
        f"quantile {method}": lambda x, method=method: flat(
            np.quantile(x, sp.expit(x[0, :3]), 1, method=method),
            np.nanpercentile(np.where(x > 1, np.nan, x), 40 + x[1, 1], method=method),
        )
        for method in METHODS
    },
    "periodic interp": lambda x: np.interp(3 * x[2:], x[0], x[1], period=2.5),
    "views": lambda x: (x[:, 1:].copy().view(complex) ** 3).view(float),
    **{
        f"{name} {shape}": lambda x, f=f, key=key: flat(*f(x[key]))
        for shape, key in SHAPES.items()
        for name, f in {
            "lu": sl.lu,
            "permuted lu": lambda a: sl.lu(a, True),
            "lu_factor": lambda a: sl.lu_factor(a)[:1],
            "full qr": sl.qr,
            "complete qr": lambda a: linalg.qr(a, "complete"),
            "qr": linalg.qr,
            "r": lambda a: [linalg.qr(a, "r")],
        }.items()
    },
    "factors of lu_solve": lambda x: flat(
        *(sl.lu_solve(sl.lu_factor(x[:, 1:]), x, trans) for trans in (0, 1))
    ),
    **{
        f"solve {form}": lambda x, form=form: flat(
            *(
                sl.solve(x[:, 1:] + 3 * np.eye(4), x, assume_a=form, transposed=turned)
                for turned in (False, True)
            )
        )
        for form in FORMS
    },
    "null vector": lambda x: linalg.svd(x)[2] ** 2,
    "null space": lambda x: (u := linalg.svd(x.T[:, :2])[0][:, 2:]) @ u.T,
    "singular values of lstsq": lambda x: linalg.lstsq(x.T, x[0])[3],
    "hermitian pinv": lambda x: linalg.pinv(x[:, 1:], hermitian=True),
    "some eigenvectors": lambda x: (
        (e := sl.eigh(x[:, 1:], spd(x), subset_by_index=(1, 2)))[1] ** 2 * e[0]
    ),
    **{
        f"rank filters {mode}": lambda x, mode=mode: flat(
            nd.median_filter(x, 3, mode=mode, cval=x[0, 0] / 2),
            nd.maximum_filter1d(x, 2, 0, mode=mode),
            nd.percentile_filter(x, 30, (2, 3), mode=mode),
            nd.grey_opening(x, footprint=np.eye(2), mode=mode),
        )
        for mode in MODES
    },
    **{
        f"splines {mode}": lambda x, mode=mode: flat(
            nd.shift(x, (x[0, 0], 1.3), mode=mode, cval=2.0),
            nd.shift(x, x[1, 1] / 2, order=1, mode=mode),
            nd.shift(np.outer(x, x[:3]).ravel(), 70.2, order=5, mode=mode),
            nd.spline_filter(x, mode=mode),
        )
        for mode in (*MODES, "grid-wrap", "grid-constant")
    },
    "gradient magnitude": lambda x: nd.gaussian_gradient_magnitude(x, 0.8),
    "even weights": lambda x: nd.convolve(x, x[:2, :2]) * nd.correlate1d(x, x[0, 1:]),
    "dctn": lambda x: sf.dctn(x) * sf.idstn(x, s=[5]),
    "scipy fft": lambda x: (
        sf.irfft2(sf.rfft2(x) ** 2) * sf.fft(x, 4) * sf.ihfftn(x)[1, 1]
    ),
    **{
        f"filters {mode}": lambda x, mode=mode: (
            nd.gaussian_filter(x, (2, 0.6), (0, 1), mode=mode, cval=2)
            * nd.uniform_filter1d(x, 4, 0, mode=mode, origin=1)
            + nd.sobel(x, 0, mode=mode)
            * nd.correlate(x, np.arange(8.0).reshape(2, 4), mode=mode)
        )
        for mode in MODES
    },
    "modes": lambda x: (
        nd.gaussian_laplace(x, 1.0, truncate=6)
        * nd.prewitt(x, mode=("wrap", "nearest"))
    ),
    **{
        metric: lambda x, metric=metric: pdist(x.T, metric)
        for metric in ("euclidean", "sqeuclidean", "cityblock")
    },
}


@pytest.mark.parametrize("name", CASES)
def test_rule(name):
    assert_gradient(lambda x: weighed(CASES[name](x)), normal(4, 5))


@pytest.mark.parametrize(
    "name",
    [
        "digamma",
        "lfilter",
        "reduceat",
        "expm",
        "banded",
        "dct 2",
        "filters mirror",
        "euclidean",
        "lu tall",
        "multiply.at",
    ],
)
def test_rule_twice(name):
    assert_second_derivative(CASES[name])


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_draws(make):
    assert_gradient(
        lambda x, rng: weighed(drawn(x, rng)), normal(4, 5), make(3), run=compiled
    )


@pytest.mark.parametrize("name", ["density", "multiply.reduceat", "unique", "lu wide"])
def test_rule_compiled(name):
    assert_gradient(lambda x: weighed(CASES[name](x)), normal(4, 5), run=compiled)


def test_products_at_zeros():
    x = normal(4, 5) * (np.arange(20).reshape(4, 5) % 3 != 0)
    assert_gradient(lambda x: weighed(multiplied_at(x)), x)
    assert_hessian(lambda x: weighed(multiplied_at(x)), x)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (lambda x: sp.jv(x, 2.0), "operand 1"),
        (lambda x: nd.gaussian_filter(x, x[0, 0] ** 2), "more than its input"),
    ],
)
def test_what_has_no_rule_is_refused(case, words):
    with pytest.raises(tensolve.NotCompiledError, match=words):
        tensolve.grad(lambda x: case(x).sum())(normal(4, 5))


@pytest.mark.parametrize("option", [0, 1])
def test_an_option_that_is_an_argument(option):
    def case(x, option):
        return weighed(sl.solve_triangular(spd(x) + x[:, 1:], x, option, option))

    assert_gradient(case, normal(4, 5), option)


@pytest.mark.parametrize("device", [None, "cuda-sim"])
def test_compiled(device):
    def loss(x):
        smooth = nd.gaussian_filter(sp.log_ndtr(x), 1.0) * sf.dct(x) + np.interp(
            x, *np.sort(x[:2])
        )
        return weighed(smooth) + weighed(CASES["banded"](x)) + weighed(pdist(x))

    assert_gradient(tensolve.jit(loss, device=device), normal(4, 5), run=compiled)


def test_the_hessian_of_logsumexp_at_a_tie():
    hessian = evaluated(tensolve.jacobian(tensolve.grad(lambda x: sp.logsumexp(x))))
    np.testing.assert_allclose(hessian(np.zeros(3)), np.eye(3) / 3 - 1 / 9)


def test_the_hessian_of_a_power_at_the_exponent_zero():
    hessian = evaluated(tensolve.jacobian(tensolve.grad(lambda x: x[0] ** x[1])))
    expected = [[0, 0.5], [0.5, np.log(2) ** 2]]
    np.testing.assert_allclose(hessian(np.array([2.0, 0])), expected)


@pytest.mark.parametrize("side", [3, 7])
def test_a_filter_varies_with_weights_of_zero(side):
    image = normal(9, 8)
    assert_gradient(lambda k: weighed(nd.convolve(image, k)), np.eye(side))


def test_a_shift_that_is_an_array():
    image = normal(9, 8)
    assert_gradient(lambda by: weighed(nd.shift(image, by)), np.array([0.3, 0.1]))
