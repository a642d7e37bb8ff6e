"""The GPUs of this process. A real one must pass the self-test before any call."""

import warnings
from dataclasses import replace
from functools import cache, partial

from tensolve.driver import CudaError
from tensolve.errors import CompilerFaultWarning
from tensolve.runtime.cuda.driver import Device
from tensolve.runtime.cuda.gpu import Gpu
from tensolve.runtime.cuda.selftest import HOPPER_CHECKS, examine
from tensolve.runtime.lock import COMPILING
from tensolve.signals import interruptible

_SPARE_BYTES = 1 << 30

_opened: dict[int, Gpu | str] = {}
"""Each card, or why it is refused."""


class SelfTestError(CudaError):
    """A portable kernel failed on this card, which is therefore not used."""


def open_gpu(device: str | None, ordinal: int) -> Gpu:
    """``device`` is the decorator's."""
    return simulated_gpu() if device == "cuda-sim" else real_gpu(ordinal)


def real_gpu(ordinal: int) -> Gpu:
    if ordinal not in _opened and (complaint := _open(ordinal)):
        warnings.warn(complaint, CompilerFaultWarning, stacklevel=2)
    opened = _opened[ordinal]
    if isinstance(opened, str):
        raise SelfTestError(opened)
    return opened


@interruptible
def _open(ordinal: int) -> str | None:
    """What is wrong with a card that can still be used."""
    with COMPILING:
        if ordinal in _opened:
            return None
        device = Device(ordinal)
        gpu = Gpu(device, ordinal, _SPARE_BYTES)
        failure = examine(gpu, device.version, partial(Device, ordinal))
        if failure is None:
            _opened[ordinal] = gpu
            return None
        is_usable = failure.check in HOPPER_CHECKS
        what = "this card's tensor cores" if is_usable else "this card"
        message = (
            f"tensolve's {failure.check.name} {failure.how} on {device.card.name}, so "
            f"it will not use {what}. Please report this message."
        )
        gpu.target = replace(gpu.target, is_portable=True)
        _opened[ordinal] = gpu if is_usable else message
        return message if is_usable else None


@cache
@interruptible
def simulated_gpu() -> Gpu:
    """It keeps no spares, so that every allocation is exact and freshly poisoned."""
    from tensolve.ptxsim import Simulator

    return Gpu(Simulator())
