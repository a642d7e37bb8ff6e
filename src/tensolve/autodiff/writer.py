"""Making the nodes of a derivative, and closing them into loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from tensolve.graph.builder import BOOL, Builder, Scope
from tensolve.graph.effects import is_mutable
from tensolve.graph.nodes import (
    BindSize,
    Blank,
    Constant,
    Control,
    DType,
    Fresh,
    Graph,
    If,
    Input,
    Iota,
    Location,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Shape,
    Size,
    Update,
    View,
    viewed,
)
from tensolve.graph.traverse import substitute, transform
from tensolve.symbolic import ONE, ZERO, Atom, Condition, Expr, Symbol, product

INT64, FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)

C = TypeVar("C", bound=Control)


class NoDerivative(Exception):
    """The result depends on the argument through something that has no rule."""

    def __init__(self, subject: str, advice: str = "compute it in another way") -> None:
        super().__init__(subject)
        self.subject, self.advice = subject, advice
        self.location: Location | None = None


class Sizes(Protocol):
    """What the trace knows of sizes. An answer may cost it a guard."""

    def resolve_all(self, shape: Shape) -> Shape: ...
    def symbol(self, value: int | None, low: int | None) -> Symbol: ...
    def newly_bound(self, extents: Iterable[Expr]) -> tuple[Symbol, ...]: ...
    def depends_on_data(self, value: Expr) -> bool: ...
    def lesser(self, left: Expr, right: Expr) -> Expr: ...
    def decide(self, condition: Condition, may_guard: bool = True) -> bool | None: ...
    def value(self, value: Expr) -> int: ...
    def pin(self, value: Expr) -> int: ...


class Writer(Builder):
    """A run of new nodes, which may use any others until it is closed as a body."""

    def __init__(self, sizes: Sizes, location: Location | None) -> None:
        super().__init__()
        self.sizes, self.location = sizes, location

    def another(self) -> Writer:
        return Writer(self.sizes, self.location)

    def shape(self, node: Node) -> Shape:
        return self.sizes.resolve_all(node.shape)

    def add(
        self, kind: Callable[..., Node], shape: Shape, dtype: DType, *parts: Any
    ) -> Node:
        """A pure node."""
        shape = self.sizes.resolve_all(shape)
        if kind is not Constant and 0 in shape:
            return self.constant(0, dtype, shape)
        return self.shared((kind, shape, dtype, *parts), kind, shape, dtype, *parts)

    def constant(self, value: Any, dtype: DType, shape: Shape = ()) -> Node:
        with np.errstate(all="ignore"):
            return self.add(Constant, shape, dtype, np.array(value, dtype).tobytes())

    def size(self, value: Expr) -> Node:
        if value.constant is not None:
            return self.constant(value.constant, INT64)
        return self.add(Size, (), INT64, value, value.atom is None)

    def symbol(self, low: int | None = 0) -> Symbol:
        made = self.sizes.symbol(None, low)
        self.sizes.newly_bound([made.expr])
        return made

    def bind(self, value: Node, low: int | None = 0) -> Expr:
        return self.append(BindSize, (), BOOL, self.symbol(low), value).symbol.expr

    def copy(self, node: Node) -> Node:
        """Its present values, whatever is written later."""
        if not is_mutable(viewed(node)):
            return node
        return self.add(Map, node.shape, node.dtype, "copy", (node,))

    def fresh(self, node: Node) -> Node:
        return self.append(Fresh, node.shape, node.dtype, node)

    def blank(self, shape: Shape, dtype: DType) -> Node:
        return self.append(Blank, shape, dtype, self.constant(0, dtype, shape))

    def update(self, target: Node, value: Node, combine: str | None = None) -> Node:
        base = viewed(target)
        return self.append(Update, base.shape, base.dtype, target, value, combine)

    def block(self, node: Node, shape: Shape, starts: Sequence[Expr] = ()) -> Node:
        """A window along the last axes, which begins at ``starts`` along the first."""
        rank = len(node.shape)
        starts = (*starts, *[ZERO] * (rank - len(starts)))
        axes = enumerate(shape, rank - len(shape))
        moves = tuple(() if n == 1 else ((axis, ONE),) for axis, n in axes)
        form = shape, node.dtype, node, starts, moves
        return self.shared((View, *form), View, *form)

    def head(self, index: int, shape: Shape, dtype: DType) -> Input:
        """The input of a body for one of the arrays that it consumes."""
        return self.append(Input, shape, dtype, index, _dense_strides(shape))

    def replay(
        self, nodes: Iterable[Node], made: dict[Node, Node], sizes: Mapping[Atom, Expr]
    ) -> None:
        """Append nodes like these, on the operands that have been ``made``."""
        for node in nodes:
            new = transform(node, made, sizes)
            made[node] = replace(node) if new is node else new
            self.keep(made[node])

    def repeat(
        self,
        counter: Symbol,
        count: Expr,
        consumed: Sequence[Node],
        body: Writer,
        outputs: Sequence[Node],
        like: Sequence[Node] = (),
    ) -> list[Node]:
        """The results are ``like`` these arrays, or else like the consumed ones."""
        loop = self._close(Repeat, consumed, [(body, outputs)], counter, count, False)
        return self.results(loop, like or consumed)

    def branch(
        self,
        condition: Node,
        consumed: Sequence[Node],
        arms: Sequence[tuple[Writer, Sequence[Node]]],
    ) -> If:
        return self._close(If, consumed, arms, condition)

    def results(
        self, control: Control, like: Iterable[Node], first: int = 0
    ) -> list[Node]:
        return [
            self.append(Result, x.shape, x.dtype, control, number)
            for number, x in enumerate(like, first)
        ]

    def _close(
        self,
        kind: Callable[..., C],
        consumed: Sequence[Node],
        bodies: Sequence[tuple[Writer, Sequence[Node]]],
        *fields: Any,
    ) -> C:
        numbers: dict[Node, int] = {}
        graphs = []
        for body, outputs in bodies:
            inputs: dict[Node, Node] = {}
            for x in Scope(body.nodes, {}).captures(outputs):
                if isinstance(x, Constant | Size | Iota):
                    inputs[x] = replace(x)
                else:
                    number = numbers.setdefault(x, len(consumed) + len(numbers))
                    inputs[x] = Input(x.shape, x.dtype, number, _dense_strides(x.shape))
            graph = Graph((*inputs, *body.nodes), tuple(map(output, outputs)))
            graphs.append(substitute(graph, inputs))
        parts = tuple(consumed), tuple(numbers), tuple(graphs), (), *fields
        return self.append(kind, (), BOOL, *parts)


def output(node: Node) -> Output:
    return Output(node, tuple(range(len(node.shape))))


def _dense_strides(shape: Shape) -> tuple[Expr, ...]:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))
