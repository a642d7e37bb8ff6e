"""Calls to the driver, with their failures as exceptions."""

from typing import Any

from tensolve.driver import CudaError, DeviceMemoryError


def call(api: Any, name: str, *arguments: Any) -> Any:
    """The results of a driver function, without the status that leads them."""
    status, *results = getattr(api, name)(*arguments)
    if status:
        out_of_memory = status.name == "CUDA_ERROR_OUT_OF_MEMORY"
        kind = DeviceMemoryError if out_of_memory else CudaError
        raise kind(f"{name} failed with {status.name}")
    return results[0] if len(results) == 1 else results


class Context:
    """A card's primary context, which CuPy, PyTorch and JAX share.

    A ``with`` block runs in it, and leaves the thread's context as it found it.
    """

    def __init__(self, api: Any, device: Any) -> None:
        self.api, self._handle = api, call(api, "cuDevicePrimaryCtxRetain", device)

    def __enter__(self) -> None:
        call(self.api, "cuCtxPushCurrent", self._handle)

    def __exit__(self, *_: object) -> None:
        self.api.cuCtxPopCurrent()
