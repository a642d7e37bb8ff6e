"""Graphs and programs as JSON, for the disk cache's keys and entries.

The text is a table with one row for each distinct value, in which a row refers to
earlier ones by number. Equal values therefore give equal text, whatever objects
they share, and reading builds only the kinds that are listed here.
"""

import itertools
import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, get_args

import numpy as np

from tensolve.graph import nodes
from tensolve.graph.dtypes import is_bfloat16
from tensolve.graph.nodes import Graph, Node, Output, Returned
from tensolve.graph.traverse import fields
from tensolve.program import steps
from tensolve.symbolic import (
    Cheaper,
    Condition,
    Expr,
    Minimum,
    Preference,
    Quotient,
    Remainder,
    Symbol,
)

_NODES = (*get_args(Node), nodes.Addressing, nodes.Blank, nodes.Unused)
_NODES += (nodes.If, nodes.Outlined, nodes.Repeat)
_RECORDS = (
    Cheaper,
    Condition,
    Graph,
    Output,
    Preference,
    Returned,
    steps.Allocate,
    steps.Bind,
    steps.Body,
    steps.Boxes,
    steps.Buffer,
    steps.Call,
    steps.Code,
    steps.Compute,
    steps.Control,
    steps.Counted,
    steps.GridLaunch,
    steps.Handler,
    steps.Launch,
    steps.Pointer,
    steps.Program,
    steps.Release,
    steps.Routine,
    steps.Subroutine,
    steps.Window,
)
_OMITTED = {
    steps.Body: "origins",
    steps.GridLaunch: "layouts",
    steps.Program: "origins",
    steps.Routine: "ir",
}
"""The last field of each of these is of no use in running a compiled program."""

_LEAVES: dict[str, Callable[[Any], Any]] = {
    "literal": lambda value: value,
    "float": float.fromhex,
    "bytes": bytes.fromhex,
    "dtype": np.dtype,
}
_BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "complex": complex,
    "slice": slice,
    "scalar": lambda dtype, bits: np.frombuffer(bits, dtype)[0],
    **{
        kind.__name__: kind
        for kind in (*_RECORDS, Expr, Symbol, Minimum, Quotient, Remainder)
    },
    # Nodes are marked, since some share their names with steps.
    **{
        f"%{kind.__name__}": partial(lambda kind, site, *x: kind(*x, site=site), kind)
        for kind in _NODES
    },
}


class Unwritable(Exception):
    """A literal of a kind that the table has no row for."""


def dumps(value: Any) -> str:
    table = _Table()
    table.add(("tuple", table.refer(value)))
    return table.text()


def loads(text: str | bytes) -> Any:
    values: list[Any] = []
    for kind, *parts in json.loads(text):
        if kind in _LEAVES:
            values.append(_LEAVES[kind](parts[-1]))
        else:
            values.append(_BUILDERS[kind](*(values[part] for part in parts)))
    return values[-1][0]


def describe(graph: Graph) -> str:
    """Text that two graphs share only if they compute alike, wherever written."""
    table = _Table()
    _number_nodes(graph, table, itertools.count())
    table.add(("outputs", table.refer(graph.outputs)))
    return table.text()


def _number_nodes(graph: Graph, table: "_Table", positions: Iterator[int]) -> None:
    """Its position tells a node from an equal one, which is other memory."""
    for node in graph.nodes:
        for body in node.bodies if isinstance(node, nodes.Control) else ():
            _number_nodes(body, table, positions)
        parts = map(table.refer, (node.site, *fields(node).values()))
        table.remember(node, table.add((type(node).__name__, next(positions), *parts)))


class _Table:
    def __init__(self) -> None:
        self._rows: dict[tuple[Any, ...], int] = {}
        # Holding each value keeps its id from being used again.
        self._seen: dict[int | tuple[Expr], tuple[Any, int]] = {}

    def add(self, row: tuple[Any, ...]) -> int:
        return self._rows.setdefault(row, len(self._rows))

    def remember(self, value: Any, number: int) -> None:
        self._seen[id(value)] = value, number

    def refer(self, value: Any) -> int:
        # Equal sizes are many objects, and the costliest thing to spell out.
        key = (value,) if type(value) is Expr else id(value)
        if key not in self._seen:
            self._seen[key] = value, self.add(self._row(value))
        return self._seen[key][1]

    def text(self) -> str:
        return json.dumps(list(self._rows), separators=(",", ":"))

    def _row(self, value: Any) -> tuple[Any, ...]:
        kind, parts = type(value), tuple[Any, ...]()
        if kind is tuple:
            parts = value
        elif kind is Expr:
            parts = (value.terms,)
        elif kind in (int, str, bool, type(None)):
            return "literal", kind.__name__, value
        elif kind in _RECORDS:
            names = (x for x in kind.__match_args__ if x != _OMITTED.get(kind))
            parts = tuple(getattr(value, name) for name in names)
        elif kind in _NODES:
            parts = value.site, *(getattr(value, name) for name in kind.__match_args__)
            return f"%{kind.__name__}", *map(self.refer, parts)
        elif kind is Symbol:
            parts = value.name, value.low
        elif kind in (Minimum, Quotient, Remainder):
            parts = value.operands
        elif kind is slice:
            parts = value.start, value.stop, value.step
        elif kind is complex:
            parts = value.real, value.imag
        elif kind in (float, bytes):
            return kind.__name__, value.hex()
        elif isinstance(value, np.dtype) and value.kind in "biufc":
            return "dtype", value.str
        elif isinstance(value, np.dtype) and is_bfloat16(value):
            return "dtype", value.name
        elif isinstance(value, np.generic):
            return "scalar", self.refer(value.dtype), self.refer(value.tobytes())
        else:
            raise Unwritable(kind.__name__)
        return kind.__name__, *map(self.refer, parts)
