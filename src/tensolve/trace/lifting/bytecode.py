"""What a function's code does that no stand-in could notice."""

import dis
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

from tensolve.graph.nodes import Location
from tensolve.trace.aborts import MOVE_IT_OUT, RETURN_IT, Foreign
from tensolve.trace.syntax import OUTPUT_NAMES

_USE_IF = "use if and isinstance"
_FORBIDDEN = {
    "DELETE_GLOBAL": ("it deletes a global variable", MOVE_IT_OUT),
    "LOAD_BUILD_CLASS": ("it defines a class", "define it outside the function"),
    "MATCH_CLASS": ("it matches a class pattern", _USE_IF),
    "MATCH_MAPPING": ("it matches a mapping pattern", _USE_IF),
    "MATCH_SEQUENCE": ("it matches a sequence pattern", _USE_IF),
}
_SINGLETONS = (None, True, False, Ellipsis)
_UNKNOWN = object()
_NEVER_FALL_THROUGH = (
    *("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"),
    *("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"),
)


class Findings(NamedTuple):
    obstacle: tuple[str, str, Location] | None
    compares_identity: bool
    """Whether it uses ``is`` on anything but None, True, False or Ellipsis."""
    compares_truth: bool
    """Whether it uses ``is`` on True or False."""
    has_handler: bool
    has_output: bool = False
    has_loop: bool = False
    has_while: bool = False
    stored_globals: frozenset[str] = frozenset()
    stored_cells: frozenset[str] = frozenset()
    """Those of enclosing functions."""

    def raise_obstacle(self, callers: tuple[int, ...]) -> None:
        if self.obstacle is not None:
            why = Foreign(*self.obstacle)
            why.lines = *callers, self.obstacle[2].line
            raise why


def scan(code: CodeType) -> Findings:
    # Code objects from different files can be equal.
    return _scan(code, code.co_filename, frozenset(code.co_freevars))


@lru_cache(maxsize=1 << 10)
def _scan(code: CodeType, file: str, outer_cells: frozenset[str]) -> Findings:
    instructions = list(dis.get_instructions(code))
    loops, has_while = _loops(code, instructions)
    has_loop = loops
    stored_globals, stored_cells = (
        frozenset(x.argval for x in instructions if x.opname == store)
        for store in ("STORE_GLOBAL", "STORE_DEREF")
    )
    stored_cells &= outer_cells
    has_output = not OUTPUT_NAMES.isdisjoint(code.co_names)
    inherited = _attributes_of_super(instructions)
    compares_identity = compares_truth = has_handler = False
    for previous, step in pairwise(instructions):
        if step.opname == "IS_OP":
            right = _UNKNOWN if step.is_jump_target else _constant(previous)
            # A callable is the compiler's own test, before it inlines `all` or `list`.
            compares_identity |= not (
                callable(right) or any(right is s for s in _SINGLETONS)
            )
            compares_truth |= type(_constant(previous)) is bool
        if previous.opname == "PUSH_EXC_INFO":
            has_handler |= step.opname != "WITH_EXCEPT_START"
        obstacle = _obstacle(previous, step, outer_cells, loops)
        if obstacle is not None and step.offset not in inherited:
            line = (step.positions and step.positions.lineno) or code.co_firstlineno
            return Findings((*obstacle, Location(file, line)), False, False, False)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            found = _scan(inner, file, outer_cells.intersection(inner.co_freevars))
            if found.obstacle is not None:
                return found
            compares_identity |= found.compares_identity
            compares_truth |= found.compares_truth
            has_handler |= found.has_handler
            has_output |= found.has_output
            has_loop |= found.has_loop
            has_while |= found.has_while
            stored_globals |= found.stored_globals
            stored_cells |= found.stored_cells
    compares, stores = (
        (compares_identity, compares_truth),
        (stored_globals, stored_cells),
    )
    return Findings(
        None, *compares, has_handler, has_output, has_loop, has_while, *stores
    )


def _attributes_of_super(instructions: list[dis.Instruction]) -> set[int]:
    """Python 3.11 loads ``super().__init__`` as it does any other attribute."""
    found = set()
    for at, step in enumerate(instructions):
        if (step.opname, step.argval) == ("LOAD_GLOBAL", "super"):
            match [x.opname for x in instructions[at + 1 : at + 5]]:
                case ["PRECALL", "CALL", *_]:
                    found.add(instructions[at + 3])
                case ["LOAD_GLOBAL" | "LOAD_DEREF", "LOAD_FAST", "PRECALL", "CALL"]:
                    found.add(instructions[at + 5])
    return {x.offset for x in found if x.argval != "__class__"}


def _constant(step: dis.Instruction) -> Any:
    if step.opname == "LOAD_COMMON_CONSTANT":
        return dis._common_constants[step.arg]  # type: ignore[attr-defined]
    return step.argval if step.opname == "LOAD_CONST" else _UNKNOWN


def _loops(code: CodeType, instructions: list[dis.Instruction]) -> tuple[bool, bool]:
    """Whether there is a loop, and whether there is one that is not a ``for``."""
    names = {
        x.offset: (after if x.opname == "EXTENDED_ARG" else x).opname
        for x, after in pairwise([*instructions, instructions[-1]])
    }
    back = {(x.offset, x.argval) for x in instructions if "JUMP_BACKWARD" in x.opname}
    to_next_item = {edge for edge in back if names[edge[1]] == "FOR_ITER"}
    has_while = back != to_next_item
    # From Python 3.12 handlers come last, so a jump back may only be leaving one.
    if has_while and (entries := _exception_table(code)[0]):
        edges = {(x.offset, x.argval) for x in instructions if x.opcode in dis.hasjrel}
        for step, after in pairwise(instructions):
            if step.opname not in _NEVER_FALL_THROUGH:
                edges.add((step.offset, after.offset))
        edges |= {(x, to) for low, high, to in entries for x in range(low, high, 2)}
        has_while = _has_cycle(edges - to_next_item)
    return has_while or bool(to_next_item), has_while


def _has_cycle(edges: set[tuple[int, int]]) -> bool:
    sorter = TopologicalSorter[int]()
    for edge in edges:
        sorter.add(*edge)
    try:
        sorter.prepare()
    except CycleError:
        return True
    return False


def _obstacle(
    previous: dis.Instruction,
    step: dis.Instruction,
    outer_cells: frozenset[str],
    loops: bool,
) -> tuple[str, str] | None:
    if step.opname == "DELETE_DEREF" and step.argval in outer_cells:
        return "it deletes a variable of an enclosing function", RETURN_IT
    if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and is_internal(step.argval):
        return f"it looks inside an object through `{step.argval}`", MOVE_IT_OUT
    if loops and (previous.opname, step.opname) == ("PUSH_EXC_INFO", "POP_TOP"):
        # It could swallow the end of the trace and retry for ever.
        return "it has a loop and a bare `except:`", "write `except Exception:`"
    return _FORBIDDEN.get(step.opname)


def is_internal(attribute: str) -> bool:
    """Whether an attribute would show the stand-in in place of the real value."""
    is_special = attribute.startswith("__") and attribute.endswith("__")
    return is_special and attribute not in ("__name__", "__post_init__")


def is_handled(code: CodeType, offset: int) -> bool:
    """Whether an ``except`` or ``finally`` awaits an exception at this instruction."""
    entries, names = _exception_table(code)
    for _ in entries:
        target = next((to for start, end, to in entries if start <= offset < end), None)
        if target is None:
            break
        # Other entries are the interpreter's own, or leave a `with` block.
        if (
            names[target] == "PUSH_EXC_INFO"
            and names[target + 2] != "WITH_EXCEPT_START"
        ):
            return True
        offset = target
    return False


@lru_cache(maxsize=1 << 10)
def _exception_table(
    code: CodeType,
) -> tuple[list[tuple[int, int, int]], dict[int, str]]:
    bytecode = dis.Bytecode(code)
    entries = bytecode.exception_entries  # type: ignore[attr-defined]
    spans = [(entry.start, entry.end, entry.target) for entry in entries]
    return spans, {step.offset: step.opname for step in bytecode} if spans else {}
