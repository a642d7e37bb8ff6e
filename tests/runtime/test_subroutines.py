"""Loops and branches as native routines, on graphs that the evaluator judges."""

import numpy as np
import pytest

from tensolve.graph.evaluator import evaluate
from tensolve.graph.guards import (
    Argument,
    BindArray,
    CallForm,
    Packed,
    Produced,
    Trace,
    Writable,
)
from tensolve.graph.nodes import Input
from tensolve.graph.pruning import prune_control
from tensolve.runtime.cpu.executor import CpuExecutor
from tensolve.runtime.variant import Variant
from tensolve.runtime.warnings import Reporter
from tests.plan.test_random_control import SHAPE, VARIABLES, N, random_graph


def compiled(graph):
    inputs = [
        Input(SHAPE, np.dtype(float), k, (N.expr, N.expr * 0 + 1))
        for k in range(VARIABLES)
    ]
    guards = [CallForm(VARIABLES, ())]
    guards += (
        BindArray(Argument(x.index), x.index, x.dtype, x.shape, x.strides)
        for x in inputs
    )
    result = Packed(list, tuple(map(Produced, range(len(graph.outputs)))))
    trace = Trace((*guards, Writable(0)), graph, result, {})
    return Variant(trace, CpuExecutor({}), None, Reporter(())).call


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("length", [2, 7])
def test_random_graphs(seed, length):
    graph = prune_control(random_graph(seed))
    arrays = np.random.default_rng(seed).random((VARIABLES, length, length))
    given = [x.copy() for x in arrays]
    results = compiled(graph)(*given)
    expected = evaluate(graph, arrays, {N: length})
    for ours, theirs in zip([*results, *given], [*expected, *arrays], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
        assert ours.strides == theirs.strides and ours.flags.owndata
