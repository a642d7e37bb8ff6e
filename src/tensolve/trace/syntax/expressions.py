"""Expressions that test a value or loop over one, as calls of hooks."""

import ast
import copy
from collections.abc import Callable
from itertools import count
from typing import Any

from tensolve.trace.syntax.building import HOOKS, load, signature
from tensolve.trace.syntax.names import enclosed, own_nodes, parameters, read

FOLDS = frozenset(("sum", "min", "max", "any", "all", "list", "bool", "next", "sorted"))
"""The builtins that would run a loop or a test out of the tracer's sight."""

_EAGER = FOLDS | {"tuple", "set", "dict", "fsum", "prod", "fromiter", "reduce"}

_WALKS = frozenset(
    ("enumerate", "zip", "reversed", "ndindex", "ndenumerate", "product", "count")
)


def hook(name: str, *arguments: Any) -> ast.Call:
    """A call, in which whatever is not syntax is a constant."""
    given = [x if isinstance(x, ast.AST) else ast.Constant(x) for x in arguments]
    return ast.Call(ast.Attribute(load(HOOKS), name, ast.Load()), given, [])  # type: ignore[arg-type]


def delayed(body: ast.expr, *parameters: str) -> ast.expr:
    return ast.copy_location(ast.Lambda(signature(*parameters), body), body)


def consumed_generators(body: list[ast.stmt]) -> set[ast.AST]:
    return {
        node.args[0]
        for node in own_nodes(body)
        if isinstance(node, ast.Call) and node.args
        if _is_fold(node) or getattr(node.func, "attr", None) == "extend"
    }


def _is_fold(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return name in FOLDS
    return False


def _closure_may_outlive_step(node: ast.ListComp | ast.GeneratorExp) -> bool:
    """All of a comprehension's closures share its variables, unlike our steps."""
    names = (x for clause in node.generators for x in ast.walk(clause.target))
    targets = {x.id for x in names if isinstance(x, ast.Name)}
    inside, used_at_once = list(ast.walk(node)), set[ast.AST]([node])
    for x in inside:
        match x:
            case ast.Call(ast.Name(id=name) | ast.Attribute(attr=name)) if (
                name in _EAGER
            ):
                used_at_once |= {*x.args, *(keyword.value for keyword in x.keywords)}
    return any(
        (read(x) - {*(parameters(x) if isinstance(x, ast.Lambda) else ())}) & targets
        for x in inside
        if isinstance(x, ast.Lambda | ast.GeneratorExp) and x not in used_at_once
    )


def _is_text(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.Add | ast.Mod) and _is_text(node.left)
    return isinstance(node, ast.JoinedStr) or type(getattr(node, "value", None)) is str


class Expressions(ast.NodeTransformer):
    """``unsure`` has the variables that may have no value when they are read."""

    def __init__(
        self, unsure: frozenset[str], first: str | None, new_site: Callable[[], int]
    ) -> None:
        self._unsure, self._first, self._new_site = unsure, first, new_site
        self._numbers, self._in_closures = count(), set[ast.AST]()

    def visit(self, node: ast.AST) -> Any:
        self._in_closures |= enclosed(node)
        return ast.copy_location(super().visit(node), node)

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        match node:
            case ast.BoolOp():
                made = self._connect(node.op, list(map(self.test, node.values)), True)
            case ast.Compare(ops=[_, _, *_]):
                made = self._chain(node.left, node.ops, node.comparators, True)
            case _:
                made = self.visit(node)
        return ast.copy_location(made, node)

    def iterable(self, node: ast.expr) -> ast.expr:
        """An expression that is only walked through, once."""
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if (
                name in _WALKS
            ):
                made = hook(
                    "walk", self.visit(node.func), *map(self.iterable, node.args)
                )
                made.keywords = list(map(self.visit, node.keywords))
                return ast.copy_location(made, node)
        return self.visit(node)  # type: ignore[no-any-return]

    def output(self, call: ast.Call) -> ast.expr:
        """A call that may only write its arguments out."""
        given = ast.Starred(load("args"), ast.Load())
        made = ast.Call(load("function"), [given], [ast.keyword(None, load("kwargs"))])
        caller = delayed(ast.copy_location(made, call), "function", "args", "kwargs")
        callee = call.func
        parts = (
            (callee.value, callee.attr)
            if isinstance(callee, ast.Attribute)
            else (callee, None)
        )
        made = hook(
            "output",
            caller,
            self.visit(parts[0]),
            parts[1],
            *map(self._text, call.args),
        )
        made.keywords = [ast.keyword(x.arg, self._text(x.value)) for x in call.keywords]
        return ast.copy_location(made, call)

    def _text(self, node: ast.expr) -> ast.expr:
        """An argument, with any formatting put off until its values are known."""
        match node:
            case ast.JoinedStr(values=parts):
                made = hook("text", "join", *map(self._text, parts))
            case ast.FormattedValue(
                value=value, conversion=conversion, format_spec=spec
            ):
                made = hook(
                    "text",
                    "field",
                    self.visit(value),
                    conversion,
                    self._text(spec) if spec else "",
                )
            case ast.Call(func=ast.Name(id="str"), args=[value], keywords=[]):
                made = hook("text", "field", self.visit(value), ord("s"), "")
            case ast.BinOp(left=left, op=ast.Mod()) if _is_text(left):
                made = hook("text", "modulo", self._text(left), self.visit(node.right))
            case ast.BinOp(op=ast.Add()) if _is_text(node):
                made = hook(
                    "text", "add", self._text(node.left), self._text(node.right)
                )
            case ast.Call(func=ast.Attribute(value=form, attr="format")) if _is_text(
                form
            ):
                made = hook(
                    "text", "format", self._text(form), *map(self.visit, node.args)
                )
                made.keywords = list(map(self.visit, node.keywords))
            case _:
                return self.visit(node)  # type: ignore[no-any-return]
        return ast.copy_location(made, node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_unsure = isinstance(node.ctx, ast.Load) and node.id in self._unsure
        is_free = node in self._in_closures
        return hook("bound", node, node.id, is_free) if is_unsure else node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        # It may end up in a lambda, where the name would be a local one.
        variable = ast.Lambda(signature(), load(node.target.id))
        return hook("assign", variable, self.visit(node.value))

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        binding = ast.NamedExpr | ast.Yield | ast.YieldFrom
        binds = any(isinstance(x, binding) for x in ast.walk(node))
        return node if binds else self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self._connect(node.op, list(map(self.visit, node.values)), False)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return hook("negate", self.test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        arms = (delayed(self.visit(arm)) for arm in (node.body, node.orelse))
        return hook("branch", None, self.test(node.test), *arms)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        return self._chain(node.left, node.ops, node.comparators, False)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        container = ast.copy_location(hook("indexed", self.visit(node.value)), node)
        return ast.Subscript(container, self.visit(node.slice), node.ctx)

    def visit_List(self, node: ast.List) -> ast.AST:
        made = self.generic_visit(node)
        return hook("new_list", made) if isinstance(node.ctx, ast.Load) else made

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        return hook("new_list", self._generator(node))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[]) if self._first:
                node.args = [load("__class__"), load(self._first)]
            case ast.Call(
                ast.Attribute(attr="array" | "asarray"), [ast.ListComp() as rows, *_]
            ):
                while isinstance(rows.elt, ast.ListComp):  # Lists cannot hold lists.
                    inner = rows.elt
                    rows.elt, rows = ast.copy_location(hook("row", inner), inner), inner
            case ast.Call(
                ast.Attribute(owner, "extend"), [ast.GeneratorExp() as items], []
            ):
                generator = ast.copy_location(self._generator(items), items)
                return hook("extend", self.visit(owner), generator)
            case ast.Call(
                ast.Attribute(owner, "get" | "index" | "find" as name), _, []
            ):
                return hook(
                    "search", self.visit(owner), name, *map(self.visit, node.args)
                )
            case ast.Call(args=[first, *others]) if _is_fold(node):
                if isinstance(first, ast.GeneratorExp):
                    first = ast.copy_location(self._generator(first), first)
                else:
                    first = self.iterable(first)
                given = first, *map(self.visit, others)
                made = hook("fold", self.visit(node.func), self._new_site(), *given)
                made.keywords = list(map(self.visit, node.keywords))
                return made
        return self.generic_visit(node)

    def _connect(
        self, op: ast.boolop, values: list[ast.expr], is_test: bool
    ) -> ast.expr:
        first, *others = values
        if not others:
            return first
        rest = delayed(ast.copy_location(self._connect(op, others, is_test), others[0]))
        name = "connect_tests" if is_test else "connect"
        return hook(name, isinstance(op, ast.And), first, rest)

    def _chain(
        self,
        left: ast.expr,
        ops: list[ast.cmpop],
        rights: list[ast.expr],
        is_test: bool,
    ) -> ast.expr:
        if len(ops) == 1:
            return self._compare(self.visit(left), ops[0], self.visit(rights[0]))
        # Each operand is evaluated once, and so becomes a parameter.
        names = [f"<operand {next(self._numbers)}>" for _ in range(2)]
        before, middle = (ast.copy_location(load(name), left) for name in names)
        first = self._compare(before, ops[0], middle)
        rest = self._chain(copy.copy(middle), ops[1:], rights[1:], is_test)
        both = self._connect(ast.And(), [first, ast.copy_location(rest, left)], is_test)
        function = delayed(ast.copy_location(both, left), *names)
        return ast.Call(function, [self.visit(left), self.visit(rights[0])], [])

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
        if not isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn):
            return hook("compare", type(op).__name__, left, right)
        name = "is_same" if isinstance(op, ast.Is | ast.IsNot) else "is_among"
        made = hook(name, left, right)
        return hook("negate", made) if isinstance(op, ast.IsNot | ast.NotIn) else made

    def _generator(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        """Clauses become ``sink.each(site, items, step)`` and ``hooks.branch``."""
        self._in_closures |= enclosed(node)
        if _closure_may_outlive_step(node):
            return self.generic_visit(node)  # type: ignore[return-value]
        sink = load(sink_name := f"<sink {next(self._numbers)}>")

        def tell(method: str, *arguments: ast.expr) -> ast.expr:
            made = ast.Call(
                ast.Attribute(sink, method, ast.Load()), list(arguments), []
            )
            return ast.copy_location(made, node)

        element, clauses = node.elt, node.generators
        if isinstance(element, ast.Starred):  # `[*row for row in rows]`
            target = ast.Name("<unpacked>", ast.Store())
            clauses = [*clauses, ast.comprehension(target, element.value, [], 0)]
            element = ast.copy_location(load(target.id), element)
        inner = tell("take", self.visit(element))
        for clause in reversed(clauses):
            for test in reversed(clause.ifs):
                nothing = ast.copy_location(ast.Constant(None), test)
                arms = delayed(inner), delayed(nothing)
                inner = ast.copy_location(
                    hook("branch", None, self.test(test), *arms), test
                )
            # A comprehension over the one item gives its target a scope.
            one = ast.comprehension(
                clause.target, ast.Tuple([load("<item>")], ast.Load()), [], 0
            )
            step = delayed(
                ast.copy_location(ast.ListComp(inner, [one]), node), "<item>"
            )
            site = ast.Constant(self._new_site())
            inner = tell("each", site, self.iterable(clause.iter), step)
        return hook("generator", delayed(inner, sink_name))
