"""Whole matrices of derivatives, a row or a column at a time."""

from collections.abc import Sequence
from contextlib import suppress

from tensolve.autodiff.cotangents import Zeros
from tensolve.autodiff.reverse import pull_back
from tensolve.autodiff.values import Value, iota
from tensolve.autodiff.writer import NoDerivative, Writer
from tensolve.graph.nodes import Map, Node
from tensolve.symbolic import Condition, product, total


def jacobian(
    w: Writer, nodes: list[Node], arguments: Sequence[Node], results: Sequence[Node]
) -> list[list[Node]]:
    """For each result and argument, an array with the axes of one and then the other.

    As for ``pull_back``, the forward ``nodes`` are amended.
    """
    rows, columns = (total(product(x.shape) for x in xs) for xs in (results, arguments))
    has_rows = any(y.shape for y in results)
    if has_rows and w.sizes.decide(Condition.below(columns, rows), may_guard=False):
        with suppress(NoDerivative):  # A user's rule can only be run backward.
            return _by_columns(w, nodes, arguments, results)
    return [_by_rows(w, nodes, arguments, y) for y in results]


def _by_rows(
    w: Writer, nodes: list[Node], arguments: Sequence[Node], y: Node
) -> list[Node]:
    if not y.shape:
        return pull_back(w, nodes, arguments, [(y, w.constant(1, y.dtype))])
    shapes = [(*w.shape(y), *w.shape(x)) for x in arguments]
    counter, count, body = w.symbol(), product(w.shape(y)), w.another()
    seed = iota(body, count).equals(counter.expr).cast(y.dtype).reshape(w.shape(y))
    found = pull_back(body, nodes, arguments, [(y, seed.node)], Zeros.UNUSED)
    blanks = [w.blank((count, *w.shape(x)), x.dtype) for x in arguments]
    filled = []
    for number, (blank, row) in enumerate(zip(blanks, found, strict=True)):
        head = body.head(number, blank.shape, blank.dtype)
        filled.append(body.update(body.block(head, row.shape, [counter.expr]), row))
    stacks = w.repeat(counter, count, blanks, body, filled)
    return [Value(w, x).reshape(s).node for x, s in zip(stacks, shapes, strict=True)]


def _by_columns(
    w: Writer, nodes: list[Node], arguments: Sequence[Node], results: Sequence[Node]
) -> list[list[Node]]:
    """The backward pass multiplies its seed by the transpose, whose rows these are."""
    linear, rest = w.another(), w.another()
    ones = (linear.constant(1, y.dtype, y.shape) for y in results)
    seeds = [linear.append(Map, x.shape, x.dtype, "copy", (x,)) for x in ones]
    pulled = pull_back(linear, nodes, arguments, zip(results, seeds, strict=True))
    columns = [_by_rows(rest, linear.nodes, seeds, x) for x in pulled]
    for node in (*linear.nodes, *rest.nodes):
        w.keep(node)

    def turned(block: Node, x: Node) -> Node:
        axes, cut = list(range(len(block.shape))), len(x.shape)
        return Value(w, block).transpose(axes[cut:] + axes[:cut]).cast(x.dtype).node

    return [
        [turned(blocks[k], x) for blocks, x in zip(columns, arguments, strict=True)]
        for k in range(len(results))
    ]
