"""Finding the trace in which a call that guesses would end."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tensolve.codegen.cpu.target import host
from tensolve.errors import Answers, Misspeculation
from tensolve.graph.evaluator import evaluate
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Check, Graph
from tensolve.graph.streams import rewinding
from tensolve.graph.traverse import prune
from tensolve.plan.reorder import Orders
from tensolve.report.bindings import bind
from tensolve.trace.speculation import CONFIRM


def corrected_answers(
    verdict: Trace, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Answers | None:
    """What the data say, if they contradict a guess. Arrays on a GPU are not read.

    NumPy works through the graph up to its last guess, so nothing is written.
    """
    nodes = verdict.graph.nodes
    ends = [
        place + 1
        for place, node in enumerate(nodes)
        if isinstance(node, Check) and node.function == CONFIRM
    ]
    found = bind(verdict.guards, args, kwargs, verdict.streams) if ends else None
    if found is None or found.borrowed:
        return None
    orders = Orders(prune(Graph(nodes[: ends[-1]], ())), True, host().vector_bytes)
    sizes = found.sizes
    graph = orders.choose(sizes).graph
    # Any other error is for the call itself to raise.
    with suppress(Exception), np.errstate(all="ignore"), rewinding(found.generators):
        try:
            evaluate(graph, {n: np.asarray(x) for n, x in found.inputs.items()}, sizes)
        except Misspeculation as wrong:
            return wrong.answers
    return None
