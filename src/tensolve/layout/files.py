"""The JSON format of systems and layouts. Every error names its place in the file."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from inspect import signature
from itertools import count
from math import prod
from os import PathLike
from typing import Any, NamedTuple, TypeVar

from tensolve.layout import constraints, expressions
from tensolve.layout.base import DYNAMIC, Layout, Shape
from tensolve.layout.constraints import Constraint, Equals
from tensolve.layout.expressions import Expression
from tensolve.layout.memory import SMEMTransforms, TMEMLayout
from tensolve.layout.registers import Splat, Strided, Tiled
from tensolve.layout.system import System
from tensolve.layout.target import Target
from tensolve.layout.tiling import Dim, Replicated, TiledBase, Unreduced
from tensolve.layout.variables import (
    SPACE_NAMES,
    Variable,
    in_registers,
    in_smem,
    in_tmem,
    space_of,
)

FORMAT = "layout-systems/1"
MAX_BYTES = 64 << 20  # after decompression
MAX_GZIP_BYTES = 4 << 20
MAX_VALUES = 4_000_000
MAX_OPTIONS = 1024  # in one ``one_of``
MAX_OPERATIONS = 256  # in one constraint
MAX_RANK = 16
MAX_NESTING = 16
MAX_ELEMENTS = 1 << 40
MAX_BITWIDTH = 128

T = TypeVar("T")

LAYOUTS: dict[str, Callable[..., Layout]] = {
    "splat": Splat,
    "strided": Strided,
    "tiled": Tiled,
    "tmem": TMEMLayout,
    "smem": SMEMTransforms,
}
OPERATIONS: dict[str, Callable[..., Expression]] = {
    "reduce": expressions.Reduce,
    "reshape": expressions.Reshape,
    "transpose": expressions.Transpose,
    "collapse_shape": expressions.CollapseShape,
    "broadcast_in_dim": expressions.BroadcastInDim,
    "least_replicated": expressions.LeastReplicated,
    "most_replicated": expressions.MostReplicated,
}
CONSTRAINTS: dict[str, Callable[..., Constraint]] = {
    "equals": constraints.Equals,
    "distinct": constraints.Distinct,
    "relayout": constraints.Relayout,
    "transfer_smem": constraints.IsTransferableSmemRegisters,
    "transfer_tmem": constraints.IsTransferableTmemRegisters,
    "supported_broadcast": constraints.IsSupportedBroadcast,
    "not_of_type": constraints.NotOfType,
    "divides": constraints.Divides,
    "minor_dim_divisible_by": constraints.MinorDimDivisibleBy,
    "valid_mma_tiling": constraints.IsValidMmaTiling,
    "one_of": constraints.OneOf,
}


class FormatError(ValueError):
    """A file that is malformed, or past a limit."""


def printable(text: str) -> str:
    """``text`` with control characters escaped, so that it cannot steer a terminal."""
    return text if text.isprintable() else ascii(text)


class Name(NamedTuple):
    """The key of a variable. Names in a file need not differ."""

    number: int
    text: str

    def __str__(self) -> str:
        return printable(self.text)


class Place(NamedTuple):
    """The origin of a constraint: an entry of ``constraints`` or ``assignments``."""

    section: str
    number: int

    def __str__(self) -> str:
        return f"{self.section.removesuffix('s')} {self.number}"


@dataclass(frozen=True)
class Record:
    """One system of a file. Its origins are all ``Place``s."""

    name: str
    target: Target
    variables: list[Variable]
    system: System


def read(path: str | PathLike[str]) -> list[Record]:
    """The systems of a JSON file, which may be gzipped."""
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if data.startswith(b"\x1f\x8b"):
        data = _unpacked(data)
    if len(data) > MAX_BYTES:
        raise FormatError(f"the file holds more than {MAX_BYTES >> 20} MiB")
    return parse(load_json(data))


def _unpacked(data: bytes) -> bytes:
    if len(data) > MAX_GZIP_BYTES:
        raise FormatError(f"more than {MAX_GZIP_BYTES >> 20} MiB of gzip data")
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise FormatError(f"broken gzip data: {error}") from None


def load_json(text: str | bytes) -> object:
    # Decoded, a value takes many times its text. Each follows one of these marks.
    raw = text.encode(errors="replace") if isinstance(text, str) else text
    if sum(map(raw.count, b",[{")) > MAX_VALUES:
        raise FormatError(f"the JSON has more than {MAX_VALUES:,} values")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise FormatError("the JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos : error.pos + 20]
        where = f"at {rest!a}" if rest else "where the text ends"
        raise FormatError(f"not valid JSON: {error}, {where}") from None
    except ValueError as error:
        raise FormatError(f"not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    result: dict[str, object] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} appears twice in one object")
        result[key] = value
    return result


def parse(document: object) -> list[Record]:
    """The systems of a file that is already decoded."""
    root = _Node(document, None, "")
    if "format" in root.fields():
        root["format"].choice({FORMAT: None})
    return [_record(node) for node in root["systems"]]


def parse_layout(document: object) -> Layout:
    return _layout(_Node(document, None, "layout"))


def layout_to_json(layout: Layout) -> dict[str, object]:
    def dims(dims: tuple[Dim, ...]) -> list[object]:
        return [
            dim if isinstance(dim, int) else {type(dim).__name__.lower(): dim.times}
            for dim in dims
        ]

    kind = next(kind for kind, made in LAYOUTS.items() if made is type(layout))
    fields: dict[str, object] = {}
    match layout:
        case Splat(shape):
            fields = {"shape": list(shape)}
        case Strided(shape, vec_size):
            fields = {"shape": list(shape), "vec_size": vec_size}
        case SMEMTransforms(tiling, swizzle):
            fields = {"tiling": list(tiling), "swizzle": swizzle}
        case TiledBase(tiles, warps, lanes, vector_dim):
            fields = {"tiles": list(map(list, tiles)), "warp_dims": dims(warps)}
            fields |= {"lane_dims": dims(lanes), "vector_dim": vector_dim}
    return {"kind": kind, **fields}


class _Node:
    """A JSON value that knows its place, and checks its type when it is read."""

    __slots__ = ("parent", "step", "value")

    def __init__(self, value: Any, parent: "_Node | None", step: str | int) -> None:
        self.value = value
        self.parent = parent
        self.step = step

    def place(self) -> str:
        above = "" if self.parent is None else self.parent.place()
        step = f"[{self.step}]" if isinstance(self.step, int) else f".{self.step}"
        return (above + step).lstrip(".")

    def error(self, message: object) -> FormatError:
        return FormatError(f"{self.place() or 'the top level'}: {message}")

    def unexpected(self, wanted: str) -> FormatError:
        kinds: dict[object, str] = {dict: "an object", list: "a list"}
        found = kinds.get(type(self.value))
        return self.error(
            f"expected {wanted}, not {found or json.dumps(self.value):.40}"
        )

    def of_type(self, kind: type[T], wanted: str) -> T:
        if type(self.value) is not kind:
            raise self.unexpected(wanted)
        return self.value

    def fields(self) -> Mapping[str, object]:
        return self.of_type(dict, "an object")

    def __getitem__(self, key: str) -> "_Node":
        if key not in self.fields():
            raise self.error(f"{key!r} is missing")
        return _Node(self.value[key], self, key)

    def __iter__(self) -> Iterator["_Node"]:
        items = self.of_type(list, "a list")
        return (_Node(item, self, index) for index, item in enumerate(items))

    def several(
        self, read: Callable[["_Node"], T], most: int = MAX_RANK
    ) -> tuple[T, ...]:
        if len(self.of_type(list, "a list")) > most:
            raise self.error(f"more than {most} entries")
        return tuple(map(read, self))

    def integer(self, low: int = 0, high: int = 2**63 - 1) -> int:
        if type(self.value) is not int or not low <= self.value <= high:
            raise self.unexpected(f"a whole number from {low} to {high:.3g}")
        return self.value

    def flag(self) -> bool:
        return self.of_type(bool, "true or false")

    def text(self) -> str:
        return self.of_type(str, "a string")

    def shape(self, *, dynamic: bool = False) -> Shape:
        def extent(node: _Node) -> int:
            if dynamic and node.value == DYNAMIC:
                return DYNAMIC
            return node.integer(1, MAX_ELEMENTS)

        shape = self.several(extent)
        if prod(n for n in shape if n != DYNAMIC) > MAX_ELEMENTS:
            raise self.error(f"more than {MAX_ELEMENTS} elements")
        return shape

    def choice(self, options: Mapping[str, T]) -> T:
        if not isinstance(self.value, str) or self.value not in options:
            raise self.unexpected(" or ".join(map(json.dumps, options)))
        return options[self.value]

    def entry(self, entries: list[T], what: str) -> T:
        if type(self.value) is not int or not 0 <= self.value < len(entries):
            raise self.unexpected(f"the index of one of the {len(entries)} {what}")
        return entries[self.value]


Readers = Mapping[str, Callable[[_Node], object]]


def _dim(node: _Node) -> Dim:
    for key, digit in ("replicated", Replicated), ("unreduced", Unreduced):
        if isinstance(node.value, dict) and node.value.keys() == {key}:
            return digit(node[key].integer(1, 32))
    return node.integer(-MAX_RANK * MAX_RANK, -1)


# How each parameter is read. One name means one thing throughout the format.
PARAMETERS: Readers = {
    **dict.fromkeys(["shape", "target_shape", "tiling"], _Node.shape),
    **dict.fromkeys(
        ["axes", "dims", "multiple", "permutation", "reassociation", "strides"],
        lambda node: node.several(_Node.integer),
    ),
    **dict.fromkeys(
        ["allow_unswizzled", "keep_dims", "optimized", "strict"], _Node.flag
    ),
    **dict.fromkeys(["divisor", "vec_size"], lambda node: node.integer(1)),
    **dict.fromkeys(["lane_dims", "warp_dims"], lambda node: node.several(_dim)),
    "bitwidth": lambda node: node.integer(1, MAX_BITWIDTH),
    "kind": lambda node: node.choice(
        {"splat": Splat, "strided": Strided, "tiled": Tiled}
    ),
    "rank": lambda node: node.integer(1, MAX_RANK),
    "source_shape": lambda node: node.shape(dynamic=True),
    "swizzle": lambda node: None if node.value is None else node.integer(),
    "tiles": lambda node: node.several(_Node.shape),
    "vector_dim": lambda node: node.integer(-MAX_RANK * MAX_RANK, -1),
}

# For each constructor, its parameters and whether they are required.
_SIGNATURES: dict[object, dict[str, bool]] = {
    make: {p.name: p.default is p.empty for p in signature(make).parameters.values()}
    for table in (LAYOUTS, OPERATIONS, CONSTRAINTS)
    for make in table.values()
}


def _build(
    node: _Node,
    tag: str,
    table: Mapping[str, Callable[..., T]],
    readers: Readers,
    **context: object,
) -> T:
    """Call the constructor that ``tag`` names on the node's other keys."""
    make = node[tag].choice(table)
    parameters = _SIGNATURES[make]
    for key in node.fields():
        if key != tag and (key not in parameters or key in context):
            raise node.error(f"{node.value[tag]} has no {key!r:.40}")
    arguments = {name: context[name] for name in context.keys() & parameters}
    for name, required in parameters.items():
        if required or name in node.fields():
            arguments[name] = (readers.get(name) or PARAMETERS[name])(node[name])
    try:
        return make(**arguments)
    except ValueError as error:
        raise node.error(error) from None


def _layout(node: _Node) -> Layout:
    return _build(node, "kind", LAYOUTS, {})


def _variable(node: _Node) -> Variable:
    assert isinstance(node.step, int)
    name = Name(node.step, node["name"].text())
    space = node["space"].choice({space: space for space in SPACE_NAMES})
    shape = node["shape"].shape(dynamic=space == "smem")
    bitwidth = node["bitwidth"].integer(1, MAX_BITWIDTH)
    if space == "reg":
        return in_registers(name, shape, bitwidth)
    if space == "tmem":
        is_allocation = node.fields().get("alloc") is not None
        collective = node["alloc"]["collective"].flag() if is_allocation else None
        return in_tmem(name, shape, bitwidth, collective)
    strides = node["strides"].several(_Node.integer)
    if len(strides) != len(shape):
        raise node["strides"].error(f"expected {len(shape)} strides, one per dimension")
    return in_smem(name, shape, bitwidth, strides)


def _pair(node: _Node, wanted: str) -> list[_Node]:
    if len(node.of_type(list, "a list")) != 2:
        raise node.error(f"expected {wanted}")
    return list(node)


def _record(node: _Node) -> Record:
    major, minor = (x.integer() for x in _pair(node["arch"], "[major, minor]"))
    variables = [_variable(entry) for entry in node["variables"]]
    layouts = [_layout(entry) for entry in node["layouts"]]

    def expression(node: _Node, depth: int = 0) -> Expression:
        if not isinstance(node.value, dict):
            return node.entry(variables, "variables")
        if node.value.keys() == {"const"}:
            return node["const"].entry(layouts, "layouts")
        if depth == MAX_NESTING:
            raise node.error(f"expressions nest more than {MAX_NESTING} deep")
        if next(operations) == MAX_OPERATIONS:
            raise node.error(f"a constraint has more than {MAX_OPERATIONS} operations")

        def operand(of: _Node) -> object:
            if node.value["op"] in ("least_replicated", "most_replicated"):
                return of.several(lambda each: expression(each, depth + 1))
            return expression(of, depth + 1)

        return _build(node, "op", OPERATIONS, {"of": operand})

    readers: Readers = {
        **dict.fromkeys(["lhs", "rhs", "source", "target", "expr"], expression),
        "allowed": lambda node: node.several(
            lambda x: x.entry(layouts, "layouts"), MAX_OPTIONS
        ),
    }
    stated = []
    for index, entry in enumerate(node["constraints"]):
        origin, operations = Place("constraints", index), count()
        constraint = _build(
            entry, "type", CONSTRAINTS, readers, origin=origin, blackwell=major >= 10
        )
        try:
            constraint.check_spaces()
        except ValueError as error:
            raise entry.error(error) from None
        stated.append(constraint)

    assignments: dict[Variable, Layout] = {}
    origins: dict[Variable, Place] = {}
    for index, entry in enumerate(node["assignments"]):
        left, right = _pair(entry, "[variable, layout]")
        variable, layout = (
            left.entry(variables, "variables"),
            right.entry(layouts, "layouts"),
        )
        if space_of(layout) != (space := variable.type.space):
            raise entry.error(f"{layout} is no layout for {SPACE_NAMES[space]}")
        origin = Place("assignments", index)
        if variable in assignments:  # a second assignment may well conflict
            stated.append(Equals(variable, layout, origin=origin))
        else:
            assignments[variable], origins[variable] = layout, origin
    system = System(stated, assignments, origins)
    return Record(node["name"].text(), Target((major, minor)), variables, system)
