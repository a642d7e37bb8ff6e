"""A kernel as text, one line a value. Equal kernels give equal text."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import assert_never

from tensolve.graph.nodes import Node
from tensolve.graph.printer import format_dtype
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
    ordered,
)
from tensolve.symbolic import Condition, Loop


def format_kernel(kernel: Kernel, arrays: Mapping[Node, str]) -> str:
    """Arrays go by their names in the graph, and values are numbered as they come."""
    return "\n".join(_Printer(kernel, arrays).block(body(kernel), ""))


def format_value(value: Value, kernel: Kernel, arrays: Mapping[Node, str]) -> str:
    """One line, even of a kernel too broken to have a body."""
    return _Printer(kernel, arrays).line(value)


def format_loop(loop: Loop) -> str:
    if chunks := sorted(loop.extent.loops):
        return f"{loop} within chunk {chunks[0]}"
    return f"{loop} < {loop.extent}"


def operation(value: Value) -> str | None:
    """NumPy's name for the arithmetic that a value does, if it does any."""
    match value:
        case Apply() | Fold(op="argmax" | "argmin"):
            return value.op
        case Fold(op=op):
            return "sum" if op == "add" else f"{op}.reduce"
        case Running(op=op):
            return f"{op}.accumulate"
        case Product():
            return "matmul"
    return None


class _Printer:
    def __init__(self, kernel: Kernel, arrays: Mapping[Node, str]) -> None:
        self.arrays, self.names, self.numbers = arrays, dict[Value, str](), count()
        self.tables = {value: str(x) for x, value in kernel.lookups.items()}

    def name(self, value: Value) -> str:
        if value not in self.names:
            self.names[value] = f"t{next(self.numbers)}"
        return self.names[value]

    def block(self, block: Block, indent: str) -> Iterator[str]:
        for item in block.items:
            if isinstance(item, Block):
                order = " in order" * item.is_serial
                yield f"{indent}for {format_loop(item.loop)}{order}:"
                yield from self.block(item, indent + "  ")
                yield from (indent + self.line(fold) for fold in item.folds)
            elif not isinstance(item, Accumulate):
                if isinstance(item, Product):
                    yield f"{indent}for {_list(map(format_loop, item.depth))}:"
                    factors = ordered([item.left, item.right])
                    yield from (f"{indent}  {self.line(x)}" for x in factors)
                yield indent + self.line(item)

    def line(self, value: Value) -> str:
        text = self.definition(value)
        if isinstance(value, Write):
            return text
        note = f"  # {self.tables[value]}" if value in self.tables else ""
        return f"{self.name(value)}: {format_dtype(value.dtype)} = {text}{note}"

    def definition(self, value: Value) -> str:
        operands, op = list(map(self.name, value.operands)), operation(value)
        match value:
            case Literal():
                return str(value.value)
            case Position():
                return f"index({value.value})"
            case Read():
                return self.element(value) + _if(value.access.guards)
            case Apply():
                return f"{op}({_list(operands)})"
            case Choose():
                pieces = zip(operands, value.guards, strict=False)
                return f"choose({_list(x + _if(guards) for x, guards in pieces)})"
            case Fold():
                return f"{op}({operands[0]} over {_list(value.nest.loops)})"
            case Running():
                return f"{op}({operands[0]} along {value.loop})"
            case Product():
                left, right = self.name(value.left), self.name(value.right)
                return f"{op}({left}, {right} over {_list(value.depth)})"
            case Write():
                store = f"{self.element(value)} {value.combine or ''}= {operands[0]}"
                return store + _if(value.access.guards)
            case _:
                assert_never(value)

    def element(self, touch: Read | Write) -> str:
        array, place = touch.array, _list(touch.access.coordinates)
        if isinstance(array, Tile):
            return f"tile({self.arrays[array.node]})[{place}]"
        return f"{self.arrays[array]}[{place}]"


def _if(guards: tuple[Condition, ...]) -> str:
    return f" if {' and '.join(map(str, guards))}" if guards else ""


def _list(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
