"""One pass over a large matrix for ``v @ a`` and ``a @ x``, as in ``a.T @ f(a @ x)``.

A few rows give their part of the product with ``x``, and are still in a core's cache
when the other product adds their terms. Threads take chunks of such blocks, each with
a partial sum of its own. The chunks depend on the sizes alone.
"""

from dataclasses import replace
from functools import partial

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import deadline, overwritten, reads
from tensolve.graph.nodes import (
    Blank,
    Constant,
    Contract,
    Fresh,
    Graph,
    HostOp,
    Input,
    Map,
    Node,
    Output,
    Reduce,
    Repeat,
    Result,
    View,
)
from tensolve.graph.traverse import operands, substitute
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.costs import BEYOND_CACHE
from tensolve.plan.jamming import ROWS
from tensolve.plan.kinds import Blocks, Chunks
from tensolve.plan.loops.building import Body, Header
from tensolve.plan.loops.rows import Rows, Uneven
from tensolve.plan.memory import bytes_of, input_order
from tensolve.plan.reorder.patterns import under_transposes
from tensolve.symbolic import (
    ONE,
    ZERO,
    Condition,
    Expr,
    Symbol,
    as_expr,
    maximum,
    minimum,
)

_BLOCK_BYTES = 256 << 10
_FEWEST_CHUNKS, _MOST_CHUNKS = 4, 64
_SHORTEST_CHUNK = 32
"""In rows, so that the partial sums are slight beside the matrix."""


def in_one_pass(
    node: Contract, graph: Graph, name: str, assumptions: Assumptions
) -> Graph | None:
    """The graph with a loop for this sum of rows, if it is one."""
    if (outer := _plain(node, kept=1)) is None:
        return None
    matrix, vector = outer.operands
    if not (chain := _chain(matrix, vector, graph)):
        return None
    sources = {x: None for y in (outer, *chain) for x in operands(y) if x not in chain}
    others = (x for x in graph.nodes if x is not node and x not in chain)
    read = {x for y in others for x in operands(y)} | {x.node for x in graph.outputs}
    stored = [x for x in chain if x in read]
    if (around := _place(graph, {*chain, node}, [*sources])) is None:
        return None
    gains = (
        Condition.at_least(bytes_of(matrix), BEYOND_CACHE),
        Condition.at_least(matrix.shape[0], _FEWEST_CHUNKS * _SHORTEST_CHUNK),
    )
    if not all(map(assumptions.holds, gains)):
        return None
    try:
        nodes, results = _Pass(outer, stored, [*sources]).write(name)
    except Uneven:
        return None
    whole = Graph((*around[0], *nodes, *around[1]), graph.outputs)
    return substitute(whole, dict(zip((node, *stored), results, strict=True)))


def _plain(node: Node, kept: int) -> Contract | None:
    """As a C-ordered argument times a vector, if it is that and keeps this axis."""
    if not isinstance(node, Contract) or node.dtype.char not in "fd":
        return None
    if sorted(map(len, node.labels)) != [1, 2]:
        return None
    factors = map(under_transposes, node.operands, node.labels)
    (vector, summed), (matrix, labels) = sorted(factors, key=lambda x: len(x[1]))
    if not isinstance(matrix, Input) or input_order(matrix)[0]:
        return None
    if (node.result_labels, summed) != ((labels[kept],), (labels[1 - kept],)):
        return None
    return replace(node, operands=(matrix, vector), labels=(labels, summed))


def _chain(matrix: Node, vector: Node, graph: Graph) -> dict[Node, None]:
    """The products with the rows, and the elementwise way from them to the vector.

    If none leads there, the first one stands alone.
    """
    rowwise: dict[Node, None] = {}
    for node in graph.nodes:
        is_dot = (plain := _plain(node, kept=0)) and plain.operands[0] is matrix
        if is_dot or (isinstance(node, Map) and rowwise.keys() & node.operands):
            rowwise[node] = None
    needed = {vector if vector in rowwise else next(iter(rowwise), vector)}
    for node in reversed(rowwise):
        if node in needed and isinstance(node, Map):
            needed.update(node.operands)
    return {x: None for x in rowwise if x in needed}


def _place(
    graph: Graph, group: set[Node], sources: list[Node]
) -> tuple[list[Node], list[Node]] | None:
    """The nodes before and after a place where all of the group can be computed."""
    nodes, needed = graph.nodes, reads(sources)
    first, *_, last = (at for at, x in enumerate(nodes) if x in group)
    if not needed.isdisjoint(group) or any(
        isinstance(x, HostOp) for x in nodes[first:last]
    ):
        return None
    readers = (
        at
        for at, x in enumerate(nodes)
        if x not in group and not group.isdisjoint(operands(x))
    )
    at = int(min(last, deadline(sources, overwritten(graph)), *readers))
    late = [x for x in nodes[at:] if x in needed]
    if not all(isinstance(x, Input | Constant | View) for x in late):
        return None
    before = [x for x in nodes[:at] if x not in group]
    return before + late, [x for x in nodes[at:] if x not in group and x not in late]


class _Pass:
    """It consumes the partial sums, and memory for the vectors that are ``stored``."""

    def __init__(
        self, outer: Contract, stored: list[Node], sources: list[Node]
    ) -> None:
        self._outer, self._stored, self._sources = outer, stored, sources
        self._height, width = outer.operands[0].shape
        fitting = as_expr(_BLOCK_BYTES // outer.dtype.itemsize) // maximum(width, 1)
        self._rows = maximum(fitting // ROWS, 1) * ROWS
        self._chunk = maximum(self._height // _MOST_CHUNKS + 1, _SHORTEST_CHUNK)

    def write(self, name: str) -> tuple[list[Node], list[Node]]:
        """The nodes, and those that stand for the sum of rows and each stored one."""
        outer, where = self._outer, self._outer.location
        chunks = (self._height + self._chunk - 1) // self._chunk
        forms = [((chunks, *outer.shape), outer.dtype)]
        forms += ((x.shape, x.dtype) for x in self._stored)
        zeros = [Constant(*form, bytes(form[1].itemsize)) for form in forms]
        kinds = Fresh, *[Blank] * len(self._stored)
        arrays = tuple(
            kind(x.shape, x.dtype, x, location=where)
            for kind, x in zip(kinds, zeros, strict=True)
        )
        step = Graph((), tuple(Output(x, tuple(range(len(x.shape)))) for x in arrays))
        given = arrays, tuple(self._sources), (step,), ()
        model = Repeat((), BOOL, *given, Symbol(name), None, False)
        loop = Body(model).loop(Header(Chunks, chunks, where), self._one_chunk)
        sums, *vectors = (
            Result(*form, loop, k, location=where) for k, form in enumerate(forms)
        )
        form = outer.shape, outer.dtype, "add", sums, (0,)
        total = Reduce(*form, location=where, site=outer.site)
        return [*zeros, *arrays, loop, sums, *vectors, total], [total, *vectors]

    def _one_chunk(self, body: Body, chunk: Expr) -> None:
        top, rows = body.bind(chunk * self._chunk), self._rows
        height = body.bind(minimum(self._chunk, self._height - top))
        blocks = Header(Blocks, (height + rows - 1) // rows, self._outer.location)
        body.repeat(blocks, partial(self._one_block, chunk, top, height))

    def _one_block(
        self, chunk: Expr, top: Expr, height: Expr, body: Body, block: Expr
    ) -> None:
        outer, where = self._outer, self._outer.location
        first = body.bind(top + block * self._rows)
        length = body.bind(minimum(self._rows, top + height - first))
        captured = body.arrays[1 + len(self._stored) :]
        given = dict(zip(self._sources, captured, strict=True))
        rows = Rows(body.nodes, given.get, first, length)
        part = rows.product(outer, outer.labels[0][0])
        form = outer.shape, outer.dtype
        before = View(*form, body.arrays[0], (chunk, ZERO), (((1, ONE),),))
        total = Map(*form, "add", (before, part), location=where, site=outer.site)
        body.nodes += part, before, total
        body.update(0, before, total)
        for slot, node in enumerate(self._stored, 1):
            form = (length,), node.dtype
            body.nodes.append(
                target := View(*form, body.arrays[slot], (first,), (((0, ONE),),))
            )
            body.update(slot, target, rows.block(node))
