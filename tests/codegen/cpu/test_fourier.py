"""Transforms that run as native routines, against NumPy's."""

import numpy as np
import pytest
import scipy.fft
from numpy import fft

import tensolve
from tests.control_oracle import assert_same_calls
from tests.passes import assert_stages_agree

CASES = {
    "fft(z)": [(64, 64), (67, 90), (4096,), (2, 5000), (3, 5, 375), (5, 6144)],
    "ifft(z, axis=0)": [(60, 101), (16, 300), (4800, 2), (250, 3, 7)],
    "fft(x, 48, norm='forward')": [(130, 33), (130, 70)],
    "rfft(x)": [(65, 120), (301, 18), (4096,), (10000,), (2, 3000)],
    "rfft(x.T, 200, 0, 'ortho')": [(30, 150), (5, 1000)],
    "irfft(z)": [(65, 65), (459, 10), (4097,), (3, 2501)],
    "irfft(z, 100, 0)": [(40, 111), (70, 111)],
    "fft2(z[::-1, ::2])": [(75, 160)],
    "rfft2(x)": [(54, 100), (3, 48, 40)],
    "irfft2(z.T)": [(51, 96)],
    "ifftn(z, (32, 20), (2, 0), 'ortho')": [(30, 9, 25)],
    "rfftn((x > 0).astype(int))": [(16, 20, 24)],
}


def operands(shape, dtype="d"):
    x, y = np.random.default_rng(shape).standard_normal((2, *shape), dtype)
    return x, x + 1j * y


def is_native(function, *args):
    return "numpy.fft." not in tensolve.jit(function).explain(*args).details()


@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("case", CASES)
def test_transform(case, dtype):
    function = eval(f"lambda x, z: fft.{case}")
    compiled = tensolve.jit(function, strict=True)
    for shape in CASES[case]:
        given = operands(shape, dtype)
        ours, theirs = compiled(*given), function(*given)
        assert (ours.dtype, ours.strides) == (theirs.dtype, theirs.strides)
        limit = 8 * np.finfo(ours.dtype).eps * np.abs(theirs).max()
        np.testing.assert_allclose(ours, theirs, 0, limit)
        assert is_native(function, *given)


@pytest.mark.parametrize("shape", [(64, 80), (4096,)])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1.7e308])
def test_numpy_redoes_what_is_not_finite(shape, value):
    def both(x, z):
        return fft.rfft(x), fft.ifftn(z), fft.irfft(z, 2 * shape[-1] - 32)

    def arguments():
        x, z = operands(shape)
        x.flat[3:7:2] = z.flat[3:7:2] = value
        return x, z

    assert_same_calls(tensolve.jit(both, strict=True), both, [arguments])


def test_what_cancels_exactly_in_numpy_does_here():
    flat, spike = np.full((64, 128), 0.1), np.zeros(4096)
    spike[1024] = 1
    transform = tensolve.jit(lambda x: fft.rfftn(x), strict=True)
    for x in flat, spike:
        np.testing.assert_array_equal(transform(x), fft.rfftn(x))


def test_a_loop_of_short_transforms():
    def smooth(x, steps):
        for _ in range(steps):
            x = scipy.fft.irfft(scipy.fft.rfft(x) * 0.5, n=len(x)) + x
        return x

    compiled = tensolve.jit(smooth, strict=True)
    for n in 32, 100, 256, 77:
        x, _ = operands((n,))
        np.testing.assert_allclose(compiled(x, 9), smooth(x, 9), 0, 1e-12)
    assert compiled.cache_info().traces == 1


def test_the_calls_mean_what_the_routine_does():
    assert_stages_agree(lambda x: fft.irfft(fft.rfft(x) ** 2), operands((2, 2304))[0])
