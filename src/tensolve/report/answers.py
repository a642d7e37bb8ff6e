"""Finding the trace in which a call that guesses would end."""

from contextlib import suppress

import numpy as np

from tensolve.codegen.cpu.target import host
from tensolve.errors import Answers, WrongGuess
from tensolve.graph.evaluator import evaluate
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Check, Graph
from tensolve.graph.traverse import prune
from tensolve.plan.reorder import Orders
from tensolve.runtime.cuda.guards import Match
from tensolve.trace.guesses import CONFIRM


def corrected_answers(verdict: Trace, match: Match) -> Answers | None:
    """What the data say, if they contradict a guess. Arrays on a GPU are not read.

    NumPy works through the graph up to its last guess, so nothing is written.
    """
    nodes = verdict.graph.nodes
    ends = [
        place + 1
        for place, node in enumerate(nodes)
        if isinstance(node, Check) and node.function == CONFIRM
    ]
    if not ends or not match.passes(verdict.guards) or match.borrowed.values:
        return None
    orders = Orders(prune(Graph(nodes[: ends[-1]], ())), True, host().vector_bytes)
    sizes = match.sizes.symbols
    graph = orders.choose(sizes).graph
    # Any other error is for the call itself to raise.
    with suppress(Exception), np.errstate(all="ignore"):
        try:
            evaluate(graph, match.arrays | match.numbers, sizes)
        except WrongGuess as wrong:
            return wrong.answers
    return None
