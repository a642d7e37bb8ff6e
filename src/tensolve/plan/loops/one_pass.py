"""One pass over a large matrix for both products of ``a.T @ f(a @ x)``.

A block of rows gives its part of the inner product, and is still in a cache when the
outer one adds that part's terms.
"""

from collections import Counter
from dataclasses import replace

from tensolve.graph.effects import deadline, overwritten
from tensolve.graph.nodes import (
    Constant,
    Contract,
    Fresh,
    Graph,
    Input,
    Map,
    Node,
    Update,
    viewed,
)
from tensolve.graph.traverse import operands, substitute
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.loops.kinds import Blocks
from tensolve.plan.loops.rows import BEYOND_CACHE, BLOCK_BYTES, Nesting, Rows, Uneven
from tensolve.plan.memory import bytes_of, input_order
from tensolve.plan.reorder.patterns import under_transposes
from tensolve.symbolic import Condition, Expr, as_expr, maximum, minimum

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
    zeros = Constant(node.shape, node.dtype, bytes(node.dtype.itemsize))
    arrays: list[Node] = [Fresh(node.shape, node.dtype, zeros), *sources]
    nodes: list[Node] = [zeros, arrays[0]]
    nest, (height, width) = Nesting(name, list(arrays), 1, node.location), matrix.shape
    each = as_expr(BLOCK_BYTES // node.dtype.itemsize) // maximum(width, 1)
    rows = maximum(nest.bind(each, nodes), _FEWEST_ROWS)

    def one_block(block: Expr, inner: list[Node], nodes: list[Node]) -> None:
        length = nest.bind(minimum(rows, height - block * rows), nodes)
        given = dict(zip(sources, inner[1:], strict=True))
        part = Rows(nodes, given.get, block * rows, length).product(outer, row)
        form, where = (node.shape, node.dtype), node.location
        total = Map(*form, "add", (inner[0], part), location=where, site=node.site)
        inner[0] = Update(*form, inner[0], total, location=where)
        nodes += part, total, inner[0]

    try:
        nest.loop(Blocks, (height + rows - 1) // rows, one_block, arrays, nodes)
    except Uneven:
        return None
    at = graph.nodes.index(node)
    earlier = (x for x in graph.nodes[:at] if x not in chain)
    whole = Graph((*earlier, *nodes, *graph.nodes[at:]), graph.outputs)
    return substitute(whole, {node: arrays[0]})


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
