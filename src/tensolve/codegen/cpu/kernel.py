"""One kernel as launches."""

from tensolve.codegen.cpu.loops import NestEmitter
from tensolve.codegen.cpu.panels import PanelEmitter, find_columns
from tensolve.codegen.cpu.routine import CACHE_LINE, Context, RoutineBuilder
from tensolve.codegen.cpu.unrolling import cycles
from tensolve.codegen.nest import Part, arrange
from tensolve.kernel.nodes import Kernel
from tensolve.plan.jamming import jammed
from tensolve.plan.place import Placement
from tensolve.program.steps import Launch


def launches(
    kernel: Kernel, placement: Placement, context: Context, part: Part | None = None
) -> list[Launch]:
    """Only the last launch keeps to the ``part``; any before it serve all parts."""
    if kernel.product is not None:
        # Imported at need, as a first call pays for each module.
        from tensolve.codegen.cpu.product import product_launches

        return product_launches(kernel, placement, context, part)
    vector_loops = placement.vector_loops[kernel]
    if kernel in placement.jammed:
        kernel = jammed(kernel)
    root, indexing = arrange(kernel, placement.memory, vector_loops, part, CACHE_LINE)
    routine = RoutineBuilder(context)
    emitter: NestEmitter
    if columns := find_columns(root, indexing):
        emitter = PanelEmitter(routine, indexing, kernel.lookups, columns)
    else:
        emitter = NestEmitter(routine, indexing, kernel.lookups)
    emitter.watch = routine.watch(kernel.values)
    return [
        routine.launch(
            emitter.shared_nest(root), cycles(root, indexing, context.target)
        )
    ]
