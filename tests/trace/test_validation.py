"""What NumPy rejects or deprecates is so under ``jit``, and asking it costs little."""

import itertools
import string
import threading
import warnings

import numpy as np
import opt_einsum
import pytest

import tensolve
from tensolve.trace.validation import silenced
from tests.oracle import assert_same_outcomes, jitted

ODD_CALLS = """
np.add(x, 1.0, casting="equiv")
np.add(x, 1, casting=b"equiv")
np.add(x, 1j, casting="no")
np.add(x, 1.0, casting="no")
np.add(x.astype(float), 1.0, casting="equiv")
np.add(x, x.astype(float), casting="equiv")
np.add(x, x, out=x.astype(float), casting="no")
np.add(x, x, casting="nonsense")
np.less.outer(x, 1, casting="equiv")
np.convolve(x[0], x[1], mode=None)
np.correlate(x[0], x[1], None)
np.vecdot(x, x, axis=[0])
np.vecdot(x, x, axis=(0,))
np.maximum(x, x, x)
np.swapaxes(x, 0, 1).swapaxes(axis1=0, axis2=1)
np.broadcast_to(x, [2, 4, 5]).copy().trace(offset=0.0)
np.sqrt(x, out=x, order="x")
np.asarray(x, order="")
np.array(x, copy="always")
x.reshape(-1, copy="never")
x.sum(keepdims=2**70)
x.trace(2**70)
np.eye(2, 2**70)
np.linspace(0, 2**70, 3)
np.clip(x, 0, 2**70)
np.array(x, ndmin=65)
x[(None,) * 63].sum()
np.dtype("a10")
np.partition(x, [[0]])
np.repeat(x, [[1]])
np.roll(x.sum(), (), ())
np.take(x[:1, :1], x[:1, :1] == 0)
np.take(np.int64(2), np.int64(2))
np.float64(x[:1, :1])
np.linalg.pinv(np.zeros((0, 2), int))
np.einsum("ij->ji", x, dtype=complex) + 1
np.einsum("", x[0, 0], optimize=True)
np.repeat(x[0, :3], 2**62 - 1)
x.astype(np.floating)
np.reciprocal(x + 0j)
np.nanmin(x[0, 0] + np.nan)
np.cov(None, x)
np.cov(x, bias=None)
np.fft.fftfreq(4, False)
x.var(ddof=np.ones(1))
np.nanvar(x, ddof=1j)
x.var(mean=1j)
np.arange(0, 1, np.inf), np.arange(0, -1, np.inf), np.arange(0, -1, -np.inf)
np.arange(2, 3, 1e300, dtype="f"), np.arange(100, 101, 100, dtype="i1")
"""


def warned_by(function, *args):
    with warnings.catch_warnings(record=True, action="always") as seen:
        try:  # noqa: SIM105
            function(*args)
        except Exception:
            pass
    return [(each.category, str(each.message)) for each in seen]


@pytest.mark.parametrize("expression", ODD_CALLS.strip().split("\n"))
def test_numpy_judges_the_arguments(expression):
    function = eval(f"lambda x: ({expression})")
    calls = lambda: [(np.arange(20, dtype="f").reshape(4, 5),)]  # noqa: E731
    assert_same_outcomes(jitted(function, strict=False), function, calls)
    (args,) = calls()
    assert warned_by(jitted(function, False), *args) == warned_by(function, *args)


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda axes: np.ones((2, 3)).transpose(axes), np.array([1, 0])),
        (lambda mask: np.equal.at(np.arange(3), mask, [0, 2]), np.arange(3) != 1),
        (lambda a: np.linalg.tensorsolve(a, a[0], axes=[1]), np.eye(2)),
        (lambda length: np.hanning(length), np.float64(4)),
    ],
)
def test_a_valid_call_does_not_run_plain_in_silence(function, argument):
    with pytest.warns(tensolve.NotCompiledWarning):
        tensolve.jit(function)(argument)


def test_other_threads_still_warn():
    with warnings.catch_warnings(record=True, action="always") as seen:
        before = list(warnings.filters)
        with silenced(UserWarning):
            warnings.warn("ours", RuntimeWarning, 1)
            other = threading.Thread(target=warnings.warn, args=["theirs"])
            other.start()
            other.join()
        assert warnings.filters == before
    assert [str(each.message) for each in seen] == ["theirs"]


def grid(side, bond, result):
    """A square of tensors, each joined to its neighbours; two corners may be open."""
    letters = iter(string.ascii_letters)
    terms = dict.fromkeys(itertools.product(range(side), repeat=2), "")
    for row, column in terms:
        for neighbour in ((row + 1, column), (row, column + 1)):
            if neighbour in terms:
                letter = next(letters)
                terms[row, column] += letter
                terms[neighbour] += letter
    for corner, letter in zip(((0, 0), (0, side - 1)), result, strict=False):
        terms[corner] += letter
    rng = np.random.default_rng(0)
    operands = [rng.random([bond] * len(term)) for term in terms.values()]
    return f"{','.join(terms.values())}->{result}", operands


@pytest.mark.parametrize("result", ["", "YZ"])
def test_a_network_too_costly_for_numpy_compiles(result):
    subscripts, operands = grid(5, 3, result)
    contract = lambda *each: np.einsum(subscripts, *each, optimize=True)  # noqa: E731
    actual = tensolve.jit(contract, strict=True)(*operands)
    np.testing.assert_allclose(actual, opt_einsum.contract(subscripts, *operands))


def test_an_example_of_many_axes_is_no_larger_than_the_array():
    function = lambda x: np.sort(x, 3)  # noqa: E731
    x = np.random.default_rng(0).random([2] * 18)
    assert np.array_equal(tensolve.jit(function, strict=True)(x), function(x))
