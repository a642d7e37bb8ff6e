"""Loops that update in place give the same bits when their steps change order."""

import importlib.util
import random

import numpy as np
import pytest

import tensolve
from tensolve.graph.evaluator import evaluate
from tensolve.graph.traverse import walk
from tensolve.graph.verifier import verify
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.control.moves import elide_copies
from tensolve.plan.kinds import Across, Skewed
from tensolve.plan.loops import columns as by_columns
from tensolve.plan.loops import skewing
from tensolve.plan.loops.in_place import reorder_steps
from tensolve.trace import History, trace
from tests.oracle import GuardedCall


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(skewing, "SHORTEST_ROW", 0)
    monkeypatch.setattr(skewing, "FEWEST_ROWS", 0)
    for name in ("FEWEST_STEPS", "FEWEST_ELEMENTS", "SHORTEST_ROW"):
        monkeypatch.setattr(by_columns, name, 0)


def sweep(a, b, w):
    for i in range(1, len(a) - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = (a[i - 1, j + 1] + a[i + 1, j - 1] + a[i, j - 1]) / 4 + b[i, j]


def band(a, b, w):
    for i in range(1, len(a)):
        first = b[i, 0]
        for j in range(max(1, i - w), min(a.shape[1], i + w)):
            a[i, j] = first + min(a[i - 1, j], a[i, j - 1], a[i - 1, j - 1])


def backwards(a, b, w):
    for i in range(len(a) - 2, -1, -1):
        for j in range(a.shape[1] - 2, -1, -1):
            a[i, j] += a[i + 1, j] / 2 - a[i, j + 1] / 4


def sweep_with_residual(a, b, w):
    total, best, where = 0.0, 0.0, (0, 0)
    for i in range(1, len(a) - 1):
        for j in range(1, a.shape[1] - 1):
            new = (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 4
            total = total / 2 + abs(new - a[i, j])
            a[i, j] = new
            if a[i, j] > best:
                best, where = a[i, j], (i, j)
    b[0, :4] = total, best, *where


def residual_by_rows(a, b, w):
    total = 0.0
    for i in range(1, len(a)):
        total /= 2
        for j in range(1, a.shape[1]):
            a[i, j] = (a[i - 1, j] + a[i, j - 1]) / 2
            total += a[i, j]
    b[0, 0] = total


def sweep_that_feeds_back(a, b, w):
    last = 0.0
    for i in range(1, len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] = last = (a[i - 1, j] + a[i, j - 1] + last) / 3


def reads_the_whole_last_row(a, b, w):
    for i in range(1, len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] = a[i, j - 1] / 2 + a[i - 1, -j]


def reads_before_the_row(a, b, w):
    for i in range(1, len(a)):
        last = a[i - 1, -1]
        for j in range(1, a.shape[1]):
            a[i, j] = a[i, j - 1] / 2 + last


def may_raise(a, b, w):
    for i in range(1, len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] = a[i, j - 1] / 2 + b[i, int(a[i, j])]


def columns(a, b, w):
    for j in range(1, a.shape[1]):
        b[1:, j] = a[:-1, j - 1] * 0.5 + b[1:, j - 1] * b[0, j]
        a[:-1, j] -= b[1:, j] * w


def costly_columns(a, b, w):
    cube = a[:9].reshape(3, 3, -1) + b[0]
    for k in range(1, cube.shape[2]):
        cube[..., k] += np.sin(cube[..., k - 1]) * b[:3, k] / a[:3, k, None]
    a[:9] = cube.reshape(9, -1)


def carried_column(a, b, w):
    last, total = a[:, 0].copy(), b[:, 0].copy()
    for j in range(1, a.shape[1]):
        last, total = a[:, j] - 0.5 * last + total, total * 0.25 + last
        b[:, j] = last
    a[:, 0] = last + total


def columns_that_mix(a, b, w):
    for j in range(1, a.shape[1]):
        a[1:, j] = a[:-1, j - 1] * 0.5


def rows(a, b, w):
    for i in range(1, len(a)):
        a[i] = a[i - 1] / 2 + b[i]


CHANGES = {
    sweep: {Skewed},
    band: {Skewed},
    backwards: {Skewed},
    sweep_with_residual: {Skewed},
    residual_by_rows: set(),
    sweep_that_feeds_back: set(),
    reads_the_whole_last_row: set(),
    reads_before_the_row: set(),
    may_raise: set(),
    columns: {Across},
    costly_columns: {Across},
    carried_column: {Across},
    columns_that_mix: set(),
    rows: set(),
}
SHAPES = [(14, 17, 4), (9, 11, 20), (29, 9, 1)]


def arguments(height, width, w):
    a, b = np.random.default_rng(0).random((2, height, width))
    return a.copy(), b.copy(), w


def check(function, shape):
    """The kinds of new loop, once their graph is seen to do what Python does."""
    ours, theirs = arguments(*shape), arguments(*shape)
    traced, call = trace(function, ours, {}, History()), GuardedCall(ours, {})
    assert call.passes(traced.guards)
    graph = reorder_steps(elide_copies(traced.graph), Assumptions(traced.sizes))
    verify(graph)
    evaluate(graph, call.inputs, call.sizes)
    function(*theirs)
    np.testing.assert_equal(ours, theirs)
    return {type(node) for node in walk(graph)} & {Skewed, Across}


@pytest.mark.parametrize("function", CHANGES, ids=lambda x: x.__name__)
def test_changes_only_what_it_may(function):
    for shape in SHAPES:
        assert check(function, shape) == CHANGES[function]


@pytest.mark.parametrize(
    "function",
    [sweep, band, sweep_with_residual, columns, costly_columns, carried_column],
    ids=lambda x: x.__name__,
)
def test_compiled_code_agrees(function):
    compiled = tensolve.jit(function, strict=True)
    for shape in SHAPES:
        ours, theirs = arguments(*shape), arguments(*shape)
        compiled(*ours)
        function(*theirs)
        np.testing.assert_allclose(ours[:2], theirs[:2], 1e-12, 1e-12)


@pytest.mark.parametrize(
    ("function", "orders"),
    [(sweep, ["skewed", None]), (columns, ["by columns"]), (rows, [None])],
)
def test_the_report_shows_each_loop_once(function, orders):
    report = tensolve.jit(function).explain(*arguments(*SHAPES[0]))
    assert [loop["order"] for loop in report.to_dict()["loops"]] == orders
    assert ("  order " in str(report)) == any(orders)


def random_nest(rng):
    def element(row):
        down, along = rng.choice([0, 0, 1, -1, -2]), rng.randint(-2, 2)
        return f"{rng.choice('aab')}[{row.format(down)}, j + {along}]"

    spans = "2, m", "m - 1, 1, -1", "2, min(i, m)", "max(2, i - w), m", "2, m, 2"
    if rng.random() < 0.7:
        heads = [f"for i in range({rng.choice(['2, n', 'n - 1, 1, -1'])}):"]
        row = "i + {}"
    else:
        heads, spans, row = [], spans[:2], "2 + {0} : n + {0}"
    heads.append(f"for j in range({rng.choice(spans)}):")
    own = f"a[{row.format(0)}, j] = a[{row.format(0)}, j {rng.choice('+-')} 1] * 0.5"
    steps = [
        f"{own} + {element(row)} * 0.25",
        f"{element(row)} -= {element(row)} * 0.125",
    ]
    lines = ["n, m = len(a) - 2, a.shape[1] - 2"]
    lines += ("    " * depth + head for depth, head in enumerate(heads))
    lines += ("    " * len(heads) + step for step in steps[: rng.randint(1, 2)])
    return "\n    ".join(["def nest(a, b, w):", *lines])


@pytest.mark.parametrize("seed", range(4))
def test_random_nests(seed, tmp_path):
    rng, changed = random.Random(seed), 0
    for number in range(8):
        (path := tmp_path / f"nest{number}.py").write_text(random_nest(rng))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        changed += bool(check(module.nest, (rng.randint(12, 19), 15, 3)))
    assert changed
