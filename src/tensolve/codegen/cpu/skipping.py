"""A write under a mask skips each vector in which nothing is selected.

A sparse mask then costs little more than reading its flags, as it does in NumPy.
"""

from typing import NamedTuple

from tensolve.kernel.blocks import Block
from tensolve.kernel.nodes import Apply, Literal, Value, Write, ordered
from tensolve.plan.masks import MaskedUpdate


class Masked(NamedTuple):
    """A loop's values, in the order to compute them."""

    flags: Value
    always: list[Value]
    if_selected: list[Value]


def under_mask(block: Block) -> Masked | None:
    values = [item for item in block.items if isinstance(item, Value)]
    writes = [value for value in values if isinstance(value, Write)]
    masked = [write for write in writes if isinstance(write.array, MaskedUpdate)]
    if len(masked) != 1 or len(values) < len(block.items):
        return None
    choice = masked[0].operands[0]
    if not isinstance(choice, Apply):
        return None
    flags = choice.operands[0]
    if _warns_elsewhere(choice, flags):
        return None
    needed = {*ordered([flags, *(x for x in writes if x not in masked)])}
    always = [value for value in values if value in needed]
    return Masked(flags, always, [value for value in values if value not in needed])


def _warns_elsewhere(choice: Apply, flags: Value) -> bool:
    """Whether its cone can warn of what is not selected, as ``np.log(x)[m]`` does."""
    found: set[Value] = set()
    for value in ordered([choice]):
        may_warn = value.site is not None and not _is_masked(value, flags)
        if value is not flags and (may_warn or found.intersection(value.operands)):
            found.add(value)
    return choice in found


def _is_masked(value: Value, flags: Value) -> bool:
    match value.operands:
        case (Apply(op="where", operands=(test, _, Literal())), *_):
            return test is flags
    return False
