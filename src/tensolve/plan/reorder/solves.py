"""The solve that ``numpy.linalg`` lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def solve_transposed(matrix: NDArray[Any], sides: NDArray[Any]) -> NDArray[Any]:
    """``inv(matrix).T @ sides``, or NaN, which leaves the answer to ``inv``.

    The transpose has other pivots, and so may not be found singular where ``inv``
    is. One more right-hand side shows whether the matrix comes near that.
    """
    probe = np.cos(np.arange(len(matrix), dtype=np.float64) ** 2).astype(matrix.dtype)
    try:
        solved = np.linalg.solve(matrix.T, np.column_stack([sides, probe]))
    except np.linalg.LinAlgError:
        return np.full_like(sides, np.nan)
    # NumPy factorises in double precision, whatever the dtype.
    if not _greatest(solved[:, -1]) * _greatest(matrix) < 1e12:
        return np.full_like(sides, np.nan)
    return solved[:, :-1].reshape(sides.shape)


def _greatest(array: NDArray[Any]) -> float:
    ends = np.abs(array) if np.iscomplexobj(array) else (array.max(), -array.min())
    return float(np.max(ends))
