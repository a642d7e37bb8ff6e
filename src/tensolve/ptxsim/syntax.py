"""PTX text as functions, variables and instructions; no meaning is given yet."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from tensolve.ptxsim.errors import UnsupportedPtx
from tensolve.ptxsim.formats import DTYPES, Array, bits_of


class Address(NamedTuple):
    base: str
    offset: int
    coordinates: list[str]


Operand: TypeAlias = str | list[str] | Address
"""A name or number; several in braces, in parentheses or around ``|``; an address."""


@dataclass(eq=False)
class Variable:
    name: str
    space: str
    size: int
    """0 for dynamic shared memory, which the launch sizes."""
    align: int
    initial: bytes = b""


class Register(NamedTuple):
    scope: Scope
    name: str
    bits: int


@dataclass(eq=False)
class Scope:
    parent: Scope | None = None
    registers: dict[str, int] = field(default_factory=dict)
    """Widths by name; a numbered family such as ``%r<9>`` stands as ``%r<``."""
    variables: dict[str, Variable] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    tables: dict[str, list[str]] = field(default_factory=dict)

    def outwards(self) -> Iterator[Scope]:
        yield self
        if self.parent:
            yield from self.parent.outwards()

    def find(self, name: str) -> Register | Variable | None:
        family = name.rstrip("0123456789") + "<"
        if bits := self.registers.get(name) or self.registers.get(family):
            return Register(self, name, bits)
        return self.variables.get(name) or (
            self.parent.find(name) if self.parent else None
        )


class Instruction(NamedTuple):
    line: int
    text: str
    scope: Scope
    guard: str | None
    opcode: str
    operands: list[Operand]

    def __str__(self) -> str:
        text = " ".join(self.text.split())
        return f"line {self.line}: " + re.sub(r"(\{[^},]*,)[^}]{60,}", r"\1 ...", text)


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    parameters: list[Variable]
    results: list[Variable]
    directives: dict[str, tuple[int, ...]]
    body: list[Instruction] = field(default_factory=list)


@dataclass
class Module:
    target: str = ""
    scope: Scope = field(default_factory=Scope)
    functions: dict[str, Function] = field(default_factory=dict)


_NAME = r"[\w$%]+"
_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.S)
_PIECE = re.compile(
    rf"""\s*(?:
      (?P<open>\{{) | (?P<close>\}})
    | (?P<label>{_NAME}) \s*:(?!:) (?:\s*\.branchtargets(?P<table>[^;]*);)?
    | (?P<statement>(?:@(?P<guard>!?{_NAME})\s+)? (?P<opcode>[a-z][\w.:]*)
        (?P<operands>[^;]*));
    | \.target\s+(?P<target>\w+)[^\n]*
    | \.(?:version|address_size\s+64|file|loc)\b[^\n]* | \.pragma[^;]*;
    | \.section[^{{]*\{{[^}}]*\}}
    | (?:\.(?:visible|weak|extern)\s+)* (?:
        \.(?P<kind>entry|func)\s* (?:\((?P<results>[^)]*)\))? \s*(?P<name>{_NAME})\s*
          (?:\((?P<parameters>[^)]*)\))? (?P<directives>[^;{{]*) (?P<body>[;{{])
      | \.reg\s*\.(?P<type>\w+)(?P<registers>[^;]*);
      | (?P<variable>\.(?:global|const|shared|local|param)\b[^;]*);
    ))""",
    re.X,
)
_VARIABLE = re.compile(
    rf"""\s*\.(?P<space>\w+) \s*(?:\.align\s+(?P<align>\d+))? \s*\.(?P<type>\w+)
    (?:\s*\.ptr(?:\s*\.(?:global|shared|const|local))?(?:\s*\.align\s+\d+)?)?
    \s+(?P<name>{_NAME}) (?:\[(?P<count>\d*)\])? \s*(?:=(?P<initial>.*))?""",
    re.X | re.S,
)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,]+")
_ADDRESS = re.compile(rf"\[({_NAME})(?:\+?(-?\w+))?(?:,\{{(.*)\}})?\]")
_DIRECTIVES = ("reqntid", "maxntid", "minnctapersm", "maxnreg", "noreturn")


def parse(text: str) -> Module:
    text = _COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text).rstrip()
    module = Module()
    scope, body = module.scope, None
    position, line = 0, 1
    while position < len(text):
        piece = _PIECE.match(text, position)
        if piece is None:
            unknown = text[position:].lstrip().partition("\n")[0]
            raise UnsupportedPtx(f"cannot read {unknown[:80]!r} after line {line}")
        position, line = piece.end(), line + piece[0].count("\n")
        if piece["variable"]:
            variable = _variable(piece["variable"])
            scope.variables[variable.name] = variable
        elif body is None:
            if piece["target"]:
                module.target = piece["target"]
            elif piece["body"] == "{":
                function = module.functions[piece["name"]] = _function(piece)
                declared = (*function.parameters, *function.results)
                scope = Scope(scope, variables={v.name: v for v in declared})
                body = function.body
            elif piece.lastgroup not in (None, "body"):
                raise UnsupportedPtx(f"line {line} stands outside any function")
        else:
            scope = _extend(body, scope, piece, line)
            body = None if scope is module.scope else body
    if body is not None:
        raise UnsupportedPtx("the last function never ends")
    return module


def number(text: str, type: str) -> Array:
    """A literal as an array of one element."""
    dtype = DTYPES[type]
    try:
        if text[:2].lower() in ("0f", "0d"):
            size = 4 if text[1] in "fF" else 8
            value = np.array([int(text[2:], 16)], f"u{size}").view(f"f{size}")
            return value.astype(dtype) if dtype.kind == "f" else value.view(dtype)[:1]
        if type in ("f32", "f64"):
            return np.array([float(text)], dtype)
        integer = int(text.rstrip("U"), 0)
    except (ValueError, OverflowError):
        raise UnsupportedPtx(f"{text!r} is no register, variable or number") from None
    if type == "pred":
        return np.array([integer != 0])
    return np.array([integer % 2 ** bits_of(type)], f"u{dtype.itemsize}").view(dtype)


def _extend(
    body: list[Instruction], scope: Scope, piece: re.Match[str], line: int
) -> Scope:
    """Add a piece to a function, and give the scope that follows it."""
    if text := piece["statement"]:
        operands = _OPERAND.findall("".join(piece["operands"].split()))
        parsed = list(map(_operand, operands))
        body.append(
            Instruction(line, text, scope, piece["guard"], piece["opcode"], parsed)
        )
    elif piece["open"]:
        return Scope(scope)
    elif piece["close"] and scope.parent:
        return scope.parent
    elif piece["table"]:
        scope.tables[piece["label"]] = re.findall(_NAME, piece["table"])
    elif piece["label"]:
        scope.labels[piece["label"]] = len(body)
    elif piece["registers"]:
        for name in re.findall(rf"({_NAME}<?)(?:\d+>)?", piece["registers"]):
            scope.registers[name] = bits_of(_known_type(piece["type"]))
    elif piece.lastgroup:
        raise UnsupportedPtx(f"line {line} cannot stand inside a function")
    return scope


def _operand(text: str) -> Operand:
    if text[0] in "{(":
        return [item for item in text[1:-1].split(",") if item]
    if address := _ADDRESS.fullmatch(text):
        base, offset, coordinates = address.groups()
        return Address(
            base,
            int(number(offset, "s64")[0]) if offset else 0,
            coordinates.split(",") if coordinates else [],
        )
    return text.split("|") if "|" in text else text


def _function(header: re.Match[str]) -> Function:
    parameters, results = (
        [_variable(item) for item in (header[part] or "").split(",") if item.strip()]
        for part in ("parameters", "results")
    )
    directives = {}
    for name, values in re.findall(r"\.(\w+)([\d\s,]*)", header["directives"]):
        if name not in _DIRECTIVES:
            raise UnsupportedPtx(f"unknown directive .{name} on {header['name']}")
        directives[name] = tuple(map(int, re.findall(r"\d+", values)))
    is_kernel = header["kind"] == "entry"
    return Function(header["name"], is_kernel, parameters, results, directives)


def _variable(text: str) -> Variable:
    found = _VARIABLE.fullmatch(text)
    if found is None or (found["count"] == "" and found["space"] != "shared"):
        raise UnsupportedPtx(f"cannot read the declaration {text.strip()[:80]!r}")
    type = _known_type(found["type"])
    itemsize = DTYPES[type].itemsize
    count = 1 if found["count"] is None else int(found["count"] or 0)
    values = re.findall(r"[^\s{},]+", found["initial"] or "")
    return Variable(
        found["name"],
        found["space"],
        size=count * itemsize,
        align=int(found["align"] or itemsize),
        initial=b"".join(number(value, type).tobytes() for value in values),
    )


def _known_type(type: str) -> str:
    if type not in DTYPES:
        raise UnsupportedPtx(f"unknown type .{type}")
    return type
