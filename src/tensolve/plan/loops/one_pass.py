"""One pass over a large matrix for both products of ``a.T @ f(a @ x)``.

A block of rows gives its part of the inner product, and is still in a cache when the
outer one adds that part's terms.
"""

from collections import Counter
from dataclasses import replace

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import deadline, overwritten
from tensolve.graph.nodes import (
    Constant,
    Contract,
    Fresh,
    Graph,
    Input,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Update,
    viewed,
)
from tensolve.graph.traverse import operands, substitute
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.loops.building import Body, Header
from tensolve.plan.loops.kinds import Blocks
from tensolve.plan.loops.rows import BEYOND_CACHE, BLOCK_BYTES, Rows, Uneven
from tensolve.plan.memory import bytes_of, input_order
from tensolve.plan.reorder.patterns import under_transposes
from tensolve.symbolic import Condition, Expr, Symbol, as_expr, maximum, minimum

_FEWEST_ROWS = 16


def in_one_pass(
    node: Contract, graph: Graph, name: str, assumptions: Assumptions
) -> Graph | None:
    """The graph with a loop for this outer product, if it is one."""
    if sorted(map(len, node.labels)) != [1, 2] or node.dtype.char not in "fd":
        return None
    factors = map(under_transposes, node.operands, node.labels)
    (vector, (row,)), (matrix, labels) = sorted(factors, key=lambda x: len(x[1]))
    if not isinstance(matrix, Input) or labels != (row, *node.result_labels):
        return None
    if input_order(matrix)[0]:
        return None
    outer = replace(node, operands=(matrix, vector), labels=(labels, (row,)))
    chain = _chain(vector, node, graph)
    if not any(
        isinstance(x, Contract) and matrix in map(viewed, x.operands) for x in chain
    ):
        return None
    if not assumptions.holds(Condition.at_least(bytes_of(matrix), BEYOND_CACHE)):
        return None
    sources = list(
        dict.fromkeys(x for each in (outer, *chain) for x in _sources(each, chain))
    )
    form, where = (node.shape, node.dtype), node.location
    height, width = matrix.shape
    each = as_expr(BLOCK_BYTES // node.dtype.itemsize) // maximum(width, 1)
    rows = maximum(each, _FEWEST_ROWS)

    def one_block(body: Body, block: Expr) -> None:
        first, (before, *arrays) = body.bind(block * rows), body.arrays
        length = body.bind(minimum(rows, height - first))
        given = dict(zip(sources, arrays, strict=True))
        part = Rows(body.nodes, given.get, first, length).product(outer, row)
        total = Map(*form, "add", (before, part), location=where, site=node.site)
        body.arrays[0] = Update(*form, before, total, location=where)
        body.nodes += part, total, body.arrays[0]

    zeros = Constant(*form, bytes(node.dtype.itemsize))
    start = Fresh(*form, zeros, location=where)
    step = Graph((), (Output(start, (0,)),))
    model = Repeat(
        (), BOOL, (start,), tuple(sources), (step,), (), Symbol(name), None, False
    )
    try:
        loop = Body(model).loop(
            Header(Blocks, (height + rows - 1) // rows, where), one_block
        )
    except Uneven:
        return None
    nodes = zeros, start, loop, (result := Result(*form, loop, 0, location=where))
    at = graph.nodes.index(node)
    earlier = (x for x in graph.nodes[:at] if x not in chain)
    whole = Graph((*earlier, *nodes, *graph.nodes[at:]), graph.outputs)
    return substitute(whole, {node: result})


def _chain(vector: Node, outer: Node, graph: Graph) -> dict[Node, None]:
    """The vectors behind this one that nothing else reads, and that can wait for it."""
    uses = Counter(x for node in graph.nodes for x in operands(node))
    uses.update(output.node for output in graph.outputs)
    ends, at = overwritten(graph), graph.nodes.index(outer)
    chain, inside = dict[Node, None](), Counter([vector])
    for node in reversed(graph.nodes[:at]):
        is_link = isinstance(node, Map | Contract) and node.shape == vector.shape
        if (
            is_link
            and 0 < inside[node] == uses[node]
            and at < deadline(operands(node), ends)
        ):
            chain[node] = None
            if isinstance(node, Map):
                inside.update(operands(node))
    return chain


def _sources(node: Node, chain: dict[Node, None]) -> list[Node]:
    return [x for x in operands(node) if x not in chain]
