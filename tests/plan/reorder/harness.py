"""The pass on the evaluator, so that its tests need no LLVM."""

import re
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from string import ascii_lowercase
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from tensolve.errors import NotCompiledError
from tensolve.graph.evaluator import evaluate
from tensolve.graph.guards import Refusal
from tensolve.graph.nodes import Call, Contract
from tensolve.graph.verifier import verify
from tensolve.plan.reorder import Orders, estimate
from tensolve.plan.simplify import simplify
from tensolve.runtime import redo
from tests.oracle import Interpreted, assert_same_outcomes


def lettered(text):
    """With the inputs as a, b, c..."""
    return re.sub(r"\bin(\d+)", lambda found: ascii_lowercase[int(found[1])], text)


def normal(*shapes, dtype="f8"):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


@contextmanager
def counting():
    """How often a new order is reviewed in Python, and how often then redone."""
    with (
        patch.object(redo, "variance_of", wraps=redo.variance_of) as looks,
        patch.object(redo, "as_written", wraps=redo.as_written) as redos,
    ):
        counts = SimpleNamespace()
        try:
            yield counts
        finally:
            counts.looks, counts.redos = looks.call_count, redos.call_count


def evaluated(graph, arrays, sizes):
    return evaluate(graph, arrays, sizes)[0]


class Reordered(Interpreted):
    """``variant`` is that of the last call, and ``redos`` counts the redone roots."""

    def __init__(self, function, enabled=True):
        super().__init__(function)
        self.enabled, self.orders, self.looks, self.redos = enabled, {}, 0, 0

    def _run(self, verdict, call):
        if isinstance(verdict, Refusal):
            raise NotCompiledError(verdict.cause)
        graph = verdict.graph
        if graph not in self.orders:
            self.orders[graph] = Orders(simplify(graph), self.enabled, 32)
        self.variant = self.orders[graph].choose(call.sizes)
        verify(self.variant.graph)
        assert all(condition.holds(call.sizes) for condition in self.variant.conditions)
        assert all(len(node.operands) == 2 for node in self.nodes(Contract))
        try:
            with counting() as counts, patch.object(redo, "execute", evaluated):
                call.outputs = evaluate(self.variant.graph, call.inputs, call.sizes)
        finally:
            self.looks += counts.looks
            self.redos += counts.redos
        return call.get(verdict.result)

    def agrees(self, *args):
        """Check one call against NumPy."""
        calls = partial(deepcopy, [args])
        assert_same_outcomes(self, self.__wrapped__, calls, slack=100, layout=False)
        return self

    def nodes(self, kind):
        return [node for node in self.variant.graph.nodes if isinstance(node, kind)]

    @property
    def winners(self):
        return [lettered(decision.winner) for decision in self.variant.decisions]

    @property
    def changed(self):
        return any(d.winner != d.written for d in self.variant.decisions)

    @property
    def library(self):
        calls = self.nodes(Call)
        return [call.function.partition(":")[2] for call in calls]


class Redone(Reordered):
    """As if every check failed."""

    def _run(self, verdict, call):
        with (
            patch.object(estimate, "TOLERANCE", 0.0),
            patch.object(redo, "_is_accurate", return_value=False),
        ):
            return super()._run(verdict, call)
