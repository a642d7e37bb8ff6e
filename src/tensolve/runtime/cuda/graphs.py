"""A batch on a real card. One that keeps returning becomes a CUDA graph."""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

from tensolve.driver import DEFAULT_STREAM, CudaError, Launch
from tensolve.runtime.cuda.context import Context, call

_RUNS_BEFORE_A_GRAPH = 2
"""Making a graph is costly, and many batches never return."""


class Launches:
    """Each launch comes with its function's handle. One thread runs it at a time."""

    def __init__(
        self, context: Context, launches: Sequence[tuple[Any, Launch]]
    ) -> None:
        self._context, self._api = context, context.api
        # One pointer for each parameter, so that the driver decides their offsets.
        self._kernels = [
            (function, x, (ctypes.c_char_p * len(x.parameters))(*x.parameters))
            for function, x in launches
        ]
        self._runs, self._graph = 0, None

    def __call__(self, stream: int) -> None:
        api = self._api
        with self._context:
            if stream != DEFAULT_STREAM and call(api, "cuStreamIsCapturing", stream):
                raise CudaError(
                    "a jitted call cannot be captured in a CUDA graph, "
                    "which would outlive the memory and the code that it uses"
                )
            if self._runs == _RUNS_BEFORE_A_GRAPH and self._kernels[1:]:
                self._graph = self._instantiate()
            self._runs += 1
            if self._graph is not None:
                call(api, "cuGraphLaunch", self._graph, stream)
                return
            for function, x, pointers in self._kernels:
                shape = *x.grid, *x.block, x.shared_bytes
                table = ctypes.addressof(pointers)
                call(api, "cuLaunchKernel", function, *shape, stream, table, 0)

    def _instantiate(self) -> Any:
        api = self._api
        before: list[Any] = []
        graph = call(api, "cuGraphCreate", 0)
        try:
            for function, launch, pointers in self._kernels:
                node = api.CUDA_KERNEL_NODE_PARAMS()
                node.func, node.kernelParams = function, ctypes.addressof(pointers)
                node.gridDimX, node.gridDimY, node.gridDimZ = launch.grid
                node.blockDimX, node.blockDimY, node.blockDimZ = launch.block
                node.sharedMemBytes = launch.shared_bytes
                arguments = graph, before, len(before), node
                before = [call(api, "cuGraphAddKernelNode", *arguments)]
            ready = call(api, "cuGraphInstantiate", graph, 0)
        finally:
            api.cuGraphDestroy(graph)
        weakref.finalize(self, api.cuGraphExecDestroy, ready).atexit = False
        return ready
