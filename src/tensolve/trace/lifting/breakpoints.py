"""A function with a breakpoint runs plain, since a trace would show stand-ins."""

import os
import sys
from collections.abc import Iterator
from types import CodeType

from tensolve.graph.guards import Computed, Fixed, Is
from tensolve.trace.aborts import Unfit
from tensolve.trace.recorder import Recorder


def refuse_breakpoints(t: Recorder, code: CodeType) -> None:
    if _has_breakpoint(code):
        t.guards.append(Is(Computed(_has_breakpoint, (Fixed(code),)), True))
        raise Unfit(
            f"a debugger has a breakpoint in `{code.co_name}`",
            "clear it to compile, or set TENSOLVE_DISABLE_JIT=1",
        )


def _has_breakpoint(code: CodeType) -> bool:
    file = code.co_filename
    marked = {*_lines_in_bdb(file), *_lines_in_pydevd(file)}
    return bool(marked) and not marked.isdisjoint(_lines(code))


def _lines(code: CodeType) -> Iterator[int | None]:
    yield from (line for _, _, line in code.co_lines())
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _lines(inner)


def _lines_in_bdb(file: str) -> Iterator[int]:
    """For pdb, and the other debuggers that are built on ``bdb``."""
    if bdb := sys.modules.get("bdb"):
        if not (file.startswith("<") and file.endswith(">")):
            file = os.path.normcase(os.path.abspath(file))
        for (name, line), points in bdb.Breakpoint.bplist.items():
            if name == file and any(point.enabled for point in points):
                yield line


def _lines_in_pydevd(file: str) -> Iterator[int]:
    """For the debugger behind VS Code and PyCharm."""
    find = getattr(sys.modules.get("pydevd"), "get_global_debugger", None)
    for name, points in tuple(getattr(find and find(), "breakpoints", {}).items()):
        if _canonical(name) == _canonical(file):
            yield from tuple(points)


def _canonical(file: str) -> str:
    return os.path.normcase(os.path.realpath(file))
