"""NumPy's elementwise operations as LLVM IR, for any lane count and back end.

No operation traps, runs for ever or gives poison, whatever its operands hold.
"""

from tensolve.codegen.elementwise.errors import float_errors
from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.elementwise.operations import OPERATIONS, apply, supports
from tensolve.codegen.elementwise.representation import (
    Number,
    constant,
    pack,
    part_count,
    storage,
    unpack,
)

__all__ = [
    "OPERATIONS",
    "Number",
    "apply",
    "constant",
    "float_errors",
    "pack",
    "part_count",
    "raise_flag_where",
    "storage",
    "supports",
    "unpack",
]
