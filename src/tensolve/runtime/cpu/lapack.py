"""``np.linalg`` without its Python.

Each of these functions checks its arguments, picks a generalised ufunc, and casts what
that returns. The trace has settled all three, and on a small matrix they cost more
than LAPACK does. So a script allocates the results and calls the ufunc itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg
from numpy.typing import NDArray

from tensolve.program.steps import Call
from tensolve.runtime import abi, blas
from tensolve.runtime.library import LibraryCall

# Function, keywords, ufunc, and its complex loop. The real one is in doubles too.
_UFUNCS: tuple[tuple[str, dict[str, Any], str, str], ...] = (
    ("solve", {}, "solve", "DD->D"),
    ("inv", {}, "inv", "D->D"),
    ("det", {}, "det", "D->D"),
    ("slogdet", {}, "slogdet", "D->Dd"),
    ("cholesky", {"upper": False}, "cholesky_lo", "D->D"),
    ("cholesky", {"upper": True}, "cholesky_up", "D->D"),
    ("eigh", {"UPLO": "L"}, "eigh_lo", "D->dD"),
    ("eigh", {"UPLO": "U"}, "eigh_up", "D->dD"),
    ("eigvalsh", {"UPLO": "L"}, "eigvalsh_lo", "D->d"),
    ("eigvalsh", {"UPLO": "U"}, "eigvalsh_up", "D->d"),
    ("svd", {"compute_uv": False}, "svd", "D->d"),
    ("svd", {"full_matrices": False}, "svd_s", "D->DdD"),
    ("svd", {"full_matrices": True}, "svd_f", "D->DdD"),
)


def shortcut(call: Call) -> Callable[..., bool] | None:
    """A function of the operands and the results, which says if it has filled those."""
    for name, keywords, ufunc, loop in _UFUNCS:
        if call.function == f"numpy.linalg:{name}" and dict(call.keywords) == keywords:
            codes = {x.start.buffer.dtype.char for x in call.arguments}
            if name == "solve" and len(call.arguments[1].shape) == 1:
                ufunc = "solve1"
            if codes <= set("fdFD") and hasattr(_umath_linalg, ufunc):
                signature = loop if codes & set("FD") else loop.lower()
                return _filling(call, getattr(_umath_linalg, ufunc), signature)
    return None


def _filling(call: Call, ufunc: np.ufunc, signature: str) -> Callable[..., bool]:
    name = call.function.partition(":")[2]

    def fill(*arrays: NDArray[Any]) -> bool:
        if arrays[0].size < blas.FEWEST:
            ufunc(*arrays, signature=signature)
        else:
            with blas.suiting(name, arrays[: ufunc.nin]):
                ufunc(*arrays, signature=signature)
        return True

    return without_errors(fill)


def without_errors(fill: Callable[..., bool]) -> Callable[..., bool]:
    """It gives up at a floating-point error, of which NumPy's function should tell."""
    state = abi.error_state()
    with np.errstate(all="raise", under="ignore"):
        failing_loudly = state.get()

    def attempt(*arguments: Any) -> bool:
        outside = state.set(failing_loudly)
        try:
            return fill(*arguments)
        except FloatingPointError:
            return False
        finally:
            state.reset(outside)

    return attempt


def fill_slowly(call: Call, *arrays: NDArray[Any]) -> None:
    """The ufunc failed or met a NaN. NumPy's own function knows what that means."""
    keywords, count = dict(call.keywords), len(call.arguments)
    operands, results = arrays[:count], arrays[count:]
    returned = LibraryCall(call.function, list(keywords))(*operands, *keywords.values())
    for result, values in zip(
        results, returned if results[1:] else [returned], strict=True
    ):
        result[...] = values
