"""Elements that a new order never forms still give their warnings."""

import warnings

import numpy as np
import pytest

import tensolve
from tensolve.runtime import redo
from tests.oracle import assert_close
from tests.plan.reorder.harness import normal

FORMULAS = {
    "trace": lambda a, b: np.trace(a @ b),
    "diagonal": lambda a, b: np.diag(a @ b),
    "scaled": lambda a, b: ((a @ b) * 2).trace(),
    "corner": lambda a, b: (a @ b + 1)[:3, :3],
    "inner rows": lambda a, b: (a @ b)[2:5] @ b[:, 0],
    "outer": lambda a, b: np.trace(np.outer(a[:, 0], b[0])),
    "row sums": lambda a, b: (a @ b)[:3].sum(axis=1),
}


def heard(function, *arguments):
    with warnings.catch_warnings(record=True, action="always") as seen:
        value = function(*arguments)
    return value, [(str(x.message), x.lineno) for x in seen]


@pytest.mark.parametrize("order", [300, 1100])
@pytest.mark.parametrize("name", FORMULAS)
def test_an_overflow_in_a_dropped_element_warns(name, order):
    a, b = (x.astype("f4") for x in normal((order, order), (order, order)))
    a[-1, 0], b[0, -2] = 1e25, 1e25
    formula = FORMULAS[name]
    found, ours = heard(tensolve.jit(formula, strict=True), a, b)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, formula(a, b), rtol=1e-3, atol=1e-2)
    assert [text.split(" in ")[0] for text, _ in ours] == ["overflow encountered"]
    assert ours[0][1] == formula.__code__.co_firstlineno


def test_a_division_by_zero_in_a_dropped_element_warns():
    def weighted(a, b, w):
        return np.trace((a @ b) / w)

    a, b, w = normal(*[(200, 200)] * 3)
    w[3, 5] = 0
    found, ours = heard(tensolve.jit(weighted, strict=True), a, b, w)
    wanted, theirs = heard(weighted, a, b, w)
    assert_close(found, wanted, slack=1000)
    assert ours == theirs != []


def test_an_overflow_beside_an_inverse_warns():
    def leverages(x, s):
        return np.diag(x @ np.linalg.inv(s) @ x.T)

    x, s = np.zeros((400, 2), "f4"), np.array([[0, 1e-20], [1e-20, 0]], "f4")
    x[0, 0], x[1, 1] = 1e10, 1e10
    found, ours = heard(tensolve.jit(leverages, strict=True), x, s)
    assert not found.any()
    assert [text for text, _ in ours] == ["overflow encountered in matmul"]


@pytest.mark.parametrize("name", FORMULAS)
def test_ordinary_data_leave_them_unformed(name, monkeypatch):
    monkeypatch.setattr(redo, "as_written", None)
    a, b = (x * 1000 + 5000 for x in normal((300, 300), (300, 300)))
    found = tensolve.jit(FORMULAS[name], strict=True)(a, b)
    assert_close(found, FORMULAS[name](a, b), slack=100)
