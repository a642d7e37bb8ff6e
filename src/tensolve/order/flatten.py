"""From a tree of products and transposes to a chain and its written order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from tensolve.order.bracketing import Bracket, Bracketing
from tensolve.order.chain import Chain
from tensolve.records import dataclass
from tensolve.symbolic import ExprLike


@dataclass(frozen=True)
class Semiring:
    """What sum and product mean. ``(a @ b).T`` is ``b.T @ a.T`` if ``commutative``."""

    name: str
    commutative: bool = True


@dataclass(frozen=True, eq=False)
class Matrix:
    name: str
    rows: ExprLike
    columns: ExprLike


@dataclass(frozen=True, eq=False)
class Transpose:
    operand: Expression


@dataclass(frozen=True, eq=False)
class Product:
    left: Expression
    right: Expression
    semiring: Semiring = Semiring("plus-times")


Expression: TypeAlias = Matrix | Transpose | Product


class Flattened(NamedTuple):
    leaves: tuple[Expression, ...]
    chain: Chain
    written: Bracketing


def flatten(
    root: Product, others: Iterable[Expression] = (), lanes: int = 8
) -> Flattened:
    """The chain that ``root`` multiplies, in a program that also needs ``others``.

    A node opens only if it has one consumer, so no work is repeated, and a product
    only if it has the root's semiring. Anything else is a leaf.
    """
    uses = _uses([root, *others])
    leaves: list[tuple[Expression, bool]] = []
    orders: list[Bracketing] = []
    pending: list[tuple[Expression | None, bool]] = [(root, False)]
    while pending:
        node, flipped = pending.pop()
        if node is None:
            orders[-2:] = [Bracket(orders[-2], orders[-1], flipped)]
        elif isinstance(node, Transpose) and uses[node] == 1:
            pending.append((node.operand, not flipped))
        elif isinstance(node, Product) and (
            node is root
            or (
                uses[node] == 1
                and node.semiring == root.semiring
                and (node.semiring.commutative or not flipped)
            )
        ):
            operands = (node.left, node.right) if flipped else (node.right, node.left)
            pending += [(part, flipped) for part in (None, *operands)]
        else:
            orders.append(len(leaves))
            leaves.append((node, flipped))

    extents = [_rows(*leaves[0])]
    for leaf, flipped in leaves:
        if _rows(leaf, flipped) != extents[-1]:
            raise ValueError(f"{extents[-1]} columns meet {_rows(leaf, flipped)} rows")
        extents.append(_rows(leaf, not flipped))
    transposed = [at for at, (_, flipped) in enumerate(leaves) if flipped]
    chain = Chain.of(extents, transposed, lanes)
    return Flattened(tuple(leaf for leaf, _ in leaves), chain, orders[0])


def _rows(node: Expression, flipped: bool) -> ExprLike:
    while not isinstance(node, Matrix):
        if isinstance(node, Transpose):
            node, flipped = node.operand, not flipped
        else:
            node = node.right if flipped else node.left
    return node.columns if flipped else node.rows


def _uses(pending: list[Expression]) -> Counter[Expression]:
    uses: Counter[Expression] = Counter()
    while pending:
        node = pending.pop()
        uses[node] += 1
        if uses[node] == 1 and isinstance(node, Transpose):
            pending.append(node.operand)
        elif uses[node] == 1 and isinstance(node, Product):
            pending += [node.left, node.right]
    return uses
