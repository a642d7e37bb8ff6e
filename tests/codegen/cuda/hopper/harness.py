"""Run a function on an interpreted Hopper card, and hold it to NumPy's answer."""

import os
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

from tensolve.codegen.cuda.backend import emit
from tensolve.driver import H100
from tensolve.program.steps import GridLaunch
from tensolve.ptxsim import Simulator
from tensolve.runtime.cuda.executor import compile_for
from tensolve.runtime.cuda.gpu import Gpu

SMALL_CARD = replace(H100, multiprocessors=2)
"""On it, small arrays get the widest tiles, and each block gets several of them."""


@dataclass
class Run:
    launches: list

    @property
    def kinds(self):
        return [launch.kind.removeprefix("wgmma ") for launch in self.launches]

    @property
    def layouts(self):
        return {name: str(layout) for name, layout in self.launches[-1].layouts}


def arrays(*shapes, dtype=np.float16, seed=0):
    random = np.random.default_rng(seed)
    return [(random.standard_normal(shape) / 2).astype(dtype) for shape in shapes]


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def check(function, *args, swizzle=128, card=SMALL_CARD, reorder=False):
    gpu, programs = Gpu(Simulator(card)), []
    gpu.target = replace(gpu.target, widest_swizzle=swizzle)

    def recording(*arguments):
        programs.append(emit(*arguments))
        return programs[-1]

    copies = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
    with np.errstate(all="ignore"):
        expected = function(*copies)
    with (
        mock.patch("tensolve.runtime.cuda.compiler.emit", recording),
        mock.patch.dict(os.environ, TENSOLVE_CACHE_DIR=os.devnull),
    ):
        actual = compile_for(gpu, function, reorder=reorder)(*args)
    rounding = max(2**-7 if x.dtype.name == "bfloat16" else 2**-10 for x in args[:2])
    assert_close((actual, *args), (expected, *copies), 4 * rounding)
    return Run([step for step in programs[0].steps if isinstance(step, GridLaunch)])


def assert_close(actual, expected, tolerance):
    """Relative to the largest finite element; what is not finite must be the same."""
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)
