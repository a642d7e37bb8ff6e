"""What keeps the steps of a loop in order, and what does not."""

import numpy as np
import pytest

from tensolve.graph.nodes import Repeat
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.control.moves import elide_copies
from tensolve.plan.loops.verdicts import directions, judge
from tensolve.trace import History, trace

CASES = {}


def expecting(kind):
    def register(function):
        CASES[function.__name__] = function, kind
        return function

    return register


@expecting("independent")
def rows(a, x, k, n):
    for i in range(n):
        for j in range(1, n):
            a[i, j] += a[i, j - 1]


@expecting("independent")
def mirrored(a, x, k, n):
    for i in range(n):
        a[i, :i] = 2 * a[:i, i]


@expecting("independent")
def flat(a, x, k, n):
    for i in range(n):
        x[i * n : i * n + n] = a[i, :n]


@expecting("independent")
def all_but_the_pivot(a, x, k, n):
    for i in range(n):
        if i != 3:
            a[i] -= x[i] * a[3]


@expecting("conflict")
def also_the_pivot(a, x, k, n):
    for i in range(n):
        a[i] -= x[i] * a[3]


@expecting("distance")
def recurrence(a, x, k, n):
    for i in range(2, n):
        x[i] += x[i - 2]


@expecting("distance")
def overlapping_slices(a, x, k, n):
    for i in range(n):
        a[i, 0] = a[i + 1, :2].sum()


@expecting("reduction")
def histogram(a, x, k, n):
    for i in range(n):
        x[k[i]] -= 1
        np.add.at(x, k[:i], 2.0)


@expecting("conflict")
def scatter(a, x, k, n):
    for i in range(n):
        x[k[i]] = i


@expecting("conflict")
def two_kinds_of_fold(a, x, k, n):
    for i in range(n):
        x[0] += a[i, 0]
        x[0] *= 2


@expecting("conflict")
def partial_sums_are_read(a, x, k, n):
    for i in range(n):
        x[0] += a[i, 0]
        a[i, 1] = x[0]


@expecting("reduction")
def nested_sum(a, x, k, n):
    total = np.float64(0)
    for i in range(n):
        for j in range(i):
            total += a[i, j]
    return total


@expecting("conflict")
def running_sum(a, x, k, n):
    total = np.float64(0)
    for i in range(n):
        total += a[i, 0]
        x[i] = total


@expecting("conflict")
def alternating_sum(a, x, k, n):
    total = np.float64(0)
    for i in range(n):
        total = x[i] - total
    return total


@expecting("conflict")
def early_exit(a, x, k, n):
    for i in range(n):
        if x[i] < 0:
            break
        x[i] = 0


def outer_loop(function):
    arguments = np.ones((20, 20)), np.ones(200), np.arange(20), 12
    traced = trace(function, arguments, {}, History())
    loops = (x for x in elide_copies(traced.graph).nodes if isinstance(x, Repeat))
    return next(loops), Assumptions(traced.sizes)


@pytest.mark.parametrize("name", CASES)
def test_verdicts(name):
    function, expected = CASES[name]
    verdict = judge(*outer_loop(function))
    kinds = {
        "independent": verdict.is_independent,
        "reduction": verdict.conflict is None,
        "distance": verdict.distances,
        "conflict": True,
    }
    assert next(kind for kind, holds in kinds.items() if holds) == expected


def test_directions_of_a_sweep():
    def sweep(a, x, k, n):
        for i in range(1, n):
            for j in range(1, n):
                a[i, j] = a[i - 1, j + 1] + a[i, j - 1]

    outer, assumptions = outer_loop(sweep)
    (inner,) = (x for x in outer.bodies[0].nodes if isinstance(x, Repeat))
    assert directions([outer, inner], assumptions) == {(1, -1), (0, 1)}
