"""Reading a root as a sum of networks.

Labels pass from the root down, so transposes, broadcasts and diagonals only rename
them. A label may be shorter than an axis that it runs along, and an axis of which
only the first element counts has none.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from tensolve.graph.nodes import Constant, Contract, Map, Node, Reduce, Reshape, View
from tensolve.order import Chain, Network, flatten
from tensolve.plan.reorder.patterns import (
    diagonal_matrix,
    followed,
    has_no_written_order,
    inverted,
    is_sum,
)
from tensolve.plan.reorder.regions import Survey
from tensolve.plan.reorder.writer import Labels
from tensolve.symbolic import Expr


class Role(Enum):
    """How a factor's node enters the product."""

    ARRAY = auto()
    RECIPROCAL = auto()
    INVERSE = auto()
    IDENTITY = auto()
    """The node is the mask of a diagonal."""


@dataclass(frozen=True)
class Factor:
    node: Node
    labels: Labels
    role: Role = Role.ARRAY

    @property
    def axes(self) -> tuple[int, ...]:
        """The labels, once each."""
        return tuple(dict.fromkeys(x for x in self.labels if x is not None))


@dataclass(eq=False)
class Term:
    """A product of ``arrays`` and ``scalars``, summed over labels not in ``result``.

    ``pairwise`` are the labels that were written as sums, and so are owed the
    accuracy of NumPy's. It has a ``chain`` if it is just matrices in a line.
    """

    negative: bool
    arrays: tuple[Factor, ...]
    scalars: tuple[Factor, ...]
    result: Labels
    extents: Mapping[int, Expr]
    pairwise: frozenset[int]
    chain: Chain | None
    is_addend: bool = False
    """Whether it has one array for the sum that was split. At most one term says so."""

    @cached_property
    def network(self) -> Network:
        axes = [factor.axes for factor in self.arrays]
        held = {label for labels in axes for label in labels}
        return Network(axes, (x for x in held if x in self.result))


@dataclass(eq=False)
class Reading:
    """A root as the sum of ``terms``, which take the place of the ``opened`` nodes."""

    root: Node
    terms: tuple[Term, ...]
    opened: tuple[Node, ...]
    has_diagonal: bool
    """Whether ``eye`` or ``diag`` was among the factors."""

    @property
    def is_plain(self) -> bool:
        """Whether it forms just the sums of one written product, and needs no check."""
        if has_no_written_order(self.root):
            return True
        term, *others = self.terms
        sums = [x for x in self.opened if isinstance(x, Contract | Reduce)]
        if len(sums) != 1 or not isinstance(sums[0], Contract):
            return False
        if isinstance(self.root, View):  # A loop adds a diagonal in another order.
            return False
        if others or self.has_diagonal or term.scalars or len(term.arrays) != 2:
            return False
        return all(
            factor.role is Role.ARRAY and term.network.labels(1 << at) == {*factor.axes}
            for at, factor in enumerate(term.arrays)
        )


def read(root: Node, openable: Collection[Node], survey: Survey) -> Reading | None:
    """None if opening those nodes would lose the written form's error bound."""
    reader = _Reader(root, openable, survey)
    result = tuple(map(reader.label, root.shape))
    common = _Product()
    reader.expand(common, root, result)
    if len(common.sums) > 1:
        return None
    products = [] if common.sums else [common]
    addends = [(node, labels, common.negative) for node, labels, _ in common.sums]
    while addends:
        node, labels, negative = addends.pop()
        if is_sum(node) and node in openable:
            reader.visits.append((node, labels))
            (left, right), subtracts = node.operands, node.op == "subtract"
            addends += (right, labels, negative ^ subtracts), (left, labels, negative)
            continue
        place = common.sums[0][2]
        product = _Product(negative, common.factors[:place], {*common.summed})
        reader.expand(product, node, labels)
        product.factors += common.factors[place:]
        if product.sums:
            return None
        products.append(product)

    # The square of a computed array may be far smaller than that of its factors.
    if len(set(reader.visits)) < len(reader.visits):
        return None
    has_diagonal = any(f.role is Role.IDENTITY for p in products for f in p.factors)
    addend = next((x for x in products if x.arrays == common.arrays + 1), None)
    terms = tuple(
        replace(reader.finish(x, result), is_addend=x is addend) for x in products
    )
    if not all(map(_can_solve, terms)):
        return None
    return Reading(root, terms, tuple(x for x, _ in reader.visits), has_diagonal)


def _can_solve(term: Term) -> bool:
    """Whether each inverse is whole, and has something to be applied to."""
    for at, factor in enumerate(term.arrays):
        if factor.role is Role.INVERSE:
            kept = term.network.labels(1 << at)
            shape = tuple(term.extents[x] for x in factor.axes if x in kept)
            if shape != factor.node.shape or len(term.arrays) == 1:
                return False
    return all(factor.role is not Role.INVERSE for factor in term.scalars)


@dataclass
class _Product:
    negative: bool = False
    factors: list[Factor] = field(default_factory=list)
    summed: set[int] = field(default_factory=set)
    sums: list[tuple[Node, Labels, int]] = field(default_factory=list)
    """Each with its place among the factors."""
    chain: Chain | None = None

    @property
    def arrays(self) -> int:
        return sum(bool(factor.axes) for factor in self.factors)


class _Reader:
    """What graph nodes mean to ``flatten``."""

    def __init__(self, root: Node, openable: Collection[Node], survey: Survey) -> None:
        self.root, self.openable, self.survey = root, openable, survey
        self.extents: dict[int, Expr] = {}
        self.pairwise: set[int] = set()
        self.visits: list[tuple[Node, Labels]] = []
        # The sign of the product being read, and the labels that it sums over.
        self.negative, self.summed = False, set[int]()

    def label(self, extent: Expr) -> int | None:
        if extent == 1:
            return None
        self.extents[len(self.extents)] = extent
        return len(self.extents) - 1

    def expand(self, product: _Product, top: Node, labels: Labels) -> None:
        """Add the factors of ``top``, from left to right."""
        self.summed, self.negative = product.summed, product.negative
        leaves, chain, _ = flatten(Factor(top, labels), reader=self)
        product.negative = self.negative
        product.chain = chain if top is self.root else None
        for leaf in leaves:
            if isinstance(leaf.node, Constant):
                if leaf.node.value != 1:
                    scalar = replace(leaf.node, shape=())
                    product.factors.append(Factor(scalar, (), leaf.role))
            elif self._is_open(leaf) and is_sum(leaf.node):
                product.sums.append((leaf.node, leaf.labels, len(product.factors)))
            else:
                product.factors.append(leaf)

    def open(self, factor: Factor, flipped: bool) -> Sequence[Factor]:
        node, labels, role = factor.node, factor.labels, factor.role
        axes, diagonal = followed(node), diagonal_matrix(node)
        is_foreign = node in self.survey.region_of and node is not self.root
        if isinstance(node, View | Reshape) and axes is not None and not is_foreign:
            inner = tuple(None if axis is None else labels[axis] for axis in axes)
            return [Factor(node.operand, inner, role)]
        if role is Role.ARRAY and diagonal and self.survey.can_wait(node, self.root):
            mask, values = diagonal
            identity = Factor(mask, labels, Role.IDENTITY)
            return [identity, Factor(values, labels)] if values else [identity]
        if not self._is_open(factor) or is_sum(node):
            return ()
        self.visits.append((node, labels))
        return self._operands(node, labels)

    def chain(
        self, leaves: Sequence[Factor], transposed: Sequence[int]
    ) -> Chain | None:
        """A vector at either end is a matrix with an extent of 1."""
        axes = [{*leaf.axes} for leaf in leaves]
        if len(axes) < 2 or any(
            x.role is not Role.ARRAY or self._is_open(x) or isinstance(x.node, Constant)
            for x in leaves
        ):
            return None
        links = [left & right for left, right in itertools.pairwise(axes)]
        line = [axes[0] - links[0], *links, axes[-1] - links[-1]]
        labels = [label for joint in line for label in joint]
        if (
            all(links)
            and len({*labels}) == len(labels) == sum(map(bool, line))
            and axes == [rows | columns for rows, columns in itertools.pairwise(line)]
            and self.summed == set().union(*links)
        ):
            return Chain(tuple(self.extents[min(x)] if x else 1 for x in line))
        return None

    def _is_open(self, factor: Factor) -> bool:
        node = factor.node
        return factor.role is Role.ARRAY and (
            node is self.root or node in self.openable
        )

    def _operands(self, node: Node, labels: Labels) -> list[Factor]:
        if isinstance(node, Contract):
            renamed = dict(zip(node.result_labels, labels, strict=True))
            for operand, names in zip(node.operands, node.labels, strict=True):
                for name, extent in zip(names, operand.shape, strict=True):
                    if name not in renamed:
                        renamed[name] = self._summed(extent)
            return [
                Factor(operand, tuple(renamed[name] for name in names))
                for operand, names in zip(node.operands, node.labels, strict=True)
            ]
        if isinstance(node, Reduce):
            inner = list(labels)
            for axis in node.axes:
                label = self._summed(node.operand.shape[axis])
                inner.insert(axis, label)
                if label is not None:
                    self.pairwise.add(label)
            return [Factor(node.operand, tuple(inner))]
        if isinstance(node, Map):
            self.negative ^= node.op == "negative"
            second = Role.ARRAY if node.op == "multiply" else Role.RECIPROCAL
            roles = zip(node.operands, (Role.ARRAY, second), strict=False)
            return [Factor(operand, labels, role) for operand, role in roles]
        assert inverted(node)
        return [Factor(node, labels, Role.INVERSE)]

    def _summed(self, extent: Expr) -> int | None:
        label = self.label(extent)
        if label is not None:
            self.summed.add(label)
        return label

    def finish(self, product: _Product, result: Labels) -> Term:
        factors, summed, pairwise = product.factors, product.summed, {*self.pairwise}
        at = 0
        while at < len(factors):
            others = factors[:at] + factors[at + 1 :]
            if merge := self._merge(factors[at], others, summed):
                gone, kept = merge
                factors = [_renamed(factor, gone, kept) for factor in others]
                summed = summed - {gone}
                pairwise |= {kept} if gone in pairwise else set()
            else:
                at += 1

        # A sum along a broadcast axis counts its elements.
        held = {label for factor in factors for label in factor.axes}
        factors += [self._ones([label]) for label in sorted(summed - held)]
        arrays = [factor for factor in factors if factor.axes]
        scalars = [factor for factor in factors if not factor.axes]
        if not arrays:
            arrays = [scalars.pop() if scalars else self._ones([])]
        return Term(
            product.negative,
            tuple(arrays),
            tuple(scalars),
            result,
            self.extents,
            frozenset(pairwise),
            product.chain,
        )

    def _ones(self, labels: list[int]) -> Factor:
        dtype, shape = self.root.dtype, tuple(self.extents[x] for x in labels)
        ones = Constant(shape, dtype, np.ones((), dtype).tobytes())
        return Factor(ones, tuple(labels))

    def _merge(
        self, factor: Factor, others: Iterable[Factor], summed: set[int]
    ) -> tuple[int, int] | None:
        """The label that an identity matrix sums away, and the one that it becomes.

        Not if another factor has both: a NaN off its diagonal must still be met.
        """
        if factor.role is not Role.IDENTITY or len(factor.axes) != 2:
            return None
        gone, kept = sorted(factor.axes, key=lambda label: label not in summed)
        if gone not in summed or self.extents[gone] != self.extents[kept]:
            return None
        return None if any({gone, kept} <= {*x.axes} for x in others) else (gone, kept)


def _renamed(factor: Factor, old: int, new: int) -> Factor:
    return replace(factor, labels=tuple(new if x == old else x for x in factor.labels))
