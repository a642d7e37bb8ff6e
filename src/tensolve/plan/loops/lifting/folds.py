"""What the steps of a loop accumulate, as a reduction along their axis.

A value that reads an accumulator is not batched. It must be a link of a chain from the
accumulator's old value to its new one, whose other operands are the terms.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.dtypes import is_half
from tensolve.graph.nodes import (
    BindSize,
    Constant,
    Contract,
    Map,
    Node,
    Reduce,
    Size,
)
from tensolve.graph.traverse import copied, operands, symbols
from tensolve.kernel.nodes import identity
from tensolve.plan.loops.lifting.batching import Batcher
from tensolve.plan.loops.lifting.refusal import Unliftable
from tensolve.plan.reorder.equal_sums import without_broadcasts
from tensolve.plan.reorder.writer import Value
from tensolve.symbolic import Atom, Symbol

_ASSOCIATIVE = frozenset(
    """add bitwise_and bitwise_or bitwise_xor fmax fmin logical_and logical_or
    logical_xor maximum minimum""".split()  # noqa: SIM905
)
_BEATING = {"greater": "fmax", "less": "fmin"}
"""``if x > best: best = x`` passes over a NaN, and keeps one that it starts with."""

_RECURRENCE = "each step works on a value from the one before"


class LoopSum(Reduce):
    """A sum that a loop made one term after another."""


class LoopProduct(Contract):
    """The same, of products."""


class Regrouped(Map):
    """An accumulator's old value with sums of those kinds, which may need a test."""


class _Term(NamedTuple):
    is_negative: bool
    node: Node


class Folds:
    def __init__(self, batcher: Batcher) -> None:
        self._batcher = batcher
        self.links: set[Node] = set()
        self._bound: dict[Atom, Node] = {}
        """Python's ints go through symbols."""
        self._ever: dict[Node, Node] = {}
        """For a comparison with an extreme so far, whether it holds in any step."""
        self._ops: set[str] = set()
        self._site: int | None = None
        """That of one of the present chain's sums."""

    def claims(self, node: Node) -> bool:
        """Whether it reads an accumulator. It must be shown every node."""
        if self.links.isdisjoint(operands(node)) and (
            not self._bound or symbols(node).isdisjoint(self._bound)
        ):
            return False
        self.links.add(node)
        if isinstance(node, BindSize) and isinstance(node.value, Node):
            self._bound[node.symbol] = node.value if node.symbol.low is None else node
        return True

    def fold(self, new: Node, is_old: Callable[[Node], bool], old: Node) -> Node:
        """The value after all steps. ``old`` is made already."""
        write, self._ops, self._site = self._batcher, set(), None
        write.location, last = new.location, self._plain(new)
        if (flag := self._once_set(last, is_old, old)) is not None:
            return flag
        terms = self._terms(last, is_old)
        if not terms:
            return write.map("copy", old)
        (op,) = self._ops
        if op == "add" and (self._site is not None or new.dtype.kind in "fc"):
            return self._regrouped(old, terms)
        total = write.reduce(_reduction(op), self._joined(terms, new), [0])
        if op not in _BEATING:
            return write.map(op, old, total)
        beats = write.map(op, total, old, dtype=BOOL)
        if (
            isinstance(last, Map)
            and self._beating(last)
            and is_old(self._plain(last.operands[2]))
        ):
            self._ever[self._plain(last.operands[0])] = beats
        return write.map("where", beats, total, old)

    def _plain(self, node: Node) -> Node:
        """Under copies, and under symbols that only name it."""
        while True:
            if isinstance(node, Size) and node.value.atom in self._bound:
                node = self._bound[node.value.atom]
            elif (original := copied(node)) is not None:
                node = original
            else:
                return node

    def _unclamped(self, node: Node, floors: list[int]) -> Node:
        """Also under what raises an int to a least value, which joins the floors."""
        while True:
            match node := self._plain(node):
                case BindSize(symbol=Symbol(low=int(low)), value=value):
                    assert isinstance(value, Node)
                case Map(op="maximum", operands=(value, Constant() as least)) if (
                    node.dtype == np.int64
                ):
                    low = int(least.value.item())
                case _:
                    return node
            floors.append(low)
            node = value

    def _once_set(
        self, node: Node, is_old: Callable[[Node], bool], old: Node
    ) -> Node | None:
        """For ``if test: flag = constant``, which is also how a type's tag changes."""
        write, floors = self._batcher, list[int]()
        node = self._unclamped(node, floors)
        if not (isinstance(node, Map) and node.op == "where"):
            return None
        test, value, kept = node.operands
        value = self._plain(value)
        if not (isinstance(value, Constant) and is_old(self._unclamped(kept, floors))):
            return None
        if any(value.value.item() < floor for floor in floors):
            return None
        if test not in self.links:
            ever = write.reduce("logical_or", write.each(test), [0])
        elif (ever := self._ever.get(self._plain(test), test)) is test:
            return None
        if floors:
            old = write.map("maximum", old, write.constant(max(floors), old))
        return write.map("where", ever, write.made[value], old)

    def _terms(self, link: Node, is_old: Callable[[Node], bool]) -> list[_Term]:
        write, link = self._batcher, self._plain(link)
        if is_old(link):
            return []
        if link not in self.links:
            raise Unliftable(_RECURRENCE)
        if isinstance(link, Size):
            (symbol, *others) = link.value.atoms & self._bound.keys()
            slope, rest = link.value.split(symbol)
            if others or slope != 1 or symbol in rest.atoms:
                raise Unliftable(_RECURRENCE)
            write.add(step := replace(link, value=rest))
            return self._with(self._bound[symbol], "add", step, is_old)
        if not isinstance(link, Map):
            raise Unliftable(_RECURRENCE)
        self._site = self._site if link.site is None else link.site
        if op := self._beating(link):
            return self._with(link.operands[2], op, link.operands[1], is_old)
        if link.op == "where" and link.operands[0] not in self.links:
            arms = [self._terms(x, is_old) for x in link.operands[1:]]
            if not any(arms):
                return []
            chosen = (self._joined(arm, link) for arm in arms)
            return [
                _Term(False, write.map("where", write.each(link.operands[0]), *chosen))
            ]
        if link.op in _ASSOCIATIVE:
            chain, term = sorted(link.operands, key=lambda x: x not in self.links)
            return self._with(chain, link.op, term, is_old)
        if link.op == "subtract":
            return self._with(link.operands[0], "add", link.operands[1], is_old, True)
        raise Unliftable(_RECURRENCE)

    def _with(
        self,
        chain: Node,
        op: str,
        term: Node,
        is_old: Callable[[Node], bool],
        is_negative: bool = False,
    ) -> list[_Term]:
        self._ops.add(op)
        if term in self.links or chain not in self.links or len(self._ops) > 1:
            raise Unliftable(_RECURRENCE)
        if (
            op == "add"
            and term.dtype.kind in "fc"
            and term not in self._batcher.batched
        ):
            raise Unliftable(
                "it adds one float again and again, and each sum is rounded"
            )
        return [
            *self._terms(chain, is_old),
            _Term(is_negative, self._batcher.each(term)),
        ]

    def _beating(self, node: Map) -> str | None:
        """``op``, if the node is ``where(x op best, x, best)``."""
        if node.op != "where" or node.dtype.kind == "c":
            return None
        test, *pair = map(self._plain, node.operands)
        if not isinstance(test, Map) or test.op not in _BEATING:
            return None
        compared = list(map(self._plain, test.operands))
        if compared == pair:
            return test.op
        return (
            next(x for x in _BEATING if x != test.op)
            if compared[::-1] == pair
            else None
        )

    def _joined(self, terms: list[_Term], like: Node) -> Node:
        """What one step contributes."""
        write, op = self._batcher, _reduction(next(iter(self._ops)))
        if not terms:
            bits = identity(op, like.dtype).tobytes()
            return write.make(Constant((write.count, *like.shape), like.dtype, bits))
        (is_negative, total), *others = terms
        total = write.map("negative", total) if is_negative else total
        for is_negative, term in others:
            total = write.map("subtract" if is_negative else op, total, term)
        return total

    def _regrouped(self, old: Node, terms: list[_Term]) -> Node:
        if is_half(old.dtype) or old.dtype.kind in "bu":
            raise Unliftable(f"the order of its sums shows in {old.dtype}")
        parts = [
            _Term(x.is_negative, self._summed(x.node))
            for t in terms
            for x in _addends(t)
        ]
        first = parts[0].is_negative
        total = self._joined(
            [_Term(x.is_negative != first, x.node) for x in parts], old
        )
        op = "subtract" if first else "add"
        where = self._batcher.location
        form = old.shape, old.dtype, op, (old, total)
        self._batcher.keep(new := Regrouped(*form, location=where, site=self._site))
        return new

    def _summed(self, node: Node) -> Node:
        make, shape = self._batcher.make, node.shape[1:]
        if isinstance(node, LoopSum):
            return make(replace(node, shape=shape, axes=(0, *node.axes)))
        if isinstance(node, LoopProduct):
            return make(
                replace(node, shape=shape, result_labels=node.result_labels[1:])
            )
        if _is_product(node):
            axes = tuple(range(len(node.shape)))
            left, right = (without_broadcasts(Value(x, axes)) for x in operands(node))
            if (
                0 in left.labels
                and 0 in right.labels
                and {*left.labels, *right.labels} == {*axes}
            ):
                factors = tuple(
                    x.node if x.node in operands(node) else make(x.node)
                    for x in (left, right)
                )
                labels = left.labels, right.labels
                return make(LoopProduct(shape, node.dtype, factors, labels, axes[1:]))
        return make(LoopSum(shape, node.dtype, "add", node, (0,)))


def _reduction(op: str) -> str:
    return _BEATING.get(op, op)


def _is_product(node: Node) -> bool:
    is_multiple = (
        isinstance(node, Map) and node.op == "multiply" and node.dtype.kind == "f"
    )
    factors = {x for x in operands(node) if not isinstance(x, Constant)}
    return is_multiple and len(factors) == 2


def _addends(term: _Term) -> Iterator[_Term]:
    """Sums from inner loops, and products, are each summed apart."""
    node = term.node
    if isinstance(node, Map) and node.op in ("add", "subtract"):
        left, right = node.operands
        parts = [
            *_addends(_Term(term.is_negative, left)),
            *_addends(_Term(term.is_negative != (node.op == "subtract"), right)),
        ]
        # A difference of products may be meant to cancel within its step.
        if all(
            isinstance(x, LoopSum | LoopProduct)
            or (node.op == "add" and _is_product(x))
            for _, x in parts
        ):
            yield from parts
            return
    yield term
