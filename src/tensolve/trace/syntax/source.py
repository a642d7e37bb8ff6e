"""The syntax tree of running code. A source counts only if it compiles back to that."""

import __future__

import ast
import hashlib
import linecache
import pickle
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from tensolve.graph.warnings import ignore, overhearing

Function: TypeAlias = ast.FunctionDef | ast.Lambda

FUTURE_FLAGS = __future__.annotations.compiler_flag

_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef

brought: dict[bytes, bytes] = {}
"""The pickled definitions that came along with pickled functions, by fingerprint."""


REGION = ", from "
"""In a region's name, between its function's and its first line."""

_made: "WeakKeyDictionary[CodeType, Definition]" = WeakKeyDictionary()


class Definition(NamedTuple):
    tree: Function
    owner: str | None
    """The innermost class around it, whose name goes into private names."""


def text_of(code: CodeType, scope: dict[str, Any] | None = None) -> str:
    """All of the code's file, or nothing. ``scope`` leads to its module's loader."""
    return "".join(linecache.getlines(code.co_filename, scope))


def fingerprint(code: CodeType) -> bytes:
    """It is the same in any process in which the code is."""
    digest = hashlib.sha256()
    for each in (code, *codes_in(code)):
        constants = (x for x in each.co_consts if not isinstance(x, CodeType))
        texts = [sorted(map(repr, x)) if type(x) is frozenset else x for x in constants]
        names = each.co_names, each.co_varnames, each.co_freevars, each.co_firstlineno
        digest.update(each.co_code + each.co_linetable + repr((texts, names)).encode())
    return digest.digest()


def definition(code: CodeType) -> Definition | None:
    """A tree of the caller's own."""
    found = _made.get(code) or next(
        filter(None, (_find(code, x) for x in _texts(code))), None
    )
    if found is not None:
        return Definition(*pickle.loads(pickle.dumps(found)))  # Quicker than deepcopy.
    packed = brought.get(fingerprint(code)) if brought else None
    return None if packed is None else Definition(*pickle.loads(packed))


def register(code: CodeType, given: Definition) -> None:
    """Note the functions in code that was compiled from a tree of ours."""
    for inner in (code, *codes_in(code)):
        for found in _definitions(given.tree, inner, given.owner):
            _made[inner] = found


def with_users_names(code: CodeType) -> CodeType:
    """A region goes by the name of its function, in logs and in tracebacks."""
    inner = (with_users_names(x) if type(x) is CodeType else x for x in code.co_consts)
    name = code.co_name.partition(REGION)[0]
    renamed = code.replace(co_name=name, co_consts=tuple(inner))
    if code in _made:
        _made[renamed] = _made.pop(code)
    return renamed


def own_name(code: CodeType) -> str:
    """That of a region still says where in its function it begins."""
    return code.co_qualname.rpartition(".")[2]


def codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from codes_in(constant)


def compiled(statements: list[ast.stmt], like: CodeType) -> CodeType:
    module, flags = ast.Module(statements, []), like.co_flags & FUTURE_FLAGS
    with overhearing(ignore):  # Python has warned of this code before.
        code: CodeType = compile(module, like.co_filename, "exec", flags, True)
    return code


def _texts(code: CodeType) -> Iterator[str]:
    yield text_of(code)
    linecache.checkcache(code.co_filename)  # The file may have been loaded again.
    yield text_of(code)


def _find(code: CodeType, text: str) -> Definition | None:
    statements = _parsed(text)
    line = code.co_firstlineno
    for statement in statements:
        if not _first_line(statement) <= line <= (statement.end_lineno or line):
            continue
        # A module's imports change its functions' bytecode, and a notebook's do not.
        imports = [x for x in statements if not isinstance(x, _SCOPES)]
        for found in _definitions(statement, code, None):
            if any(_gives(code, [*x, statement]) for x in (imports, [])):
                return found
    return None


@lru_cache(maxsize=8)
def _parsed(text: str) -> list[ast.stmt]:
    try:
        with overhearing(ignore):
            return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []


def _definitions(
    node: ast.AST, code: CodeType, owner: str | None
) -> Iterator[Definition]:
    if isinstance(node, Function):
        place = _first_line(node), getattr(node, "name", "<lambda>")
        if place == (code.co_firstlineno, code.co_name) and _spans(node, code):
            yield Definition(node, owner)
    owner = node.name if isinstance(node, ast.ClassDef) else owner
    for child in ast.iter_child_nodes(node):
        first, last = getattr(child, "lineno", 0), getattr(child, "end_lineno", None)
        if not first or (last or first) >= code.co_firstlineno >= _first_line(child):
            yield from _definitions(child, code, owner)


def _spans(node: Function, code: CodeType) -> bool:
    """Which of several lambdas on a line it is."""
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body
    whole = body.lineno, body.end_lineno, body.col_offset, body.end_col_offset
    starts = [(at[0], at[2]) for at in code.co_positions() if at[0] and at[3]]
    is_inside = all((whole[0], whole[2]) <= start for start in starts[1:])
    return is_inside and any(at[1::2] == whole[1::2] for at in code.co_positions())


def _gives(code: CodeType, statements: list[ast.stmt]) -> bool:
    try:
        return code in codes_in(compiled(statements, code))
    except SyntaxError:
        return False


def _first_line(node: Any) -> int:
    line: int = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
    return line
