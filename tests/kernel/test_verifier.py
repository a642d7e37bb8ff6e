"""Each way to break a kernel is refused by its rule, and a sound one prints stably."""

from dataclasses import replace

import numpy as np
import pytest

from tensolve.graph.nodes import Input
from tensolve.index import Access, Lookup
from tensolve.kernel.interpreter import interpret
from tensolve.kernel.nodes import (
    Apply,
    Choose,
    Fold,
    Kernel,
    Literal,
    Nest,
    Product,
    Read,
    Running,
    Tile,
    Write,
)
from tensolve.kernel.printer import format_kernel
from tensolve.kernel.verifier import InvalidKernel, verify
from tensolve.symbolic import Condition, Loop, as_expr
from tests.compiling import plan_of, whole

F8, F4, N = np.dtype("f8"), np.dtype("f4"), as_expr(5)
i, j, r, s = (Loop(name, N) for name in "ijrs")
X, Y = (Input((N, N), F8, k, (N, as_expr(1))) for k in range(2))
NAMES = {X: "x", Y: "y"}
ROW = Tile(X, (N,), frozenset([i]))


def read(*place, array=X, guards=()):
    access = replace(Access.at(*place), guards=guards)
    return Read(F8, access.loops, (), array, access)


def kernel(value, place=(i, j), combine=None, **fields):
    write = Write(F8, frozenset([i, j]), (value,), Y, Access.at(*place), combine)
    return Kernel(Nest((i, j)), (write,), **fields)


def fold(term, *loops, within=(i,)):
    nest = Nest(loops, frozenset(within), 1)
    return Fold(F8, nest.within, (term,), "add", nest)


def add(*operands, loops=(i, j)):
    return Apply(F8, frozenset(loops), operands, "add")


def matmul(left, right):
    return Product(F8, frozenset([i, j]), (), left, right, (i,), (j,), (r,))


def side_by_side():
    """One value that needs the loops of two folds, of which neither holds the other."""
    both = add(read(i, r), read(i, s), loops=(i, r, s))
    write = Write(F8, both.loops, (both,), Y, Access.at(r, s))
    sound = kernel(add(fold(read(i, r), r), fold(read(i, s), s)))
    return replace(sound, writes=(*sound.writes, write))


BROKEN = {
    "belongs to one nest": kernel(fold(read(i, j), j)),
    "within loops of its kernel": kernel(fold(read(i, r), r, within=(s,))),
    "depends only on loops around": kernel(fold(read(i, i), Loop("r", j.expr))),
    "a fold has a loop": kernel(fold(read(i, i))),
    "lists the loops": kernel(add(read(i, j), read(i, j), loops=(i,))),
    "one inside another": side_by_side(),
    "a coordinate for each axis": kernel(read(i)),
    "only a cast": kernel(Literal(F4, frozenset(), (), np.float32(1))),
    "a literal has its dtype": kernel(Literal(F8, frozenset(), (), np.float32(1))),
    "comes from an operand": kernel(read(i, Lookup("x", Access.at(j), N).expr)),
    "a piece for each guard": kernel(Choose(F8, frozenset(), (read(0, 0),), ((), ()))),
    "combines in serial loops": kernel(read(i, j), (0, 0), "add"),
    "loop is serial": kernel(Running(F8, frozenset([i, j]), (read(i, j),), "add", j)),
    "written before it is read": kernel(read(j, array=ROW)),
    "only the left factor": kernel(matmul(read(j, r), read(r, j))),
    "only sum": kernel(add(matmul(read(i, r), read(r, j)), fold(read(i, s), s))),
}


@pytest.mark.parametrize("rule", BROKEN)
def test_a_broken_kernel_is_refused(rule):
    with pytest.raises(InvalidKernel, match=rule):
        verify(BROKEN[rule], NAMES)


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (read(i, j.expr - 1), "leaves its array"),
        (read(i, j.expr - 1, guards=(Condition.at_least(j.expr, 1),)), "undefined"),
        (Apply(F8, frozenset([i, j]), (read(i, j),), "isnan"), "is a bool"),
    ],
)
def test_the_interpreter_finds_what_the_verifier_cannot(value, fault):
    verify(kernel(value), NAMES)
    with pytest.raises(AssertionError, match=fault):
        interpret(kernel(value), lambda _: np.zeros((5, 5)), {})


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


SOFTMAX = """\
for i < n0:
  for r1 < n1:
    t0: f64 = v0[i, r1]
  t1: f64 = maximum.reduce(t0 over r1)
  for r0 < n1:
    t2: f64 = v0[i, r0]
    t3: f64 = subtract(t2, t1)
    t4: f64 = exp(t3)
    tile(v4)[r0] = t4
  t5: f64 = sum(t4 over r0)
  for j < n1:
    t6: f64 = tile(v4)[j]
    t7: f64 = divide(t6, t5)
    v7[i, j] = t7"""


def test_a_kernel_prints_stably():
    fusion = plan_of(softmax, whole(9, 30)).fusion
    assert [format_kernel(x, fusion.names) for x in fusion.kernels] == [SOFTMAX]
