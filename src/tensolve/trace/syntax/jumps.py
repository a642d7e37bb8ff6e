"""``break``, ``continue`` and ``return`` as flags, so that every body runs to its end.

A jump clears the flags of all that it leaves, and what would have been skipped stands
under a ``Guard``. The jump itself stays in the tree for the sake of ``liveness``.
"""

import ast
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from tensolve.trace.syntax.names import SCOPES

RUNNING, RESULT = "<running>", "<result>"
"""No variable of the user's can have such a name."""

Block = list[ast.stmt]
Loop = ast.For | ast.While
Jump = ast.Break | ast.Continue | ast.Return


class Guard(ast.If):
    """Its body is what follows a statement that may jump."""


class Flags(NamedTuple):
    """Of a loop or the function: whether it goes on, and whether this step does."""

    running: str
    stepping: str


class Jumps:
    """``block`` changes the statements in place."""

    def __init__(self) -> None:
        self.cleared: dict[ast.stmt, tuple[str, ...]] = {}
        """For each jump, its flags."""
        self.flags: dict[ast.stmt, Flags] = {}
        self.enclosing: dict[ast.stmt, set[str]] = {}
        """For each statement, the flags that are read after it."""
        self._numbers = count()

    def function(self, body: Block) -> Block:
        ending = ast.copy_location(ast.Return(None), body[-1])
        return self._block([*body, ending], [Flags(RUNNING, RUNNING)])

    def _block(self, statements: Block, around: list[Flags]) -> Block:
        for place, statement in enumerate(statements):
            rest = statements[place + 1 :] if goes_on([statement]) else []
            if rest and isinstance(statement, ast.If):
                # Where one arm is sure to jump, the other can take what follows.
                arms = [x for x in (statement.body, statement.orelse) if goes_on(x)]
                if len(arms) == 1 and any(jumps_from([statement])):
                    arms[0] += rest
                    rest = []
            may_jump = any(jumps_from([statement]))
            self._statement(statement, around)
            if not rest:
                return statements[: place + 1]
            if may_jump:
                guard = self._guard(around[-1].stepping, rest, around)
                return [*statements[: place + 1], guard]
        return statements

    def _guard(self, flag: str, body: Block, around: list[Flags]) -> ast.stmt:
        guard = ast.copy_location(Guard(ast.Name(flag, ast.Load()), body, []), body[0])
        self._statement(guard, around)
        return guard

    def _statement(self, node: ast.stmt, around: list[Flags]) -> None:
        every = self.enclosing[node] = {flag for flags in around for flag in flags}
        match node:
            case ast.Return():
                self.cleared[node] = tuple(sorted(every))
            case ast.Break():
                self.cleared[node] = tuple(dict.fromkeys(around[-1]))
            case ast.Continue():
                self.cleared[node] = (around[-1].stepping,)
            case ast.For() | ast.While():
                self._loop(node, around)
            case ast.Try() | ast.TryStar() if node.orelse:
                otherwise, node.orelse = node.orelse, []
                self._blocks(node, around)
                node.orelse = [self._guard(around[-1].stepping, otherwise, around)]
            case _ if not isinstance(node, SCOPES):
                self._blocks(node, around)

    def _blocks(self, node: ast.stmt, around: list[Flags]) -> None:
        for block in blocks_of(node):
            block[:] = self._block(list(block), around)

    def _loop(self, loop: Loop, around: list[Flags]) -> None:
        number, kinds = next(self._numbers), set(map(type, jumps_from(loop.body)))
        running = f"<running {number}>"
        flags = Flags(
            running, f"<stepping {number}>" if ast.Continue in kinds else running
        )
        self.flags[loop] = flags
        loop.body = self._block(loop.body, [*around, flags])
        if loop.orelse:
            loop.orelse = [self._guard(running, loop.orelse, around)]


def blocks_of(node: ast.stmt) -> Iterator[Block]:
    if not isinstance(node, SCOPES):
        for name in ("body", "orelse", "finalbody"):
            yield getattr(node, name, [])
        for part in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            yield part.body


def jumps_from(statements: Iterable[ast.stmt]) -> Iterator[Jump]:
    """Those that leave the statements."""
    for node in statements:
        if isinstance(node, Jump):
            yield node
        elif isinstance(node, Loop):
            yield from (x for x in jumps_from(node.body) if isinstance(x, ast.Return))
            yield from jumps_from(node.orelse)
        else:
            yield from jumps_from(x for block in blocks_of(node) for x in block)


def goes_on(statements: Block) -> bool:
    """Whether control may reach the end of the statements."""
    for node in statements:
        match node:
            case ast.Break() | ast.Continue() | ast.Return() | ast.Raise():
                return False
            case ast.If() if not (goes_on(node.body) or goes_on(node.orelse)):
                return False
            case ast.While(test=ast.Constant(value=value)) if value:
                if not any(isinstance(x, ast.Break) for x in jumps_from(node.body)):
                    return False
    return True
