"""Finding the trace in which a call that guesses would end."""

from contextlib import suppress

import numpy as np

from tensolve.cuda.guards import Match
from tensolve.errors import Answers, WrongGuess
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Graph, Library
from tensolve.graph.traverse import prune
from tensolve.plan import as_written
from tensolve.trace.guesses import CONFIRM


def corrected_answers(verdict: Trace, match: Match) -> Answers | None:
    """What the data say, if they contradict a guess. Arrays on a GPU are not read.

    NumPy works through the graph up to its last guess, so nothing is written.
    """
    nodes = verdict.graph.nodes
    ends = [
        place + 1
        for place, node in enumerate(nodes)
        if isinstance(node, Library) and node.function == CONFIRM
    ]
    if not ends or not match.passes(verdict.guards) or match.borrowed.values:
        return None
    graph = prune(Graph(nodes[: ends[-1]], ()))
    # Any other error is for the call itself to raise.
    with suppress(Exception), np.errstate(all="ignore"):
        try:
            as_written.run(graph, match.arrays | match.numbers, match.sizes.symbols)
        except WrongGuess as wrong:
            return wrong.answers
    return None
