"""Calls that go straight to NumPy's LAPACK ufuncs give what its functions give."""

import sys
import traceback

import numpy as np
import pytest
from numpy import linalg

from tensolve import jit

FUNCTIONS = {
    "solve": lambda a: linalg.solve(a, a[..., ::2]),
    "solve for a vector": lambda a: linalg.solve(a, np.ones(a.shape[-1], np.float32)),
    "inv": lambda a: linalg.inv(a),
    "det": lambda a: linalg.det(a),
    "slogdet": lambda a: linalg.slogdet(a),
    "cholesky": lambda a: linalg.cholesky(a),
    "upper cholesky": lambda a: linalg.cholesky(a, upper=True),
    "eigh": lambda a: linalg.eigh(a),
    "upper eigh": lambda a: linalg.eigh(a, "U"),
    "eigvalsh": lambda a: linalg.eigvalsh(a),
    "upper eigvalsh": lambda a: linalg.eigvalsh(a, "U"),
    "singular values": lambda a: linalg.svd(a[..., 1:], compute_uv=False),
    "thin svd": lambda a: linalg.svd(a[..., 1:], full_matrices=False),
    "full svd": lambda a: linalg.svd(a[..., 1:]),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def matrices(shape, dtype):
    """Far from singular, and with triangles that differ."""
    real, imaginary = np.random.default_rng(0).random((2, *shape))
    values = real + 1j * imaginary if np.dtype(dtype).kind == "c" else real
    return (values + 20 * np.eye(shape[-1])).astype(dtype)


def outcome(function, a):
    try:
        returned = function(a)
    except linalg.LinAlgError as error:
        return str(error)
    parts = returned if isinstance(returned, tuple) else (returned,)
    return [(type(x), x.dtype, x.shape, x.tobytes()) for x in parts]


@each_function
@pytest.mark.parametrize("dtype", "fdFDl")
def test_results_are_numpys_to_the_bit(function, dtype):
    compiled = jit(function, strict=True)
    for shape in [(17, 17), (2, 17, 17), (0, 0), (0, 3, 3)]:
        for a in (matrices(shape, dtype), matrices(shape, dtype).T.copy().T):
            assert outcome(compiled, a) == outcome(function, a)


@each_function
@pytest.mark.parametrize(
    "fill", [np.float32(0), np.float32(1e-40), np.float32(3e38), np.nan, -1.0]
)
def test_failures_and_extremes_are_numpys(function, fill):
    a, before = np.diag(np.full(17, fill)), np.geterr()
    with np.errstate(all="ignore"):
        expected = outcome(function, a)
    assert outcome(jit(function, strict=True), a) == expected
    assert np.geterr() == before


@each_function
def test_no_python_of_numpys_runs(function):
    compiled, a, files = jit(function, strict=True), matrices((17, 17), float), set()
    compiled(a)
    sys.setprofile(lambda frame, *_: files.add(frame.f_globals["__name__"]))
    try:
        compiled(a)
    finally:
        sys.setprofile(None)
    assert not [name for name in files if name.startswith("numpy.linalg")]


def test_an_error_is_raised_as_numpy_raises_it():
    invert = jit(linalg.inv, strict=True)
    invert(np.eye(17))
    with pytest.raises(linalg.LinAlgError, match="Singular") as caught:
        invert(np.zeros((17, 17)))
    assert caught.value.__context__ is None
    assert not [
        frame
        for frame, _ in traceback.walk_tb(caught.tb)
        if frame.f_globals["__name__"].startswith("tensolve")
    ]
