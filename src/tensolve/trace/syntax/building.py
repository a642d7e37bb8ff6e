"""Making syntax, and compiling a changed function as its original was compiled."""

import ast
from types import CellType, CodeType, FunctionType
from typing import Any

from tensolve.trace.syntax import source
from tensolve.trace.syntax.jumps import Block, Jump, Loop
from tensolve.trace.syntax.names import assigned, own_nodes

HOOKS = "<hooks>"

_SEES_SCOPES = frozenset(
    ("locals", "vars", "dir", "eval", "exec", "NameError", "UnboundLocalError")
)


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def signature(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def function(name: str, arguments: ast.arguments, body: Block) -> ast.FunctionDef:
    made: ast.FunctionDef = _definition(
        ast.FunctionDef, name=name, args=arguments, body=body
    )
    return made


def _definition(kind: Any, **fields: Any) -> Any:
    """Its other fields, which vary with Python's version, are empty."""
    absent = "returns", "type_comment"
    empty: dict[str, Any] = {x: None if x in absent else [] for x in kind._fields}
    return kind(**empty | fields)


def resists(body: Block) -> bool:
    """Whether closures and flags would change what the statements mean."""
    for node in own_nodes(body):
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if isinstance(node, ast.Name) and node.id in _SEES_SCOPES:
            return True
        cleanup = own_nodes(getattr(node, "finalbody", ()))
        if any(isinstance(x, Jump | Loop) for x in cleanup):
            return True
    return False


def declarations(body: Block) -> tuple[Block, set[str], set[str]]:
    """Statements that fix each variable's scope; its own variables; its globals."""
    given = [x for x in own_nodes(body) if isinstance(x, ast.Global | ast.Nonlocal)]
    own = assigned(body) - {name for x in given for name in x.names}
    # An annotation makes a variable the function's own, and gives it no value.
    names = (ast.Name(name, ast.Store()) for name in sorted(own))
    owned = (ast.AnnAssign(name, ast.Constant(0), None, 1) for name in names)
    globals_ = {name for x in given if isinstance(x, ast.Global) for name in x.names}
    return [*given, *owned], own, globals_


def with_code(
    original: FunctionType, code: CodeType, hooks: CellType | None = None
) -> FunctionType:
    """The function with code from ``compile_like``. It shares the original's cells."""
    names = original.__code__.co_freevars
    cells = dict(zip(names, original.__closure__ or (), strict=True))
    if hooks is not None:
        cells[HOOKS] = hooks
    closure = tuple([cells[name] for name in code.co_freevars])
    scope, name = original.__globals__, original.__name__
    made = FunctionType(code, scope, name, original.__defaults__, closure)
    made.__kwdefaults__ = original.__kwdefaults__
    return made


def compile_like(
    code: CodeType, definition: source.Definition, registers: bool = False
) -> CodeType:
    """It has the code's free variables, and ``HOOKS``. Its caller gives it defaults.

    If it ``registers`` them, the functions in it can be rewritten in their turn.
    """
    tree = definition.tree
    assert isinstance(tree, ast.FunctionDef)
    tree.decorator_list, tree.returns, tree.args.defaults = [], None, []
    tree.args.kw_defaults = [None] * len(tree.args.kwonlyargs)
    scope: ast.stmt = tree
    if definition.owner is not None:
        scope = _definition(ast.ClassDef, name=definition.owner, body=[scope])
    free = (name for name in (HOOKS, *code.co_freevars) if name != "__class__")
    outer = function("<scope>", signature(*dict.fromkeys(free)), [scope])
    # Their own names still mean what they did.
    names = {tree.name if scope is tree else str(definition.owner)} - {
        *code.co_freevars
    }
    outer.body[:0] = [ast.Global([name]) for name in names]
    ast.fix_missing_locations(ast.copy_location(outer, tree))
    for node in ast.walk(outer):
        # Python puts a method call on the line where the method's name ends.
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == HOOKS:
            node.end_lineno = node.lineno
            node.end_col_offset = node.col_offset + len(node.attr)
    codes = source.codes_in(source.compiled([outer], code))
    made = next(x for x in codes if x.co_name == tree.name)
    if registers:
        source.register(made, definition)
    return source.with_users_names(made)
