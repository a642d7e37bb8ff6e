"""A function cut at the statements that only Python can run.

Python runs the function that this makes. Each run of other statements in it is a
*region*: a closure, which is handed to a dispatcher of its own to be compiled::

    for k in range(n):                  for k in range(n):
        x = x - step(x)                     def region(): nonlocal x; x = x - step(x)
        save(x)                             hooks[0](region)
                                            hooks[1](save)(x)

Every value is real wherever Python runs, so it may do anything with them.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from types import CodeType
from typing import Any, NamedTuple, TypeVar

from tensolve.graph.nodes import Location
from tensolve.trace.syntax import source
from tensolve.trace.syntax.building import (
    HOOKS,
    assign,
    compile_like,
    declarations,
    function,
    load,
    resists,
    signature,
)
from tensolve.trace.syntax.jumps import Block, blocks_of, jumps_from
from tensolve.trace.syntax.liveness import Liveness
from tensolve.trace.syntax.names import (
    COMPREHENSIONS,
    SCOPES,
    assigned,
    own_nodes,
    parameters,
    read,
)

Node = TypeVar("Node", bound=ast.AST)
Position = tuple[int, int, int | None, int | None]

_EXIT = "<exit>"
_DEFINITIONS = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
    *(ast.Import, ast.ImportFrom, ast.Delete),
)
_WORK = (
    *(ast.Call, ast.BinOp, ast.AugAssign, ast.UnaryOp, ast.Compare),
    *(ast.For, ast.While, *COMPREHENSIONS),
)


def position(node: Any) -> Position:
    """It names a statement or a call in every copy of a tree."""
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


class PythonLine(NamedTuple):
    location: Location
    cause: str


@dataclass
class Marks:
    """What is known of one function's parts. They only ever grow."""

    python: dict[Position, PythonLine] = field(default_factory=dict)
    """The statements that do not compile."""
    idle: set[Position] = field(default_factory=set)
    """The statements and calls that gain nothing by it."""

    def __len__(self) -> int:
        return len(self.python) + len(self.idle)


class Cut(NamedTuple):
    """The code's free variable ``HOOKS`` has a function for each of its ``parts``.

    A region's takes the closure and its arguments. A call's takes the callee.
    """

    code: CodeType
    parts: list[tuple[CodeType | None, list[Position]]]


def statements_on(tree: ast.FunctionDef, line: int) -> list[ast.stmt]:
    """Those to blame for an obstacle on a line. A ``try`` is the first suspect."""
    found, block = list[ast.stmt](), tree.body
    while around := [x for x in block if x.lineno <= line <= (x.end_lineno or line)]:
        if isinstance(around[0], ast.Try | ast.TryStar):
            return around
        found, block = (
            around,
            [x for each in around for part in blocks_of(each) for x in part],
        )
    return found


def statements_assigning(tree: ast.FunctionDef, name: str) -> list[ast.stmt]:
    statements = (x for x in own_nodes(tree.body) if isinstance(x, ast.stmt))
    return [
        x for x in statements if name in assigned([x]) and not _assigns_within(x, name)
    ]


def _assigns_within(node: ast.stmt, name: str) -> bool:
    return any(name in assigned(block) for block in blocks_of(node))


def obstacles_of_plain_loop(
    tree: ast.FunctionDef, marks: Marks, span: Position
) -> set[Position]:
    """Those in the outermost loop around a statement, if none of it is compiled."""
    for loop in own_nodes(tree.body):
        if not isinstance(loop, ast.For | ast.While):
            continue
        inner = [x for x in own_nodes([loop]) if isinstance(x, ast.stmt)]
        if span in (spans := set(map(position, inner))):
            plain = marks.python.keys() | marks.idle
            rest = [x for x in inner if position(x) not in plain]
            simple = [x for x in rest if not any(blocks_of(x))]
            return set() if _has_work(simple) else spans & marks.python.keys()
    return set()


def _has_work(statements: Block) -> bool:
    return any(isinstance(x, _WORK) for x in own_nodes(statements))


def cut(code: CodeType, definition: source.Definition, marks: Marks) -> Cut | None:
    tree = copy.deepcopy(definition.tree)
    if not isinstance(tree, ast.FunctionDef) or resists(tree.body):
        return None
    cutter = _Cutter(tree, marks)
    made = compile_like(
        code, source.Definition(cutter.cut(), definition.owner), registers=True
    )
    regions = {source.own_name(x): x for x in made.co_consts if isinstance(x, CodeType)}
    return Cut(made, [(regions.get(name), spans) for name, spans in cutter.parts])


class _Cutter:
    def __init__(self, tree: ast.FunctionDef, marks: Marks) -> None:
        self._tree, self._marks = tree, marks
        self.parts: list[tuple[str, list[Position]]] = []
        self._live = Liveness(tree.body, set())
        self._declarations, self._own, self._globals = declarations(tree.body)
        self._given = parameters(tree)
        self._unsure = self._live.unsure(tree)

    def cut(self) -> ast.FunctionDef:
        self._tree.body = [*self._declarations, *self._block(self._tree.body)]
        return self._tree

    def _is_python(self, node: ast.stmt) -> bool:
        marks = self._marks
        if position(node) in marks.python or position(node) in marks.idle:
            return True
        # No call could build such a value.
        makes_code = isinstance(
            getattr(node, "value", None), ast.Lambda | ast.GeneratorExp
        )
        inner = (x for block in blocks_of(node) for x in block)
        return (
            makes_code
            or isinstance(node, _DEFINITIONS)
            or any(map(self._is_python, inner))
        )

    def _block(self, statements: Block) -> Block:
        made: Block = []
        kept = (x for x in statements if not isinstance(x, ast.Global | ast.Nonlocal))
        for is_python, group in groupby(kept, self._is_python):
            run = list(group)
            made += (
                map(self._python, run)
                if is_python or not _has_work(run)
                else self._region(run)
            )
        return made or [ast.Pass()] * bool(statements)

    def _python(self, node: ast.stmt) -> ast.stmt:
        """The functions that it calls may still compile."""
        blocks = list(blocks_of(node))
        inner = {x for block in blocks for x in own_nodes(block)}
        if (
            not isinstance(node, (*SCOPES, ast.ClassDef))
            and position(node) not in self._marks.idle
        ):
            for call in [
                x
                for x in own_nodes([node])
                if isinstance(x, ast.Call) and x not in inner
            ]:
                if position(call) not in self._marks.idle and not _is_super(call):
                    call.func = ast.copy_location(
                        self._part("", [position(call)], call.func), call.func
                    )
        for block in blocks if not isinstance(node, ast.ClassDef) else ():
            block[:] = self._block(list(block))
        return _unannotated(node)

    def _part(self, name: str, spans: list[Position], *arguments: ast.expr) -> ast.expr:
        self.parts.append((name, spans))
        hook = ast.Subscript(load(HOOKS), ast.Constant(len(self.parts) - 1), ast.Load())
        return ast.Call(hook, list(arguments), [])

    def _region(self, run: Block) -> Iterator[ast.stmt]:
        live, first, last = self._live, run[0], run[-1]
        spans, names = list(map(position, run)), assigned(run) - self._globals
        before, after = live.before[first], live.leaving(run)
        by_cell = (names & after) | live.always | self._unsure
        used = set[str]().union(*map(read, run))
        given = sorted((used & before & {*self._own, *self._given}) - by_cell)
        shared = names & (after | before) - {*given}
        scopes = (ast.Nonlocal, shared), (ast.Global, assigned(run) & self._globals)
        exits = _Exits(run, next(iter(self._given), None))
        body = [*(kind(sorted(x)) for kind, x in scopes if x), *map(exits.visit, run)]
        name = f"{self._tree.name}{source.REGION}{first.lineno}:{first.col_offset}"
        region = ast.copy_location(function(name, signature(*given), body), first)
        region.end_lineno, region.end_col_offset = last.end_lineno, last.end_col_offset
        call = self._part(name, spans, *map(load, (name, *given)))
        # An old value that nothing reads would only be guarded.
        cleared = (assign(x, ast.Constant(None)) for x in sorted(shared - before))
        yield region
        for made in (*cleared, assign(_EXIT, call), *exits.taken()):
            yield ast.copy_location(made, first)


class _Exits(ast.NodeTransformer):
    """A jump out of a region returns its kind's name, or its value in a tuple."""

    def __init__(self, run: Block, first: str | None) -> None:
        self._jumps, self._first = set(jumps_from(run)), first

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, SCOPES):
            return node
        if isinstance(node, ast.Call) and _is_super(node) and self._first:
            node.args = [load("__class__"), load(self._first)]
        self.generic_visit(node)
        if node not in self._jumps:
            return _unannotated(node)
        value: ast.expr = ast.Constant(type(node).__name__)
        if isinstance(node, ast.Return):
            value = ast.Tuple([node.value or ast.Constant(None)], ast.Load())
        return ast.copy_location(ast.Return(value), node)

    def taken(self) -> Iterator[ast.stmt]:
        for kind in (ast.Break, ast.Continue):
            if kind in map(type, self._jumps):
                test = ast.Compare(
                    load(_EXIT), [ast.Eq()], [ast.Constant(kind.__name__)]
                )
                yield ast.If(test, [kind()], [])
        if ast.Return in map(type, self._jumps):
            value = ast.Subscript(load(_EXIT), ast.Constant(0), ast.Load())
            yield ast.If(load(_EXIT), [ast.Return(value)], [])


def _is_super(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id == "super" and not call.args


def _unannotated(node: Node) -> Node | ast.stmt:
    """A variable of an enclosing function takes no annotation."""
    if not isinstance(node, ast.AnnAssign):
        return node
    made = ast.Assign([node.target], node.value) if node.value else ast.Pass()
    return ast.copy_location(made, node)
