"""A small writer of LLVM IR text, in which values do arithmetic.

A Python number takes the type of the value beside it, and a scalar beside a
vector is splat. No instruction carries a fast-math flag.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

Kind: TypeAlias = Literal["bool", "int", "uint", "float", "pointer"]

UNOPTIMISED = "nounwind noinline optnone"
"""Attributes of a function that is not worth the time that optimising takes."""


@dataclass(frozen=True)
class Type:
    """A scalar, or with more than one lane a vector."""

    kind: Kind
    bits: int
    lanes: int = 1

    @staticmethod
    @cache
    def of(dtype: np.dtype[Any], lanes: int = 1) -> Type:
        if dtype.kind == "b":
            return Type("bool", 1, lanes)
        kinds: dict[str, Kind] = {"i": "int", "u": "uint", "f": "float"}
        return Type(kinds[dtype.kind], 8 * dtype.itemsize, lanes)

    def times(self, lanes: int) -> Type:
        return self if lanes == self.lanes else _type(self.kind, self.bits, lanes)

    def as_kind(self, kind: Kind) -> Type:
        """The type of the same size and lanes, for a ``bitcast``."""
        return _type(kind, self.bits, self.lanes)

    @property
    def suffix(self) -> str:
        """The type as an intrinsic's name spells it."""
        prefix = f"v{self.lanes}" if self.lanes > 1 else ""
        if self.kind == "pointer":
            return prefix + "p0"
        return f"{prefix}{'f' if self.kind == 'float' else 'i'}{self.bits}"

    @cached_property
    def text(self) -> str:
        if self.lanes > 1:
            return f"<{self.lanes} x {self.times(1)}>"
        if self.kind == "float":
            return {16: "half", 32: "float", 64: "double"}[self.bits]
        return "ptr" if self.kind == "pointer" else f"i{self.bits}"

    def __str__(self) -> str:
        return self.text

    def literal(self, number: float) -> str:
        """A number of this type; integers wrap and floats round to nearest."""
        if self.lanes > 1:
            return f"splat ({self.times(1)} {self.times(1).literal(number)})"
        if self.kind == "float":
            if self.bits < 64 and number:
                with np.errstate(over="ignore"):
                    number = float(np.dtype(f"f{self.bits // 8}").type(number))
            return "0x" + struct.pack(">d", number).hex()
        if self.kind == "pointer":
            return f"inttoptr (i64 {int(number)} to ptr)" if number else "null"
        return str(int(number) % (1 << self.bits))


_type = cache(Type)
"""Shared objects, so that each works out its text once."""

BOOL = Type("bool", 1)
I8, I32, I64 = (Type("int", bits) for bits in (8, 32, 64))
U8, U16, U32, U64 = (Type("uint", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (Type("float", bits) for bits in (16, 32, 64))
PTR = Type("pointer", 64)


class Value:
    """An SSA value or constant. ``//`` and ``%`` truncate, as the hardware's do."""

    __slots__ = ("function", "text", "type")

    def __init__(self, function: Function, type: Type, text: str) -> None:
        self.function, self.type, self.text = function, type, text

    def __str__(self) -> str:
        return f"{self.type.text} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("a value in generated code has no truth yet; use `when`")

    @property
    def is_constant(self) -> bool:
        return not self.text.startswith("%")

    def like(self, other: Operand) -> Value:
        """``other`` with this value's lanes and, if a Python number, its type."""
        if isinstance(other, Value):
            return other.splat(self.type.lanes) if other.type.lanes == 1 else other
        return self.function.constant(self.type, other)

    def _pair(self, other: Operand) -> tuple[Value, Value]:
        right = self.like(other)
        return right.like(self), right

    def _binary(self, other: Operand, signed: str, unsigned: str, real: str) -> Value:
        left, right = self._pair(other)
        op = {"int": signed, "float": real}.get(left.type.kind, unsigned)
        return self.function.emit(left.type, f"{op} {left}, {right.text}")

    def _compare(self, other: Operand, signed: str, unsigned: str, real: str) -> Value:
        left, right = self._pair(other)
        ops = {"int": f"icmp {signed}", "float": f"fcmp {real}"}
        op = ops.get(left.type.kind, f"icmp {unsigned}")
        return self.function.emit(
            BOOL.times(left.type.lanes), f"{op} {left}, {right.text}"
        )

    def __add__(self, other: Operand) -> Value:
        return self._binary(other, "add", "add", "fadd")

    def __sub__(self, other: Operand) -> Value:
        return self._binary(other, "sub", "sub", "fsub")

    def __mul__(self, other: Operand) -> Value:
        return self._binary(other, "mul", "mul", "fmul")

    def __truediv__(self, other: Operand) -> Value:
        return self._binary(other, "", "", "fdiv")

    def __floordiv__(self, other: Operand) -> Value:
        return self._binary(other, "sdiv", "udiv", "")

    def __mod__(self, other: Operand) -> Value:
        return self._binary(other, "srem", "urem", "frem")

    def __and__(self, other: Operand) -> Value:
        return self._binary(other, "and", "and", "")

    def __or__(self, other: Operand) -> Value:
        return self._binary(other, "or", "or", "")

    def __xor__(self, other: Operand) -> Value:
        return self._binary(other, "xor", "xor", "")

    def __lshift__(self, other: Operand) -> Value:
        return self._binary(other, "shl", "shl", "")

    def __rshift__(self, other: Operand) -> Value:
        return self._binary(other, "ashr", "lshr", "")

    def __radd__(self, other: float) -> Value:
        return self + other

    def __rmul__(self, other: float) -> Value:
        return self * other

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        if self.type.kind == "float":
            return self.function.emit(self.type, f"fneg {self}")
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __lt__(self, other: Operand) -> Value:
        return self._compare(other, "slt", "ult", "olt")

    def __le__(self, other: Operand) -> Value:
        return self._compare(other, "sle", "ule", "ole")

    def __gt__(self, other: Operand) -> Value:
        return self._compare(other, "sgt", "ugt", "ogt")

    def __ge__(self, other: Operand) -> Value:
        return self._compare(other, "sge", "uge", "oge")

    def eq(self, other: Operand) -> Value:
        return self._compare(other, "eq", "eq", "oeq")

    def ne(self, other: Operand) -> Value:
        """True for NaN, unlike the other comparisons."""
        return self._compare(other, "ne", "ne", "une")

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """Choose by this condition; at least one side is a ``Value``."""
        typed = if_true if isinstance(if_true, Value) else if_false
        assert isinstance(typed, Value)
        typed = self.like(typed)
        left, right = typed.like(if_true)._pair(typed.like(if_false))
        return self.function.emit(left.type, f"select {self}, {left}, {right}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """``llvm.<name>`` on operands of the result's type: fma, sqrt, smin..."""
        first = self
        for other in others:
            first = first._pair(other)[0]
        arguments = [first, *map(first.like, others)]
        callee = f"llvm.{name}.{first.type.suffix}"
        return self.function.call(callee, first.type, *arguments)

    def convert(self, op: str, to: Type) -> Value:
        """A conversion instruction, keeping this value's lanes."""
        to = to.times(self.type.lanes)
        return self.function.emit(to, f"{op} {self} to {to}")

    def resize(self, to: Type) -> Value:
        """Widen or narrow an integer, by its own signedness."""
        if to.bits == self.type.bits:
            return Value(self.function, to.times(self.type.lanes), self.text)
        widen = "sext" if self.type.kind == "int" else "zext"
        return self.convert("trunc" if to.bits < self.type.bits else widen, to)

    def bitcast(self, to: Type) -> Value:
        if to.text == self.type.text:
            return Value(self.function, to, self.text)
        return self.function.emit(to, f"bitcast {self} to {to}")

    def splat(self, lanes: int) -> Value:
        if lanes == self.type.lanes:
            return self
        wide = self.type.times(lanes)
        if self.is_constant:
            return Value(self.function, wide, f"splat ({self})")
        return self.function.poison(wide).insert(0, self).shuffle([0] * lanes)

    def extract(self, lane: Value | int) -> Value:
        if self.type.lanes == 1:
            return self
        at = self.function.index(lane)
        return self.function.emit(self.type.times(1), f"extractelement {self}, {at}")

    def insert(self, lane: Value | int, element: Value) -> Value:
        if self.type.lanes == 1:
            return element
        at = self.function.index(lane)
        return self.function.emit(self.type, f"insertelement {self}, {element}, {at}")

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """The given lanes of this vector followed by ``other``."""
        if len(lanes) == 1 and other is None:
            return self.extract(lanes[0])
        second = self.function.poison(self.type) if other is None else other
        picks = self.function.vector(I32, lanes)
        return self.function.emit(
            self.type.times(len(lanes)), f"shufflevector {self}, {second}, {picks}"
        )

    def any(self) -> Value:
        """Whether a condition holds in some lane."""
        if self.type.lanes == 1:
            return self
        return self.bitcast(Type("uint", self.type.lanes)).ne(0)

    def at(self, offset: Value | int, element: Type = I8) -> Value:
        """The pointer, or vector of pointers, ``offset`` elements on."""
        offset = self.function.index(offset)
        lanes = max(self.type.lanes, offset.type.lanes)
        return self.function.emit(
            PTR.times(lanes), f"getelementptr {element.times(1)}, {self}, {offset}"
        )

    def load(self, type: Type) -> Value:
        align = self.function.module.alignment(type)
        return self.function.emit(type, f"load {type}, {self}, align {align}")

    def store(self, value: Value) -> None:
        align = self.function.module.alignment(value.type)
        self.function.statement(f"store {value}, {self}, align {align}")


Operand: TypeAlias = Value | float


class Variable:
    """A mutable local, which LLVM turns back into SSA values."""

    def __init__(self, initial: Value) -> None:
        self.type = initial.type
        self._slot = initial.function.stack(initial.type)
        self.set(initial)

    def rebind(self, address: Value) -> None:
        """From here on, the variable is whatever memory holds at ``address``."""
        self._slot = address

    def get(self) -> Value:
        return self._slot.load(self.type)

    def set(self, value: Operand) -> None:
        if not isinstance(value, Value):
            value = self._slot.function.constant(self.type, value)
        self._slot.store(value.splat(self.type.lanes))


class Function:
    """A function under construction. Every block must end in a jump or return."""

    def __init__(
        self,
        module: Module,
        name: str,
        parameters: Sequence[Type],
        returns: Type | None,
        prefix: str,
        suffix: str,
    ) -> None:
        self.module, self.name, self.returns = module, name, returns
        self.arguments = [Value(self, t, f"%a{n}") for n, t in enumerate(parameters)]
        signature = ", ".join(map(str, self.arguments))
        self.encodings: dict[tuple[str, object], Value] = {}
        """For a value and a format, the bits that it was decoded from."""
        self._signature = f"{prefix} {returns or 'void'} @{name}({signature})"
        self.attributes, self.has_loops = suffix, False
        """Only those that ``loop`` and ``loop_while`` make count."""
        self._stack: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    @property
    def header(self) -> str:
        return f"{self._signature} {self.attributes}"

    @property
    def length(self) -> int:
        return len(self._lines)

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def statement(self, text: str) -> None:
        self._lines.append("  " + text)

    def emit(self, type: Type, text: str) -> Value:
        """Append an instruction that has a result."""
        self._count += 1
        name = f"%v{self._count}"
        self._lines.append(f"  {name} = {text}")
        return Value(self, type, name)

    def constant(self, type: Type, number: float) -> Value:
        return Value(self, type, type.literal(number))

    def vector(self, element: Type, numbers: Sequence[float]) -> Value:
        if len(numbers) == 1:
            return self.constant(element, numbers[0])
        if element.kind != "float" and not any(numbers):
            return Value(self, element.times(len(numbers)), "zeroinitializer")
        items = ", ".join([f"{element.text} {element.literal(x)}" for x in numbers])
        return Value(self, element.times(len(numbers)), f"<{items}>")

    def poison(self, type: Type) -> Value:
        return Value(self, type, "poison")

    def index(self, value: Value | int) -> Value:
        return value if isinstance(value, Value) else self.constant(I64, value)

    def stack(self, type: Type, count: int = 1) -> Value:
        """A pointer to room for ``count`` values, which lasts until the return."""
        name = self._fresh("%s")
        self._stack.append(f"  {name} = alloca {type}, i64 {count}")
        return Value(self, PTR, name)

    @contextmanager
    def prologue(self) -> Iterator[None]:
        """Emit at the function's start, for values that all later code may use."""
        body, self._lines = self._lines, self._stack
        yield
        self._lines = body

    def call(self, callee: str | Value, returns: Type, *arguments: Value) -> Value:
        """Call a pointer or a name; an unknown name is declared as it is used."""
        return self.emit(returns, self._call(callee, returns, arguments))

    def call_void(self, callee: str | Value, *arguments: Value) -> None:
        self.statement(self._call(callee, "void", arguments))

    def _call(
        self, callee: str | Value, returns: Type | str, arguments: Sequence[Value]
    ) -> str:
        if isinstance(callee, str):
            types = ", ".join(argument.type.text for argument in arguments)
            self.module.declare(callee, f"declare {returns} @{callee}({types})")
        target = f"@{callee}" if isinstance(callee, str) else callee.text
        return f"call {returns} {target}({', '.join(map(str, arguments))})"

    def label(self) -> str:
        return self._fresh("b")

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.statement(f"br label %{label}")

    def branch(
        self, condition: Value, if_true: str, if_false: str, rare: bool = False
    ) -> None:
        """``rare`` keeps ``if_true``, and the spills around it, off the usual path."""
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.statement(f"br {condition}, label %{if_true}, label %{if_false}{weights}")

    def ret(self, value: Value | None = None) -> None:
        self.statement(f"ret {'void' if value is None else value}")

    @contextmanager
    def when(self, condition: Value, rare: bool = False) -> Iterator[None]:
        """Run the body if a scalar holds. The body may end in its own jump."""
        body, after = self.label(), self.label()
        self.branch(condition, body, after, rare)
        self.begin(body)
        yield
        self._fall_into(after)

    @contextmanager
    def loop(
        self, start: Value | int, stop: Value | int, step: Value | int = 1
    ) -> Iterator[Value]:
        """``for counter in range(start, stop, step)``, with a positive step."""
        counter, self.has_loops = Variable(self.index(start)), True
        body, after = self.label(), self.label()
        self.branch(self.index(start) < stop, body, after)
        self.begin(body)
        current = counter.get()
        yield current
        following = self.emit(I64, f"add nsw {current}, {self.index(step).text}")
        counter.set(following)
        self.branch(following < stop, body, after)
        self.begin(after)

    @contextmanager
    def loop_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Repeat the body while the scalar that ``condition`` emits holds."""
        head, self.has_loops = self.label(), True
        self.jump(head)
        self.begin(head)
        with self.when(condition()):
            yield
            self.jump(head)

    def _fall_into(self, label: str) -> None:
        if not self._lines[-1].startswith(("  br ", "  ret ", "  unreachable")):
            self.jump(label)
        self.begin(label)

    def __str__(self) -> str:
        return "\n".join([f"define {self.header} {{", *self._stack, *self._lines, "}"])


class Module:
    """Functions and what they refer to.

    ``fma``: the target fuses in hardware. ``gpu``: it converts 16-bit floats in
    hardware too, and has no cheap stack. ``quiet``: it can order vectors of floats
    without raising a flag for NaN. ``converts``: it converts vectors of 64-bit
    integers to and from floats.
    """

    def __init__(
        self,
        fma: bool = True,
        gpu: bool = False,
        quiet: bool = False,
        converts: bool = True,
    ) -> None:
        self.fma, self.gpu, self.quiet, self.converts = fma, gpu, quiet, converts
        self.functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}

    def function(
        self,
        name: str,
        parameters: Sequence[Type],
        returns: Type | None = None,
        prefix: str = "",
        suffix: str = "nounwind",
    ) -> Function:
        """Begin a function; linkage goes in ``prefix`` and attributes in ``suffix``."""
        function = Function(self, name, parameters, returns, prefix, suffix)
        self.functions[name] = function
        return function

    def alignment(self, type: Type) -> int:
        """What a load or store assumes. A CPU takes arrays at any address."""
        return max(type.bits // 8, 1) if self.gpu else 1

    def declare(self, name: str, text: str) -> None:
        """Add a line at the top level, once for each name."""
        self._declarations.setdefault(name, text)

    def part(self, defines: Callable[[Function], bool]) -> str:
        """The text with only some functions, for linking with that of the others."""
        lines = [t for n, t in self._declarations.items() if n not in self.functions]
        for function in self.functions.values():
            is_here = defines(function)
            lines.append(str(function) if is_here else f"declare {function.header}")
        return "\n".join([*lines, ""])

    def __str__(self) -> str:
        return self.part(lambda _: True)
