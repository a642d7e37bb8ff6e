import numpy as np
import pytest

from tensolve.graph.evaluator import evaluate
from tensolve.graph.nodes import (
    Call,
    Constant,
    Contract,
    Fresh,
    Graph,
    Input,
    Map,
    Output,
    Reduce,
    Result,
    Returned,
    Update,
    View,
)
from tensolve.graph.printer import format_graph, names
from tensolve.graph.traverse import rewrite
from tensolve.graph.verifier import InvalidGraph, verify
from tensolve.symbolic import ONE, ZERO, Symbol, symbol

F64, I64 = np.dtype("f8"), np.dtype("i8")
N = Symbol("n", 3)
n = N.expr

x = Input((n,), F64, 0, (ONE,))
head = View((n - 1,), F64, x, (ZERO,), (((0, ONE),),))
tail = View((n - 1,), F64, x, (ONE,), (((0, ONE),),))
shifted = Update((n,), F64, tail, head)
summed = Reduce((), F64, "add", shifted, (0,))
SHIFT = (x, head, tail, shifted)


def graph(*nodes, outputs=()):
    orders = (tuple(range(len(node.shape))) for node in outputs)
    return Graph(nodes, tuple(map(Output, outputs, orders)))


def test_text_has_a_line_for_each_node():
    shift = graph(*SHIFT, summed, outputs=[summed])
    assert names(shift)[shifted] == "v3"
    assert format_graph(shift).split("\n") == [
        "v0: f64[n] = input(0, strides=[1])",
        "v1: f64[n - 1] = v0[i0]",
        "v2: f64[n - 1] = v0[i0 + 1]",
        "v3: f64[n] = update(v2 = v1)",
        "v4: f64[] = add.reduce(v3, axes=[0])",
        "return v4",
    ]


def test_text_tells_zeros_and_nans_apart():
    values = (0.0, -0.0, np.nan, -np.nan)
    constants = (Constant((), F64, np.float64(v).tobytes()) for v in values)
    assert len({format_graph(graph(node)) for node in constants}) == len(values)


def test_an_update_reads_its_value_first_and_writes_in_place():
    shift, data = graph(*SHIFT, summed, outputs=[summed]), np.arange(1.0, 5.0)
    verify(shift)
    assert evaluate(shift, [data], {N: 4}) == [7.0]
    assert data.tolist() == [1, 1, 2, 3]


def test_outputs_are_dense_in_their_order():
    square = View((n, n), F64, x, (ZERO,), ((), ((0, ONE),)))
    fortran = Graph((x, square), (Output(square, (1, 0)),))
    (result,) = evaluate(fortran, [np.arange(3.0)], {N: 3})
    assert result.flags.f_contiguous
    assert result.tolist() == [[0, 1, 2]] * 3


def test_a_library_call_binds_a_new_size():
    returned = Returned((symbol("count"),), I64, (0,))
    call = Call((), F64, "numpy:nonzero", (x,), (), (returned,), False)
    found = Result(returned.shape, I64, call, 0)
    nonzero = graph(x, call, found, outputs=[found])
    verify(nonzero)
    assert evaluate(nonzero, [np.array([5.0, 0, 7])], {N: 3})[0].tolist() == [0, 2]


def test_the_evaluator_catches_a_view_that_leaves_its_operand():
    outside = View((n,), F64, x, (ONE,), (((0, ONE),),))
    with pytest.raises(AssertionError, match="spans"):
        evaluate(graph(x, outside), [np.zeros(3)], {N: 3})


copied = Map((n,), F64, "copy", (x,))


@pytest.mark.parametrize(
    ("invalid", "rule"),
    [
        (graph(head, x), "after its operands"),
        (graph(*SHIFT, copied), "v0 is read after its update"),
        (graph(*SHIFT, Fresh((n - 1,), F64, head)), "v0 is read after its update"),
        (graph(*SHIFT, outputs=[head]), "no output is overwritten"),
        (graph(*SHIFT, outputs=[shifted]), "no output is an input"),
        (graph(x, copied, outputs=[copied, copied]), "no two outputs"),
        (graph(x, copied, Update((n,), F64, copied, x)), "the base owns memory"),
        (graph(x, head, Map((n,), F64, "add", (x, head))), "the node's shape"),
        (graph(x, Map((n,), I64, "add", (x, x))), "the op's loops"),
        (graph(x, head, Contract((), F64, (x, head), ((0,), (0,)), ())), "one extent"),
    ],
)
def test_the_verifier_names_the_broken_rule(invalid, rule):
    with pytest.raises(InvalidGraph, match=rule):
        verify(invalid)


def test_a_rewrite_puts_new_operands_just_before_their_user():
    def rule(node):
        if isinstance(node, Reduce):
            negated = Map((n,), F64, "negative", (node.operand,))
            node = Reduce((), F64, "add", Map((n,), F64, "add", (negated,) * 2), (0,))
        yield node

    rewritten = rewrite(graph(*SHIFT, summed, outputs=[summed]), rule)
    verify(rewritten)
    assert evaluate(rewritten, [np.arange(1.0, 5.0)], {N: 4}) == [-14.0]
