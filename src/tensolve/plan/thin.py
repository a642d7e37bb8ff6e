"""Thin products: a few rows against a wide matrix, as in a step of decoding.

Their time goes into reading the matrix, so they read it once, along its rows.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from tensolve.graph.nodes import (
    Constant,
    Contract,
    Input,
    Map,
    Node,
    Reshape,
    View,
    viewed,
)
from tensolve.kernel.nodes import Kernel, Product, Tile, Value, is_plain_read
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band
from tensolve.plan.cones import broadcasts
from tensolve.plan.costs import is_short
from tensolve.plan.fuse import Fusion
from tensolve.plan.inplace import RowsTogether
from tensolve.plan.memory import Memory, offset
from tensolve.plan.prepare import Tiled, as_sum, extents_of
from tensolve.plan.reorder.equal_sums import InOrder
from tensolve.plan.reorder.patterns import under_transposes
from tensolve.symbolic import ONE, Condition, Loop, product

_LARGE_MATRIX = 1 << 16
_MOST_ROWS = 48
_FEWEST_COLUMNS = 256


def read_matrix_once(assumptions: Assumptions, node: Node) -> Iterator[Node]:
    """Keep each of a handful of rows from making its own pass over a large matrix."""
    yield node
    if type(node) is not Contract or node.in_loops or node.dtype.char not in "fd":
        return
    extents, kept = extents_of(node), set(node.result_labels)
    for (_, few), (matrix, labels) in permutations(
        zip(node.operands, node.labels, strict=True), 2
    ):
        rows = [x for x in few if x not in labels and extents[x] != 1]
        height, depth, width = (
            product(extents[x] for x in group)
            for group in (rows, {*labels} - kept, {*labels} - {*few})
        )
        is_thin = is_short(height) and not (is_short(depth) or is_short(width))
        if not (is_thin and {*few} ^ {*labels} <= kept):
            continue
        if (axis := _dense_axis(matrix)) is None:
            continue
        is_across, is_plain = labels[axis] in kept, isinstance(viewed(matrix), Input)
        # One row makes one pass as it is, and may share that with other sums.
        if height == 1 and (is_plain or is_across):
            continue
        if not assumptions.prefers(Condition.at_least(depth * width, _LARGE_MATRIX)):
            continue
        if is_plain and (is_across or height != 2):
            yield Tiled(**vars(node))
        else:
            *_, total = as_sum(node)
            axes = tuple(map(node.result_labels.index, rows))
            form = node.shape, node.dtype, total, "reads its matrix once", axes
            yield RowsTogether(*form, location=node.location)
        return


def split_merged_terms(node: Node) -> Iterator[Node]:
    """One row's sum over axes that a reshape merged runs over each of them.

    Then weights that are quantised in groups find their scales with no division.
    """
    yield node
    if type(node) is not Contract or node.in_loops or len(node.operands) != 2:
        return
    for side in (0, 1):
        matrix, labels = under_transposes(node.operands[side], node.labels[side])
        row, own = node.operands[1 - side], node.labels[1 - side]
        if not (isinstance(matrix, Reshape) and isinstance(matrix.operand, Map)):
            continue
        whole, kept = matrix.operand, len(labels) - 1
        if (
            kept < 1
            or whole.shape[:kept] != matrix.shape[:-1]
            or not whole.shape[kept + 1 :]
        ):
            continue
        if own[-1:] != labels[-1:] or labels[-1] in node.result_labels:
            continue
        if not is_short(product(row.shape[:-1])):
            continue
        first = max(extents_of(node)) + 1
        terms = tuple(range(first, first + len(whole.shape) - kept))
        shape = row.shape[:-1] + whole.shape[kept:]
        split = Reshape(shape, row.dtype, row, location=row.location)
        both = own[:-1] + terms, labels[:-1] + terms
        yield replace(node, operands=(split, whole), labels=both)
        return


def _dense_axis(node: Node) -> int | None:
    """The axis along which the argument that a value comes from lies in memory."""
    match node:
        case Input() if ONE in node.strides:
            return node.strides.index(ONE)
        case View() if not broadcasts(node):
            move = ((_dense_axis(node.operand), ONE),)
            return next((k for k, x in enumerate(node.moves) if x == move), None)
        case Reshape() if _dense_axis(node.operand) == len(node.operand.shape) - 1:
            return len(node.shape) - 1
        case Map():
            whole = (x for x in node.operands if not _is_repeated(x))
            return _dense_axis(next(whole, node.operands[0]))
    return None


def _is_repeated(node: Node) -> bool:
    return isinstance(node, Constant) or (isinstance(node, View) and broadcasts(node))


def find_thin(
    fusion: Fusion,
    bands: Sequence[Band],
    split: Collection[Kernel],
    assumptions: Assumptions,
) -> dict[Kernel, bool]:
    """For each, whether the matrix is its left factor."""
    taken = {*split, *(kernel for band in bands for kernel in band.kernels)}
    thin = {}
    for kernel in fusion.kernels:
        if (node := kernel.product) is None or kernel in taken:
            continue
        if any(isinstance(x, InOrder) for x in kernel.nodes):
            continue  # A thin product sums in shorter blocks than others do.
        for is_left, matrix, columns, rows in (
            (False, node.right, node.columns, node.rows),
            (True, node.left, node.rows, node.columns),
        ):
            height = product(loop.extent for loop in rows)
            if (
                _lies_along(matrix, columns, node, fusion.memory)
                and assumptions.prefers(
                    Condition.at_least(columns[0].extent, _FEWEST_COLUMNS)
                )
                and assumptions.prefers(Condition.at_least(_MOST_ROWS, height))
            ):
                thin[kernel] = is_left
    return thin


def _lies_along(
    matrix: Value, columns: Sequence[Loop], node: Product, memory: Memory
) -> bool:
    """Whether it is a matrix in memory, with a dense row for each term."""
    if not is_plain_read(matrix) or len(columns) != 1 or len(node.depth) != 1:
        return False
    if isinstance(matrix.array, Tile) or memory.fixed_order(matrix.array) is None:
        return False
    position = offset(matrix.access, memory.strides(matrix.array))
    return position.slope(*columns) == 1 and position.slope(*node.depth) is not None
