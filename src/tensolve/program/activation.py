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
    SHARE = 128
    """``(task)`` takes all steps of a loop, and gives their ``Outcome`` instead."""


class Task(IntEnum):
    """The fields that describe a loop of independent steps to the runtime."""

    CODE, PARAMETERS = 0, 8
    """``i32 run(ptr parameters, ptr record, i64 begin, i64 end)`` takes some steps."""
    STEPS, GRAIN = 16, 24
    """Each range begins at a multiple of the latter, and is not empty."""
    SLOTS, WORDS_BYTES = 32, 40
    """What a record needs."""
    PAUSED = 48
    """The runtime's own, which is 0 at first."""
    SAVED_BYTES, SPAN_COUNT, SPANS = 56, 64, 72
    """The address and size of each piece of memory to put back if a step fails."""


class Outcome(IntEnum):
    """What the routine returns."""

    DONE = 0
    FAILED = 1
    OVERFLOWED = 2


FUEL_LEFT = 136
"""Where one routine hands its fuel to another."""

HOLDS, INTERRUPTED = 176, 184
"""Whether what a signal handler raises is to be held back, and whether it has been."""
ENDS_EARLY = 168
"""While it is set, an exception that is held back makes the services fail."""
DEFERS = 192
"""While it is set, no signal handler runs. A service that would have run one adds 1."""

WORDS = 256

OWNER, DATA, CAPACITY = 0, 8, 16
"""The fields of a slot. Memory that is only borrowed has a capacity of 0."""
SLOT_BYTES = 24

SCRATCH_SLOT = 0
"""The runtime keeps the scratch memory of kernels here."""

FUEL = 1 << 16
"""Roughly the cycles between two polls."""


def slot_offset(number: int) -> int:
    return -SLOT_BYTES * (number + 1)
