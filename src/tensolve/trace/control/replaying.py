"""A call that bails out after writing output does not write it again.

Compiled code counts its calls of each output function. Python then runs a copy of the
user's function in which so many of those calls do nothing.
"""

import ast
import operator
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from tensolve.trace.syntax import OUTPUT_NAMES, source
from tensolve.trace.syntax.building import HOOKS, compile_like, load, with_code
from tensolve.trace.syntax.names import own_nodes

Tally = Counter[Callable[..., Any]]

_latest = threading.local()


def begin() -> Tally:
    """Each call does this as it checks its guards."""
    _latest.tally = tally = Tally()
    return tally


def count(tally: Tally, written_by: Callable[..., Any]) -> None:
    tally[written_by] += 1
    _latest.tally = tally  # A log's handler may have made another compiled call.


def called(root: Any, args: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The function behind a region's or a method's call, and its arguments."""
    if root is operator.call:
        root, *args = args
    if type(root) is MethodType:
        return root.__func__, (root.__self__, *args)
    return root, args


def can_replay(function: Any, writers: set[tuple[str, str] | None]) -> bool:
    """Whether it is the one that has all the output, by its file and its name."""
    code = function.__code__ if type(function) is FunctionType else None
    return code is not None and writers == {(code.co_filename, code.co_name)}


def replay(root: Any, /, *args: Any, **kwargs: Any) -> Any:
    tally, (function, given) = vars(_latest).pop("tally", None), called(root, args)
    if tally:
        code = _with_hook(function.__code__, function.__code__.co_filename)
        function = with_code(function, code, CellType(partial(_unless_done, tally)))
    return function(*given, **kwargs)


def _unless_done(tally: Tally, function: Callable[..., Any]) -> Callable[..., Any]:
    # What is no output function may not be hashable.
    if not any(left > 0 and done == function for done, left in tally.items()):
        return function
    tally[function] -= 1
    return lambda *args, **kwargs: None


@lru_cache(maxsize=16)
def _with_hook(code: CodeType, file: str) -> CodeType:
    """Code objects from different files can be equal."""
    definition = source.definition(code)
    assert definition is not None and isinstance(definition.tree, ast.FunctionDef)
    for node in list(own_nodes(definition.tree.body)):
        match node:
            case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(attr=name)) as call):
                if name in OUTPUT_NAMES:
                    call.func = ast.Call(load(HOOKS), [call.func], [])
    return compile_like(code, definition)
