"""Rewrite contractions and reductions in the forms that kernels are made of.

Afterwards a ``Contract`` is a real matrix product, worth packing and tiling; any
other has become a sum of products, which fuses like other loops.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tensolve.graph.dtypes import is_half
from tensolve.graph.nodes import (
    Constant,
    Contract,
    DType,
    Graph,
    Map,
    Node,
    Reduce,
    View,
    viewed,
)
from tensolve.graph.traverse import rewrite, unused
from tensolve.kernel.nodes import identity
from tensolve.plan.cones import is_resident
from tensolve.plan.costs import is_short
from tensolve.plan.inplace import Snapshot
from tensolve.plan.memory import bytes_of
from tensolve.plan.reductions import ChunkCount, in_chunks
from tensolve.symbolic import ONE, ZERO, Expr, product


def prepare(
    graph: Graph,
    tiled: str,
    chunks: ChunkCount,
    is_large: Callable[[Expr], bool] = lambda size: False,
) -> Graph:
    """``tiled`` has the kinds of dtype for which the back end has a matrix product."""
    expand, chunk = partial(_expand, tiled), partial(in_chunks, chunks)
    split = partial(_split_complex, is_large)
    for rule in (_widen_halves, split, expand, _answer_trivial, chunk):
        graph = rewrite(graph, rule)
    return graph


def _map(op: str, dtype: DType, *operands: Node, site: int | None = None) -> Map:
    first = operands[0]
    return Map(first.shape, dtype, op, operands, location=first.location, site=site)


def _widen_halves(node: Node) -> Iterator[Node]:
    """NumPy accumulates float16 in float32, and rounds once."""
    single = np.dtype(np.float32)
    if not is_half(node.dtype):
        yield node
    elif isinstance(node, Contract):
        operands = tuple(_map("cast", single, operand) for operand in node.operands)
        total: Node = replace(node, dtype=single, operands=operands)
        yield _map("cast", node.dtype, total, site=node.site)
    elif isinstance(node, Reduce) and node.op in ("add", "multiply"):
        total = replace(node, dtype=single, operand=_map("cast", single, node.operand))
        yield _map("cast", node.dtype, total, site=node.site)
    else:
        yield node


def _split_complex(is_large: Callable[[Expr], bool], node: Node) -> Iterator[Node]:
    """A complex matrix product is four real ones."""
    if not (isinstance(node, Contract) and node.dtype.kind == "c" and _is_wide(node)):
        yield node
        return
    real = np.finfo(node.dtype).dtype
    a, b, c, d = (_map(op, real, x) for x in node.operands for op in ("real", "imag"))
    ac, bd, ad, bc = (
        replace(node, dtype=real, operands=pair)
        for pair in ((a, c), (b, d), (a, d), (b, c))
    )
    combine = partial(_map, site=node.site)
    yield from (a, b, c, d)
    if not is_large(bytes_of(node) // 4):
        parts = combine("subtract", real, ac, bd), combine("add", real, ad, bc)
        yield from (ac, bd, ad, bc, *parts, _map("complex", node.dtype, *parts))
        return
    # One product after another goes into memory that the result can take over.
    total = _map("complex", node.dtype, ac, ac)
    yield from (ac, total)
    for half, op, term in ((0, "subtract", bd), (1, None, ad), (1, "add", bc)):
        reason = "gathers the four products of a complex one"
        stored = Snapshot(node.shape, node.dtype, total, reason, location=node.location)
        halves: list[Node] = [_map(x, real, stored) for x in ("real", "imag")]
        yield from (stored, term, *halves)
        halves[half] = term if op is None else combine(op, real, halves[half], term)
        yield from (halves[half], total := _map("complex", node.dtype, *halves))


def extents_of(node: Contract) -> dict[int, Expr]:
    return {
        label: extent
        for operand, labels in zip(node.operands, node.labels, strict=True)
        for label, extent in zip(labels, operand.shape, strict=True)
    }


class Tiled(Contract):
    """A matrix product that is worth tiling, however few rows it has."""


def _is_wide(node: Contract) -> bool:
    """Whether it has rows, columns and depth to tile, and nothing else to sum."""
    if isinstance(node, Tiled):
        return True
    extents, kept = extents_of(node), set(node.result_labels)
    left, right = map(set, node.labels)
    groups = (left - right, right - left, (left & right) - kept)
    sizes = (product(extents[label] for label in group) for group in groups)
    return (left ^ right) <= kept and not any(map(is_short, sizes))


def _expand(tiled: str, node: Node) -> Iterator[Node]:
    if not isinstance(node, Contract) or (node.dtype.kind in tiled and _is_wide(node)):
        yield node
    else:
        yield from as_sum(node)


def as_sum(node: Contract) -> Iterator[Node]:
    """A contraction as a sum of elementwise products."""
    extents, rank = extents_of(node), len(node.shape)
    order = [*node.result_labels, *(x for x in extents if x not in node.result_labels)]
    factors: list[Node] = [
        View(
            tuple(extents[label] for label in order),
            node.dtype,
            operand,
            (ZERO,) * len(labels),
            tuple(((labels.index(x), ONE),) if x in labels else () for x in order),
            location=node.location,
        )
        for operand, labels in zip(node.operands, node.labels, strict=True)
    ]
    terms = _map("multiply", node.dtype, *factors, site=node.site)
    yield terms
    if summed := tuple(range(rank, len(order))):
        op = "logical_or" if node.dtype.kind == "b" else "add"
        where, site = node.location, node.site
        yield Reduce(
            node.shape, node.dtype, op, terms, summed, location=where, site=site
        )


def _answer_trivial(node: Node) -> Iterator[Node]:
    """A reduction of nothing, or a search among one, has a known answer."""
    if isinstance(node, Reduce):
        length = product(node.operand.shape[axis] for axis in node.axes)
        searches = node.op.startswith("arg")
        if length == 0 or (searches and length == 1):
            if length == 1 and not is_resident(viewed(node.operand)):
                yield unused(node.operand)  # It may still warn.
            bits = identity("add" if searches else node.op, node.dtype).tobytes()
            node = Constant(node.shape, node.dtype, bits, location=node.location)
    yield node
