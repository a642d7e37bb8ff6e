"""Instructions that work out sizes and sources, each at most once on a path."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import reduce
from typing import NamedTuple, assert_never

from tensolve.graph.guards import (
    ABSENT,
    Argument,
    Attribute,
    Computed,
    Fixed,
    Integer,
    Item,
    Packed,
    Produced,
    Source,
    Weak,
    class_attribute,
)
from tensolve.graph.nodes import DType, Shape
from tensolve.runtime.bytecode import LARGEST, Cell, Op, Writer
from tensolve.symbolic import (
    Atom,
    Condition,
    Expr,
    Minimum,
    Quotient,
    Remainder,
    Symbol,
)

_FEW_TERMS = 4
_RELATIONS = {"==": Op.SAME, "!=": Op.DIFFERENT, ">=": Op.AT_LEAST}


class Memory(NamedTuple):
    """Where an array's elements start, and the object that keeps them there."""

    owner: Cell
    data: Cell
    dtype: DType


class Operands:
    """Cells for expressions. Arithmetic that overflows 64 bits fails."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.keywords: dict[str, int] = {}
        """The position of each keyword argument among all the arguments."""
        self.outputs: dict[int, Cell] = {}
        self._known: dict[Hashable, Cell] = {}

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Code that may not run, so that nothing after it can use its cells."""
        before = len(self._known)
        yield
        while len(self._known) > before:
            self._known.popitem()

    def symbols(self) -> list[Symbol]:
        return [key for key in self._known if isinstance(key, Symbol)]

    def boxed_symbols(self) -> list[Cell]:
        """The value of each of ``symbols`` as a Python int, in an owned cell."""
        return [self.writer.create(Op.BOX, self._known[x]) for x in self.symbols()]

    def can_evaluate(self, value: Expr) -> bool:
        return all(atom.operands or atom in self._known for atom in value.atoms)

    def unbound(self, value: Expr) -> Symbol | None:
        """The symbol, if the expression is only that and it has no value yet."""
        atom = value.atom
        return atom if isinstance(atom, Symbol) and atom not in self._known else None

    def bind(self, symbol: Symbol, value: Cell) -> None:
        if symbol in self._known:
            self.writer.emit(Op.SAME, self._known[symbol], value)
        elif symbol.low is not None:
            self.writer.emit(Op.AT_LEAST, value, self.number(symbol.low))
        self._known.setdefault(symbol, value)

    def match_shape(self, array: Cell, shape: Shape) -> None:
        writer, others = self.writer, []
        for axis, extent in enumerate(shape):
            actual = writer.compute(Op.EXTENT, array, writer.number(axis))
            if symbol := self.unbound(extent):
                self.bind(symbol, actual)
            else:
                others.append((actual, extent))
        for actual, extent in others:
            writer.emit(Op.SAME, actual, self.size(extent))

    def require(self, condition: Condition) -> None:
        # Comparing with the constant, not adding it, spares needless overflows.
        offset = condition.value.constant_term
        sides = self.size(condition.value - offset), self.number(-offset)
        self.writer.emit(_RELATIONS[condition.relation], *sides)

    def number(self, value: int) -> Cell:
        if -LARGEST - 1 <= value <= LARGEST:
            return self.writer.number(value)
        largest = self.writer.number(LARGEST)
        return self.arithmetic(Op.ADD, largest, largest)

    def size(self, value: Expr, capped: bool = False) -> Cell:
        """With ``capped``, for estimates, an overflow gives the largest integer."""
        if (value, capped) not in self._known:
            add = Op.ADD_CAPPED if capped else Op.ADD
            multiply = Op.MULTIPLY_CAPPED if capped else Op.MULTIPLY
            terms = []
            for monomial, coefficient in value.terms or [((), 0)]:
                factors = [self._atom(atom, capped) for atom in monomial]
                if coefficient != 1 or not factors:
                    limited = min(coefficient, LARGEST) if capped else coefficient
                    factors.append(self.number(limited))
                terms.append(self._fold(multiply, factors))
            self._known[value, capped] = self._fold(add, terms)
        return self._known[value, capped]

    def remember(self, sizes: Iterable[tuple[Expr, bool]]) -> None:
        """Work out each ``(size, capped)`` now if it can be, and keep the answers.

        On small arrays, a product's blocks take longer to work out than to multiply.
        """
        ready = [pair for pair in dict.fromkeys(sizes) if self.can_evaluate(pair[0])]
        with self._unless_repeated(size for size, _ in ready):
            for size, capped in ready:
                self.size(size, capped)

    def require_all(self, conditions: Sequence[Condition]) -> None:
        """Sizes that met the conditions last time are not tested again."""
        is_long = sum(len(x.value.terms) for x in conditions) > _FEW_TERMS
        values = (condition.value for condition in conditions)
        with self._unless_repeated(values) if is_long else nullcontext():
            for condition in conditions:
                self.require(condition)

    def _unless_repeated(self, values: Iterable[Expr]) -> AbstractContextManager[None]:
        symbols = {x for value in values for x in value.atoms if isinstance(x, Symbol)}
        return self.writer.remembering([self._known[x] for x in sorted(symbols)])

    def arithmetic(self, op: Op, left: Cell, right: Cell) -> Cell:
        key = op, left, right
        return self._once(key, lambda: self.writer.compute(op, left, right))

    def source(
        self, source: Source, fetch: Callable[[Source], Cell | None] = lambda _: None
    ) -> Cell:
        """``fetch`` may emit its own way to get each part that is still needed."""
        for needed in in_order(source, self._known):
            cell = fetch(needed)
            self._known[needed] = self._fetch(needed) if cell is None else cell
        return self._known[source]

    def unboxed(self, owned: Cell) -> Cell:
        """A register in place of a Python int."""
        value = self.writer.compute(Op.UNBOX, owned)
        self.writer.vacate(Op.DROP, owned)
        return value

    def integer_field(self, thing: Cell, name: str) -> Cell:
        return self.unboxed(self.writer.create(Op.ATTRIBUTE, thing, self._name(name)))

    def _once(self, key: Hashable, emit: Callable[[], Cell]) -> Cell:
        if key not in self._known:
            self._known[key] = emit()
        return self._known[key]

    def _fold(self, op: Op, cells: list[Cell]) -> Cell:
        return reduce(lambda left, right: self.arithmetic(op, left, right), cells)

    def _atom(self, atom: Atom, capped: bool) -> Cell:
        if not isinstance(atom, Minimum | Quotient | Remainder):
            return self._known[atom]
        left, right = (self.size(operand, capped) for operand in atom.operands)
        if isinstance(atom, Minimum):
            return self.arithmetic(Op.MINIMUM, left, right)
        remainder = self._once((Remainder, left, right), self.writer.register)
        quotient = self._once(
            (Quotient, left, right),
            lambda: self.writer.compute(Op.DIVIDE, remainder, left, right),
        )
        return quotient if isinstance(atom, Quotient) else remainder

    def _name(self, name: str) -> Cell:
        """Python's cache of class attributes knows a name by its address."""
        return self.writer.object(sys.intern(str(name)))

    def _fetch(self, source: Source) -> Cell:
        writer, parts = self.writer, [self._known[part] for part in parts_of(source)]
        match source:
            case Argument(key):
                position = self.keywords[key] if isinstance(key, str) else key
                return writer.compute(Op.ARGUMENT, writer.number(position))
            case Fixed(value):
                return writer.object(value)
            case Weak(reference):
                found = writer.create(Op.CALL, writer.object(reference))
                writer.emit(Op.DIFFERENT, found, writer.object(None))
                return found
            case Item(_, key):
                return writer.create(Op.ITEM, *parts, writer.object(key))
            case Attribute(_, name):
                return writer.create(Op.ATTRIBUTE, *parts, self._name(name))
            case Computed(function, (_, Fixed(name))) if function is class_attribute:
                absent = writer.object(ABSENT)
                return writer.create(Op.INHERITED, parts[0], self._name(name), absent)
            case Computed(function, _):
                return writer.create(Op.CALL, writer.object(function), *parts)
            case Integer(value):
                if value.constant is not None:
                    return writer.object(value.constant)
                return writer.create(Op.BOX, self.size(value))
            case Packed(kind, _):
                return writer.create(Op.LIST if kind is list else Op.TUPLE, *parts)
            case Produced(index):
                return self.outputs[index]
            case _:
                assert_never(source)


def in_order(source: Source, done: Container[Hashable] = ()) -> Iterator[Source]:
    """What a source needs, each after its parts, however long the chain."""
    seen: set[Source] = set()
    stack = [(source, False)]
    while stack:
        current, ready = stack.pop()
        if ready:
            yield current
        elif current not in seen and current not in done:
            seen.add(current)
            stack.append((current, True))
            stack += ((part, False) for part in reversed(parts_of(current)))


def rebuilt(
    source: Source, rule: Callable[[Source], Source], made: dict[Source, Source]
) -> Source:
    """The ``rule`` sees each source that is not yet ``made``, on its new parts."""
    for old in in_order(source, made):
        parts = tuple(made[part] for part in parts_of(old))
        match old:
            case Item(_, key):
                made[old] = rule(Item(parts[0], key))
            case Attribute(_, name):
                made[old] = rule(Attribute(parts[0], name))
            case Computed(function):
                made[old] = rule(Computed(function, parts))
            case Packed(kind):
                made[old] = rule(Packed(kind, parts))
            case _:
                made[old] = rule(old)
    return made[source]


def parts_of(source: Source) -> tuple[Source, ...]:
    match source:
        case Item(whole, _) | Attribute(whole, _):
            return (whole,)
        case Computed(_, parts) | Packed(_, parts):
            return parts
        case _:
            return ()
