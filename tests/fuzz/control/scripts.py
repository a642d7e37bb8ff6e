"""A program with control flow and its calls, as data whose ``repr`` is Python."""

import ast
import heapq
import linecache
import math
import struct
import sys
import textwrap
import warnings
import zlib
from collections import deque
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from io import StringIO
from unittest.mock import patch

import numpy as np

from tensolve.plan.loops import one_pass, time_tiles
from tests.fuzz.cases import FILE, Case
from tests.fuzz.draft import Misfit

_MOST_BITS = 300
_MOST_ITEMS = 200
_MOST_ELEMENTS = 200_000


@dataclass
class State:
    field: np.ndarray
    time: float = 0
    steps: int = 0

    def advance(self, change):
        self.time += 0.5
        self.field = self.field + change
        self.steps += 1
        return self.steps


_MAKERS = {"np": np, "State": State, "deque": deque, "StringIO": StringIO}


@dataclass(frozen=True)
class Made:
    """An argument made afresh for each call, perhaps of the ``earlier`` ones."""

    expression: str


@dataclass(frozen=True)
class Script:
    """``text`` defines ``f``. Each call is made once under each of the ``filters``."""

    text: str
    calls: list
    filters: tuple = ("always", "always")

    errstate = ()

    def __repr__(self):
        calls = "".join(f"        {call!r},\n" for call in self.calls)
        text = textwrap.indent(self.source, "    ")
        filters = f"    {self.filters},\n" * (self.filters != Script.filters)
        fields = f'    """\n{text}    """,\n    [\n{calls}    ],\n{filters}'
        return f"{type(self).__name__}(\n{fields})"

    @property
    def source(self):
        return textwrap.dedent(self.text).strip() + "\n"

    def tree(self):
        return ast.parse(self.source)

    def function(self, tree=None, **names):
        """The tracer rewrites syntax trees, so it must be able to find the source."""
        lines = self.source.splitlines(keepends=True)
        linecache.cache[FILE] = len(self.source), None, lines, FILE
        names |= {x.__name__: x for x in (math, heapq, struct, zlib)} | {"np": np}
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            exec(compile(tree or self.source, FILE, "exec"), names)
        return names["f"]

    def arguments(self, call):
        values, memories = Case("", "", []).arguments(call)
        for at, spec in enumerate(call):
            if isinstance(spec, Made):
                values[at] = eval(spec.expression, _MAKERS, {"earlier": values})
        return values, memories

    def rehearse(self):
        """The type of what each plain call raises; ``Misfit`` if one is too costly."""
        function, calls = self.function(), map(self.arguments, self.calls)
        return [_rehearse(function, values, self.watcher()) for values, _ in calls]

    def watcher(self):
        return _limits()

    def machine(self):
        return nullcontext()


class Nest(Script):
    """Counted loops over large arrays, whose sums may be regrouped."""

    def watcher(self):
        return _limits(lines=400_000, sees_values=False)


class TiledNest(Nest):
    """Planned for tiny caches, so that small arrays are cut into blocks."""

    def machine(self):
        stack = ExitStack()
        stack.enter_context(patch.multiple(time_tiles, BEYOND_CACHE=1, BLOCK_BYTES=999))
        sizes = {"BEYOND_CACHE": 1, "_BLOCK_BYTES": 999, "_SHORTEST_CHUNK": 3}
        stack.enter_context(patch.multiple(one_pass, **sizes))
        return stack


def _limits(lines=4000, sees_values=True):
    """A function for ``sys.settrace`` that stops a call which goes too far."""

    def watch(frame, event, argument):
        nonlocal lines
        if frame.f_code.co_filename != FILE:
            return None
        lines -= 1
        if not lines or (sees_values and any(map(_is_huge, frame.f_locals.values()))):
            raise Misfit
        return watch

    return watch


def _rehearse(function, values, watch):
    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        with warnings.catch_warnings(action="ignore"):
            function(*values)
        if sys.gettrace() is not watch:  # A generator's end has swallowed the Misfit.
            raise Misfit
    except Misfit:
        raise
    except Exception as error:
        return type(error)
    finally:
        sys.settrace(previous)
    return None


def _is_huge(value):
    if type(value) is list:
        return len(value) > _MOST_ITEMS or any(map(_is_huge, value[-1:]))
    if type(value) is int:
        return value.bit_length() > _MOST_BITS
    return type(value) is np.ndarray and value.size > _MOST_ELEMENTS
