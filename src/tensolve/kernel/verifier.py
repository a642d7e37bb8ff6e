"""Checks the invariants that the package's docstring states."""

from collections.abc import Iterator, Mapping

from tensolve.graph.nodes import Node
from tensolve.graph.verifier import Claims
from tensolve.index import Lookup
from tensolve.kernel.blocks import Accumulate, Block, body
from tensolve.kernel.nodes import (
    Apply,
    Choose,
    Fold,
    Kernel,
    Literal,
    Product,
    Read,
    Running,
    Tile,
    Value,
    Write,
    expressions,
    ordered,
)
from tensolve.kernel.printer import format_value
from tensolve.symbolic import Loop


class InvalidKernel(Exception):
    """A pass broke one of the rules."""


def verify(kernel: Kernel, arrays: Mapping[Node, str]) -> None:
    """``arrays`` has the names by which an error shows the value at fault."""

    def check(claims: Claims, value: Value | None = None) -> None:
        for rule in (rule for obeyed, rule in claims if not obeyed):
            line = f":\n  {format_value(value, kernel, arrays)}" if value else ""
            raise InvalidKernel(rule + line)

    check(_loop_claims(kernel))
    for value in ordered([*kernel.factors, *kernel.writes]):
        check(_claims(value, kernel), value)
    written: set[Node | Tile] = set()
    for value, around in _in_order(body(kernel), frozenset()):
        check(_place_claims(value, around, written), value)
        if isinstance(value, Write):
            written.add(value.array)


def _loop_claims(kernel: Kernel) -> Claims:
    opened: set[Loop] = set()
    nests = [(nest.loops, nest.within) for nest in kernel.nests]
    if kernel.product:
        nests.append((kernel.product.depth, frozenset(kernel.nest.loops)))
    for loops, within in nests:
        yield within <= opened, "a nest lies within loops of its kernel"
        for k, loop in enumerate(loops):
            yield loop not in opened, f"{loop} belongs to one nest"
            known = loop.extent.loops <= {*within, *loops[:k]}
            yield known, f"the extent of {loop} depends only on loops around it"
            opened.add(loop)


def _claims(value: Value, kernel: Kernel) -> Claims:
    operands, indices = value.operands, expressions(value)
    used = {loop for x in (*operands, *indices) for loop in x.loops}
    for atom in (a for x in indices for a in x.atoms if isinstance(a, Lookup)):
        table = kernel.lookups.get(atom)
        yield table in ordered(operands), f"{atom} comes from an operand"
    kept: tuple[Value | Node | Tile, ...] = ()
    match value:
        case Literal():
            yield value.value.dtype == value.dtype, "a literal has its dtype"
        case Apply():
            used.update(loop for guard in value.guards for loop in guard.value.loops)
        case Read() | Write():
            ranks = len(value.access.coordinates), len(value.array.shape)
            yield ranks[0] == ranks[1], "an access has a coordinate for each axis"
            kept = (value.array,)
            if isinstance(value, Write) and value.combine:
                # A loop that is a coordinate by itself keeps its iterations apart.
                loops = value.loops - {x.atom for x in value.access.coordinates[:-1]}
                yield loops <= kernel.serial, "a write combines in serial loops"
            elif isinstance(value, Write):
                kept += operands[:1]
        case Choose():
            kept = operands[: len(value.guards)]
            yield len(kept) == len(value.guards), "a choice has a piece for each guard"
        case Fold():
            yield bool(value.nest.loops), "a fold has a loop"
            yield value.loops == value.nest.within, "a fold lies just outside its nest"
            used.difference_update(value.nest.loops)
            kept = () if value.op.startswith("arg") else operands
        case Running():
            yield value.loop in kernel.serial & value.loops, "a scan's loop is serial"
            kept = operands
        case Product(left=left, right=right):
            apart = left.loops & {*value.columns} or right.loops & {*value.rows}
            yield not apart, "only the left factor follows rows, and the right columns"
            used, kept = {*left.loops, *right.loops} - {*value.depth}, (left, right)
    if isinstance(value, Fold | Running | Product):
        yield kernel.product in (None, value), "a product is its kernel's only sum"
    yield all(x.dtype == value.dtype for x in kept), "only a cast changes a dtype"
    yield used <= value.loops, "a value lists the loops that it depends on"


def _in_order(
    block: Block, around: frozenset[Loop]
) -> Iterator[tuple[Value, frozenset[Loop]]]:
    """Each value as it is computed, with the loops that are then running."""
    for item in block.items:
        if isinstance(item, Block):
            yield from _in_order(item, around | {item.loop})
            yield from ((fold, around) for fold in item.folds)
        elif not isinstance(item, Accumulate):
            yield item, around


def _place_claims(
    value: Value, around: frozenset[Loop], written: set[Node | Tile]
) -> Claims:
    yield value.loops <= around, "a value's loops lie one inside another"
    if isinstance(value, Read | Write) and isinstance(tile := value.array, Tile):
        yield tile.shared <= around, "a tile is used inside its shared loops"
        is_ready = isinstance(value, Write) or tile in written
        yield is_ready, "a tile is written before it is read"
