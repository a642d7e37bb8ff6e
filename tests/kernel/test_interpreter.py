"""Plans, run by the interpreter, give what the traced graph gives."""

import math
import random
from itertools import islice

import numpy as np
import pytest

from tensolve.kernel.nodes import Choose, Fold, Product, Running, Write
from tests.compiling import whole
from tests.fuzz.programs import cases
from tests.oracle import WHOLE_GRID, observe
from tests.passes import assert_stages_agree
from tests.trace.expressions import ROWS
from tests.trace.test_functions import arguments, function_of, parse


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def scatter(x):
    np.add.at(x[0], x[1].astype(int), x[2])


def writes_to(kind):
    return lambda x: isinstance(x, Write) and type(x.array).__name__ == kind


@pytest.mark.parametrize(
    ("function", "shape", "is_wanted"),
    [
        (softmax, (9, 30), writes_to("Tile")),
        (lambda x: np.log(x)[1:] + 1, (9, 7), writes_to("Unused")),
        (lambda x: x.sum(), (66000,), writes_to("ChunkedReduce")),
        (scatter, (9, 7), lambda x: isinstance(x, Write) and x.combine),
        (lambda x: np.pad(x, 1) + 1, (9, 7), lambda x: isinstance(x, Choose)),
        (lambda x: x.argmin(axis=0), (9, 7), lambda x: isinstance(x, Fold)),
        (lambda x: x.cumsum(axis=0), (9, 7), lambda x: isinstance(x, Running)),
        (lambda x: (x + 1) @ x.T - 1, (9, 7), lambda x: isinstance(x, Product)),
    ],
)
def test_each_kind_of_value(function, shape, is_wanted):
    kernels = assert_stages_agree(function, whole(*shape)).fusion.kernels
    assert any(is_wanted(value) for kernel in kernels for value in kernel.values)


@pytest.mark.parametrize("row", ROWS)
def test_the_function_grid(row):
    (expressions, dtypes), rng = parse(row), random.Random(row)
    for expression in expressions if WHOLE_GRID else [rng.choice(expressions)]:
        form = rng.choice([((5, 6), "C"), ((7, 5), "F"), ((0, 3), "C"), ((1, 1), "C")])
        function, point = function_of([expression]), (rng.choice(dtypes), *form)
        if not observe(function, arguments(*point)).error:
            assert_stages_agree(function, *arguments(*point))


def test_generated_programs():
    planned = 0
    for _, case in islice(cases("interpreted", ["whole"]), 400 if WHOLE_GRID else 40):
        values, _ = case.arguments(case.calls[0])
        if max((math.prod(np.shape(x)) for x in values), default=0) <= 150:
            try:
                planned += bool(assert_stages_agree(case.function(), *values))
            except Exception as failure:
                failure.add_note(repr(case))
                raise
    assert planned >= 10


def test_an_unused_part_needs_no_size_that_is_bound_after_it():
    assert assert_stages_agree(lambda x: np.diff(x[x != 0], 2), whole(9))
    assert assert_stages_agree(lambda x: np.log(x)[: (x > 0).sum()] + 1, whole(9))


def test_a_wrong_answer_names_its_stage(monkeypatch):
    monkeypatch.setattr("tensolve.plan.fuse.find_hazards", lambda _: {})

    def shift(x):
        x[1:] += x[:-1]

    with pytest.raises(AssertionError) as failure:
        assert_stages_agree(shift, whole(9))
    assert failure.value.__notes__ == ["first wrong after fusion"]
