"""Transforms that skip NumPy's Python give its bits, its errors and its warnings."""

import numpy as np
import pytest

import tensolve
from tests.control_oracle import assert_same_calls

TRANSFORMS = [
    *(
        "fft(z)",
        "ifft(z, 7, 0)",
        "fft(z.T, 30)",
        "rfft(x)",
        "rfft(x, 8, 0)",
        "irfft(z)",
    ),
    *("rfft(x.T, 31)", "irfft(z, 9, 0)", "fft2(z)", "ifft2(z.T)", "rfft2(x)", "fft(x)"),
    *("irfft2(z, x.shape)", "irfft2(z.T)", "rfftn(x, (5, 6), (1, 0))", "hfft(z)"),
    *("fftn(z, (len(z), 4), (0, 1))", "ifftn(z, axes=(0,))", "rfft2(x, norm='ortho')"),
    *("rfft2(x, (len(x), 7))", "irfftn(z, axes=(1, 0))", "fft(z[z.real > 9])"),
]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transform(transform):
    def arguments(shape, first):
        x, y = np.random.default_rng(shape).standard_normal((2, *shape))
        x[0, :2] = first
        return x, x + 1j * y

    function = eval(f"lambda x, z: np.fft.{transform}")
    compiled = tensolve.jit(function, strict=True)
    given = ((10, 12), 1), ((11, 9), 1), ((10, 12), np.inf)
    assert_same_calls(compiled, function, [lambda x=x: arguments(*x) for x in given])
    if "> 9" not in transform:
        finite = arguments((12, 15), 1)
        np.testing.assert_array_equal(compiled(*finite), function(*finite))


@pytest.mark.parametrize("shape", [(301, 250), (7, 90, 130), (40001, 4), (2, 40002)])
def test_threads_share_the_lines_and_keep_the_bits(shape):
    def round_trip(x):
        spectrum = np.fft.rfft2(x)
        return spectrum, np.fft.irfft2(spectrum), np.fft.fft(spectrum, axis=0)

    x = np.random.default_rng(0).normal(size=shape)
    pairs = zip(tensolve.jit(round_trip, strict=True)(x), round_trip(x), strict=True)
    assert all(np.array_equal(*pair) for pair in pairs)
