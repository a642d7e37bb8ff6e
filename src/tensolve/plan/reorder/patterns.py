"""What single nodes mean in linear algebra."""

from collections import Counter
from itertools import pairwise
from typing import TypeGuard

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import (
    Call,
    Constant,
    Contract,
    DType,
    Iota,
    Map,
    Node,
    Reduce,
    Reshape,
    Result,
    View,
    viewed,
)

SUMS = ("add", "subtract")
_SOLVERS = [f"numpy.linalg:{x}" for x in ("inv", "solve", "pinv", "det", "slogdet")]

_MOST_IN_TURN = 6


def rounds(dtype: DType) -> bool:
    """Whether the order of a product shows in its result."""
    return kind_of(dtype) in "fc"


def followed(node: Node) -> list[int | None] | None:
    """For each axis of a view's operand, the view's axis that runs along it from 0.

    One that has none stays at its first element. The answer is None for any other
    slice, a true reshape or another kind of node.
    """
    if not isinstance(node, View | Reshape):
        return None
    extents = node.operand.shape
    if isinstance(node, Reshape):
        long = [axis for axis, extent in enumerate(node.shape) if extent != 1]
        if [node.shape[axis] for axis in long] != [n for n in extents if n != 1]:
            return None
        return [None if extent == 1 else long.pop(0) for extent in extents]
    if any(start != 0 for start in node.starts):
        return None
    axes: list[int | None] = [None] * len(extents)
    for axis, moves in enumerate(node.moves):
        for source, step in moves if node.shape[axis] != 1 else ():
            if step != 1 or axes[source] is not None:
                return None
            axes[source] = axis
    return axes


def varying(node: Node) -> set[int]:
    """The axes along which a node is not a mere broadcast."""
    if isinstance(node, Constant):
        return set()
    return {
        axis
        for axis, extent in enumerate(node.shape)
        if extent != 1 and (not isinstance(node, View) or node.moves[axis])
    }


def linear_operands(node: Node) -> tuple[Node, ...]:
    """The operands over whose sums the node distributes, or that it adds."""
    match node:
        case Contract() | Map(op="multiply" | "add" | "subtract" | "negative" | "copy"):
            return node.operands
        case Map(op="divide" | "true_divide"):
            return node.operands[:1]
        case Reduce(op="add"):
            return (node.operand,)
        case View() | Reshape() if followed(node) is not None:
            return (node.operand,)
    return ()


def is_sum(node: Node) -> TypeGuard[Map]:
    return isinstance(node, Map) and node.op in SUMS


def is_outer(node: Node) -> bool:
    """Whether the node is a broadcast product, larger than either operand."""
    if not isinstance(node, Map) or node.op != "multiply":
        return False
    left, right = map(varying, node.operands)
    return bool(left - right and right - left)


def is_rounded_product(node: Node) -> bool:
    """Whether the node is a product, and not just one array times ones or ``eye``."""

    def is_data(factor: Node) -> bool:
        while isinstance(factor, Map) and factor.op == "copy":
            factor = factor.operands[0]
        factor = viewed(factor)
        diagonal = diagonal_matrix(factor)
        return not isinstance(factor, Constant) and not (diagonal and not diagonal[1])

    is_product = isinstance(node, Contract) or is_outer(node)
    return is_product and sum(map(is_data, linear_operands(node))) > 1


def is_contraction(node: Node) -> bool:
    """Whether the node sums over an axis, or picks a diagonal."""
    if isinstance(node, View):
        return any(len(moves) > 1 for moves in node.moves) and bool(followed(node))
    return isinstance(node, Contract) or (isinstance(node, Reduce) and node.op == "add")


def has_no_written_order(node: Node) -> bool:
    """Whether it is a large network, whose order the user has left to a search.

    Any order is as faithful as another, and from left to right it might never end.
    """
    if not isinstance(node, Contract) or node.in_loops:
        return False
    if len(node.operands) <= _MOST_IN_TURN:
        return False
    holders = Counter(label for own in node.labels for label in own)
    is_chain = all({*a} & {*b} for a, b in pairwise(node.labels))
    return not is_chain or max(*holders.values(), *map(len, node.labels)) > 2


def starts_at_zero(node: Node) -> bool:
    """Whether the node adds its terms to 0.0, and so is never a negative zero."""
    pending, seen = [node], set[Node]()
    while pending:
        if (node := viewed(pending.pop())) in seen:
            continue
        seen.add(node)
        if isinstance(node, Contract):
            if any(x not in node.result_labels for own in node.labels for x in own):
                return True
        elif isinstance(node, Reduce) and node.op == "add":
            return True
        elif isinstance(node, Map) and node.op in ("add", "subtract"):
            pending += node.operands[: 2 if node.op == "add" else 1]
    return False


def is_gram(node: Node) -> bool:
    """Whether the node is a real matrix times its own transpose, or a stack of such."""
    if not isinstance(node, Contract) or node.dtype.kind != "f":
        return False
    if len(node.operands) != 2 or len(node.shape) < 2:
        return False
    *_, row, column = node.result_labels
    (left, ours), (right, theirs) = map(under_transposes, node.operands, node.labels)
    swapped = tuple({row: column, column: row}.get(x, x) for x in theirs)
    return left is right and ours == swapped and (row in ours) != (column in ours)


def under_transposes(
    node: Node, labels: tuple[int, ...]
) -> tuple[Node, tuple[int, ...]]:
    """The array of which the node is only a transpose, and the labels of its axes."""
    while isinstance(node, View) and (axes := followed(node)) is not None:
        order = [axis for axis in axes if axis is not None]
        is_whole = node.operand.shape == tuple(node.shape[axis] for axis in order)
        if not is_whole or sorted(order) != list(range(len(labels))):
            break
        node, labels = node.operand, tuple(labels[axis] for axis in order)
    return node, labels


def is_inversion(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == "numpy.linalg:inv"


def solver_of(node: Node) -> str | None:
    """Its name, if the node calls a function that one factorisation can serve."""
    if not isinstance(node, Call) or node.function not in _SOLVERS:
        return None
    is_default = all(x is None or x is False for _, x in node.keywords)
    return node.function.partition(":")[2] if is_default else None


def inverted(node: Node) -> Node | None:
    """The matrix or the stack of which the node is the inverse, if it is."""
    if isinstance(node, Result) and is_inversion(node.call):
        matrix: Node = node.call.arguments[0]
        return matrix if matrix.dtype == node.dtype else None
    return None


def diagonal_matrix(node: Node) -> tuple[Node, Node | None] | None:
    """For ``eye(n)`` or ``diag(v)``: the mask of the diagonal, and ``v`` broadcast."""
    match node:
        case Map(op="cast", operands=(mask,)) if _is_diagonal_mask(mask):
            return mask, None
        case Map(op="where", operands=(mask, values, elsewhere)):
            fill = viewed(elsewhere)
            zero = isinstance(fill, Constant) and fill.value == 0
            if zero and len(varying(values)) < 2 and _is_diagonal_mask(mask):
                return mask, values
    return None


def triangular_matrix(node: Node) -> tuple[bool, Node] | None:
    """For ``tril`` or ``triu``: whether it is the lower, and an array with its values.

    If it leaves out the diagonal too, that array is the node itself.
    """
    if not (isinstance(node, Map) and node.op == "where" and len(node.shape) == 2):
        return None
    mask, *sides = node.operands
    zeros = [isinstance(x, Constant) and x.value == 0 for x in sides]
    if not (isinstance(mask, Map) and mask.op == "greater_equal" and any(zeros)):
        return None
    (rows, columns), shift, is_lower = mask.operands, 0, zeros[1]
    if isinstance(rows, Map) and rows.op == "add":
        rows, number = rows.operands
        if not isinstance(number, Constant):
            return None
        shift = int(number.value.item())
    gap = -shift if is_lower else shift + 1
    if _counted(rows, columns) != [[0], [1]] or gap < 0:
        return None
    return is_lower, node if gap else sides[not is_lower]


def kronecker_factors(node: Node) -> list[tuple[View, bool]] | None:
    """For ``kron`` of matrices: their broadcasts, and whether each is transposed."""
    if not (isinstance(node, Reshape) and isinstance(terms := node.operand, Map)):
        return None
    if terms.op != "multiply" or len(terms.shape) != 4:
        return None
    if node.shape != (terms.shape[0] * terms.shape[1], terms.shape[2] * terms.shape[3]):
        return None
    found = []
    for first, side in enumerate(terms.operands):
        axes = [first, first + 2]
        if not isinstance(side, View) or (order := followed(side)) not in (
            axes,
            axes[::-1],
        ):
            return None
        axes = axes if order == axes else axes[::-1]
        if side.operand.shape != tuple(side.shape[axis] for axis in axes):
            return None
        found.append((side, axes[0] != first))
    return found


def _is_diagonal_mask(node: Node) -> bool:
    if not isinstance(node, Map) or node.op != "equal":
        return False
    square = len(node.shape) == 2 and node.shape[0] == node.shape[1]
    return square and _counted(*node.operands) in ([[0], [1]], [[1], [0]])


def _counted(*sides: Node) -> list[list[int | None] | None]:
    """The axis along which each counts from 0."""
    return [
        followed(side)
        for side in sides
        if isinstance(side, View) and isinstance(side.operand, Iota)
    ]
