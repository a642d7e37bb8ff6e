"""A function with a breakpoint runs plain, since a trace would show stand-ins."""

import os
import sys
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
    """For pdb, and the other debuggers that are built on ``bdb``."""
    bdb = sys.modules.get("bdb")
    if not (places := getattr(getattr(bdb, "Breakpoint", None), "bplist", None)):
        return False
    file = code.co_filename
    if not (file.startswith("<") and file.endswith(">")):
        file = os.path.normcase(os.path.abspath(file))
    lines = (line for _, _, line in code.co_lines())
    inner = (x for x in code.co_consts if isinstance(x, CodeType))
    return any(
        point.enabled for line in lines for point in places.get((file, line), ())
    ) or any(map(_has_breakpoint, inner))
