import numpy as np
import pytest

from tensolve.graph.nodes import Reshape, View
from tensolve.plan import blocks
from tensolve.plan.reorder import Orders
from tensolve.runtime import redo
from tests.oracle import Interpreted, assert_same_outcomes
from tests.plan.reorder.harness import evaluated, normal

N = 60


def shared(u, v):
    square = np.exp(u @ v.T)
    return square @ v / square.sum(axis=1, keepdims=True)


STREAMED = [
    lambda u, v: u @ v.T @ u,
    lambda u, v: np.einsum("ia,ja,jb,kb,kc->ic", u, v, u, v, u),
    lambda u, v: (np.eye(len(u)) - 2 * (u @ v.T).T) @ u,
    lambda u, v: np.trace(u @ v.T),
    lambda u, v: (u @ v.T)[0] @ u,
    lambda u, v: abs(u @ v.T).max(axis=0),
    shared,
]
STORED = [
    lambda u, v: (u @ v.T)[::-1] @ u,
    lambda u, v: (u @ v.T).argmax(1),
]


class InBlocks(Interpreted):
    def __init__(self, function, execute):
        super().__init__(function)
        self.execute, self.largest = execute, 0

    def _run(self, verdict, call):
        graph = Orders(verdict.graph, False, 32).choose(call.sizes).graph
        call.outputs = [blocks.run(graph, call.inputs, call.sizes, self._measured)]
        return call.get(verdict.result)

    def _measured(self, graph, arrays, sizes):
        for node in graph.nodes:
            if not isinstance(node, View | Reshape):
                count = np.prod([extent.evaluate(sizes) for extent in node.shape])
                self.largest = max(self.largest, count)
        return self.execute(graph, arrays, sizes)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 500)


def calls():
    return [normal((N, 3), (N, 3))]


@pytest.mark.parametrize("function", STREAMED + STORED)
def test_matches_numpy_and_streams_what_it_can(function):
    blocked = InBlocks(function, evaluated)
    assert_same_outcomes(blocked, function, calls, slack=10)
    assert (blocked.largest <= 500) == (function in STREAMED)


@pytest.mark.parametrize("function", STREAMED[2:4])
def test_blocks_compile(function):
    def execute(graph, arrays, sizes):
        return redo.execute(graph, [arrays[at] for at in range(len(arrays))], sizes)

    assert_same_outcomes(InBlocks(function, execute), function, calls, slack=10)
