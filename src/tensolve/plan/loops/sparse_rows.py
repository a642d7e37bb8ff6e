"""A CSR matrix times a vector, as a loop over rows that threads can share.

As in SciPy, each row is summed in order, the indices are trusted, and nothing warns.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tensolve.graph.nodes import (
    SPARSE_PRODUCT,
    BindSize,
    Blank,
    Call,
    Constant,
    Fresh,
    Graph,
    Map,
    Node,
    Repeat,
    Result,
    Update,
    View,
)
from tensolve.graph.traverse import rewrite_all, walk
from tensolve.plan.kinds import Blocks, Chunks
from tensolve.plan.loops.building import Header, Step
from tensolve.symbolic import Expr, Symbol

_INT64 = np.dtype(np.int64)


def by_rows(graph: Graph) -> Graph:
    if not any(map(_is_by_rows, walk(graph))):
        return graph
    names = (f"sparse{number}" for number in count())

    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, Call) and _is_by_rows(node):
            node = _product(node, next(names))
        yield node

    return rewrite_all(graph, rule)


def _is_by_rows(node: Node) -> bool:
    if not isinstance(node, Call) or node.function != SPARSE_PRODUCT:
        return False
    kind, _, (data, *_), dense, is_reflected = node.arguments
    # Seen from the other side, the columns of a CSC matrix are rows.
    if ("csc_" if is_reflected else "csr_") not in kind or len(dense.shape) != 1:
        return False
    dtype = node.returns[0].dtype
    return dtype.char in "fd" and {data.dtype.kind, dense.dtype.kind} <= {*"biuf"}


def _product(call: Call, name: str) -> Repeat:
    (returned,), (_, _, arrays, vector, _) = call.returns, call.arguments
    form, where = (returned.shape, returned.dtype), call.location
    row, entry = Symbol(f"{name}_row"), Symbol(f"{name}_entry")
    zeros = Constant(*form, bytes(returned.dtype.itemsize))
    rows = Step((Blank(*form, zeros, location=where), *arrays, vector))
    result, data, columns, starts, vector = rows.inputs
    first = _index(rows, starts, row.expr, f"{name}_first")
    last = _index(rows, starts, row.expr + 1, f"{name}_last")
    zero = rows.add(Constant((), result.dtype, zeros.bits))

    terms = Step((rows.add(Fresh((), zero.dtype, zero)), data, columns, vector))
    before, data, columns, vector = terms.inputs
    column = _index(terms, columns, first + entry.expr, f"{name}_column")
    places = (data, first + entry.expr), (vector, column)
    factors = tuple(terms.load(x, (at,), zero.dtype) for x, at in places)
    term = terms.add(Map((), zero.dtype, "multiply", factors))
    after = terms.add(Map((), zero.dtype, "add", (before, term)))
    loop = rows.add(terms.loop(Header(Blocks, last - first, where, entry), after))

    total = rows.add(Result((), zero.dtype, loop, 0))
    target = rows.add(View((), zero.dtype, result, (row.expr,), ()))
    header = Header(Chunks, returned.shape[0], where, row)
    return rows.loop(header, rows.add(Update(*form, target, total)))


def _index(step: Step, array: Node, at: Expr, name: str) -> Expr:
    symbol = Symbol(name, None)
    step.add(BindSize((), _INT64, symbol, step.load(array, (at,), _INT64)))
    return symbol.expr
