import math

import numpy as np
import pytest

from tensolve.graph import effects
from tensolve.graph.evaluator import evaluate
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Check,
    Fresh,
    Gather,
    Graph,
    Input,
    Iota,
    Map,
    Output,
    Result,
    Returned,
    Update,
    View,
)
from tensolve.graph.printer import format_graph
from tensolve.graph.traverse import prune
from tensolve.graph.verifier import InvalidGraph, verify
from tensolve.symbolic import ONE, ZERO, Symbol, symbol

BOOL, F64, I64 = map(np.dtype, "?dq")
n, K = symbol("n"), Symbol("k")

x, places = Input((n,), F64, 0, (ONE,)), Input((n,), I64, 1, (ONE,))
flag, count = Input((), BOOL, 2, ()), Input((), I64, 3, ())
sine = Map((n,), F64, "sin", (x,))
fresh = Fresh((n,), F64, sine)
first = View((), I64, places, (ZERO,), ())
picked = Gather((), F64, x, (first,))
update = Update((n,), I64, first, count)
sort = Call((), BOOL, "numpy:sort", (x,), (), (Returned((n,), F64, (0,)),), False)
listed = Returned((K.expr,), I64, (0,))
search = Call((), BOOL, "numpy:flatnonzero", (x,), (), (listed,), False, binds=(K,))
check = Check((), BOOL, "errors:fail", (), flag)
redo = Check((), BOOL, "errors:redo", (fresh,), flag, may_raise=False, amends=True)
redone = Result((n,), F64, redo, 0)
bind = BindSize((), BOOL, K, count)
counted = Iota((K.expr,), I64)


@pytest.mark.parametrize(
    ("node", "is_pure", "writes", "binds", "may_raise", "must_run"),
    [
        (sine, True, (), (), False, False),
        (fresh, False, (), (), False, False),
        (update, False, (places,), (), False, False),
        (sort, False, (), (), False, False),
        (search, False, (), (K,), False, True),
        (check, False, (), (), True, True),
        (redo, False, (fresh,), (), False, False),
        (bind, False, (), (K,), False, True),
    ],
)
def test_the_effects_of_each_kind(node, is_pure, writes, binds, may_raise, must_run):
    assert effects.is_pure(node) == is_pure
    assert (effects.writes(node), effects.binds(node)) == (writes, binds)
    assert (effects.may_raise(node), effects.must_run(node)) == (may_raise, must_run)


def test_a_reader_of_a_gather_cannot_wait_for_a_write_to_its_coordinates():
    graph = Graph((x, places, count, first, picked, update), ())
    ends = effects.overwritten(graph)
    assert effects.deadline([picked], ends) == graph.nodes.index(update)
    assert effects.deadline([x], ends) == math.inf


def test_an_amended_array_lives_in_the_memory_that_it_was_given():
    graph = Graph((x, flag, sine, fresh, redo, redone), (Output(redone, (0,)),))
    verify(graph)
    assert effects.owners(graph) == {redone: fresh}
    assert not prune(Graph(graph.nodes, ())).nodes
    with pytest.raises(InvalidGraph, match="read after its update"):
        verify(Graph((*graph.nodes, Map((n,), F64, "cos", (fresh,))), ()))


def test_a_size_is_bound_before_it_is_used():
    graph = Graph((count, bind, counted), (Output(counted, (0,)),))
    verify(graph)
    assert "v1 = bind(k = v0)" in format_graph(graph)
    for given, expected in ((3, [0, 1, 2]), (-2, [])):
        assert evaluate(graph, {3: np.int64(given)}, {})[0].tolist() == expected
    with pytest.raises(InvalidGraph, match="bound before"):
        verify(Graph((count, counted, bind), ()))
