"""What the GPU back end knows about a card, and about the addresses of arrays."""

from __future__ import annotations

from dataclasses import dataclass

from tensolve.driver import Card
from tensolve.graph.nodes import Fresh
from tensolve.program.steps import (
    Buffer,
    Pointer,
)
from tensolve.symbolic import ZERO, Condition, Expr, Symbol

VECTOR_BYTES = 16
"""The widest load or store of one thread."""


@dataclass(frozen=True)
class GpuTarget:
    """``widest_swizzle`` lets a test force the solver to another valid answer."""

    card: Card
    widest_swizzle: int = 128

    @property
    def is_hopper(self) -> bool:
        return self.card.capability == (9, 0)

    @property
    def arch(self) -> str:
        """What the PTX is written for. Only Hopper's does not run on newer cards."""
        if self.is_hopper:
            return "sm_90a"
        return "sm_80" if self.card.capability >= (8, 0) else "sm_75"

    @property
    def vector_bytes(self) -> int:
        return VECTOR_BYTES


@dataclass(eq=False, repr=False)
class Workspace(Fresh):
    """A kernel's own memory. ``purpose`` follows its name in a report."""

    purpose: str


def address_symbol(input_index: int) -> Symbol:
    """An input's address modulo ``VECTOR_BYTES``, which calls bind as they do sizes."""
    return Symbol(f"address{input_index}")


def base_address(buffer: Buffer) -> Expr:
    """Where a buffer begins, as far as alignment goes; ours are always aligned."""
    return address_symbol(buffer.index).expr if buffer.role == "input" else ZERO


def is_aligned(start: Pointer, size: int = VECTOR_BYTES) -> Condition:
    """That an element's address is a multiple of ``size``, for ``Assumptions``."""
    address = base_address(start.buffer) + start.offset * start.buffer.dtype.itemsize
    return Condition.equal(address % size, 0)
