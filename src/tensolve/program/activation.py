"""The activation record: the block of memory that a running ``Subroutine`` works in.

Offsets count bytes from the header. The slots lie below it, and the words that pass
to a kernel or a handler lie above.
"""

from enum import IntEnum


class Service(IntEnum):
    """Where the header holds each function of the runtime's that a routine may call.

    Each takes the record first, and gives false if the routine must end ``FAILED``.
    """

    LAUNCH = 0
    """``(code, units, work, scratch, stops)``, with the parameters in the words."""
    GROW = 8
    """``(slot, bytes)`` gives a slot a new block, and keeps none of its contents."""
    POLL = 16
    """Lets other threads and signal handlers run."""
    CALL = 24
    """``(number)`` runs one of the subroutine's handlers."""


class Outcome(IntEnum):
    """What the routine returns."""

    DONE = 0
    FAILED = 1
    OVERFLOWED = 2


WORDS = 192

OWNER, DATA, CAPACITY = 0, 8, 16
"""The fields of a slot. Memory that is only borrowed has a capacity of 0."""
SLOT_BYTES = 24

SCRATCH_SLOT = 0
"""The runtime keeps the scratch memory of kernels here."""

FUEL = 1 << 16
"""Roughly the cycles between two polls."""


def slot_offset(number: int) -> int:
    return -SLOT_BYTES * (number + 1)
