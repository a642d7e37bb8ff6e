"""The GPUs of this process. A real one must pass the self-test before any call."""

from functools import cache

from tensolve.driver import CudaError
from tensolve.runtime.cuda.driver import Device
from tensolve.runtime.cuda.gpu import Gpu
from tensolve.runtime.cuda.selftest import first_failure
from tensolve.runtime.lock import COMPILING
from tensolve.signals import interruptible

_SPARE_BYTES = 1 << 30

_opened: dict[int, Gpu | str] = {}
"""Each card, or why it is refused."""


class SelfTestError(CudaError):
    """A kernel gave a wrong answer on this card, which is therefore not used."""


def open_gpu(device: str | None, ordinal: int) -> Gpu:
    """``device`` is the decorator's."""
    return simulated_gpu() if device == "cuda-sim" else real_gpu(ordinal)


def real_gpu(ordinal: int) -> Gpu:
    if ordinal not in _opened:
        _open(ordinal)
    opened = _opened[ordinal]
    if isinstance(opened, str):
        raise SelfTestError(opened)
    return opened


@interruptible
def _open(ordinal: int) -> None:
    with COMPILING:
        if ordinal not in _opened:
            gpu = Gpu(Device(ordinal), ordinal, _SPARE_BYTES)
            _opened[ordinal] = first_failure(gpu) or gpu


@cache
@interruptible
def simulated_gpu() -> Gpu:
    """It keeps no spares, so that every allocation is exact and freshly poisoned."""
    from tensolve.ptxsim import Simulator

    return Gpu(Simulator())
