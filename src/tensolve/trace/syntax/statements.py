"""Loops, branches and ``raise`` as closures and calls of hooks."""

import ast
import copy
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from tensolve.trace.syntax import OUTPUT_NAMES, source
from tensolve.trace.syntax.expressions import (
    HOOKS,
    Expressions,
    consumed_generators,
    delayed,
    hook,
    load,
    signature,
)
from tensolve.trace.syntax.jumps import (
    RESULT,
    RUNNING,
    Block,
    Guard,
    Jump,
    Jumps,
    Loop,
    blocks_of,
    jumps_from,
)
from tensolve.trace.syntax.liveness import Liveness, Names
from tensolve.trace.syntax.names import assigned, own_nodes, parameters

_SEES_SCOPES = frozenset(
    ("locals", "vars", "dir", "eval", "exec", "NameError", "UnboundLocalError")
)
_ARITHMETIC = (
    *(ast.Name, ast.Constant, ast.Compare, ast.BinOp, ast.Add, ast.Sub, ast.Load),
    *(ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.NotEq),
)


class Site(NamedTuple):
    """The variables that a loop or a branch assigns, and where they matter."""

    assigned: Names = frozenset()
    read_after: Names = frozenset()
    read_by_step: Names = frozenset()
    """What a step may take from the step before."""
    unsure: Names = frozenset()
    """What may have no value when it is read."""
    label: str | None = None
    """How the user began the statement."""


class Rewritten(NamedTuple):
    """The code has a free variable ``HOOKS``, and names its ``sites`` by number."""

    code: CodeType
    sites: list[Site]


def rewrite(code: CodeType, definition: source.Definition) -> Rewritten:
    tree, sites = definition.tree, list[Site]()
    if isinstance(tree, ast.Lambda):
        body: Block = [ast.copy_location(ast.Return(tree.body), tree.body)]
        tree = ast.copy_location(_function("<lambda>", tree.args, body), tree)
    # The copy is given the real defaults.
    tree.decorator_list, tree.returns, tree.args.defaults = [], None, []
    tree.args.kw_defaults = [None] * len(tree.args.kwonlyargs)
    scope: ast.stmt = _Function(tree, sites).rewritten()
    if definition.owner is not None:
        scope = _with_defaults(ast.ClassDef, name=definition.owner, body=[scope])
    free = (name for name in (HOOKS, *code.co_freevars) if name != "__class__")
    outer = _function("<scope>", signature(*free), [scope])
    if tree.name not in code.co_freevars:  # Its own name still means the global.
        outer.body.insert(0, ast.Global([tree.name]))
    ast.fix_missing_locations(ast.copy_location(outer, tree))
    for node in ast.walk(outer):
        # Python puts a method call on the line where the method's name ends.
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == HOOKS:
            node.end_lineno = node.lineno
            node.end_col_offset = node.col_offset + len(node.attr)
    codes = source.codes_in(source.compiled([outer], code))
    return Rewritten(next(x for x in codes if x.co_name == tree.name), sites)


def _with_defaults(kind: Any, **fields: Any) -> Any:
    """A definition whose other fields, which vary with Python's version, are empty."""
    empty: dict[str, Any] = {
        name: None if name in ("returns", "type_comment") else []
        for name in kind._fields
    }
    return kind(**empty | fields)


def _function(name: str, arguments: ast.arguments, body: Block) -> ast.FunctionDef:
    made: ast.FunctionDef = _with_defaults(
        ast.FunctionDef, name=name, args=arguments, body=body
    )
    return made


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _resists(body: Block) -> bool:
    """Whether closures and flags would change what the statements mean."""
    for node in own_nodes(body):
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if isinstance(node, ast.Name) and node.id in _SEES_SCOPES:
            return True
        if any(
            isinstance(x, Jump | Loop)
            for x in own_nodes(getattr(node, "finalbody", ()))
        ):
            return True
    return False


class _Function:
    def __init__(self, tree: ast.FunctionDef, sites: list[Site]) -> None:
        self._tree, self._sites = tree, sites

    def rewritten(self) -> ast.FunctionDef:
        tree = self._tree
        if _resists(tree.body):
            return tree
        self._jumps = Jumps()
        body = self._jumps.function(tree.body)
        self._live = Liveness(body, consumed_generators(body))
        given = parameters(tree)
        self._unsure = self._live.on_entry & assigned(body)
        self._unsure -= {*given} - assigned(
            x for x in own_nodes(body) if isinstance(x, ast.Delete)
        )
        first = next(iter(given), None)
        self._expressions = Expressions(self._unsure, first, self._new_site)
        declarations = [
            x for x in own_nodes(body) if isinstance(x, ast.Global | ast.Nonlocal)
        ]
        self._globals = {
            name for x in declarations if isinstance(x, ast.Global) for name in x.names
        }
        own = assigned(body) - {name for x in declarations for name in x.names}
        # An annotation makes a variable the function's own, and gives it no value.
        owned = (
            ast.AnnAssign(ast.Name(x, ast.Store()), ast.Constant(0), None, 1)
            for x in sorted(own)
        )
        tree.body = [
            *declarations,
            *owned,
            _assign(RUNNING, ast.Constant(True)),
            _assign(RESULT, hook("nothing")),
            *self._block(body),
            ast.Return(load(RESULT)),
        ]
        return tree

    def _new_site(self, site: Site | None = None) -> int:
        self._sites.append(site or Site())
        return len(self._sites) - 1

    def _site(self, node: ast.stmt, parts: list[Any], *own_flags: str) -> int:
        """Call this before the parts are rewritten."""
        jumps = [x for x in own_nodes(parts) if isinstance(x, Jump)]
        flags = {flag for jump in jumps for flag in self._jumps.cleared[jump]}
        returns = {RESULT for jump in jumps if isinstance(jump, ast.Return)}
        flags &= {*self._jumps.enclosing[node], *own_flags}
        names = frozenset(assigned(parts))
        after = (names & self._live.after[node]) | flags | returns
        by_step = names & self._live.each_step.get(node, frozenset())
        return self._new_site(
            Site(names | flags | returns, after, by_step, self._unsure, _label(node))
        )

    def _block(self, statements: Block) -> Block:
        return [
            ast.copy_location(made, statement)
            for statement in statements
            for made in self._statement(statement)
        ]

    def _closure(self, name: str, body: Block, *given: str) -> ast.stmt:
        helpers = {
            x.name
            for x in own_nodes(body)
            if isinstance(x, ast.FunctionDef) and x.name[0] == "<"
        }
        # The flags of a loop belong to the body that holds the loop.
        shared = assigned(body) - helpers - self._own_flags(body)
        scopes = (
            (ast.Nonlocal, shared - self._globals),
            (ast.Global, shared & self._globals),
        )
        declared = [kind(sorted(names)) for kind, names in scopes if names]
        return _function(name, signature(*given), [*declared, *body, ast.Pass()])

    def _own_flags(self, body: Block) -> set[str]:
        starts = (x for x in own_nodes(body) if isinstance(x, _Start))
        return assigned(starts)

    def _statement(self, node: ast.stmt) -> Iterator[ast.stmt]:
        expressions = self._expressions
        match node:
            case ast.If():
                site = self._site(node, [*node.body, *node.orelse])
                yield self._closure("<then>", self._block(node.body))
                yield self._closure("<else>", self._block(node.orelse))
                test = expressions.test(node.test)
                yield ast.Expr(
                    hook("branch", site, test, load("<then>"), load("<else>"))
                )
            case ast.For() | ast.While():
                yield from self._loop(node)
            case ast.Break() | ast.Continue() | ast.Return():
                if isinstance(node, ast.Return):
                    value = node.value or ast.Constant(None)
                    yield _assign(
                        RESULT,
                        expressions.visit(ast.copy_location(value, node.value or node)),
                    )
                yield from (
                    _assign(x, ast.Constant(False)) for x in self._jumps.cleared[node]
                )
            case ast.Raise(exc=ast.expr()):
                yield _function("<raise>", signature(), [node])
                yield ast.Expr(hook("fail", load("<raise>")))
            case ast.Assert() if __debug__:
                failed = ast.Assert(ast.Constant(False), node.msg)
                yield _function(
                    "<raise>", signature(), [ast.copy_location(failed, node)]
                )
                yield ast.Expr(
                    hook("require", expressions.test(node.test), load("<raise>"))
                )
            case ast.Expr(
                ast.Call(ast.Name(name) | ast.Attribute(attr=name)) as call
            ) if name in OUTPUT_NAMES:
                yield ast.Expr(expressions.output(call))
            case ast.AnnAssign(value=ast.expr() as value):
                yield expressions.visit(
                    ast.copy_location(ast.Assign([node.target], value), node)
                )
            case ast.AugAssign(target=ast.Name(id=name)) if name in self._unsure:
                yield _assign(name, hook("bound", load(name), name))
                yield expressions.visit(node)
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign():
                yield ast.Pass()
            case ast.FunctionDef():
                yield _Function(node, self._sites).rewritten()
            case ast.With() | ast.Try() | ast.TryStar() | ast.Match():
                for block in blocks_of(node):
                    block[:] = self._block(block)
                if isinstance(node, ast.With):
                    node.items = list(map(expressions.visit, node.items))
                yield node
            case _:
                yield expressions.visit(node)

    def _loop(self, loop: Loop) -> Iterator[ast.stmt]:
        running, stepping = self._jumps.flags[loop]
        head = loop.target if isinstance(loop, ast.For) else loop.test
        site = self._site(loop, [head, *loop.body], running)
        stops = any(not isinstance(x, ast.Continue) for x in jumps_from(loop.body))
        goes_on = ast.Lambda(signature(), load(running)) if stops else None
        start = [_start(stepping)] if stepping != running else []
        body = [*start, *self._block(loop.body)]
        yield _start(running)
        if isinstance(loop, ast.For):
            take = ast.Assign([self._expressions.visit(loop.target)], load("<item>"))
            yield self._closure(
                "<step>", [ast.copy_location(take, loop), *body], "<item>"
            )
            items = self._expressions.iterable(loop.iter)
            yield ast.Expr(hook("for_each", site, items, load("<step>"), goes_on))
        else:
            yield self._closure("<step>", body)
            known = [delayed(copy.deepcopy(x)) for x in _comparisons(loop.test)]
            test = delayed(self._expressions.test(loop.test))
            yield ast.Expr(
                hook("while_true", site, test, load("<step>"), goes_on, *known)
            )
        yield from self._block(loop.orelse)


def _label(node: ast.stmt) -> str | None:
    if isinstance(node, ast.For):
        return f"for {ast.unparse(node.target)}"
    return None if isinstance(node, Guard) else type(node).__name__.lower()


class _Start(ast.Assign):
    """Sets a flag as its loop or its step begins."""


def _start(flag: str) -> ast.stmt:
    return _Start([ast.Name(flag, ast.Store())], ast.Constant(True))


def _comparisons(test: ast.expr) -> list[ast.expr]:
    """Parts of a loop's test that hold as a step begins, and can be asked again."""
    if any(isinstance(x, ast.NamedExpr) for x in ast.walk(test)):
        return []
    is_conjunction = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
    parts: list[ast.expr] = test.values if is_conjunction else [test]  # type: ignore[attr-defined]
    return [
        part
        for part in parts
        if isinstance(part, ast.Compare)
        and len(part.ops) == 1
        and all(isinstance(x, _ARITHMETIC) for x in ast.walk(part))
    ]
