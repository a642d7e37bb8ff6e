"""Library calls and checks, which a routine hands to one of its script's handlers.

Small arrays are copied to the words. So no pointer to the stack escapes, to keep its
values out of registers or to dangle in a traceback.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tensolve.codegen.cpu.control.activation import load, store
from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.storage import Memory, Region, Slot, Stored
from tensolve.codegen.ir import I64, Value
from tensolve.graph import nodes
from tensolve.graph.effects import binds
from tensolve.graph.nodes import DType, Node, Returned, Shape
from tensolve.graph.strides import dense_strides
from tensolve.plan.control.small import is_small
from tensolve.program.activation import Service
from tensolve.program.steps import Buffer, Call, Handler, Pointer, Window
from tensolve.symbolic import ONE, ZERO, Expr, Symbol, product

_ALIGNMENT = 16


class Callback:
    """One call. ``get`` finds its arrays."""

    def __init__(self, emitter: Emitter, get: Callable[[Node], Stored]) -> None:
        self._emitter, self._get = emitter, get
        self._activation, self._storage = emitter.activation, emitter.storage
        self._bytes, self._is_pure = 0, True
        self._symbols: dict[Symbol, int] = {}
        self._copies: list[Memory] = []

    def emit(self, node: nodes.Call | nodes.Check) -> list[Stored]:
        """Gives what is returned. An array that is amended must be in memory."""
        arguments = self._argument(node.arguments)
        self._is_pure &= node.function != nodes.EVALUATE  # It may read any argument.
        keywords, declared = (), list[Returned]()
        if isinstance(node, nodes.Call):
            keywords = self._argument(node.keywords)
            declared += () if node.amends else node.returns
        if node.amends:
            arguments = (replace(arguments[0], is_writable=True), *arguments[1:])
        returned = list(map(self._returned, declared))
        buffers = tuple(buffer for _, buffer in returned)
        call = Call(node.function, arguments, keywords, buffers, None, node.site)
        bound = {symbol: self._reserve(8) for symbol in binds(node)}
        self._ask(Handler(call, tuple(self._symbols.items()), tuple(bound.items())))
        for symbol, offset in bound.items():
            value = load(self._activation.words(offset), I64, self._activation.tag)
            self._emitter.sizes.bind(symbol, value)
        if node.amends and is_small(shape := node.arguments[0].shape):
            amended = self._get(node.arguments[0])
            assert isinstance(amended, Memory)
            self._storage.write(amended, self._storage.read(self._copies[0], shape))
        return [self._received(*pair) for pair in returned]

    def _received(self, slot: Slot, buffer: Buffer) -> Stored:
        self._storage.refresh(slot)
        memory = Memory(slot, buffer.dtype, ZERO, buffer.strides)
        if not is_small(buffer.shape):
            return memory
        self._storage.release(memory)
        return self._storage.read(memory, buffer.shape)

    def _ask(self, handler: Handler) -> None:
        handlers = self._emitter.handlers
        number = self._emitter.function.index(len(handlers))
        handlers.append(handler)
        self._activation.ask(Service.CALL, number, is_pure=self._is_pure)

    def _reserve(self, size: int) -> int:
        offset = self._bytes
        self._bytes += size - size % _ALIGNMENT + _ALIGNMENT
        return offset

    def _pass_symbols(self, *values: Expr) -> None:
        """Those that the script does not know."""
        bound = self._emitter.sizes.bound
        for symbol in sorted({x for value in values for x in value.atoms}):
            is_new = symbol in bound and symbol not in self._symbols
            if is_new and isinstance(symbol, Symbol):
                self._pass(symbol, bound[symbol])

    def _pass(self, symbol: Symbol, value: Value) -> Expr:
        self._symbols[symbol] = offset = self._reserve(8)
        store(self._activation.words(offset), value, self._activation.tag)
        return symbol.expr

    def _argument(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._argument, value))
        if isinstance(value, Expr) and not self._emitter.sizes.is_static(value):
            # The loop has this value at hand, but perhaps not its symbols.
            name = Symbol(f"word{self._bytes}", low=None)
            return self._pass(name, self._emitter.sizes.exact(value))
        return self._window(value) if isinstance(value, Node) else value

    def _window(self, node: Node) -> Window:
        array, shape = self._get(node), node.shape
        if not isinstance(array, Memory) or is_small(shape):
            return Window(
                self._copy(array, shape, node.dtype), shape, dense_strides(shape)
            )
        self._pass_symbols(array.start, *shape, *array.strides)
        region, dtype = array.region, array.dtype
        if isinstance(region, Slot):
            buffer = Buffer("slot", region.number, dtype, (), ())
        elif isinstance(region.holds, Buffer):
            buffer = region.holds
        else:
            whole = Memory(region, dtype, ZERO, (ONE,))
            buffer = self._copy(whole, (region.holds,), dtype).buffer
        self._is_pure = False
        return Window(Pointer(buffer, array.start), shape, array.strides)

    def _copy(self, array: Stored, shape: Shape, dtype: DType) -> Pointer:
        size = product(shape).constant_term * dtype.itemsize
        offset, activation = self._reserve(size), self._activation
        region = Region(activation.tag, activation.words(offset, size), product(shape))
        self._copies.append(Memory(region, dtype, ZERO, dense_strides(shape)))
        self._storage.write(self._copies[-1], self._storage.read(array, shape))
        return Pointer(Buffer("words", offset, dtype, (), ()), ZERO)

    def _returned(self, declared: Returned) -> tuple[Slot, Buffer]:
        shape, dtype = declared.shape, declared.dtype
        self._is_pure = False
        self._pass_symbols(*shape)
        slot, strides = (
            self._storage.take(shape, dtype),
            dense_strides(shape, declared.order),
        )
        return slot, Buffer("slot", slot.number, dtype, shape, strides)
