"""A ``match`` on values, as the chain of ``if`` that it means."""

import ast
from collections.abc import Iterator

from tensolve.trace.syntax.building import assign, load
from tensolve.trace.syntax.jumps import Block, blocks_of


def without_matches(statements: Block) -> Block:
    """A pattern that takes its subject apart, or binds a name, keeps its ``match``."""
    return [made for statement in statements for made in _statement(statement)]


def _statement(node: ast.stmt) -> Iterator[ast.stmt]:
    for block in blocks_of(node):
        block[:] = without_matches(block)
    if not isinstance(node, ast.Match):
        yield node
        return
    subject = f"<subject {node.lineno}>"
    chain: Block = []
    for case in reversed(node.cases):
        if (test := _test(case.pattern, subject)) is None:
            yield node
            return
        test = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
        branch = ast.copy_location(ast.If(test, case.body, chain), case.pattern)
        chain = [ast.fix_missing_locations(branch)]
    yield ast.fix_missing_locations(
        ast.copy_location(assign(subject, node.subject), node)
    )
    yield from chain


def _test(pattern: ast.pattern, subject: str) -> ast.expr | None:
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(load(subject), [ast.Eq()], [value])
        case ast.MatchSingleton(constant):
            return ast.Compare(load(subject), [ast.Is()], [ast.Constant(constant)])
        case ast.MatchAs(None, None):
            return ast.Constant(True)
        case ast.MatchOr(patterns):
            tests = [test for x in patterns if (test := _test(x, subject))]
            return ast.BoolOp(ast.Or(), tests) if len(tests) == len(patterns) else None
    return None
