"""Random graphs of loops and branches, whose meaning no pass may change.

They are written as a trace would be: all that enters or leaves a body is a copy, but
for one array of the caller's, which is written in place.
"""

import itertools
import random
from functools import partial

import numpy as np
import pytest

from tensolve.graph.effects import is_mutable, is_pure
from tensolve.graph.evaluator import evaluate
from tensolve.graph.nodes import (
    Call,
    Constant,
    Contract,
    Fresh,
    Graph,
    If,
    Input,
    Map,
    Output,
    Reduce,
    Repeat,
    Result,
    Returned,
    Update,
    View,
)
from tensolve.graph.pruning import prune_control
from tensolve.graph.strides import dense_strides
from tensolve.graph.verifier import verify
from tensolve.graph.warnings import WATCHFUL
from tensolve.symbolic import ONE, ZERO, Symbol, as_expr
from tests.passes import assert_graph_agrees, outcome

BOOL, F64 = map(np.dtype, "?d")
N = Symbol("n", 2)
SHAPE, ORDERS = (N.expr, N.expr), [(0, 1), (0, 1), (1, 0)]
VARIABLES = 4
"""The first is the caller's array."""


class Scope:
    def __init__(self, rng, numbers, orders, owned, depth=0):
        self.rng, self.numbers, self.depth = rng, numbers, depth
        self.nodes = [
            Input(SHAPE, F64, k, dense_strides(SHAPE, order))
            for k, order in enumerate(orders)
        ]
        self.values, self.borrowed = list(self.nodes), self.nodes[owned:]

    def add(self, kind, *parts, shape=SHAPE, dtype=F64):
        self.nodes.append(kind(shape, dtype, *parts))
        return self.nodes[-1]

    def read(self):
        node = self.rng.choice(self.values)
        if self.rng.random() < 0.2:
            return self.add(View, node, (ZERO, ZERO), (((1, ONE),), ((0, ONE),)))
        return node

    def value(self):
        match self.rng.randrange(7):
            case 0:
                return self.add(Constant, np.float64(self.rng.random()).tobytes())
            case 1:
                return self.add(Map, "copy", (self.read(),))
            case 2:
                sums = self.add(Reduce, "add", self.read(), (0,), shape=SHAPE[1:])
                spread = self.add(View, sums, (ZERO,), ((), ((0, ONE),)))
                return self.add(Map, "sin", (spread,))
            case 3:
                factors, labels = (self.read(), self.read()), ((0, 1), (1, 2))
                return self.add(
                    Map, "cos", (self.add(Contract, factors, labels, (0, 2)),)
                )
            case 4:
                form = (self.read(),), (), (Returned(SHAPE, F64, (0, 1)),), False
                call = self.add(Call, "numpy:flipud", *form, shape=())
                return self.add(Result, call, 0)
        return self.add(Map, "subtract", (self.read(), self.read()))

    def assign(self, variable):
        other = self.values[self.rng.randrange(1, VARIABLES)]
        self.values[variable] = other if self.rng.random() < 0.4 else self.value()

    def write_row(self, variable):
        base, row = self.values[variable], ((ZERO, ZERO), (((1, ONE),),))
        value = self.add(View, self.value(), *row, shape=SHAPE[1:])
        is_shared = self.values.count(base) > 1 or base in self.borrowed
        if variable and (is_shared or not is_mutable(base)):
            base = self.add(Fresh, base)
        target = self.add(View, base, *row, shape=SHAPE[1:])
        self.values[variable] = self.add(Update, target, value)

    def control(self):
        rng, is_loop = self.rng, self.rng.random() < 0.5
        carried = [0, *rng.sample(range(1, VARIABLES), rng.randrange(VARIABLES))]
        given = carried + [x for x in range(VARIABLES) if x not in carried]
        orders = [(0, 1), *(rng.choice(ORDERS) for _ in given[1:])]
        owned = len(carried) if is_loop else 1
        arguments = [self.values[x] for x in given]
        arguments[1:owned] = [self.add(Fresh, x) for x in arguments[1:owned]]
        bodies = []
        for _ in range(2 - is_loop):
            inner = Scope(rng, self.numbers, orders, owned, self.depth + 1)
            inner.values = [inner.values[given.index(x)] for x in range(VARIABLES)]
            inner.fill(carried)
            bodies.append(inner.graph(carried, orders))
        form = tuple(arguments[:owned]), tuple(arguments[owned:]), tuple(bodies), ()
        if is_loop:
            counter, count = Symbol(f"k{next(self.numbers)}"), as_expr(rng.randrange(4))
            node = self.add(Repeat, *form, counter, count, False, shape=())
        else:
            pair = (
                self.add(View, self.read(), (ZERO, ZERO), (), shape=()) for _ in "ab"
            )
            flag = self.add(Map, "less", tuple(pair), shape=(), dtype=BOOL)
            node = self.add(If, *form, flag, shape=())
        for number, variable in enumerate(carried):
            self.values[variable] = self.add(Result, node, number)

    def fill(self, changing):
        for _ in range(self.rng.randrange(5) + 2 * (self.depth == 0)):
            variable, kind = self.rng.choice(changing), self.rng.random()
            if kind < 0.35 and self.depth < 3:
                self.control()
            elif kind < 0.55 or variable == 0:
                self.write_row(variable)
            else:
                self.assign(variable)

    def graph(self, variables, orders):
        outputs = {}
        for variable, order in zip(variables, orders, strict=False):
            node = self.values[variable]
            if variable and (
                node in outputs or not is_pure(node) or type(node) is Input
            ):
                node = self.add(Fresh, node)
            outputs[node] = Output(node, order)
        return Graph(tuple(self.nodes), tuple(outputs.values()))


def random_graph(seed):
    rng = random.Random(seed)
    scope = Scope(rng, itertools.count(), [(0, 1)] * VARIABLES, 1)
    scope.fill(range(VARIABLES))
    returned = rng.sample(range(1, VARIABLES), rng.randrange(VARIABLES))
    return scope.graph(returned, [rng.choice(ORDERS) for _ in returned])


@pytest.mark.parametrize("seed", range(40))
def test_passes_keep_the_meaning(seed):
    graph, sizes = random_graph(seed), {N: 2, WATCHFUL: 0}
    inputs = dict(enumerate(np.random.default_rng(seed).random((VARIABLES, 2, 2))))
    verify(graph)
    pruned = prune_control(graph)
    verify(pruned)
    before, after = (
        outcome(partial(evaluate, x), inputs, sizes) for x in (graph, pruned)
    )
    np.testing.assert_equal(after, before)
    assert_graph_agrees(pruned, inputs, sizes)
