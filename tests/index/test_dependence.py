"""The dependence test never denies a meeting that brute force finds."""

import itertools
import random

import pytest

from tensolve.index import Access, Lookup
from tensolve.index.dependences import Kind, dependence, witness
from tensolve.symbolic import Condition, Loop, as_expr, minimum, symbol

M, N = symbol("M"), symbol("N")
I, J, K = Loop("i", M), Loop("j", N), Loop("k", N)  # noqa: E741
BELOW = Loop("j", I.expr)
i, j, k, below = I.expr, J.expr, K.expr, BELOW.expr
at = Access.at
LOADED = Lookup("bins", at(i), N).expr

CASES = {
    "own element": (at(i, j), at(i, j), (I, J), Kind.INDEPENDENT),
    "own row": (at(i, j), at(i, k), (I,), Kind.INDEPENDENT),
    "odd and even": (at(2 * i), at(2 * i + 1), (I,), Kind.INDEPENDENT),
    "two halves": (at(i), at(i + M), (I,), Kind.INDEPENDENT),
    "from both ends": (at(i), at(2 * M - 1 - i), (I,), Kind.INDEPENDENT),
    "flat rows": (at(i * N + j), at(i * N + k), (I,), Kind.INDEPENDENT),
    "flat elements": (at(i * N + j), at(i * N + j), (I, J), Kind.INDEPENDENT),
    "mirrored triangle": (at(i, below), at(below, i), (I, BELOW), Kind.INDEPENDENT),
    "mirrored square": (at(i, j), at(j, i), (I, J), Kind.CONFLICT),
    "neighbour": (at(i + 1, j), at(i, j + 2), (I, J), Kind.DISTANCE),
    "stride": (at(3 * i + 6), at(3 * i), (I,), Kind.DISTANCE),
    "earlier ones": (at(i), at(below), (I,), Kind.CONFLICT),
    "one element": (at(0), at(0), (I,), Kind.CONFLICT),
    "from data": (at(LOADED), at(LOADED), (I,), Kind.CONFLICT),
    "own row from data": (at(i, LOADED), at(i, LOADED), (I,), Kind.INDEPENDENT),
    "guarded": (
        Access((i,), (~Condition.equal(i, N),)),
        at(N),
        (I,),
        Kind.INDEPENDENT,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_kinds(name):
    *pair, loops, kind = CASES[name]
    assert dependence(*pair, loops).kind is kind
    has_witness = kind is not Kind.INDEPENDENT and not pair[0].is_data_dependent
    assert (witness(*pair, loops) is not None) == has_witness


def test_distances_and_directions():
    found = dependence(at(i + 1, j), at(i, j + 2), (I, J))
    assert (found.distance, found.directions) == ((1, -2), {(1, -1)})
    found = dependence(at(i), at(i), (I, J), commute=True)
    assert found == (Kind.REDUCTION, {(0, 1), (0, -1)}, (0, None))


def random_access(rng, loops):
    own = Loop("e", rng.choice([as_expr(2), N, loops[0].expr + 1]))
    variables = [x.expr for x in (*loops, *loops, own)]

    def coordinate():
        terms = rng.sample(variables, rng.choice([1, 1, 1, 2]))
        value = sum(x * rng.choice([1, 1, 1, -1, 2, N]) for x in terms)
        value += rng.choice([0, 0, 1, -1, 2, M])
        return rng.choice([*[value] * 8, value // 2, value % 3, minimum(value, N)])

    guards = [Condition(coordinate() - coordinate(), rng.choice([">=", "==", "!="]))]
    return own, Access((coordinate(), coordinate()), guards[: rng.random() < 0.2])


def visits(access, loops, point):
    if loops:
        for step in range(loops[0].extent.evaluate(point)):
            yield from visits(access, loops[1:], point | {loops[0]: step})
    elif all(guard.holds(point) for guard in access.guards):
        yield tuple(x.evaluate(point) for x in access.coordinates), point


@pytest.mark.parametrize("seed", range(4))
def test_against_brute_force(seed):
    rng, exact = random.Random(seed), 0
    for _ in range(20):
        loops = I, Loop("j", rng.choice([N, N, i, M - i]))
        (ours, first), (theirs, second) = (random_access(rng, loops) for _ in "ab")
        if rng.random() < 0.5:
            theirs, second = ours, first.substitute({I: i + rng.randint(-1, 1)})
        found, gaps = dependence(first, second, loops), set()
        for m, n in ((4, 1), (3, 4), (5, 3)):
            sizes, places = {M.atom: m, N.atom: n}, {}
            for element, point in visits(first, (*loops, ours), sizes):
                places.setdefault(element, []).append(point)
            for element, point in visits(second, (*loops, theirs), sizes):
                for other in places.get(element, ()):
                    gaps.add(tuple(point[x] - other[x] for x in loops))
        signs = {tuple((x > 0) - (x < 0) for x in gap) for gap in gaps} - {(0, 0)}
        assert signs <= found.directions, (first, second, loops)
        for gap, (level, distance) in itertools.product(
            gaps, enumerate(found.distance)
        ):
            assert distance in (None, gap[level]), (first, second, loops)
        exact += signs == found.directions
    assert exact >= 10
