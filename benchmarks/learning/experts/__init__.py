"""The programs for torch or Numba, in modules and functions of the same names."""

from functools import partial, wraps

import numba
import numpy as np
import torch

kernel = partial(
    numba.njit, parallel=True, fastmath={"contract", "reassoc"}, error_model="numpy"
)


def on_tensors(function):
    """Lets a function of tensors take and return NumPy arrays, without a copy."""

    @wraps(function)
    def call(*arguments):
        tensors = _converted(arguments, np.ndarray, torch.from_numpy)
        with torch.inference_mode():
            return _converted(function(*tensors), torch.Tensor, torch.Tensor.numpy)

    return call


def _converted(value, kind, convert):
    if isinstance(value, dict):
        return {key: _converted(x, kind, convert) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return tuple(_converted(x, kind, convert) for x in value)
    return convert(value) if isinstance(value, kind) else value
