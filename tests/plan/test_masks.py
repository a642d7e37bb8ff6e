"""Reads and writes under a mask that do without the list of its positions."""

import warnings

import numpy as np
import pytest

import tensolve
from tensolve.graph import movers
from tensolve.graph.nodes import Call
from tensolve.plan import compaction, delegation
from tests.compiling import assert_compiles, plan_of, whole

WITHOUT_A_LIST = [
    "x[x > 0] += 1",
    "x[m] = y[m]",
    "x.T[m] *= y[::-1][m]",
    "x[m] = np.log(abs(x[m]) + 1) / y.max()",
    "k[k != 0] = 100 // k[k != 0]",
    "k[x != 0] = y[x != 0] / x[x != 0]",
    "z[z != 0] = 1 / z[z != 0] ** 2",
    "x[x > 0] = np.sqrt(x[x > 0])",
    "m[m] = x[m] > 0",
    "x[0, m[0]] -= y[1, m[0]]",
    "z.real[m] += x[m]",
    "w = x + 1; w[m] = w[m] * y[m]; return w",
    "x[m] += 1; y[m] -= x[m]; return len(x[m])",
    "x[m & False] /= 0",
    "return x[m].mean(), y[m].max(), (x[m] * y[m]).sum(), k[m].min(), len(k[m])",
    "return x[x > 0].std(), (z[m] - 1).sum(), (k[m] > 0).all(), x[m & False].sum()",
    "return (y[x != 0] / x[x != 0]).sum(), np.sign(x)[m].prod()",
]
WITH_A_LIST = [
    "x[m] = y[0][k[m]]",
    "x[m] -= x[m].sum()",
    "x[m] = np.cumsum(x[m])",
    "w = x[m]; x[m] = y[m]; y[m] = w",
    "w = x[m]; x += 1; x[m] = w",
    "n = m.copy(); w = x[n]; m[:] = False; x[n] = w + 1",
    "w = y[:1, 0]; v = x[m] + w; w += 1; x[m] = v",
    "k[m] = k[m][::-1]",
    "n = m.copy(); w = k[n]; m[n] = False; k[n] = np.sort(w)",
    "x[m[:, 0]] += 1",
    "np.add.at(x, m, x[m])",
    "w = x[m]; x += 1; return w.sum(), y[m].argmax(), np.exp(y[m]).max()",
]
READS = [
    "return k[m]",
    "return k.T[m], k[m] + 1, k[m]",
    "w = k[m]; w[:1] = 3; return w, k[m]",
    "w = k[m]; k += 1; return w[w > 0], k[m].sum()",
    "return x[m], np.flatnonzero(m)",
    "return np.sort(x[x > 9]), (k + 1)[m]",
]


def function_of(body):
    scope = {"np": np}
    exec(f"def function(x, y, k, z, m):\n    {body}", scope)
    return scope["function"]


def arguments(n=19):
    x, y = whole(2, n, n)
    return x, y, whole(n, n, dtype="i1"), x + 1j * y, whole(3, n, n)[0] > 0


def calls():
    return [arguments(), arguments(70)]


def has_list(function):
    steps = plan_of(function, *arguments()).fusion.steps
    calls = (x for x in steps if isinstance(x, Call))
    return any(x.function == movers.REPEATED and not x.arguments[0] for x in calls)


@pytest.mark.parametrize("body", WITHOUT_A_LIST + WITH_A_LIST)
def test_writes(body):
    function = function_of(body)
    assert_compiles(function, calls)
    assert body in WITH_A_LIST or not has_list(function)


@pytest.mark.parametrize(
    "body", [*WITHOUT_A_LIST, "x[m & False] = -np.log(y)[m & False]", "x[m] /= y[m]"]
)
def test_warns_as_numpy_does(body):
    function, messages = function_of(body), []
    for call in (function, tensolve.jit(function, strict=True)):
        with warnings.catch_warnings(record=True, action="always") as seen:
            call(*arguments(70))
        messages.append([str(warning.message) for warning in seen])
    assert messages[1] == messages[0]


@pytest.mark.parametrize("body", READS + WITH_A_LIST)
def test_selections_by_long_masks(body, monkeypatch):
    for module in (compaction, delegation):
        monkeypatch.setattr(module, "LONG_MASK", 1000)
    assert_compiles(function_of(body), lambda: [arguments(200), arguments()])
