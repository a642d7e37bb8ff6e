"""Worked examples: anchors, groups, stages and schedules."""

import pytest

from tensolve import index
from tensolve.index import Action, Conflict, Network, Schedule
from tensolve.symbolic import symbol

M, N = symbol("M"), symbol("N")


@pytest.fixture
def net():
    return Network()


def mapped(net, name, shape, *operands):
    shapes = (operand.port.shape for operand in operands)
    return net.apply(name, index.elementwise(shape, *shapes), *operands)


def through(net, name, make, operand, *settings):
    return net.apply(name, make(operand.port.shape, *settings), operand)


def computed(net, shape):
    return mapped(net, "x", shape, net.input("source", shape))


def places(solution, tensor):
    return [str(access) for access in solution[tensor]]


def names(items):
    return " ".join(item.name for item in items)


def outline(solution):
    return [(names(s.members), names(s.loops), s.shared) for s in solution.stages()]


def decision(net, anchor, tensor, cost=20):
    return index.decide(tensor.port.shape, net.accesses(anchor)[tensor], cost)


def softmax(net, x):
    m = through(net, "m", index.reduce, x, [1], True)
    e = mapped(net, "e", x.port.shape, x, m)
    s = through(net, "s", index.reduce, e, [1], True)
    return m, e, s, mapped(net, "y", x.port.shape, e, s)


def test_broadcast_add(net):
    a, b = net.input("a", (4, 1)), net.input("b", (5,))
    y = mapped(net, "y", (4, 5), a, b)
    solution = net.solve(y)
    assert (places(solution, a), places(solution, b)) == (["[i, 0]"], ["[j]"])
    assert net.solve(a).solved == ()


def test_broadcast_add_with_symbolic_extents(net):
    a, b = net.input("a", (M, 1)), net.input("b", (N,))
    solution = net.solve(mapped(net, "y", (symbol("P"), symbol("Q")), a, b))
    assert places(solution, a) == ["[bcast(i, M), 0]"]
    assert places(solution, b) == ["[bcast(j, N)]"]


def test_nested_broadcasts_merge(net):
    a = net.input("a", (M,))
    y = mapped(net, "y", (symbol("P"),), mapped(net, "b", (N,), a))
    assert places(net.solve(y), a) == ["[bcast(i, M)]"]


def test_broadcasts_with_a_slice_between_do_not_merge(net):
    a, p, q = net.input("a", (M,)), symbol("P"), symbol("Q")
    head = through(
        net, "head", index.window, mapped(net, "b", (N,), a), [p], [0], [[(0, 1)]]
    )
    solution = net.solve(mapped(net, "y", (q,), head))
    (place,) = solution[a][0].coordinates
    sizes = {M.atom: 5, N.atom: 5, p.atom: 1, q.atom: 4}
    assert place.evaluate({**sizes, solution.loops[0]: 3}) == 0


def test_softmax_of_a_computed_tensor(net):
    x = computed(net, (M, N))
    m, e, s, y = softmax(net, x)
    solution = net.solve(y)
    assert places(solution, x) == places(solution, e) == ["[i, j]"]
    assert places(solution, m) == places(solution, s) == ["[i, 0]"]
    assert names(solution.reduced) == "j"
    assert outline(solution) == [("x m", "i j", 0), ("e s", "i j", 1), ("y", "i j", 1)]
    assert [stage.reductions for stage in solution.stages()] == [(m,), (s,), ()]


def test_softmax_of_an_input(net):
    x = net.input("x", (M, N))
    m, e, s, y = softmax(net, x)
    assert net.solve(y).solved == (e, s, y)
    assert net.solve(x).solved == (m, e, s, y)
    assert [names(group.members) for group in net.groups()] == ["m e s y"]
    # Access sets need no other anchor: a reduction opens its own loop.
    reads = [str(use.access) for use in net.accesses(y)[x]]
    assert {"[i, j]", "[i, r0]", "[i, r1]"} <= set(reads)
    assert decision(net, y, e).action is Action.TILE
    assert decision(net, y, s).action is Action.HOIST


def test_reshape_transpose_reshape(net):
    x = net.input("x", (6, 4))
    split = through(net, "split", index.reshape, x, (2, 3, 4))
    turned = through(net, "turned", index.transpose, split, (1, 0, 2))
    y = through(net, "y", index.reshape, turned, (3, 8))
    solution = net.solve(y)
    i, j = (loop.expr for loop in solution.loops)
    assert solution[x] == [index.Access.at(3 * (j // 4) + i, j % 4)]
    for anchor in (x, split, turned):
        assert net.solve(anchor).solved == (split, turned, y)


def test_symbolic_reshape_there_and_back(net):
    x = net.input("x", (M, N))
    turned = through(net, "turned", index.reshape, x, (N, M))
    y = through(net, "y", index.reshape, turned, (M, N))
    assert places(net.solve(y), x) == ["[i, j]"]


def test_a_computed_tensor_plus_its_transpose(net):
    x = computed(net, (N, N))
    y = mapped(net, "y", (N, N), x, through(net, "t", index.transpose, x, (1, 0)))
    with pytest.raises(Conflict) as caught:
        net.solve(y)
    assert "[i, j]" in str(caught.value) and "[j, i]" in str(caught.value)
    assert len(net.group(y).members) == 3
    stored = decision(net, y, x)
    assert stored.action is Action.STORE
    assert "[i, j]" in stored.reason and "[j, i]" in stored.reason
    assert decision(net, y, x, cost=1).action is Action.RECOMPUTE


def test_an_input_plus_its_transpose_keeps_both_accesses(net):
    x = net.input("x", (N, N))
    y = mapped(net, "y", (N, N), x, through(net, "t", index.transpose, x, (1, 0)))
    assert sorted(places(net.solve(y), x)) == ["[i, j]", "[j, i]"]


@pytest.mark.parametrize(
    "make", [index.diagonal, lambda shape: index.contract([shape], ["aa"], "a")]
)
def test_diagonal(net, make):
    x = computed(net, (N, N))
    y = through(net, "y", make, x)
    assert places(net.solve(y), x) == ["[i, i]"]
    assert net.solve(x).solved == (x,)


def test_subtracting_column_sums_needs_the_columns_outermost(net):
    x = computed(net, (N, N))
    s = through(net, "s", index.reduce, x, [0])
    y = mapped(net, "y", (N, N), x, s)
    assert places(net.solve(y), s) == ["[j]"]
    assert outline(net.solve(y)) == [("x s", "i j", 0), ("y", "i j", 0)]
    turned = net.solve(y, Schedule.over((N, N)).transpose(1, 0))
    assert outline(turned) == [("x s", "i j", 0), ("y", "i j", 1)]


def test_subtracting_row_sums_along_columns_needs_a_stored_vector(net):
    x = computed(net, (N, N))
    s = through(net, "s", index.reduce, x, [1])
    y = mapped(net, "y", (N, N), x, s)
    with pytest.raises(Conflict) as caught:
        net.solve(y)
    assert str(caught.value).startswith("axis 0 of x in s is j")
    assert {str(caught.value.old), str(caught.value.new)} == {"i", "j"}
    stored = decision(net, y, s)
    assert stored.action is Action.STORE
    assert stored.reason == "is read at [j], again for every i"
    assert len(net.accesses(y, stored=[s])[x]) == 1


def test_a_stencil_is_summarised_as_a_halo(net):
    x = computed(net, (N,))
    left = through(net, "left", index.window, x, [N - 2], [0], [[(0, 1)]])
    right = through(net, "right", index.window, x, [N - 2], [2], [[(0, 1)]])
    assert (
        "halo of (2,)"
        in decision(net, mapped(net, "y", [N - 2], left, right), x).reason
    )


def test_epilogues_and_siblings_join_a_group(net):
    a, b = net.input("a", (M, N)), net.input("b", (N, M))
    product = net.apply("c", index.contract([(M, N), (N, M)], ["ab", "bc"], "ac"), a, b)
    y = mapped(net, "y", (M, M), product)
    mapped(net, "z", (M,), through(net, "s", index.reduce, y, [1]))
    through(net, "t", index.transpose, y, (1, 0))
    assert names(net.group(product).members) == "y s z t"


def test_a_masked_result_does_not_reach_its_readers(net):
    x = computed(net, (M, N))
    s = through(net, "s", index.reduce, x, [1])
    mapped(net, "mean", (M,), s)
    assert names(net.group(x).members) == "x s mean"
    assert names(net.group(x, masked=[s]).members) == "x s"
    assert outline(net.solve(x)) == [("x s", "i j", 0), ("mean", "i", 1)]


def test_a_sibling_does_not_join_loops_that_skip_elements(net):
    x = computed(net, (4, 6))
    through(net, "s", index.reduce, x, [1])
    y = through(net, "y", index.strided_slice, x, slice(None), slice(1, None))
    assert net.solve(y).solved == (x, y)
    assert [names(group.members) for group in net.groups()] == ["x y", "x s"]


def test_a_reduction_does_not_join_loops_that_repeat_elements(net):
    x = computed(net, (M,))
    through(net, "s", index.reduce, x, [0])
    y = through(net, "y", index.reshape, mapped(net, "wide", (N, M), x), [N * M])
    assert names(net.solve(y).solved) == "x wide y"


def test_a_loop_that_feeds_a_dropped_iterator_is_never_shared(net):
    *_, y = softmax(net, computed(net, (M, N)))
    solution = net.solve(y, Schedule.over((M, N)).reshape(M * N))
    assert [stage.shared for stage in solution.stages()] == [0, 0, 0]


def test_a_padded_and_split_schedule(net):
    x = computed(net, (M, N))
    m, *_, y = softmax(net, x)
    blocks = (N + 7) // 8
    schedule = Schedule.over((M, N)).pad(1, 8 * blocks).reshape(M, blocks, 8)
    solution = net.solve(y, schedule)
    assert places(solution, x) == ["[i, 8*j + k] if N >= 8*j + k + 1"]
    assert names(solution.reduced) == "j k"
    assert [stage.shared for stage in solution.stages()] == [0, 1, 1]
    assert str(solution[m][0]).startswith("[i, 0]")


def test_a_lookup_at_zero_is_not_one_of_a_scalar():
    first, scalar = (index.Lookup("k", index.Access.at(*at), N) for at in ([0], []))
    assert first != scalar
    assert (first.expr.atom.access, scalar.expr.atom.access) == (
        index.Access.at(0),
        index.Access.at(),
    )
