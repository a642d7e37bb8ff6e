"""A library call runs with no frame of ours, and leaves its arguments as they were."""

import sys

import numpy as np
import pytest

from tensolve import jit

CALLS = {
    "a silent one": lambda x: np.lexsort((x, x)),
    "one with keywords": lambda x: np.packbits(x > 3, bitorder="little"),
    "one of several results": lambda x: np.unique(x, return_counts=True),
    "one that may warn": lambda x: np.multiply.reduceat(x, np.arange(2)),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_python_of_ours_runs(name):
    compiled, x, modules = jit(CALLS[name], strict=True), np.arange(9.0), set()
    compiled(x)
    sys.setprofile(lambda frame, *_: modules.add(frame.f_globals["__name__"]))
    try:
        result = compiled(x)
    finally:
        sys.setprofile(None)
    assert not [module for module in modules if module.startswith("tensolve")]
    np.testing.assert_array_equal(result, CALLS[name](x))


@pytest.mark.parametrize("name", CALLS)
def test_a_read_only_argument_stays_so(name):
    x = np.frombuffer(np.arange(9.0).tobytes())
    np.testing.assert_array_equal(jit(CALLS[name], strict=True)(x), CALLS[name](x))
    assert not x.flags.writeable


def test_an_exception_restores_the_error_state_and_hides_our_frames():
    compiled = jit(lambda x, at: np.add.reduceat(x, at), strict=True)
    x, before = np.ones(3), np.geterr()
    with pytest.raises(IndexError, match="out-of-bounds") as caught:
        compiled(x, np.array([0, 5]))
    assert len(caught.traceback) == 1 and np.geterr() == before
    assert compiled(x, np.array([0, 1])).tolist() == [1, 2]
