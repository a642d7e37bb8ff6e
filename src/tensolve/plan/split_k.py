"""Split-K: products that store partial sums, and run their epilogue afterwards.

That lets threads share a long depth when the result is small, and lets a
symmetric product compute only one triangle.
"""

from collections.abc import Sequence
from enum import Enum

from tensolve.kernel.keys import structural_key
from tensolve.kernel.nodes import Kernel, Product
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band
from tensolve.plan.reorder.equal_sums import InOrder
from tensolve.plan.reorder.writer import Symmetric
from tensolve.symbolic import Condition, product

_SYMMETRIC_DEPTH = 128
"""A shallower product is quicker to compute twice than to mirror."""


class SplitK(Enum):
    DEEP = "split over its depth"
    SYMMETRIC = "symmetric"


def find_split_k(
    kernels: Sequence[Kernel], bands: Sequence[Band], assumptions: Assumptions
) -> dict[Kernel, SplitK]:
    banded = {kernel for band in bands for kernel in band.kernels}
    split_k = {}
    for kernel in kernels:
        if (node := kernel.product) is None or kernel in banded:
            continue
        rows, columns, depth = (
            product(loop.extent for loop in group)
            for group in (node.rows, node.columns, node.depth)
        )
        if any(isinstance(x, InOrder) for x in kernel.nodes) and not (
            _is_symmetric(node) and assumptions.holds(Condition.below(depth, rows))
        ):
            continue  # Split-K would cut so long a depth into chunks.
        if _is_symmetric(node) or any(isinstance(x, Symmetric) for x in kernel.nodes):
            if assumptions.holds(Condition.at_least(depth, _SYMMETRIC_DEPTH)):
                split_k[kernel] = SplitK.SYMMETRIC
        elif assumptions.holds(Condition.at_least(depth, 16 * (rows + columns) + 4096)):
            split_k[kernel] = SplitK.DEEP
    return split_k


def _is_symmetric(node: Product) -> bool:
    """Whether the right factor is the left one, with columns for rows."""
    (row, *more), (column, *others) = node.rows, node.columns
    if more or others or row.extent != column.extent:
        return False
    left = structural_key([node.left], id, {row: column.expr})
    return left == structural_key([node.right], id, {})
