"""Every function against NumPy, over a grid of dtypes, sizes and memory orders.

A row lists expressions in matrices ``x`` and ``y``, ``z`` with NaN and infinities in
it, and int64 labels ``k`` of the same shape. A row that begins with kinds of dtype is
for those alone. The default run takes a seeded sample of the grid, and compiles a
smaller one; ``TENSOLVE_TEST_WHOLE_GRID=1`` takes and compiles it all.
"""

import ast
import itertools
import math
import random
import re

import numpy as np
import pytest
import scipy.special

import tensolve
from tensolve.trace import History, trace
from tests.oracle import WHOLE_GRID, Interpreted, assert_same_outcomes, jitted, observe
from tests.trace.expressions import CORNERS, ROWS, WITH_A_NUMBER

DTYPES = ("?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
FORMS = (((0, 3), "C"), ((1, 1), "C"), ((9, 17), "C"), ((33, 10), "F"))


def arguments(dtype, shape, order):
    rng, dtype = np.random.default_rng(shape), np.dtype(dtype)

    def matrix(special=()):
        values = rng.integers(0 if dtype.kind in "bu" else -4, 7, shape) * 1.0
        if dtype.kind in "fc":
            values /= 2
            values.flat[1::5] = (
                np.resize(special, len(values.flat[1::5])) if special else 1
            )
        if dtype.kind == "c":
            values = values + 0.5j * rng.integers(-4, 7, shape)
        return values.astype(dtype, order)

    labels = rng.integers(0, 3, shape).astype("i8", order)
    return matrix(), matrix(), matrix((np.nan, np.inf, np.nan, -np.inf)), labels


def parse(row):
    kinds, text = re.fullmatch(r"(?:([biufc]+): )?(.*)", row).groups()
    tree = ast.parse(text, mode="eval").body
    parts = tree.elts if isinstance(tree, ast.Tuple) else [tree]
    dtypes = [d for d in DTYPES if np.dtype(d).kind in (kinds or "biufc")]
    return [ast.unparse(part) for part in parts], dtypes


def changed(array, change):
    """A copy, and what a function that writes to it returns."""
    array = array.copy("K")
    return array, change(array)


def function_of(expressions, parameters="x, y, z, k"):
    scope = {"np": np, "la": np.linalg, "special": scipy.special, "changed": changed}
    scope["math"] = math
    return eval(f"lambda {parameters}: [{', '.join(expressions)}]", scope)


def check(expressions, point, compile_):
    """Those that NumPy accepts run together, and each of the others alone."""

    def calls():
        return [arguments(*point)]

    def run(group):
        function = function_of(group)
        try:
            assert_same_outcomes(compile_(function), function, calls, slack=5)
        except (AssertionError, tensolve.NotCompiledError) as failure:
            for expression in group if len(group) > 1 else ():
                run([expression])
            failure.add_note(f"in {group} at {point}")
            raise

    rejected = [e for e in expressions if observe(function_of([e]), *calls()).error]
    for expression in rejected:
        run([expression])
    run([e for e in expressions if e not in rejected])
    return set(expressions) - set(rejected)


def grid(dtypes):
    return [(dtype, *form) for dtype, form in itertools.product(dtypes, FORMS)]


@pytest.mark.parametrize("row", ROWS)
def test_traced(row):
    (expressions, dtypes), rng = parse(row), random.Random(row)
    widest = "f8" if "f8" in dtypes else dtypes[-1]
    points = grid([widest]) + [rng.choice(grid([dtype])) for dtype in dtypes]
    for point in grid(dtypes) if WHOLE_GRID else dict.fromkeys(points):
        check(expressions, point, Interpreted)


@pytest.mark.parametrize("row", ROWS)
def test_a_trace_holds_for_the_sizes_that_it_accepts(row):
    expressions, dtypes = parse(row)
    dtype = "f8" if "f8" in dtypes else "i8"
    shapes = (9, 17), (12, 10), (10, 10), (4, 9), (2, 2), (3, 4)
    usable = check(expressions, (dtype, shapes[0], "C"), Interpreted)
    function = function_of(sorted(usable))
    calls = lambda: [arguments(dtype, shape, "C") for shape in shapes]  # noqa: E731
    assert_same_outcomes(Interpreted(function), function, calls, slack=5)


@pytest.mark.parametrize("expression", WITH_A_NUMBER)
def test_a_trace_holds_for_the_numbers_that_it_accepts(expression):
    function = function_of([expression], "x, y, z, k, n")
    shapes, numbers = ((9, 17), (12, 10)), (3, 4, 0, 1, -1, -4, 9, 10, 12, 25, -25)
    pairs = list(itertools.product(shapes, numbers))
    calls = lambda: [(*arguments("f8", shape, "C"), n) for shape, n in pairs]  # noqa: E731
    for way in [Interpreted] + [jitted] * WHOLE_GRID:
        assert_same_outcomes(way(function, strict=False), function, calls, slack=5)


@pytest.mark.parametrize("row", ROWS)
def test_compiled(row):
    (expressions, dtypes), rng = parse(row), random.Random(row)
    points = sorted(grid(dtypes), key=lambda p: (p[1][1] < 9, rng.random()))
    untried = set(expressions)
    for point in points:
        todo = expressions if WHOLE_GRID else sorted(untried)
        untried -= check(todo, point, tensolve.jit(strict=True)) if todo else set()
    assert not untried, "NumPy rejects these everywhere"


@pytest.mark.parametrize("row", ROWS)
def test_memmap_gives_numpys_types_or_runs_plain(row, tmp_path):
    expressions, dtypes = parse(row)
    files = (tmp_path / str(number) for number in itertools.count())

    def mapped(array):
        stored = np.memmap(next(files), array.dtype, "w+", shape=array.shape)
        stored[...] = array
        return stored

    arrays = tuple(map(mapped, arguments("f8" if "f8" in dtypes else "i8", *FORMS[2])))
    for expression in expressions:
        function = function_of([expression])
        compiled = Interpreted(function, strict=False)
        assert_same_outcomes(compiled, function, lambda: [arrays], slack=5)


@pytest.mark.parametrize("row", ROWS)
def test_a_size_from_data_may_be_0_or_1(row):
    expressions, dtypes = parse(row)
    arrays = arguments("f8" if "f8" in dtypes else "i8", (9, 10), "C")
    calls = lambda: [(np.array([count]), *arrays) for count in (4, 0, 1)]  # noqa: E731
    for expression in expressions:
        inner = function_of([expression])

        def function(count, *whole, inner=inner):
            return inner(*(array[: count[0]] for array in whole))

        assert_same_outcomes(Interpreted(function, False), function, calls, slack=5)


@pytest.mark.parametrize("expression", CORNERS)
def test_corner_matches_numpy_or_runs_plain(expression):
    for dtype, form in (("f4", FORMS[2]), ("u1", FORMS[3]), ("f8", FORMS[0])):
        check([expression], (dtype, *form), lambda f: Interpreted(f, strict=False))


@pytest.mark.parametrize(
    "statement",
    [
        *("x[i]", "x[:, i]", "x[:, 0][i]", "x[:, :1][i]", "x[i, [0]]", "x[i, i.max()]"),
        *("x[i] = 0", "x[:, 0][i] = 0", "np.add.at(x, i, 1)", "np.take(x, i, 1)"),
    ],
)
def test_of_several_bad_indices_the_error_names_numpys(statement):
    scope = {"np": np}
    exec(f"def function(x, i): {statement}", scope)
    function, bad = scope["function"], np.arange(10, 34).reshape(4, 6)
    indices = [bad[0, ::-1], bad, bad.T, bad[::-1, ::-2], bad.T[::-1], bad[::-1].T]
    indices += [bad.astype("i4")[0, ::-1], bad.astype("u1").T[:, ::-1]]
    for index in (bad, *(x.base for x in indices[-2:])):
        index[::3, ::5] = 0
    calls = lambda: [(np.zeros((3, 4)), index) for index in indices]  # noqa: E731
    assert_same_outcomes(Interpreted(function), function, calls)
    assert_same_outcomes(jitted(function), function, lambda: calls()[4:5])


@pytest.mark.parametrize(
    "diagonal", [np.diag, np.diagonal, lambda m: np.einsum("ii->i", m)]
)
def test_a_returned_diagonal_needs_no_matrix_unless_that_is_returned(diagonal):
    def alone(a, b):
        return diagonal(a @ b.T)

    def with_a_row(a, b):
        product = a @ b.T
        return {"diagonal": diagonal(product), "row": product[0]}

    def calls():
        return [arguments("f8", *FORMS[3])[:2]]

    for function in (alone, with_a_row):
        assert_same_outcomes(tensolve.jit(function, strict=True), function, calls)
    (output,) = trace(alone, calls()[0], {}, History()).graph.outputs
    assert len(output.node.shape) == 1
    temporaries = tensolve.jit(alone).explain(*calls()[0]).to_dict()["temporaries"]
    assert all(x["kind"] == "check" for x in temporaries)
