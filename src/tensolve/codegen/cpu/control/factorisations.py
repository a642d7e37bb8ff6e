"""The factorisation of a lone matrix, in a body that has no kernels."""

from collections.abc import Callable

from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.storage import Stored
from tensolve.codegen.factorisations.stacks import Stack
from tensolve.graph.nodes import Factorise, Node
from tensolve.graph.strides import dense_strides
from tensolve.plan.control.small import is_small

_MOST_UNROLLED = 6
"""Such a matrix stays in the registers of the loop around it."""


def factorise(
    emitter: Emitter, node: Factorise, get: Callable[[Node], Stored]
) -> list[Stored]:
    storage, function = emitter.storage, emitter.function
    operands = [storage.in_memory(get(x), x) for x in node.operands]
    results = [
        (storage.on_stack if is_small(x.shape) else storage.in_slot)(
            x.shape, x.dtype, dense_strides(x.shape, x.order)
        )
        for x in node.returns
    ]
    arrays, vector = operands + results, emitter.context.target.vector_bytes // 8
    stack = Stack(node, [x.strides for x in arrays], vector)
    addresses = [storage.address(x, x.start) for x in arrays]
    unit = function.index(0)
    stack.emit(function, addresses, emitter.sizes.wrapping, unit, _MOST_UNROLLED)
    return [
        storage.read(memory, x.shape) if is_small(x.shape) else memory
        for memory, x in zip(results, node.returns, strict=True)
    ]
