"""What a kernel means, one element at a time.

A load whose guards fail is *undefined*, here ``None``, and so is whatever is computed
from it. Compiled code may hold any bits there, so none may reach memory.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any, assert_never

import numpy as np

from tensolve.graph.evaluator import Array, apply
from tensolve.graph.nodes import DType, Node, Unused
from tensolve.index import Lookup
from tensolve.kernel.blocks import Accumulate, Block, body
from tensolve.kernel.nodes import (
    Apply,
    Choose,
    Fold,
    Kernel,
    Literal,
    Position,
    Product,
    Read,
    Running,
    Tile,
    Value,
    Write,
    identity,
    ordered,
)
from tensolve.symbolic import Atom, Condition, Expr, Loop


def interpret(
    kernel: Kernel, memory: Callable[[Node], Array], sizes: Mapping[Atom, int]
) -> None:
    """Run a kernel on the arrays that ``memory`` gives for its nodes."""
    with np.errstate(all="ignore"):
        _Interpreter(kernel, memory, sizes).run(body(kernel))


class _Interpreter:
    def __init__(
        self, kernel: Kernel, memory: Callable[[Node], Array], sizes: Mapping[Atom, int]
    ) -> None:
        self.lookups, self.memory, self.bound = kernel.lookups, memory, dict(sizes)
        self.factors = ordered(kernel.factors)
        self.values: dict[Value, Any] = {}
        self.terms: dict[Fold, list[Any]] = {}
        self.tiles: dict[tuple[Tile, tuple[int, ...]], Any] = {}

    def run(self, block: Block) -> None:
        for item in block.items:
            if isinstance(item, Block):
                self.terms.update((fold, []) for fold in item.folds)
                for step in self.range(item.loop):
                    self.bound[item.loop] = step
                    self.run(item)
                self.compute(item.folds)
            elif isinstance(item, Accumulate):
                self.terms[item.fold].append(self.values[item.fold.operands[0]])
            else:
                self.compute([item])

    def compute(self, values: Iterable[Value]) -> None:
        for value in values:
            self.values[value] = found = self.meaning(value)
            if found is not None and found.dtype != value.dtype:
                raise AssertionError(f"a value of {value.dtype} is a {found.dtype}")

    def meaning(self, value: Value) -> Any:
        match value:
            case Literal():
                return value.value
            case Position():
                position = self.index(value.value)
                return None if position is None else np.int64(position)
            case Read():
                return self.load(value) if self.hold(value.access.guards) else None
            case Apply():
                operands = (self.values[x] for x in value.operands)
                return _apply(value.op, value.dtype, *operands)
            case Choose():
                pieces = zip(value.operands, value.guards, strict=False)
                return next((self.values[x] for x, g in pieces if self.hold(g)), None)
            case Fold():
                return _reduce(value.op, value.dtype, self.terms[value])
            case Running():
                term = self.values[value.operands[0]]
                if self.bound[value.loop] == 0:
                    return term
                return _apply(value.op, value.dtype, self.values[value], term)
            case Product():
                terms = []
                for point in product(*map(self.range, value.depth)):
                    self.bound.update(zip(value.depth, point, strict=True))
                    self.compute(self.factors)
                    pair = self.values[value.left], self.values[value.right]
                    terms.append(_apply("multiply", value.dtype, *pair))
                return _reduce("add", value.dtype, terms)
            case Write():
                # What goes to an ``Unused`` was computed only for its warnings.
                if self.hold(value.access.guards) and type(value.array) is not Unused:
                    self.store(value, self.values[value.operands[0]])
                return None
            case _:
                assert_never(value)

    def load(self, touch: Read | Write) -> Any:
        array, place = touch.array, self.place(touch)
        if isinstance(array, Tile):
            return self.tiles.get((array, place))
        return self.memory(array)[place]

    def store(self, write: Write, number: Any) -> None:
        if write.combine:
            wide = write.operands[0].dtype
            old = _apply("cast", wide, self.load(write))
            number = _apply(write.combine, wide, old, number)
            number = _apply("cast", write.dtype, number)
        if number is None:
            raise AssertionError(f"an undefined value is stored at {write.access}")
        if isinstance(write.array, Tile):
            self.tiles[write.array, self.place(write)] = number
        else:
            self.memory(write.array)[self.place(write)] = number

    def place(self, touch: Read | Write) -> tuple[int, ...]:
        """Each iteration of a tile's shared loops has a tile of its own."""
        array, place = touch.array, []
        for index, extent in zip(touch.access.coordinates, array.shape, strict=True):
            at = self.index(index)
            if at is None or not 0 <= at < extent.evaluate(self.bound):
                raise AssertionError(f"{touch.access} leaves its array: {index} = {at}")
            place.append(at)
        shared = sorted(array.shared) if isinstance(array, Tile) else ()
        return (*(self.bound[loop] for loop in shared), *place)

    def range(self, loop: Loop) -> range:
        return range(loop.extent.evaluate(self.bound))

    def hold(self, guards: Iterable[Condition]) -> bool:
        return all(
            self.index(x.value) is not None and x.holds(self.bound) for x in guards
        )

    def index(self, expression: Expr) -> int | None:
        for atom in expression.atoms:
            if isinstance(atom, Lookup):
                if (found := self.values[self.lookups[atom]]) is None:
                    return None
                self.bound[atom] = int(found)
        return expression.evaluate(self.bound)


def _apply(op: str, dtype: DType, *operands: Any) -> Any:
    if any(x is None for x in operands):
        return None
    return apply(op, [np.array([x]) for x in operands], dtype)[0]


def _reduce(op: str, dtype: DType, terms: list[Any]) -> Any:
    if any(x is None for x in terms):
        return None
    if op.startswith("arg"):
        return dtype.type(getattr(np, op)(terms) if terms else 0)
    if not terms:
        return identity(op, dtype)
    return getattr(np, op).reduce(np.array(terms), dtype=dtype)
