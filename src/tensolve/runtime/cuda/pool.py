"""A GPU's memory, reused in stream order."""

from __future__ import annotations

import heapq
import threading
import weakref
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from tensolve.driver import PER_THREAD_STREAM, DeviceMemoryError, Driver


@dataclass
class _Allocation:
    address: int
    size: int
    order: Hashable
    """The stream that may still be using it, or ``None`` if any may."""


class Block:
    """An allocation, which goes back with the last reference to this."""

    def __init__(self, allocation: _Allocation) -> None:
        self._allocation, self.address = allocation, allocation.address

    def share(self) -> None:
        """Other streams use it, so only an idle card is known to be done with it."""
        self._allocation.order = None


class Pool:
    """Up to ``spare_bytes`` of freed memory wait for reuse. ``lock`` is the driver's.

    Finalisers run anywhere, so they only queue things, unless the lock is free.
    """

    def __init__(self, driver: Driver, lock: threading.Lock, spare_bytes: int) -> None:
        self._driver, self._lock, self._limit = driver, lock, spare_bytes
        self._returned: deque[_Allocation] = deque()
        self._spares: dict[tuple[int, Hashable], list[int]] = {}
        self._held = 0

    def allocate(self, size: int, stream: int) -> Block:
        if size == 0:
            return Block(_Allocation(0, 0, None))
        if self._limit:
            # Eight sizes to an octave, so that near ones share spares.
            size += -size % max(1 << size.bit_length() >> 4, 256)
        order = stream, stream == PER_THREAD_STREAM and threading.get_ident()
        with self._lock:
            self._settle()
            allocation = _Allocation(self._address(size, order), size, order)
        block = Block(allocation)
        weakref.finalize(block, self._give_back, allocation).atexit = False
        return block

    def _address(self, size: int, order: Hashable) -> int:
        if (size, order) in self._spares:
            return self._take(size, order)
        if (size, None) in self._spares:
            self._driver.drain()
            return self._take(size, None)
        try:
            return self._driver.allocate(size)
        except DeviceMemoryError:
            self._trim(0)
        return self._driver.allocate(size)

    def _take(self, size: int, order: Hashable) -> int:
        """The lowest, so that a call gets the same addresses as the last one did."""
        addresses = self._spares.pop((size, order))
        address = heapq.heappop(addresses)
        self._held -= size
        if addresses:
            self._spares[size, order] = addresses
        return address

    def _give_back(self, allocation: _Allocation) -> None:
        self._returned.append(allocation)
        if self._lock.acquire(blocking=False):
            try:
                self._settle()
            finally:
                self._lock.release()

    def _settle(self) -> None:
        while self._returned:
            spare = self._returned.popleft()
            addresses = self._spares.setdefault((spare.size, spare.order), [])
            heapq.heappush(addresses, spare.address)
            self._held += spare.size
        self._trim(self._limit)

    def _trim(self, limit: int) -> None:
        """The sizes that have waited longest go first."""
        while self._held > limit and self._spares:
            size, order = next(iter(self._spares))
            self._driver.free(self._take(size, order))
