"""What the GPU back end knows about a card, and about the addresses of arrays."""

from __future__ import annotations

from dataclasses import dataclass

from tensolve.driver import Card
from tensolve.graph.nodes import Fresh
from tensolve.symbolic import Symbol

VECTOR_BYTES = 16
"""The widest load or store of one thread."""


@dataclass(frozen=True)
class GpuTarget:
    """``widest_swizzle`` lets a test force the solver to another valid answer.

    One that ``is_portable`` gets no code that only its own kind of card can run.
    """

    card: Card
    widest_swizzle: int = 128
    is_portable: bool = False

    @property
    def is_hopper(self) -> bool:
        return self.card.capability == (9, 0) and not self.is_portable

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
