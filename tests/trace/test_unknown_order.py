"""Arrays whose order is an accident of NumPy, and the steps that could tell."""

import numpy as np
import pytest

from tensolve import NotCompiledError
from tensolve.graph.guards import Computed
from tensolve.trace import History, trace
from tests.compiling import whole
from tests.oracle import Interpreted, assert_same_outcomes, jitted

SOURCES = [
    "np.einsum('ij,kj->ik', x, x, optimize=True)",
    "np.einsum('ij,kj->ki', x, x, optimize=True) + 1",
    "np.hstack([x[:, :1][:, 1:], x])",
    "np.fft.fft(x[:1], 4, 0).real.copy('K')",
]

COMPILE = [
    "y = e.reshape(-1); y += 1; return y.reshape(e.shape)",
    "y = e.ravel(); y[0] = 7; return y",
    "y = np.ascontiguousarray(e); y *= 2; return y",
    "s = e.reshape(-1).sum(); e += s; return e",
    "y = e.reshape(2, 2, 4); y += 1; return e, y",
    "y = e.T[1]; y += 1; return e, y",
    "y = e.flatten(); y += 1; return e, y",
    "c = e.copy(); y = c.ravel('K'); y += 1; return c, y",
    "c = e @ e; y = c.reshape(-1); y += 1; return c, y",
    "return np.broadcast_to(e, (2, 4, 4)).reshape(2, -1) * 2",
]

COULD_TELL = {
    "y = e.reshape(-1); y += 1; return e": "an earlier write",
    "y = e.ravel(); e[0] = 9; return y * 2": "an earlier write",
    "y, z = e.ravel(), e.T.ravel(); y += 1; return z": "an earlier write",
    "y = e[0].ravel(); y += 1; return e": "an earlier write",
    "y = e * 2; np.asfortranarray(y)[0] = 9; return y[0]": "an earlier write",
    "y = e.reshape(2, 8).ravel(); y += 1; return e": "an earlier write",
    "return e, e.reshape(-1)[1:]": "share memory",
    "return e, np.asarray(e, order='C')": "share memory",
    "return np.ascontiguousarray(e) is e": "`is`",
    "y = e.ravel(); y[:8:2] = e[0]; return y": "overlaps",
    "e[:, 2] = e[1]; return e": "overlapping vectors",
    "return e.ravel('K')": "order='K'",
    "return e.flatten('A')": "order='A'",
    "return e.reshape(-1, copy=False)": "copy=False",
    "return np.asarray(e, order='F', copy=False)": "copy=False",
    "return np.dot(e, e, out=e * 0)": "accepts",
    "return np.broadcast_to(e, (2, 4, 4)).reshape(2, -1)": "read-only",
    "np.broadcast_to(e, (2, 4, 4)).reshape(2, -1)[0] = 1": "can be written",
}


def function_of(body):
    exec(f"def function(x): {body}", scope := {"np": np})
    return scope["function"]


def calls():
    return [(whole(4, 4).copy(order),) for order in "CF"]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("steps", COMPILE)
def test_steps_that_cannot_tell_compile(source, steps):
    function = function_of(f"e = {source}; {steps}")
    assert_same_outcomes(Interpreted(function), function, calls, slack=1)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("steps", COULD_TELL)
def test_steps_that_could_tell_run_plain(source, steps):
    function = function_of(f"e = {source}; {steps}")
    with pytest.raises(NotCompiledError, match=f"{COULD_TELL[steps]}.* memory order"):
        Interpreted(function)(*calls()[1])


def test_a_write_through_a_list_of_nonzero_does_not_show():
    function = function_of("i, j = np.nonzero(x); i.ravel()[:] = 0; return i")
    assert_same_outcomes(Interpreted(function, strict=False), function, calls)


@pytest.mark.parametrize(
    "body",
    [
        "x += 1; m = x[0] > 0; return np.hstack([x[:, m], x[:, ~m]])",
        "return np.fft.fft(x[:, :1], 8)",
        "y = (x > 0) * 1; return np.eye(y.max() + 1)[y]",
        "return np.vstack([x[:1][1:], x.T])",
        "return np.zeros_like(x[:1, :2], shape=(3, 3))",
        f"y = {SOURCES[0]}.reshape(2, -1); y += 1; return y",
    ],
)
def test_accidents_compile_without_a_guess(body):
    function = function_of(body)
    assert_same_outcomes(jitted(function), function, calls, slack=1)
    assert not trace(function, calls()[1], {}, History()).speculates


def test_only_results_that_follow_an_unknown_order_are_unknown():
    results = "e, e.T, e + 1, e.ravel().sum(), e.copy(), e @ x, e.sum(0), x + 1"
    function = function_of(f"e = {SOURCES[0]}; return {results}")
    assert trace(function, calls()[0], {}, History()).unknown_orders == (0, 1, 2)


def test_an_optimized_einsum_needs_no_guard_in_python():
    function = function_of("return np.einsum('ij,jk,kl', x, x, x, optimize=True)")
    guards = trace(function, calls()[0], {}, History()).guards
    assert not any(isinstance(getattr(x, "source", None), Computed) for x in guards)


@pytest.mark.parametrize(
    ("form", "side", "is_unknown"),
    [
        ("2 * x.T + x", 200, True),
        ("x * -x.T", 200, True),
        ("2 * x.T + x", 100, False),
        ("2 * x + x.T", 200, False),
        ("2 * x.T + x.T", 200, False),
        ("2 * x.T + x[0]", 200, False),
        ("x.T + x", 200, False),
        ("np.add(2 * x.T, x)", 200, False),
    ],
)
def test_an_operator_may_reuse_a_large_temporary(form, side, is_unknown):
    def calls():
        return [(whole(side, side).astype(float),)]

    verdict = trace(function_of(f"return {form}"), calls()[0], {}, History())
    assert bool(verdict.unknown_orders) == is_unknown
    function = function_of(f"y = {form}; y.ravel()[1] = 99; return y.copy()")
    assert_same_outcomes(Interpreted(function, not is_unknown), function, calls)
