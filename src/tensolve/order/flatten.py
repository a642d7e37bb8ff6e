"""From a tree of products and transposes to a chain and its written order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar, cast

from tensolve.order.bracketing import Bracket, Bracketing
from tensolve.order.chain import Chain
from tensolve.symbolic import ExprLike

T = TypeVar("T")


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


class Reader(Protocol[T]):
    """What the nodes of some kind of tree mean."""

    def open(self, node: T, flipped: bool) -> Sequence[T]:
        """The factors of a node from left to right. A leaf has none."""

    def chain(self, leaves: Sequence[T], transposed: Sequence[int]) -> Chain | None:
        """None if the leaves are not matrices in a line."""


class Flattened(NamedTuple, Generic[T]):
    leaves: tuple[T, ...]
    chain: Chain | None
    written: Bracketing


def flatten(
    root: T,
    others: Iterable[Expression] = (),
    lanes: int = 8,
    *,
    reader: Reader[T] | None = None,
) -> Flattened[T]:
    """The chain that ``root`` multiplies, in a program that also needs ``others``.

    With no ``reader``, the root is a ``Product``. A node then opens only if it has one
    consumer, so no work is repeated, and a product only if it has the root's semiring.
    """
    reader = reader or cast(Reader[T], _Matrices(cast(Product, root), others, lanes))
    leaves: list[T] = []
    transposed: list[int] = []
    orders: list[Bracketing] = []
    # A node comes up again, with the count of its factors, once they are all read.
    pending = [(root, False, 0)]
    while pending:
        node, flipped, count = pending.pop()
        if count:
            factors = orders[-count:]
            orders[-count:] = [reduce(lambda a, b: Bracket(a, b, flipped), factors)]
        elif parts := reader.open(node, flipped):
            pending.append((node, flipped, len(parts)))
            flipped ^= isinstance(node, Transpose)
            pending += [(x, flipped, 0) for x in (parts if flipped else parts[::-1])]
        else:
            transposed += [len(leaves)] * flipped
            orders.append(len(leaves))
            leaves.append(node)
    return Flattened(tuple(leaves), reader.chain(leaves, transposed), orders[0])


class _Matrices:
    def __init__(self, root: Product, others: Iterable[Expression], lanes: int) -> None:
        self.root, self.uses, self.lanes = root, _uses([root, *others]), lanes

    def open(self, node: Expression, flipped: bool) -> Sequence[Expression]:
        if isinstance(node, Matrix) or (self.uses[node] > 1 and node is not self.root):
            return ()
        if isinstance(node, Transpose):
            return (node.operand,)
        ring = node.semiring
        opens = ring == self.root.semiring and (ring.commutative or not flipped)
        return (node.left, node.right) if opens else ()

    def chain(self, leaves: Sequence[Expression], transposed: Sequence[int]) -> Chain:
        flips = set(transposed)
        extents = [_rows(leaves[0], 0 in flips)]
        for at, leaf in enumerate(leaves):
            if (rows := _rows(leaf, at in flips)) != extents[-1]:
                raise ValueError(f"{extents[-1]} columns meet {rows} rows")
            extents.append(_rows(leaf, at not in flips))
        return Chain.of(extents, flips, self.lanes)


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
