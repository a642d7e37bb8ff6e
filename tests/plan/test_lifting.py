"""Loops that become array axes, and near misses that must stay in order."""

import linecache
from textwrap import indent

import numpy as np
import pytest

import tensolve
from tensolve.graph.nodes import Repeat
from tensolve.graph.traverse import walk
from tensolve.plan.kinds import AsWritten
from tensolve.plan.loops.lifting import nests
from tests.compiling import whole
from tests.control_oracle import assert_same_calls
from tests.passes import assert_stages_agree

IJ = "for i in range(n):\n for j in range(n):\n  "
IJK = IJ + "for k in range(n):\n   "
EACH = "for i in range(n):\n "

LIFTED = [
    IJK + "c[i, j] += a[i, k] * b[k, j]",
    IJK + "c[j, k] -= 2 * a[i, k] * b[j, i] + a[j, i] * b[k, i]",
    IJ + "t = 0.0\n  for k in range(n): t += (a[i, k] - b[j, k]) ** 2\n  c[i, j] = t",
    IJ + "c[i, j] = 0\n  for k in range(n): c[i, j] += a[k, i] * x[k]",
    IJ + "s += a[i, j] * x[j]",
    IJ + "c[j, i] = a[i - 1, (j + 1) % n] + i * j // 3",
    IJ + "s = max(s, a[i, j] - b[j, i])",
    IJ + "if a[i, j] > b[i, j]: m += 2",
    IJ + "if a[i, j] > 3: s -= b[i, j]",
    EACH + "y[i] = a[i] @ x\n c[0] += a[i] * y[i]",
    EACH + "r = a[: i + 1] @ b[i]\n c[i, : i + 1] = r\n c[: i + 1, i] = r",
    EACH + "c[i, i:n] = c[i:n, i] = a[:, i] @ a[:, i:n] / x[i:n]",
    EACH + "c[i] += a[i, :i] @ b[:i]",
    EACH + "for j in range(i):\n  for k in range(n): c[i, j] += a[i, k] * a[j, k]",
    EACH + "c[i, :i] *= 2\n for k in range(n): c[i, :i] -= a[:i, k] * b[i, k]",
    EACH + "c += np.outer(a[:, i], b[i])",
    EACH + "c[i] = np.cumsum(np.roll(a[i], 1))[::-1] - a[:, i].max()",
    EACH + "d = a[i] - b[0]\n d[0] = i\n y[n - 1 - i] = (d * d).sum()",
    EACH + "y[i] = x[p[i]] + a[p[i], 1:3].sum()",
    EACH + "y[i] = math.sqrt(x[i] + 3) + math.log(5 + x[i])",
    EACH + "y[i] = 1 / x[i]\n s = x[i] * 2",
    EACH + "m += p[i] * 3",
    EACH + "y[i] = int(x[i] * 1.5) + i * n",
    EACH
    + "if x[i] > 0: y[i] = np.log(x[i]) ** 3\n elif x[i] < -2: c[i, 1] += 1 / x[i]",
    EACH + "if x[i] != 0: y[0] += math.sqrt(x[i] ** 2)\n else: c[0, i] = i",
    EACH + "m += p[i] * 2**59",
    EACH + "x = np.minimum(x, a[i])",
    "for i in range(1, n - 1, 2):\n y[i] = y[i - 1] + y[i + 1]",
]
INNER_LIFTED = [
    "for k in range(n):\n for i in range(k + 1, n): c[i, k:] -= a[i, k] * c[k, k:] % 3",
    EACH + "for j in range(i): y[i] -= a[i, j] * y[j]\n y[i] %= 5",
    "for i in range(1, n):\n for j in range(n): c[i, j] += c[i - 1, j - 1]",
]
KEPT = [
    EACH + "y[i] = y[i - 1] + 1",
    EACH + "y[i] += y[0]",
    EACH + "y[0] += y[i]",
    EACH + "y[i // 2] = x[i]",
    EACH + "y[p[i]] += x[i]",
    EACH + "s += x[i]\n y[i] = s",
    EACH + "s = s * 0.5 + x[i]",
    EACH + "s += 0.1",
    EACH + "s = x[i] - s",
    EACH + "s = max(x[i], s)",
    EACH + "t = s + x[i]\n y[0] += (t - s) - x[i]\n s = t",
    EACH + "y[m] += x[i]\n m += x[i] > 3",
    EACH + "if x[i] > s: s, m = x[i], i",
    EACH + "c[i] = c[:, i]",
    "for i in range(n - 1):\n y[i : i + 2] += x[i]",
    EACH + "if i < n - 3: y[i] = x[i + 3] * 2",
    EACH + "if 0 <= p[i] < n: y[i] = x[p[i]] * 2",
    EACH + "y[0] = x[i]\n y[1] += y[0]\n y[0] += y[1]",
]


def function_of(body):
    head = "def function(a, b, c, x, y, p, n):\n s, m = 0.0, 0\n"
    source, scope = f"{head}{indent(body, ' ')}\n return s, m, x + 0\n", {}
    name = f"<{body!r}>.py"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec("import math, numpy as np", scope)
    exec(compile(source, name, "exec"), scope)
    return scope["function"]


def arguments(size=9, steps=9, spoilt=None):
    matrices, (x, y) = whole(3, size, size), whole(2, size)
    places = whole(size, dtype="i8")
    if spoilt is not None:
        places[5], x[3], matrices[0, 2, 4] = size, spoilt, spoilt
    return *matrices, x, y, places, steps


def loops_left(graph):
    """Other than those that run only if a test fails."""
    spares = [node for node in walk(graph) if isinstance(node, AsWritten)]
    inner = {x for spare in spares for x in walk(spare.bodies[0])}
    return sum(type(x) is Repeat and x not in inner for x in walk(graph))


@pytest.mark.parametrize("body", LIFTED + INNER_LIFTED + KEPT)
def test_does_as_the_loop_does(body, monkeypatch):
    for limit in ("_FEWEST_STEPS", "_FEWEST_ELEMENTS", "_FEWEST_ELEMENTS_IN_A_LOOP"):
        monkeypatch.setattr(nests, limit, 1)
    monkeypatch.setattr(nests, "_OUTWEIGHS_LOOKUP", 0)
    monkeypatch.setattr(nests._Lifter, "_has_even_interior", lambda *_: False)
    function = function_of(body)
    plan = assert_stages_agree(function, *arguments())
    assert loops_left(plan.fusion.graph) == (body not in LIFTED)
    makers = [
        arguments,
        lambda: arguments(40, 37),
        lambda: arguments(spoilt=np.inf),
        lambda: arguments(spoilt=np.nan),
        lambda: arguments(spoilt=-1e16),
    ]
    assert_same_calls(tensolve.jit(function, strict=True), function, makers)


def test_a_sum_that_cancels_keeps_its_written_order():
    def total(x):
        s = 0.0
        for i in range(len(x)):
            s += x[i]
        return s

    x = np.tile([1e16, 1.0, -1e16, 1.0], 2000)
    assert tensolve.jit(total, strict=True)(x) == total(x) == 1.0


def test_explain_says_what_each_loop_became():
    function = function_of(INNER_LIFTED[-1].replace("j - 1", "j"))
    report = tensolve.jit(function).explain(*arguments(70, 70))
    outer, inner = report.to_dict()["liftings"]
    assert "two steps may touch one element" in outer["obstacle"]
    assert outer["accesses"] == [inner["line"]] and inner["obstacle"] is None
    assert "an axis of arrays" in str(report)
