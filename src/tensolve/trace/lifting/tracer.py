"""What all stand-ins share.

Their own attributes have names like ``_this_``, which no real value has.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, Protocol

from tensolve.graph.guards import Source
from tensolve.trace.aborts import RETURN_IT
from tensolve.trace.arrays import Array
from tensolve.trace.lifting.context import Context
from tensolve.trace.storage import Storage

BINARY_OPERATORS = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("and", "or", "xor", "lshift", "rshift"),
)
UNARY_OPERATORS = ("neg", "pos", "abs", "invert")
ORDERINGS = ("lt", "le", "gt", "ge")


class StandIn:
    __slots__ = ()

    def _real_type_(self) -> type:
        raise NotImplementedError


class Sources(Protocol):
    """How a call builds what it gives back."""

    def source(self, value: Any) -> Source: ...
    def known_arrays(self, storage: Storage, origins: Iterable[Array]) -> Source: ...


class Composite(StandIn):
    """A stand-in for something that several values of the trace make up."""

    __slots__ = ()

    def _parts_(self) -> Iterator[Any]:
        raise NotImplementedError

    def _length_(self) -> Any:
        raise NotImplementedError

    def _operand_(self) -> Any:
        """What a rule gets."""
        raise NotImplementedError

    def _result_(self, results: Sources) -> Source:
        raise NotImplementedError


class Tracer(StandIn):
    _session_: Context
    _traced_: Any

    __array_ufunc__ = None
    """A real NumPy scalar leaves its operators to us."""

    def __init__(self, session: Context, traced: Any, **more: Any) -> None:
        vars(self).update(more, _session_=session, _traced_=traced)

    def _real_type_(self) -> type:
        return type(self._traced_)

    def _lacks_(self, name: str) -> AttributeError:
        kind = self._real_type_().__name__
        return AttributeError(f"'{kind}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        self._session_.refuse(f"it sets the attribute `{name}`", RETURN_IT)

    def __delattr__(self, name: str) -> NoReturn:
        self._session_.refuse(f"it deletes the attribute `{name}`")

    def __repr__(self) -> str:
        self._session_.refuse(f"it turns a `{self._real_type_().__name__}` into text")


def real_type(value: Any) -> type:
    """What ``type`` would say of the value in the plain function."""
    return value._real_type_() if isinstance(value, StandIn) else type(value)
