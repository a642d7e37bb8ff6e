"""Time tiles and one pass over a matrix, and near misses that must stay as written."""

import numpy as np
import pytest

import tensolve
from tensolve import pipeline
from tensolve.graph.traverse import walk
from tensolve.plan.kinds import Blocks
from tensolve.plan.loops import one_pass, substitution, time_tiles
from tests.compiling import whole
from tests.control_oracle import assert_same_calls
from tests.passes import assert_stages_agree
from tests.plan.test_lifting import function_of

BLOCKED = [
    "a[1:-1] = (b[2:] + b[:-2]) % 7; b[1:-1, 1:] = (a[2:, 1:] - a[:-2, :-1]) % 5",
    "a[0] = x[t]; a[1:] -= c[1:] - c[:-1]; b[:, 1:] += c[:, :-1]; "
    "c[:-1, :-1] = (a[1:, :-1] + b[:-1, 1:] + t) % 9",
    "a[2:-2] = (b[4:] - b[:-4]) % 7; a[-1] = a[-3]; a[:, 0] = a[:, 1]; a[5, 5] += 1; "
    "b += a * c",
    "f = np.log(b + 3); a[1:] = np.floor(f[1:] - f[:-1]); b[:] = np.roll(a, 1, 1)",
    "a[:, 1:] += a[:, :-1] % 3; b[3:] -= a[:-3] * y",
    "b[1:-1] = (a[2:] + a[:-2] + t) % 7; a, b = b, a",
    "c[1:-1] = (b[2:] + b[:-2] - a[1:-1]) % 7; c[0] = x[t]; a, b, c = b, c, a",
    "x += np.sign(a.T @ (y - a @ x))",
    "y[:] = (np.maximum(b @ x, 0) * y) @ b % 5",
    "r = a @ x; x += np.sign(a.T @ r); y += r % 3",
    "r = a @ x + y; y += 1; x += np.sign(a.T @ r)",
    "r = a @ x - y; c[0, 0] += r @ r % 7; x += np.sign(r @ a)",
    "b[0] += a @ x; b[1] += y @ a",
    "b[0] += y @ a; b[1] += a @ x",
]
KEPT = [
    "a[1:] += a[:-1] % 3",
    "f = a[1:] + 1; a[:-1] = b[1:] % 5; b[:-1] = f",
    "a[1:] = b[:-1] + 1; b[0] = a[-1]",
    "a[:, t + 1] = a[:, t] + b[:, t]",
    "a[1:] = b[:-1] + 1; b += a[0]",
    "a += b.T % 3; b += a % 3",
    "a += b[::-1] % 3; b += a % 3",
    "a[t, 2] = 9; b[1:] = a[:-1]; a += b % 3",
    "a[1:] = np.log(b)[:-1] > 0; b += a",
    "r = a @ x; x += np.sign(a.T @ (r - r.max()))",
    "r = np.sign(a @ x); r[0] = 1; x += np.sign(r @ a)",
    "y += np.sign(a @ x); x += np.sign(y @ a)",
    "x += np.sign(y @ a); y += np.sign(a @ x)",
    "r = a @ x; a[0] += 1; y += np.sign(y @ a + r)",
]


SOLVED = [
    "x[t] = (y[t] - a[t, :t] @ x[:t]) % 7",
    "x[t + 1] = (y[t] - np.sum(x[: t + 1] * a[: t + 1, t])) % 7",
    "k = len(x) - 1 - t; x[k] = (y[k] - a[k, k + 1 :] @ x[k + 1 :]) % 7",
    "a[n, t] -= a[n, :t] @ a[:t, t]; a[n, t] %= 5",
    "b[0, t] = 1; a[-1, t] = np.dot(a[-1, :t], a[t, :t]) % 5",
    "x[t] = y[:t][::-1] @ x[:t] % 7 + 1",
]
UNSOLVED = [
    "x[t] = a[t, :t] @ x[:t] % 7; x[0] += 1",
    "x[t] = a[t, : t + 1] @ x[: t + 1] % 7",
    "x[t] = a[t, :t] @ x[:t] % 7; a[t + 1, 0] += 1",
    "a[5, t] = a[5, :t] @ a[:t, t + 1] % 5",
    "x[t] = a[t, :t] @ y[:t]",
]


@pytest.mark.parametrize("step", SOLVED + UNSOLVED)
def test_substitution_by_panels(step, monkeypatch):
    monkeypatch.setattr(substitution, "FEWEST_STEPS", 0)
    monkeypatch.setattr(substitution, "NARROWEST", 4)
    function = function_of(f"for t in range(n):\n {step}")
    plan = assert_stages_agree(function, *arguments(14, 10))
    assert any(isinstance(x, Blocks) for x in walk(plan.fusion.graph)) == (
        step in SOLVED
    )
    makers = [lambda: arguments(37, 35), lambda: arguments(14, 0)]
    assert_same_calls(tensolve.jit(function, strict=True), function, makers)


def arguments(size=20, steps=7):
    return *whole(3, size, size), *whole(2, size), np.zeros(1), steps


@pytest.mark.parametrize("step", BLOCKED + KEPT)
def test_does_as_the_loop_does(step, monkeypatch):
    for module in (one_pass, time_tiles):
        monkeypatch.setattr(module, "BEYOND_CACHE", 1)
    monkeypatch.setattr(time_tiles, "BLOCK_BYTES", 1)
    monkeypatch.setattr(one_pass, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(one_pass, "_SHORTEST_CHUNK", 5)
    monkeypatch.setattr(time_tiles, "_MOST_STEPS", 3)
    function = function_of(f"for t in range(n):\n {step}")
    plan = assert_stages_agree(function, *arguments(steps=10 if "= b," in step else 4))
    is_blocked = any(isinstance(x, Blocks) for x in walk(plan.fusion.graph))
    assert is_blocked == (step in BLOCKED)
    compiled = tensolve.jit(function, strict=True)
    assert_same_calls(compiled, function, [arguments, lambda: arguments(37, 11)])
    assert "L1" in str(compiled.explain(*arguments()))


def test_one_pass_needs_no_loop_and_warns(monkeypatch):
    def gradient(a, x):
        residual = np.log(a @ x)
        return residual, a.T @ residual

    for module in (one_pass, pipeline):
        monkeypatch.setattr(module, "BEYOND_CACHE", 1)
    a, x = np.abs(whole(300, 40)) + 1, np.ones(40)
    plan = assert_stages_agree(gradient, a[:130, :9].copy(), x[:9])
    assert any(isinstance(x, Blocks) for x in plan.fusion.graph.nodes)
    makers = [lambda: (a, x), lambda: (a, -x), lambda: (a[:20], x)]
    assert_same_calls(tensolve.jit(gradient, strict=True), gradient, makers)
