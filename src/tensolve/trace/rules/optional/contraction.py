"""``opt_einsum.contract``, whose order is the order solver's to choose."""

from functools import lru_cache
from typing import Any

import opt_einsum
from opt_einsum.parser import convert_interleaved_input, parse_einsum_input

from tensolve.trace.arrays import Array
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.paths import Einsum, gives_scalar, pinned_path, shapes_at
from tensolve.trace.rules.products import network
from tensolve.trace.rules.registry import Rule
from tensolve.trace.rules.shapes import as_ndarray

_SEARCHES = (True, "auto", "auto-hq", "optimal", "greedy", "dp")


def _contract(t: Recorder, _: Any, /, *given: Any, optimize: Any = True) -> Array:
    subscripts, *operands = given
    if not isinstance(subscripts, str):
        lists = (pinned_path(t, x) if isinstance(x, list | tuple) else x for x in given)
        subscripts, operands = convert_interleaved_input(list(lists))
    if len(operands) < 2 or optimize not in _SEARCHES:
        raise TypeError("it is not a product of arrays in a searched order")
    arrays = [as_ndarray(t, x) for x in operands]
    ranks = [(2,) * x.ndim for x in arrays]
    inputs, output, _ = parse_einsum_input((subscripts, *ranks), shapes=True)
    terms = [tuple(map(ord, x)) for x in inputs.split(",")]
    if list(map(len, terms)) != list(map(len, ranks)):
        raise ValueError("the subscripts do not match the operands")
    node = network(t, arrays, terms, tuple(map(ord, output)))
    if output:
        t.order_is_unknown = True
    elif not gives_scalar(t, subscripts, arrays, optimize, ends_in_einsum):
        return Array.of(t, node)
    return Array.result(t, node)


@lru_cache
def ends_in_einsum(einsum: Einsum, *extents: int) -> bool:
    """That gives a scalar, and ``tensordot`` an array with no axes."""
    subscripts, search, _ = einsum
    given = subscripts, *shapes_at(einsum, extents)
    _, found = opt_einsum.contract_path(*given, shapes=True, optimize=search)
    *_, routine = found.contraction_list[-1]
    return not routine or "EINSUM" in routine


RULES: dict[str, Rule] = {"contract": _contract}
