"""A CSR matrix times a vector, as a loop over rows that threads can share.

As in SciPy, each row is summed in order, the indices are trusted, and nothing warns.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import TypeVar

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import (
    SPARSE_PRODUCT,
    BindSize,
    Blank,
    Call,
    Constant,
    DType,
    Fresh,
    Graph,
    Input,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Update,
    View,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import rewrite_all, walk
from tensolve.plan.loops.kinds import Blocks, Chunks
from tensolve.symbolic import Expr, Symbol

_INT64 = np.dtype(np.int64)

N = TypeVar("N", bound=Node)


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
    form, row = (returned.shape, returned.dtype), Symbol(f"{name}_row")
    zeros = Constant(*form, bytes(returned.dtype.itemsize))
    given = Blank(*form, zeros, location=call.location), *arrays, vector
    step = _Step(given)
    result, data, columns, starts, vector = step.inputs
    first = step.index(starts, row.expr, f"{name}_first")
    last = step.index(starts, row.expr + 1, f"{name}_last")
    zero = step.add(Constant((), result.dtype, zeros.bits))
    terms = step.add(Fresh((), zero.dtype, zero)), data, columns, vector
    entry = Symbol(f"{name}_entry")
    dot = _dot(_Step(terms), first + entry.expr, f"{name}_column")
    loop = step.add(_loop(Blocks, terms, dot, entry, last - first, call))
    total = step.add(Result((), zero.dtype, loop, 0))
    target = step.add(View((), zero.dtype, result, (row.expr,), ()))
    body = step.close(Update(*form, target, total))
    return _loop(Chunks, given, body, row, returned.shape[0], call)


def _dot(step: _Step, entry: Expr, name: str) -> Graph:
    total, data, columns, vector = step.inputs
    column, dtype = step.index(columns, entry, name), total.dtype
    factors = step.load(data, entry, dtype), step.load(vector, column, dtype)
    term = step.add(Map((), dtype, "multiply", factors))
    return step.close(Fresh((), dtype, step.add(Map((), dtype, "add", (total, term)))))


def _loop(
    kind: type[Repeat],
    given: tuple[Node, ...],
    body: Graph,
    counter: Symbol,
    steps: Expr,
    call: Call,
) -> Repeat:
    """It consumes the first argument."""
    parts = given[:1], given[1:], (body,), (), counter, steps, False
    return kind((), BOOL, *parts, location=call.location)


class _Step:
    def __init__(self, given: tuple[Node, ...]) -> None:
        self.inputs = [
            Input(x.shape, x.dtype, k, dense_strides(x.shape))
            for k, x in enumerate(given)
        ]
        self._nodes = list[Node](self.inputs)

    def add(self, node: N) -> N:
        self._nodes.append(node)
        return node

    def load(self, array: Node, at: Expr, dtype: DType) -> Node:
        element = self.add(View((), array.dtype, array, (at,), ()))
        op = "copy" if dtype == array.dtype else "cast"
        return self.add(Map((), dtype, op, (element,)))

    def index(self, array: Node, at: Expr, name: str) -> Expr:
        symbol = Symbol(name, None)
        self.add(BindSize((), _INT64, symbol, self.load(array, at, _INT64)))
        return symbol.expr

    def close(self, result: Node) -> Graph:
        output = Output(self.add(result), tuple(range(len(result.shape))))
        return Graph(tuple(self._nodes), (output,))
