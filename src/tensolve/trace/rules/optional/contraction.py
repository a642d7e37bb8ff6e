"""``opt_einsum.contract``, whose order is the order solver's to choose."""

from typing import Any

from tensolve.trace.arrays import Array
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.products import einsum
from tensolve.trace.rules.registry import Rule

_SEARCHES = (True, "auto", "auto-hq", "optimal", "greedy", "dp")


def _contract(
    t: Recorder, _: Any, subscripts: Any, /, *operands: Any, optimize: Any = True
) -> Array:
    if (
        not isinstance(subscripts, str)
        or len(operands) < 2
        or optimize not in _SEARCHES
    ):
        raise TypeError("it is not a product of arrays in a searched order")
    result = einsum(t, subscripts, *operands, optimize="greedy")
    if not result.ndim:
        raise TypeError("its path decides whether the result is a scalar")
    return result


RULES: dict[str, Rule] = {"contract": _contract}
