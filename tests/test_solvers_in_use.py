"""The compiler, the libraries and the command run the same code."""

import itertools
import json
import random
import re
import sys
from functools import reduce

import numpy as np
import pytest

import tensolve
from tensolve import index, order
from tensolve.cli import main
from tensolve.index.propagation import Propagation
from tensolve.order.search import search


def entered(function, *args):
    """The code of every Python function that a first call runs.

    The disk cache must not know the function from another test.
    """
    seen, before = set(), sys.getprofile()
    sys.setprofile(lambda frame, event, _: seen.add(frame.f_code))
    try:
        tensolve.jit(function)(*args)
    finally:
        sys.setprofile(before)
    return seen


def matrices(extents, dtype="f8"):
    return [np.ones(shape, dtype) for shape in itertools.pairwise(extents)]


def test_jit_orders_a_chain_with_the_order_solver():
    seen = entered(
        lambda a, b, c, d: a @ b @ c @ d + 1.375, *matrices([90, 10, 80, 11, 70])
    )
    for function in (
        order.flatten,
        order.Chain.paths,
        order.Chain.step,
        order.Picoseconds.product,
        order.Dispatcher.select,
        order.pick,
        search,
    ):
        assert function.__code__ in seen, function


def test_jit_fuses_with_the_index_solver():
    def function(x):
        e = np.exp(x * 1.375)
        return e, e + e.T, e - e.T

    seen = entered(function, np.ones((20, 20)))
    for method in (
        index.Network.add,
        index.Network.propagate,
        Propagation.turn,
        Propagation._send,
        Propagation._passing,
        Propagation._sibling,
        index.decide,
    ):
        assert method.__code__ in seen, method


def shapes(count, many):
    """Inner extents of 1 are left out: they make outer products, not a chain."""
    rng, sizes = random.Random(count), [2, 5, 7, 9, 30, 100, 400]
    for _ in range(many):
        first, last = rng.choices([1, *sizes], k=2)
        yield [first, *rng.choices(sizes, k=count - 1), last]


GRID = [
    *itertools.product([3, 200], repeat=4),
    *shapes(4, 6),
    *shapes(5, 2),
    *shapes(7, 2),
    [40, 0, 40, 9],
    [1, 9, 400, 1],
]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_the_command_and_explain_agree(dtype, capsys):
    def chain(*factors):
        return reduce(np.matmul, factors)

    winners = set()
    for extents in GRID if dtype == "float64" else GRID[1::5]:
        assert main(["order", *map(str, extents), "--dtype", dtype, "--json"]) == 0
        (advice,) = json.loads(capsys.readouterr().out)["survivors"]
        report = tensolve.jit(chain).explain(*matrices(extents, dtype))
        if not (decisions := report.to_dict()["orders"]):
            assert advice["orders"] == [str(order.left_to_right(len(extents) - 1))]
            continue
        (decision,) = decisions
        values = {x["order"]: x["value"] for x in reversed(decision["candidates"])}
        assert advice["orders"] == [re.sub(r"factors|\[|]", "", decision["winner"])], (
            extents
        )
        assert advice["cost"] == {"1": values[decision["winner"]]}, extents
        winners.update(advice["orders"])
    assert len(winners) > 1
