"""One generator, and the calls that draw from it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tensolve.graph import streams
from tensolve.graph.guards import Attribute, Computed, Fixed, HasType, Source
from tensolve.graph.nodes import DRAW, Call, DType, Node, Result, Returned, Shape
from tensolve.symbolic import Expr
from tensolve.trace.aborts import Unsupported
from tensolve.trace.numbers.flags import Flag
from tensolve.trace.numbers.values import node_of
from tensolve.trace.recorder import BOOL, Recorder
from tensolve.trace.strides import c_order

Native = tuple[Any, ...]
"""A form, the state's layout if it is known, and addresses: a ``bitgen_t``'s first."""


class Stream:
    """A ``Generator`` or a ``RandomState``. It is guarded when first drawn from."""

    def __init__(self, t: Recorder, owner: Any, source: Source) -> None:
        bits = streams.bit_generator_of(owner)
        self._t, self._source = t, source
        self._bits = Attribute(source, "_bit_generator")
        self._ids, self._kind = (id(owner), id(bits)), type(bits)
        self._routines: dict[str, Expr] = {}
        self.is_legacy = type(owner) is np.random.RandomState

    @property
    def is_mersenne(self) -> bool:
        return self._kind is np.random.MT19937

    @property
    def integer(self) -> DType:
        """That of its arrays. A ``RandomState`` has C's ``long``, narrow on Windows."""
        return np.dtype(np.long if self.is_legacy else np.int64)

    @cached_property
    def _addresses(self) -> tuple[Expr, Expr]:
        """Those of the generator and of its bit generator."""
        t = self._t
        t.guards.append(HasType(self._bits, self._kind))
        if self._kind not in streams.BIT_GENERATORS:
            raise Unsupported(
                f"the bit generator `{self._kind.__name__}` is not NumPy's"
            )
        pairs = zip((self._source, self._bits), self._ids, strict=True)
        owner, bits = (t.integer(Computed(id, (x,)), address) for x, address in pairs)
        t.streams.append(owner)
        return owner, bits

    def native(self, form: str, *routines: str) -> Native:
        """Empty if this build of NumPy does not export those C routines.

        Their addresses come next, and last that of a ``RandomState``'s spare normal.
        """
        owner, bits = self._addresses
        for name in routines:
            if (address := streams.routine_address(name)) is None:
                return ()
            if name not in self._routines:
                self._routines[name] = self._t.integer(Fixed(address), address)
        addresses = [
            bits + streams.interface_offset(),
            *map(self._routines.get, routines),
        ]
        if self.is_legacy:
            addresses.append(owner + streams.gauss_offset())
        return form, streams.layout_of(self._kind), *addresses

    def draw(
        self,
        method: str,
        native: Native,
        parameters: Sequence[Any],
        shape: Shape,
        result: DType | None,
        /,
        **keywords: Any,
    ) -> Any:
        """The node of what a method returns, unless ``result`` is None."""
        t, shape = self._t, self._t.sizes.resolve_all(shape)
        native = () if 0 in shape else native
        t.has_written_input = True  # No guess may follow.
        t.checks += not native
        returns = (
            () if result is None else (Returned(shape, result, c_order(len(shape))),)
        )
        arguments = self._addresses[0], method, native, *parameters
        form = DRAW, arguments, tuple(keywords.items()), returns, True
        call = t.append(Call, (), BOOL, *form)
        return None if result is None else t.append(Result, shape, result, call, 0)

    def check(
        self, doubt: Flag, method: str, parameters: Sequence[Node], **keywords: Any
    ) -> None:
        """Where there is doubt, NumPy judges the arguments on a spare generator."""
        call = self.is_legacy, method, tuple(parameters), tuple(keywords.items())
        self._t.check(node_of(self._t, doubt), streams.validate, *call)
