"""Which names a piece of syntax binds and reads."""

import ast
import sys
from collections.abc import Iterable, Iterator

COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all in them, except what is inside a function."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)


def enclosed(node: ast.AST) -> set[ast.AST]:
    """The parts of an expression that run in a function of their own."""
    if isinstance(node, ast.Lambda):
        return set(ast.walk(node.body))
    is_inlined = sys.version_info >= (3, 12) and not isinstance(node, ast.GeneratorExp)
    if not isinstance(node, COMPREHENSIONS) or is_inlined:
        return set()
    return set(ast.walk(node)) - set(ast.walk(node.generators[0].iter))


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    found, private = set[str](), set[ast.AST]()
    for node in own_nodes(nodes):
        match node:
            case ast.comprehension(target=target):
                private.update(ast.walk(target))
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) if node not in private:
                found.add(name)
            case ast.alias(name=name, asname=alias):
                found.add(alias or name.partition(".")[0])
            case ast.MatchMapping(rest=str(name)):
                found.add(name)
            case (
                ast.FunctionDef()
                | ast.ExceptHandler()
                | ast.MatchAs()
                | ast.MatchStar()
            ):
                found.update([node.name] if node.name else [])
    return found


def read(node: ast.AST | None) -> set[str]:
    """The variables of the scope around it whose values it needs."""
    match node:
        case None:
            return set()
        case ast.Name(id=name, ctx=context):
            return set() if isinstance(context, ast.Store) else {name}
        case ast.AugAssign(target=ast.Name(id=name), value=value):
            return {name} | read(value)
        case ast.Nonlocal(names=names):
            return set(names)
    found = set[str]().union(*map(read, ast.iter_child_nodes(node)))
    if isinstance(node, COMPREHENSIONS):
        targets = (ast.walk(clause.target) for clause in node.generators)
        found -= {x.id for names in targets for x in names if isinstance(x, ast.Name)}
        found |= read(node.generators[0].iter)
    return found


def parameters(function: ast.FunctionDef | ast.Lambda) -> list[str]:
    given = function.args
    every = (
        *given.posonlyargs,
        *given.args,
        given.vararg,
        *given.kwonlyargs,
        given.kwarg,
    )
    return [parameter.arg for parameter in every if parameter]
