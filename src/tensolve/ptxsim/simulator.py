"""The interpreter as a ``Driver``. All work is done by the time its call returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from math import prod

import numpy as np

from tensolve import driver
from tensolve.driver import DEFAULT_STREAM, H100, Card, CudaError, Dim3, TensorMap
from tensolve.ptxsim import tensormaps
from tensolve.ptxsim.batch import Launch
from tensolve.ptxsim.clocks import MOST_BLOCKS
from tensolve.ptxsim.frame import Routine
from tensolve.ptxsim.grid import run_grid
from tensolve.ptxsim.memory import Heap, Region, aligned
from tensolve.ptxsim.program import Program, load_program
from tensolve.ptxsim.syntax import Function, Variable

_SHARED_START = 1024
"""Hopper reserves the first bytes of shared memory."""
_MOST_STATIC_SHARED = 48 * 1024
_MOST_PARAMETER_BYTES = 4096


@dataclass
class _Module:
    program: Program
    addresses: dict[Variable, int]


class Simulator:
    """``most_steps`` bounds the basic blocks run for any one batch of blocks."""

    def __init__(
        self, card: Card = H100, memory_bytes: int = 2**31, most_steps: int = 2**21
    ) -> None:
        self.card = card
        self._heap = Heap(memory_bytes)
        self._most_steps = most_steps
        self._modules: dict[int, _Module] = {}
        self._handles = count(1)

    def load(self, ptx: str) -> int:
        program = load_program(ptx)
        target, (major, minor) = program.module.target, self.card.capability
        if program.capability > 10 * major + minor or (
            target.endswith("a") and target != self.card.arch
        ):
            raise CudaError(f"code for {target} does not run on {self.card.name}")
        addresses = {
            variable: self._initialise(variable)
            for variable in program.module.scope.variables.values()
            if variable.space in ("global", "const")
        }
        handle = next(self._handles)
        self._modules[handle] = _Module(program, addresses)
        return handle

    def unload(self, module: int) -> None:
        for address in self._modules.pop(module).addresses.values():
            self.free(address)

    def batch(self, launches: Sequence[driver.Launch]) -> driver.Batch:
        def run(stream: int) -> None:
            for launch in launches:
                self.launch(*launch, stream)

        return run

    def launch(
        self,
        module: int,
        kernel: str,
        grid: Dim3,
        block: Dim3,
        parameters: Sequence[bytes],
        shared_bytes: int = 0,
        stream: int = DEFAULT_STREAM,
    ) -> None:
        loaded = self._modules[module]
        if kernel not in loaded.program.kernels:
            raise CudaError(f"the module has no kernel {kernel}")
        routine, addresses = loaded.program.kernels[kernel], dict(loaded.addresses)
        static = _place_shared(routine, addresses)
        # Alone first, since the static bytes could hide a negative request.
        self.card.check_launch(grid, block, shared_bytes)
        self.card.check_launch(grid, block, static + shared_bytes)
        _check_shape(routine.function, grid, block)
        launch = Launch(
            self._heap,
            routine.function,
            routine.is_cooperative,
            routine.stack_bytes,
            grid,
            block,
            _place_parameters(routine.function, parameters, addresses),
            range(_SHARED_START, _SHARED_START + static + shared_bytes),
            addresses,
            self._most_steps,
        )
        with np.errstate(all="ignore"):
            run_grid(launch, routine)

    def allocate(self, size: int) -> int:
        if size < 0:
            raise ValueError(f"cannot allocate {size} bytes")
        return self._heap.allocate(size) if size else 0

    def free(self, address: int) -> None:
        if address:
            self._heap.free(address)

    def copy_in(
        self, address: int, source: memoryview, stream: int = DEFAULT_STREAM
    ) -> None:
        if source.nbytes:
            self._heap.span(address, source.nbytes).data[:] = source.cast("B")

    def copy_out(
        self, target: memoryview, address: int, stream: int = DEFAULT_STREAM
    ) -> None:
        if target.nbytes:
            target.cast("B")[:] = self._heap.span(address, target.nbytes).data

    def encode(self, tensor_map: TensorMap) -> bytes:
        if self.card.capability < (9, 0):
            raise CudaError(f"{self.card.name} has no tensor maps")
        return tensormaps.encode(tensor_map)

    def synchronize(self, stream: int = DEFAULT_STREAM) -> None:
        """Nothing is ever left to wait for."""

    def drain(self) -> None:
        """Nor on any other stream."""

    def _initialise(self, variable: Variable) -> int:
        address = self._heap.allocate(variable.size)
        self.copy_in(address, memoryview(variable.initial.ljust(variable.size, b"\0")))
        self._heap.regions[address].is_writable = variable.space == "global"
        return address


def _check_shape(function: Function, grid: Dim3, block: Dim3) -> None:
    required = function.directives.get("reqntid")
    if required and (*required, 1, 1)[:3] != tuple(block):
        raise CudaError(f"{function.name} needs blocks of {required}, not {block}")
    if prod(block) > prod(function.directives.get("maxntid", block)):
        raise CudaError(f"{function.name} does not allow blocks as large as {block}")
    if prod(grid) > MOST_BLOCKS:
        raise CudaError(f"the interpreter runs at most {MOST_BLOCKS} blocks")


def _place_shared(kernel: Routine, addresses: dict[Variable, int]) -> int:
    """Give shared variables addresses, and count the bytes before the dynamic ones."""
    shared = [variable for variable in kernel.variables if variable.space == "shared"]
    end = _SHARED_START
    for variable in (v for v in shared if v.size):
        addresses[variable] = aligned(end, variable.align)
        end = addresses[variable] + variable.size
    if end - _SHARED_START > _MOST_STATIC_SHARED:
        raise CudaError(f"static shared memory exceeds {_MOST_STATIC_SHARED} bytes")
    dynamic = [variable for variable in shared if not variable.size]
    end = aligned(end, max((variable.align for variable in dynamic), default=1))
    addresses.update(dict.fromkeys(dynamic, end))
    return end - _SHARED_START


def _place_parameters(
    function: Function, values: Sequence[bytes], addresses: dict[Variable, int]
) -> Region:
    sizes = [parameter.size for parameter in function.parameters]
    if sizes != (given := [len(value) for value in values]):
        raise CudaError(f"{function.name} takes {sizes} bytes, not {given}")
    packed = b""
    for parameter, value in zip(function.parameters, values, strict=True):
        addresses[parameter] = aligned(len(packed), parameter.align)
        packed = packed.ljust(addresses[parameter], b"\xff") + value
    if len(packed) > _MOST_PARAMETER_BYTES:
        raise CudaError(f"parameters exceed {_MOST_PARAMETER_BYTES} bytes")
    region = Region("the parameters", range(len(packed)))
    region.data[: len(packed)] = np.frombuffer(packed, np.uint8)
    region.is_writable = False
    return region
