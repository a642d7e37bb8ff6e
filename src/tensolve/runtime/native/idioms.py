"""What systems code needs beyond ``codegen.ir``: records, globals and atomics."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tensolve.codegen.ir import (
    BOOL,
    I32,
    I64,
    PTR,
    U32,
    UNOPTIMISED,
    Function,
    Module,
    Type,
    Value,
)
from tensolve.runtime import abi


class Field(NamedTuple):
    """A member of a record, ``offset`` bytes in."""

    offset: int
    type: Type = I64

    def get(self, record: Value) -> Value:
        return record.at(self.offset).load(self.type)

    def set(self, record: Value, value: Value | int) -> None:
        record.at(self.offset).store(self._typed(record, value))

    def observe(self, record: Value) -> Value:
        """An atomic ``get``, which also sees what was done before a ``publish``."""
        text = f"load atomic {self.type}, {record.at(self.offset)} acquire, align 8"
        return record.function.emit(self.type, text)

    def publish(self, record: Value, value: Value | int) -> None:
        operands = f"{self._typed(record, value)}, {record.at(self.offset)}"
        record.function.statement(f"store atomic {operands} release, align 8")

    def update(self, record: Value, op: str, value: Value | int) -> Value:
        """An atomic ``add``, ``min``, ``max`` or ``xchg``, giving the old value."""
        operands = f"{record.at(self.offset)}, {self._typed(record, value)}"
        return record.function.emit(self.type, f"atomicrmw {op} {operands} seq_cst")

    def change(self, record: Value, old: int, new: int) -> Value:
        """Atomically turn ``old`` into ``new``, and say whether it was there."""
        f = record.function
        values = f"{self._typed(record, old)}, {self._typed(record, new)}"
        pair = f.emit(
            I64, f"cmpxchg {record.at(self.offset)}, {values} seq_cst seq_cst"
        )
        return f.emit(BOOL, f"extractvalue {{{self.type}, i1}} {pair.text}, 1")

    def _typed(self, record: Value, value: Value | int) -> Value:
        if isinstance(value, Value):
            return value
        return record.function.constant(self.type, value)


WORD = Field(0)

REFERENCES = Field(abi.Object.references.offset, U32)
TYPE = Field(abi.Object.type.offset, PTR)
DATA = Field(abi.Array.data.offset, PTR)
RANK = Field(abi.Array.rank.offset, I32)
SHAPE = Field(abi.Array.shape.offset, PTR)
STRIDES = Field(abi.Array.strides.offset, PTR)
DTYPE = Field(abi.Array.dtype.offset, PTR)
FLAGS = Field(abi.Array.flags.offset, U32)
METADATA = Field(abi.Descriptor.metadata.offset, PTR)


def new_function(
    module: Module,
    name: str,
    *parameters: Type,
    returns: Type | None = None,
    hot: bool = False,
) -> Function:
    """Only the loops that a small call spends its time in are worth optimising."""
    attributes = "nounwind" if hot else UNOPTIMISED
    return module.function(name, parameters, returns, suffix=attributes)


def static(f: Function, name: str, size: int) -> Value:
    """Zeroed bytes that last as long as the process. Both modules share them."""
    text = f"@{name} = weak global [{size} x i8] zeroinitializer, align 128"
    f.module.declare(name, text)
    return Value(f, PTR, f"@{name}")


def imported(f: Function, name: str) -> Value:
    """An address that the linker supplies."""
    f.module.declare(name, f"@{name} = external global i8")
    return Value(f, PTR, f"@{name}")


def null(f: Function) -> Value:
    return f.constant(PTR, 0)


def word(words: Value, index: Value | int, type: Type = I64) -> Value:
    return words.at(index, I64).load(type)


def now(f: Function) -> Value:
    """In nanoseconds."""
    time = f.stack(I64, 2)
    f.call("clock_gettime", I32, f.constant(I32, 0), time)
    return word(time, 0) * 1_000_000_000 + word(time, 1)


def retained(thing: Value) -> Value:
    thing.function.call_void("Py_IncRef", thing)
    return thing


def drop(thing: Value) -> None:
    """Give up a reference, if the pointer is not null."""
    thing.function.call_void("Py_DecRef", thing)


@contextmanager
def repeat(f: Function) -> Iterator[str]:
    """Run the body until it returns, or jumps to the label that this yields."""
    top, after = f.label(), f.label()
    f.jump(top)
    f.begin(top)
    yield after
    f.jump(top)
    f.begin(after)


def jump_if(condition: Value, label: str) -> None:
    with condition.function.when(condition):
        condition.function.jump(label)


def return_if(condition: Value, value: Value | None = None) -> None:
    with condition.function.when(condition):
        condition.function.ret(value)
