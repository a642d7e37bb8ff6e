"""Writes that overlap what they read, which NumPy makes without a copy."""

import itertools

import numpy as np
import pytest

from tensolve import NotCompiledError
from tests.oracle import Interpreted, assert_same_outcomes, jitted


def vector(x, start, step):
    return x[start::step][:5]


def assign(target, source):
    target[:] = source


def by_slices(x, first, step, second, stride):
    assign(vector(x, first, step), vector(x, second, stride))


def in_a_copy(x, *walks):
    by_slices(y := (x + 0).reshape(4, -1).ravel(), *walks)
    return y


def by_copyto(x, first, step, second, stride):
    np.copyto(vector(x, first, step), vector(x, second, stride))


STARTS, STEPS = (17, 18, 20, 23), (1, 2, 3, -1, -2)
WALKS = list(itertools.product(STARTS, STEPS, repeat=2))


@pytest.mark.parametrize("function", [by_slices, in_a_copy, by_copyto])
def test_runs_plain_exactly_where_numpy_reads_what_it_wrote(function):
    for walks in WALKS:
        plain, copied = np.arange(40.0), np.arange(40.0)
        by_slices(plain, *walks)
        assign(vector(copied, *walks[:2]), vector(copied, *walks[2:]).copy())
        compiled = Interpreted(function, strict=False)
        assert_same_outcomes(
            compiled, function, lambda w=walks: [(np.arange(40.0), *w)]
        )
        assert bool(compiled.traces) == np.array_equal(plain, copied), walks


@pytest.mark.parametrize("way", [Interpreted, jitted])
def test_overlapping_arguments(way):
    def calls():
        for first, second in itertools.product(STARTS, repeat=2):
            x = np.arange(40.0)
            yield vector(x, first, 2), vector(x, second, 1)

    assert_same_outcomes(way(assign, strict=False), assign, calls)


def test_complex_numbers_from_their_own_real_parts():
    def spread(z):
        assign(vector(z, 3, 2), vector(z.real, 4, 1))

    compiled = Interpreted(spread, strict=False)
    assert_same_outcomes(compiled, spread, lambda: [(np.arange(20) + 1j,)])


def row_to_column(a, i, j):
    a[:, i] = a[j]


@pytest.mark.parametrize("way", [Interpreted, jitted])
@pytest.mark.parametrize("kind", [int, np.int64])
def test_a_row_to_a_column(way, kind):
    def calls():
        for order, i, j in itertools.product("CF", range(3), range(3)):
            yield np.arange(81.0).reshape(9, 9).copy(order), kind(i), kind(j)

    assert_same_outcomes(way(row_to_column, strict=False), row_to_column, calls)


def test_indices_from_data_compile_if_they_are_one():
    def mirrored(a):
        row_to_column(a, i := a[0].argmax(), i)

    def crossed(a):
        row_to_column(a, a[0].argmax(), a[0].argmin() + 1)

    def calls():
        return [(np.arange(81.0).reshape(9, 9).copy(order),) for order in "CF"]

    assert_same_outcomes(Interpreted(mirrored), mirrored, calls)
    with pytest.raises(NotCompiledError, match="just written"):
        Interpreted(crossed)(*calls()[0])


def upper_from_lower(a, p):
    a[p, p + 1 :] = a[p + 1 :, p]


def lower_from_upper(a, p):
    a[p, :p] = a[:p, p]


def beside_the_column(a, p):
    a[1:, 0] = a[p, 1:]


def above_the_row(a, p):
    a[:-1, p] = a[-1, :-1]


def backwards(a, p):
    a[:0:-1, 0] = a[p, :0:-1]


def from_the_diagonal(a, p):
    a[p - len(a)] = a.diagonal()


def within_a_matrix(a, p):
    stack, q = a.reshape(4, 4, 4), p // 2
    stack[q, 0] = stack[q, :, 0]


def between_matrices(a, p):
    stack = a.reshape(4, 4, 4)
    stack[0, p // 2] = stack[1, :, 1]


def in_a_selection(a, p):
    kept = np.arange(len(a)) <= p
    part = a[kept][:, kept]
    part[0] = part[:, 0]
    return part


@pytest.mark.parametrize("way", [Interpreted, jitted])
@pytest.mark.parametrize(
    "assignment",
    [
        upper_from_lower,
        lower_from_upper,
        beside_the_column,
        above_the_row,
        backwards,
        from_the_diagonal,
        within_a_matrix,
        between_matrices,
        in_a_selection,
    ],
)
def test_compiles_where_no_index_from_data_can_do_harm(way, assignment):
    def function(a, scores):
        return assignment(a, scores.argmax())

    def calls():
        return [(np.arange(64.0).reshape(8, 8), scores) for scores in np.eye(8)]

    assert_same_outcomes(way(function), function, calls)


COMPILED = """
m[:2] = m[1], m[0]
m[1:3] = [m[0], m[1] + 0]
m[[0, 1]] = m[1], m[0]
m[None, :2] = m[1], m[0]
m[:2] = [m[1]]
m[:, :2].T[:] = m[:, 1], m[:, 0]
m[:2, 0] = m[1, 0], m[0, 0]
m[:2, 0] = m[1, 0, ...], m[0, 0, ...]
m[:2, :2] = [m[1, :2], [m[0, 1, ...], m[0, 0]]]
np.copyto(m[:2], (m[1], m[0]))
np.concatenate([m[6:], m[:6]], out=m)
np.concatenate([[3.0], v[:-1]], out=v)
np.stack([m[:, 1], m[:, 0]], 1, out=m[:, :2])
np.take(v, i, out=v, mode="wrap")
np.take(i[::-1].copy(), i, out=i, mode="clip")
np.cumsum(v[::-1], out=v)
np.dot(m, m, out=m)
np.einsum("ij->ji", m, out=m)
np.sum(m, 1, out=m[1])
np.add.at(v, i, v)
np.add.at(i, i, 1)
v[i] = v[::-1]
b[b] = False
b[0][b[1]] = False
b[b[:, 0]] = False
np.add.at(f, i, 1e-9 - 1)
np.add.at(f, i // 2, np.full(12, 1e-9 - 0.5))
np.add.at(f, 3, np.float64(1e-9 - 1))
np.add.at(i, i // 2, v / 8)
np.maximum.at(i, i // 2, 5.5)
"""
RARE = """
b[b.T] = False
b[1:][b[:-1]] = True
b[b[::-1]] ^= True
np.copyto(b, False, where=b.T)
i[i] = np.arange(12)
i[i[::-1]] = 3
np.take(i * 2, i[:-1], out=i[1:], mode="clip")
np.argmin(i.reshape(3, 4)[:, :3], 1, out=i[4:7])
np.concatenate([m[6:], m[:6]], None, out=m.ravel())
np.fill_diagonal(m, m[::-1, 0])
"""


@pytest.mark.parametrize("way", [Interpreted, jitted])
@pytest.mark.parametrize("line", (COMPILED.rstrip() + RARE).strip().splitlines())
def test_overlaps_of_other_writes(way, line):
    scope = {"np": np}
    exec(f"def write(m, v, i, b, f):\n    {line}", scope)

    def calls():
        rng = np.random.default_rng(1)
        m, i = rng.permutation(144).reshape(12, 12), rng.permutation(12)
        return [(m * 1.0, np.arange(12.0), i, m > 40, np.ones(12, "f"))]

    compiled = way(scope["write"], strict=line in COMPILED.splitlines())
    assert_same_outcomes(compiled, scope["write"], calls)
