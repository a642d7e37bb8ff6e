"""One persistent kernel: a warpgroup that loads, beside two that multiply."""

from __future__ import annotations

from tensolve.codegen.cuda.hopper import ptx
from tensolve.codegen.cuda.hopper.block import Block
from tensolve.codegen.cuda.hopper.consumer import Consumer
from tensolve.codegen.cuda.hopper.design import Design
from tensolve.codegen.cuda.routine import Context
from tensolve.codegen.ir import U32, Value
from tensolve.layout.base import LANES, THREADS, WARPS
from tensolve.program.steps import GridLaunch
from tensolve.symbolic import minimum

# Together, the 168 that each of the three warpgroups starts with.
_PRODUCER_REGISTERS = 40
_CONSUMER_REGISTERS = 232


def launches(design: Design, context: Context) -> list[GridLaunch]:
    """The copies of factors that the copy engine cannot read, and then the kernel."""
    block = Block(design, context)
    builder, function = block.builder, block.function
    # Else ptxas may give a small kernel fewer registers, and ignore `setmaxnreg`.
    builder.annotations["minctasm"] = "i32 1"
    thread = builder.thread.resize(U32)
    with function.when(thread.eq(0)):
        for ring in filter(None, (block.held, *block.rings)):
            ring.initialise()
        ptx.instruction(function, "fence.proxy.async.shared::cta;")
    builder.barrier()
    warp = _uniform(thread // LANES)
    producer, consumer, after = (function.label() for _ in range(3))
    function.branch(warp < WARPS, producer, consumer)

    function.begin(producer)
    ptx.instruction(function, f"setmaxnreg.dec.sync.aligned.u32 {_PRODUCER_REGISTERS};")
    with function.when(warp.eq(0)), function.when(ptx.elect(function)):
        _produce(block)
    function.jump(after)

    function.begin(consumer)
    ptx.instruction(function, f"setmaxnreg.inc.sync.aligned.u32 {_CONSUMER_REGISTERS};")
    Consumer(block, warp // WARPS - 1, thread % THREADS).emit()
    function.jump(after)

    function.begin(after)
    blocks = minimum(design.items, context.target.card.multiprocessors)
    launch = builder.finish(design.kind, blocks, block.answer.layouts)
    return [*block.matrices.copies, launch]


def _produce(block: Block) -> None:
    """Fill the rings in the order in which the consumers empty them."""
    design = block.design
    with block.each_item() as item:
        if block.held:
            block.held.fill(item)
        for number, stage in enumerate(design.stages):
            if design.follows_sweep(number):
                continue
            with block.each_tile(number, item) as corner:
                if number == 0 and not block.held:
                    with block.along(
                        stage.product.depth[0], stage.depth, corner
                    ) as step:
                        block.rings[0].fill(step)
                else:
                    block.rings[number].fill(corner)
                if design.is_looped(number):
                    for ring in block.rings[number + 1 : number + 2]:
                        ring.fill(corner)


def _uniform(value: Value) -> Value:
    """The first lane's value, which ptxas then knows that the whole warp shares."""
    everyone, first, last = (value.like(x) for x in (-1, 0, LANES - 1))
    arguments = everyone, value, first, last
    return value.function.call("llvm.nvvm.shfl.sync.idx.i32", U32, *arguments)
