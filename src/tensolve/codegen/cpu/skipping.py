"""A write under a mask skips each vector in which nothing is selected.

A sparse mask then costs little more than reading its flags, as it does in NumPy.
"""

from tensolve.codegen.nest import Block
from tensolve.kernel.nodes import Apply, Value, Write, ordered
from tensolve.plan.masks import MaskedUpdate
from tensolve.records import dataclass


@dataclass(frozen=True)
class Masked:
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
    needed = {*ordered([flags, *(x for x in writes if x not in masked)])}
    always = [value for value in values if value in needed]
    return Masked(flags, always, [value for value in values if value not in needed])
