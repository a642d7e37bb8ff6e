"""Loops, branches and ``raise`` as closures and calls of hooks."""

import ast
import copy
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from tensolve.trace.syntax import OUTPUT_NAMES, source
from tensolve.trace.syntax.building import (
    assign,
    compile_like,
    declarations,
    function,
    load,
    resists,
    signature,
)
from tensolve.trace.syntax.expressions import (
    Expressions,
    consumed_generators,
    delayed,
    hook,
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
from tensolve.trace.syntax.matches import without_matches
from tensolve.trace.syntax.names import assigned, own_nodes, parameters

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
        tree = ast.copy_location(function("<lambda>", tree.args, body), tree)
    rewritten = definition._replace(tree=_Function(tree, sites).rewritten())
    return Rewritten(compile_like(code, rewritten), sites)


class _Function:
    def __init__(self, tree: ast.FunctionDef, sites: list[Site]) -> None:
        self._tree, self._sites = tree, sites

    def rewritten(self) -> ast.FunctionDef:
        tree = self._tree
        if resists(tree.body):
            return tree
        tree.body, self._jumps = without_matches(tree.body), Jumps()
        tree.body = body = self._jumps.function(tree.body)
        self._live = Liveness(body, consumed_generators(body))
        self._unsure = self._live.unsure(tree)
        first = next(iter(parameters(tree)), None)
        self._expressions = Expressions(self._unsure, first, self._new_site)
        declared, _, self._globals = declarations(body)
        tree.body = [
            *declared,
            assign(RUNNING, ast.Constant(True)),
            assign(RESULT, hook("nothing")),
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
        return function(name, signature(*given), [*declared, *body, ast.Pass()])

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
                    yield assign(
                        RESULT,
                        expressions.visit(ast.copy_location(value, node.value or node)),
                    )
                yield from (
                    assign(x, ast.Constant(False)) for x in self._jumps.cleared[node]
                )
            case ast.Raise(exc=ast.expr()):
                yield function("<raise>", signature(), [node])
                yield ast.Expr(hook("fail", load("<raise>")))
            case ast.Assert() if __debug__:
                failed = ast.Assert(ast.Constant(False), node.msg)
                yield function(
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
                yield assign(name, hook("bound", load(name), name))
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
        if isinstance(part, ast.Compare) and len(part.ops) == 1 and _is_arithmetic(part)
    ]


def _is_arithmetic(node: ast.AST) -> bool:
    match node:
        case (
            ast.Call(ast.Name("len"), [ast.Name()], [])
            | ast.Attribute(ast.Name(), "size")
            | ast.Subscript(ast.Attribute(ast.Name(), "shape"), ast.Constant())
        ):
            return True
    parts = ast.iter_child_nodes(node)
    return isinstance(node, _ARITHMETIC) and all(map(_is_arithmetic, parts))
