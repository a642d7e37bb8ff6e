"""Making a script small by editing its syntax tree and its calls."""

import ast
from contextlib import suppress
from dataclasses import replace

from tests.fuzz.cases import Same
from tests.fuzz.draft import Misfit
from tests.fuzz.shrink import fewer_calls, plainer_arguments


def shrink(script, fails):
    """A smaller script that still ``fails``."""

    def is_find(smaller):
        # A rehearsal costs far less than a compilation, and sees an endless loop.
        with suppress(Misfit, SyntaxError):
            return set(smaller.rehearse()) <= raised and fails(smaller)
        return False

    raised = {None, *script.rehearse()}
    rounds = (fewer_calls, _fewer_filters, _fewer_statements, _smaller_expressions)
    for edits in (*rounds, _fewer_statements, _fewer_parameters, plainer_arguments):
        # Edits that have failed once are not tried again in the same round.
        tried = 0
        while smaller := list(edits(script))[tried:]:
            at = next((at for at, x in enumerate(smaller) if is_find(x)), None)
            if at is None:
                break
            script, tried = smaller[at], tried + at
    return script


def _fewer_filters(script):
    for action in dict.fromkeys(script.filters if script.filters[1:] else ()):
        yield replace(script, filters=(action,))


def _fewer_statements(script):
    def instead(node):
        if not isinstance(node, ast.stmt | ast.Tuple) or node is tree.body[-1]:
            return []
        if isinstance(node, ast.Tuple):
            items = node.elts
            return [ast.Tuple([y for y in items if y is not x]) for x in items]
        if isinstance(node, ast.FunctionDef):
            return [[]]
        blocks = (getattr(node, field, []) for field in ("body", "orelse"))
        return [[], *filter(None, blocks)]

    return _edited(script, tree := script.tree(), instead)


def _smaller_expressions(script):
    def instead(node):
        composite = ast.BinOp | ast.BoolOp | ast.UnaryOp | ast.IfExp | ast.Compare
        if not isinstance(node, composite | ast.Call | ast.Subscript):
            return []
        parts = (x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr))
        return [ast.Constant(1), *parts]

    return _edited(script, script.tree(), instead)


def _edited(script, tree, instead):
    """The scripts in which one node gives way to something that ``instead`` offers."""
    for parent in list(ast.walk(tree)):
        for field, old in list(ast.iter_fields(parent)):
            for new in _replacements(old, instead):
                is_empty = field == "body" and not new
                setattr(parent, field, [ast.Pass()] if is_empty else new)
                text = ast.unparse(tree)
                setattr(parent, field, old)
                if len(text) < len(script.source) - 1:
                    yield replace(script, text=text)


def _replacements(old, instead):
    if not isinstance(old, list):
        yield from instead(old)
        return
    for at, node in enumerate(old):
        for new in instead(node):
            yield [
                *old[:at],
                *(new if isinstance(new, list) else [new]),
                *old[at + 1 :],
            ]


def _is_tied(spec):
    is_made_of_others = "earlier" in getattr(spec, "expression", "")
    return isinstance(spec, Same) or is_made_of_others or getattr(spec, "over", ())


def _fewer_parameters(script):
    tree = script.tree()
    specs = (spec for call in script.calls for spec in call)
    if not any(_is_tied(x) for x in specs):
        parameters = tree.body[-1].args.args
        read = {x.id for x in ast.walk(tree.body[-1]) if isinstance(x, ast.Name)}
        used = [at for at, x in enumerate(parameters) if x.arg in read]
        if len(used) < len(parameters):
            parameters[:] = [parameters[at] for at in used]
            calls = [[call[at] for at in used] for call in script.calls]
            yield replace(script, text=ast.unparse(tree), calls=calls)
