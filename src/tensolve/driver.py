"""What a launcher needs from a GPU, whether real or interpreted.

Addresses, streams, modules and events are plain integers. The limits that both
kinds of GPU share are checked here, so that both refuse the same requests.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple, Protocol, TypeAlias

Dim3: TypeAlias = tuple[int, int, int]

OLDEST_CAPABILITY = (7, 5)
DEFAULT_STREAM = 0
PER_THREAD_STREAM = 2
TENSOR_MAP_BYTES = 128
SWIZZLES = (0, 32, 64, 128)

_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)
_MOST_THREADS = 1024


class CudaError(RuntimeError):
    """The GPU, its driver or its tools refused a request."""


class NoDriverError(CudaError):
    """There is no usable NVIDIA driver, card or ``cuda`` extra."""


class OldCardError(CudaError):
    """The card is older than any that tensolve writes code for."""


class DeviceMemoryError(CudaError, MemoryError):
    """The card has too little free memory."""


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    shared_bytes: int
    """The most shared memory that one block may have."""

    def __post_init__(self) -> None:
        if self.capability < OLDEST_CAPABILITY:
            raise OldCardError(
                "{} has compute capability {}.{}; tensolve needs {}.{} or newer".format(
                    self.name, *self.capability, *OLDEST_CAPABILITY
                )
            )

    @property
    def arch(self) -> str:
        """The target to assemble for; Hopper's own instructions need the ``a``."""
        major, minor = self.capability
        return f"sm_{major}{minor}{'a' if self.capability == (9, 0) else ''}"

    def check_launch(self, grid: Dim3, block: Dim3, shared_bytes: int) -> None:
        if not all(1 <= n <= most for n, most in zip(grid, _LARGEST_GRID, strict=True)):
            raise CudaError(f"grid {grid} is empty or exceeds {_LARGEST_GRID}")
        if prod(block) > _MOST_THREADS or not all(
            1 <= n <= most for n, most in zip(block, _LARGEST_BLOCK, strict=True)
        ):
            raise CudaError(
                f"block {block} is empty or exceeds {_LARGEST_BLOCK} "
                f"or {_MOST_THREADS} threads"
            )
        if not 0 <= shared_bytes <= self.shared_bytes:
            raise CudaError(
                f"a block asks for {shared_bytes} bytes of shared memory; "
                f"{self.name} allows {self.shared_bytes}"
            )


H100 = Card("H100", (9, 0), multiprocessors=132, shared_bytes=227 * 1024)


@dataclass(frozen=True)
class TensorMap:
    """How the copy engine (TMA) cuts an array into boxes; innermost axis first.

    Loads fill elements outside the array with zero, and stores leave them out.
    Making a map that the hardware would refuse raises ``ValueError``.
    """

    address: int
    itemsize: int
    extents: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes, for every axis but the innermost, which is contiguous."""
    box: tuple[int, ...]
    swizzle: int = 0
    """The width in bytes of the shared-memory swizzle, or 0 for none."""

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise ValueError(f"no tensor map can be made: {problem} in {self}")

    def _problem(self) -> str | None:
        rank = len(self.extents)
        if not 1 <= rank <= 5:
            return "the rank must be 1 to 5"
        if len(self.box) != rank or len(self.strides) != rank - 1:
            return "each axis needs a box extent, and each outer axis a stride"
        if self.itemsize not in (1, 2, 4, 8):
            return "elements must have 1, 2, 4 or 8 bytes"
        if self.address <= 0 or self.address % 16:
            return "the address must be a positive multiple of 16"
        if not all(1 <= extent <= 2**32 for extent in self.extents):
            return "extents must be 1 to 2**32"
        if not all(0 <= s < 2**40 and s % 16 == 0 for s in self.strides):
            return "strides must be multiples of 16 bytes, from 0 to below 2**40"
        if not all(1 <= extent <= 256 for extent in self.box):
            return "box extents must be 1 to 256"
        if self.box[0] * self.itemsize % 16:
            return "a row of the box must be a multiple of 16 bytes"
        if self.swizzle not in SWIZZLES:
            return f"the swizzle must be one of {SWIZZLES}"
        if self.swizzle and self.box[0] * self.itemsize > self.swizzle:
            return "a row of the box must not be wider than the swizzle"
        return None


class Launch(NamedTuple):
    """Each parameter comes packed on its own, little-endian, at its exact size."""

    module: int
    kernel: str
    grid: Dim3
    block: Dim3
    parameters: Sequence[bytes]
    shared_bytes: int = 0


Batch: TypeAlias = Callable[[int], None]
"""Starts some launches, in order, on the stream that it is given."""


class Driver(Protocol):
    """One GPU. Work on a stream happens in order, and may outlast the call."""

    @property
    def card(self) -> Card: ...

    def load(self, ptx: str) -> int:
        """A module, whose kernels a ``Launch`` finds by name."""

    def unload(self, module: int) -> None: ...

    def batch(self, launches: Sequence[Launch]) -> Batch:
        """It may run any number of times, for as long as its modules are loaded."""

    def allocate(self, size: int) -> int:
        """The address of fresh bytes, aligned to 256; 0 for an empty request."""

    def free(self, address: int) -> None:
        """Give back an allocation once all earlier work is done; 0 is ignored."""

    def copy_in(
        self, address: int, source: memoryview, stream: int = DEFAULT_STREAM
    ) -> None:
        """Copy from C-contiguous host memory, which may be reused on return."""

    def copy_out(
        self, target: memoryview, address: int, stream: int = DEFAULT_STREAM
    ) -> None:
        """Fill C-contiguous host memory, waiting for the stream."""

    def encode(self, tensor_map: TensorMap) -> bytes:
        """The 128 bytes that a kernel takes as a parameter."""

    def synchronize(self, stream: int = DEFAULT_STREAM) -> None: ...

    def drain(self) -> None:
        """Wait for every stream, other libraries' too."""
