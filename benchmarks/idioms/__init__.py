"""One-line idioms from all over NumPy's interface, each a function of its own.

``idioms.txt`` lists them under the names of their families. An idiom's arguments are
the names in it that ``operands`` defines, and its text is its name.
"""

import ast
import linecache
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special
from numpy.random import Generator

from benchmarks.idioms.operands import OPERANDS
from benchmarks.workloads import Inputs, Workload

_SIDES = {"small": (32,), "large": (1000,)}
"""Of a matrix. Most operands have the square of this many elements."""

_MODULES = {
    "np": np,
    "scipy": scipy,
    "windows": np.lib.stride_tricks.sliding_window_view,
}


def _inputs(names: list[str], rng: Generator, side: int) -> Inputs:
    return tuple(OPERANDS[name](rng, side) for name in names)


def _workload(text: str, family: str) -> Workload:
    """One that ends in a statement is there to write to its first operand."""
    names = [
        x for x in dict.fromkeys(re.findall(r"(?<![.'\w])\w+", text)) if x in OPERANDS
    ]
    *statements, last = text.split("; ")
    writes = not isinstance(ast.parse(last).body[0], ast.Expr)
    lines = [*statements, last if writes else f"return {last}"]
    source = f"def idiom({', '.join(names)}):\n" + "".join(f"    {x}\n" for x in lines)
    file, scope = f"<idiom {text}>", dict[str, Any](_MODULES)
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(compile(source, file, "exec"), scope)
    maker = partial(_inputs, names)
    return Workload(text, family, scope["idiom"], maker, _SIDES, (0,) * writes)


def _read() -> Iterator[Workload]:
    family = ""
    for line in Path(__file__).with_name("idioms.txt").read_text().splitlines():
        if line.startswith("# "):
            family = line.removeprefix("# ")
        elif line:
            yield _workload(line, family)


IDIOMS = {workload.name: workload for workload in _read()}


def matching(patterns: list[str]) -> list[str]:
    """The idioms of these families, and those that contain one of these texts."""
    return [
        text
        for text, idiom in IDIOMS.items()
        if any(x == idiom.family or x in text for x in patterns)
    ]
