"""Which variables may be read before they are next assigned.

A loop or a branch need not carry the others. Counting too many is safe.
"""

import ast
from typing import NamedTuple

from tensolve.trace.syntax.jumps import Block, Guard, Loop, blocks_of, jumps_from
from tensolve.trace.syntax.names import SCOPES, assigned, own_nodes, parameters, read

Names = frozenset[str]


class _Targets(NamedTuple):
    """What is live where each kind of jump leads."""

    broken: Names = frozenset()
    continued: Names = frozenset()


class Liveness:
    def __init__(self, body: Block, consumed: set[ast.AST]) -> None:
        """``consumed`` has the generator expressions that run where they stand."""
        self.after: dict[ast.stmt, Names] = {}
        """As a loop or a branch ends, in any way."""
        self.each_step: dict[ast.stmt, Names] = {}
        self.before: dict[ast.stmt, Names] = {}
        self._following: dict[ast.stmt, tuple[Names, _Targets]] = {}
        self.always = self._floor = frozenset(_always_live(body, consumed))
        self._on_entry = self._block(body, self.always, _Targets())

    def unsure(self, function: ast.FunctionDef) -> Names:
        """The variables that may have no value when they are read."""
        deleted = assigned(
            x for x in own_nodes(function.body) if isinstance(x, ast.Delete)
        )
        return (self._on_entry & assigned(function.body)) - (
            {*parameters(function)} - deleted
        )

    def leaving(self, statements: Block) -> Names:
        """As a run of statements ends, in any way."""
        live, targets = self._following[statements[-1]]
        return live.union(
            self.always, *(targets if any(jumps_from(statements)) else ())
        )

    def _block(self, statements: Block, live: Names, targets: _Targets) -> Names:
        for statement in reversed(statements):
            self._following[statement] = live | self._floor, targets
            live = self._statement(statement, live, targets) | self._floor
            self.before[statement] = live
        return live | self._floor

    def _protected(self, node: ast.stmt, live: Names, targets: _Targets) -> Names:
        """An exception may lead from anywhere in it to a handler, or to its end."""
        handlers = (*getattr(node, "handlers", ()), *getattr(node, "finalbody", ()))
        later = map(read, (*handlers, *getattr(node, "orelse", ())))
        outside, self._floor = self._floor, self._floor.union(live, *later, *targets)
        blocks = [self._block(block, self._floor, targets) for block in blocks_of(node)]
        self._floor = outside
        return live.union(*blocks, *map(read, getattr(node, "items", ())))

    def _statement(self, node: ast.stmt, live: Names, targets: _Targets) -> Names:
        match node:
            case ast.Break():
                return targets.broken
            case ast.Continue():
                return targets.continued
            case ast.Return() | ast.Raise():
                return frozenset(read(node))
            case Guard():  # It is skipped only by a jump, which leads elsewhere.
                self.after[node] = live.union(*targets)
                return self._block(node.body, live, targets)
            case ast.If():
                self.after[node] = live.union(
                    *targets if any(jumps_from([node])) else ()
                )
                arms = (self._block(x, live, targets) for x in (node.body, node.orelse))
                return frozenset(read(node.test)).union(*arms)
            case ast.For() | ast.While():
                return self._loop(node, live, targets)
            case ast.With() | ast.Try() | ast.TryStar():
                return self._protected(node, live, targets)
            case ast.Assign() | ast.AnnAssign(value=ast.expr()):
                given = getattr(node, "targets", None) or [node.target]  # type: ignore[union-attr]
                return (live - assigned(given)) | read(node)
        inner = [self._block(block, live, targets) for block in blocks_of(node)]
        return live.union(read(node), *inner)

    def _loop(self, loop: Loop, live: Names, outer: _Targets) -> Names:
        ending = self._block(loop.orelse, live, outer)
        head = ending | read(loop.test) if isinstance(loop, ast.While) else ending
        for _ in range(2):  # The second round adds nothing, but notes what is inside.
            step = self._block(loop.body, head, _Targets(live, head))
            if isinstance(loop, ast.For):
                step = (step - assigned([loop.target])) | read(loop.target)
            head |= step | self._floor
        self.after[loop] = (live | ending).union(
            *outer if any(jumps_from([loop])) else ()
        )
        if isinstance(loop, ast.For):
            self.each_step[loop] = step | self._floor
            return head | read(loop.iter)
        self.each_step[loop] = step
        return head


def _always_live(body: Block, consumed: set[ast.AST]) -> set[str]:
    """What a closure may read at any time."""
    found = set[str]()
    for node in own_nodes(body):
        if isinstance(node, (*SCOPES, ast.GeneratorExp, ast.Nonlocal)):
            found |= set() if node in consumed else read(node)
        elif isinstance(node, ast.Delete):
            found |= assigned([node])
    return found
