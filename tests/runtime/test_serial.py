import numpy as np
import pytest

from tensolve.graph.nodes import Constant, Fresh, Graph, Input, Location, Map, Output
from tensolve.program import serial
from tensolve.program.steps import THREADS, Allocate, Call, Code, Release, Window
from tensolve.symbolic import ONE, Condition, minimum, symbol
from tests.runtime.handmade import DOUBLE, F8, N, launch, start, vector


def test_a_program_comes_back_equal():
    x, t = vector("input"), vector("temporary", 3, N * N % (N + 1))
    window = Window(start(x), (N // 2,), (symbol("s", None),))
    steps = (
        Allocate(t),
        launch(DOUBLE, x, t, Code("inner"), units=minimum(N, THREADS.expr)),
        Call("numpy:sort", (window, (N, "x")), (("axis", None),), (t,), start(t)),
        Release(t),
    )
    program = (Condition.below(N, 2**70),), steps
    assert serial.loads(serial.dumps(program)) == program


def test_literals_keep_their_type_and_sign():
    literals = (
        1,
        True,
        1.0,
        0,
        False,
        0.0,
        -0.0,
        float("nan"),
        1j,
        "1",
        b"1",
        None,
        (),
    )
    literals += (
        np.float32(1),
        np.True_,
        np.dtype("f4"),
        np.dtype(">i2"),
        slice(1, None),
    )
    assert repr(serial.loads(serial.dumps(literals))) == repr(literals)


def test_other_objects_are_not_written():
    with pytest.raises(serial.Unwritable):
        serial.dumps((print,))


def graph(op="add", constant=0.0, low=0, order=(0,), line=1, copies=(0, 1)):
    shape = (symbol("n", low),)
    x = Input(shape, F8, 0, (ONE,), location=Location("f.py", line))
    fresh = Fresh(shape, F8, x), Fresh(shape, F8, x)
    number = Constant(shape, F8, np.float64(constant).tobytes())
    mapped = Map(shape, F8, op, (number, *(fresh[n] for n in copies)))
    return Graph((x, *fresh, number, mapped), (Output(mapped, order),))


def test_a_graph_is_described_by_what_it_computes():
    assert serial.describe(graph()) == serial.describe(graph(line=2))
    changes = [{}, {"op": "subtract"}, {"constant": -0.0}, {"low": 2}]
    changes += [{"order": ()}, {"copies": (0, 0)}, {"copies": (1, 0)}]
    assert len({serial.describe(graph(**change)) for change in changes}) == len(changes)
