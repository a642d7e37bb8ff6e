"""Time tiles and one pass over a matrix, and near misses that must stay as written."""

import numpy as np
import pytest

import tensolve
from tensolve.graph.traverse import walk
from tensolve.plan.loops import one_pass, time_tiles
from tensolve.plan.loops.kinds import Blocks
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
    "x += np.sign(a.T @ (y - a @ x))",
    "y[:] = (np.maximum(b @ x, 0) * y) @ b % 5",
]
KEPT = [
    "a[1:] += a[:-1] % 3",
    "f = a[1:] + 1; a[:-1] = b[1:] % 5; b[:-1] = f",
    "a[1:] = b[:-1] + 1; b[0] = a[-1]",
    "a[1:] = b[:-1] + 1; b += a[0]",
    "a += b.T % 3; b += a % 3",
    "a += b[::-1] % 3; b += a % 3",
    "a[t, 2] = 9; b[1:] = a[:-1]; a += b % 3",
    "a[1:] = np.log(b)[:-1] > 0; b += a",
    "r = a @ x; x += np.sign(a.T @ r); y += r",
    "r = a @ x + y; y += 1; x += np.sign(a.T @ r)",
]


def arguments(size=20, steps=7):
    return *whole(3, size, size), *whole(2, size), np.zeros(1), steps


@pytest.mark.parametrize("step", BLOCKED + KEPT)
def test_does_as_the_loop_does(step, monkeypatch):
    for module in (one_pass, time_tiles):
        monkeypatch.setattr(module, "BEYOND_CACHE", 1)
        monkeypatch.setattr(module, "BLOCK_BYTES", 1)
    monkeypatch.setattr(time_tiles, "_MOST_STEPS", 3)
    function = function_of(f"for t in range(n):\n {step}")
    plan = assert_stages_agree(function, *arguments(steps=4))
    is_blocked = any(isinstance(x, Blocks) for x in walk(plan.fusion.graph))
    assert is_blocked == (step in BLOCKED) or step is KEPT[-1]
    compiled = tensolve.jit(function, strict=True)
    assert_same_calls(compiled, function, [arguments, lambda: arguments(37, 12)])
    assert "L1" in str(compiled.explain(*arguments()))
