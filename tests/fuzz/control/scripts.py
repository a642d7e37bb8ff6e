"""A program with control flow and its calls, as data whose ``repr`` is Python."""

import ast
import linecache
import math
import sys
import textwrap
import warnings
from dataclasses import dataclass

import numpy as np

from tests.fuzz.cases import FILE, Case
from tests.fuzz.draft import Misfit

_MOST_LINES = 4000
_MOST_BITS = 300
_MOST_ITEMS = 200
_MOST_ELEMENTS = 200_000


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
        return f'Script(\n    """\n{text}    """,\n    [\n{calls}    ],\n{filters})'

    @property
    def source(self):
        return textwrap.dedent(self.text).strip() + "\n"

    def tree(self):
        return ast.parse(self.source)

    def function(self, tree=None, **names):
        """The tracer rewrites syntax trees, so it must be able to find the source."""
        lines = self.source.splitlines(keepends=True)
        linecache.cache[FILE] = len(self.source), None, lines, FILE
        names |= {"np": np, "math": math}
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            exec(compile(tree or self.source, FILE, "exec"), names)
        return names["f"]

    def arguments(self, call):
        return Case("", "", []).arguments(call)

    def rehearse(self):
        """The type of what each plain call raises; ``Misfit`` if one is too costly."""
        function = self.function()
        return [_rehearse(function, self.arguments(call)[0]) for call in self.calls]


def _rehearse(function, values):
    lines = 0

    def watch(frame, event, argument):
        nonlocal lines
        if frame.f_code.co_filename != FILE:
            return None
        lines += 1
        if lines > _MOST_LINES or any(map(_is_huge, frame.f_locals.values())):
            raise Misfit
        return watch

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        with warnings.catch_warnings(action="ignore"):
            function(*values)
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
