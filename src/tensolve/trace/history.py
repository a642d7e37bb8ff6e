"""What one function's earlier traces have shown."""

from collections.abc import Hashable, Mapping

SMALL_EXTENT = 8
MAX_PINNED_VALUES = 8
_MOST_PATTERNS = 3
"""Of extents that are 0, 1 or more, each with a trace of its own."""

Extents = Mapping[Hashable, int]
"""By axis of an input."""


class History:
    """Threads may share one: a lost update only costs a trace."""

    def __init__(self) -> None:
        self._first_extents: dict[Hashable, int] = {}
        self._changing: set[Hashable] = set()
        self._pinned: dict[Hashable, set[Hashable]] = {}
        self._calls: list[Extents] = []
        self.logs: set[Hashable] = set()
        """By their paths from the call, the lists to which some call has appended."""

    def is_constant(self, axis: Hashable, extent: int) -> bool:
        """Whether to compile for this very extent of an input's axis."""
        if extent < 2:
            return True
        if self._first_extents.setdefault(axis, extent) != extent:
            self._changing.add(axis)
        return extent <= SMALL_EXTENT and axis not in self._changing

    def note_extents(self, extents: Extents) -> None:
        self._calls.append(extents)

    def open_axes(self) -> dict[Hashable, Hashable]:
        """Those of the last call that are due run-time extents, which may be 0 or 1.

        Each gets a label, which it shares with the axes that have always matched it.
        """
        *_, last = self._calls
        calls = [call for call in self._calls if call.keys() == last.keys()]
        patterns = {tuple(min(call[axis], 2) for axis in last) for call in calls}
        seen = {axis: tuple(call[axis] for call in calls) for axis in last}
        varied = {x: ns for x, ns in seen.items() if min(ns) < 2 and len({*ns}) > 1}
        is_due = len(patterns) > _MOST_PATTERNS and any(last[x] < 2 for x in varied)
        return {**varied} if is_due else {}

    def may_pin(self, place: Hashable, value: Hashable) -> bool:
        """Whether a place in the code may be specialised for this value too."""
        seen = self._pinned.get(place, ())
        return value in seen or len(seen) < MAX_PINNED_VALUES

    def note_pins(self, pins: Mapping[Hashable, Hashable]) -> None:
        for place, value in pins.items():
            self._pinned.setdefault(place, set()).add(value)
