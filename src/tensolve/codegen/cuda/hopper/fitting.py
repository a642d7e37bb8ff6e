"""The search for a design that fits the registers, shared memory and the sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tensolve.codegen.cuda.hopper.chunks import chunks_for, folds_over, phase
from tensolve.codegen.cuda.hopper.design import Design, Stage, stage_roots
from tensolve.codegen.cuda.hopper.online import Weight, in_one_pass
from tensolve.codegen.cuda.hopper.stitch import Stitched, longest_run
from tensolve.codegen.cuda.hopper.unfit import Unfit
from tensolve.codegen.cuda.routine import Context
from tensolve.codegen.elementwise import apply
from tensolve.codegen.elementwise.representation import register
from tensolve.codegen.geometry import blocks
from tensolve.codegen.ir import Module
from tensolve.codegen.nest import Indexing
from tensolve.kernel.nodes import Apply, Literal, Value, Write, ordered
from tensolve.plan.memory import Memory
from tensolve.symbolic import Condition, Expr, Loop

_WIDTHS = (32, 64, 128, 256)
_STREAMED_DEPTH = 64
_TILE_REGISTERS = 176
"""Of a consumer's 232, so that addresses and an epilogue's arithmetic have the rest."""
_TILE_REGISTERS_AT_CALLS = 112
_MOST_SLOTS = 6
_MOST_BATCH_LOOPS = 3
_LARGEST_EXTENT = 1 << 30
_SHORT_SWEEP = 1024


def choose(group: Stitched, memory: Memory, context: Context) -> Design | None:
    """The first way to run the group that fits the card and the present sizes."""
    if _looks_ahead(group):
        return None
    fitter = _Fitter(context)
    with suppress(Unfit):
        base = fitter.split_rows(group, memory)
        for swept in [*range(len(group.products)), None]:
            with suppress(Unfit):
                return fitter.design(base, swept)
    return None


class _Fitter:
    def __init__(self, context: Context) -> None:
        self.card, self.holds = context.target.card, context.assumptions.holds

    def at_most(self, size: Expr, limit: int) -> bool:
        return self.holds(Condition.at_least(limit, size))

    def split_rows(self, group: Stitched, memory: Memory) -> Design:
        """The rows are the longest run of outer loops that no right factor follows."""
        first, indexing = group.products[0], Indexing(memory)
        for loop in (*group.outer, *first.depth, *group.axes):
            if not self.holds(Condition.at_least(loop.extent, 1)):
                raise Unfit
            if not self.at_most(loop.extent, _LARGEST_EXTENT):
                raise Unfit
        free = [x for x in group.outer if all(x in p.rows for p in group.products)]
        loops = longest_run(free, [*ordered([first.left]), *group.writes], memory)
        indexing, row = indexing.merge(loops)
        batch = tuple(loop for loop in group.outer if loop not in loops)
        factors = (first.left, *(each.right for each in group.products))
        if any(len(x.loops & {*batch}) > _MOST_BATCH_LOOPS for x in factors):
            raise Unfit
        if not self.at_most(row.extent, _LARGEST_EXTENT):
            raise Unfit
        return Design(group, indexing, batch, row, tuple(loops))

    def design(self, base: Design, swept: int | None) -> Design:
        group = base.group
        if swept is not None:
            group = in_one_pass(group, group.axes[swept])
        is_spread = swept == 0 and len(group.products) == 1 and not group.folds
        base = replace(base, group=group, swept=swept, is_spread=is_spread)
        widths = [
            0 if number == swept else self._resident_width(group, number)
            for number in range(len(group.products))
        ]
        if swept is None:
            return self._fitted(base, widths)
        self._check_sweep(base, swept)
        for width in self._swept_widths(base, swept):
            widths[swept] = width
            with suppress(Unfit):
                return self._fitted(base, widths)
        raise Unfit

    def _width_for(self, loop: Loop, widest: int = _WIDTHS[-1]) -> int | None:
        if not self.at_most(loop.extent, widest):
            return None
        return next(width for width in _WIDTHS if self.at_most(loop.extent, width))

    def _resident_width(self, group: Stitched, number: int) -> int:
        """Between passes, a tile may be alive in two forms."""
        axis = group.axes[number]
        passes = any(phase(root, axis) for root in stage_roots(group, number))
        width = self._width_for(axis, _WIDTHS[-2 if passes else -1])
        if width is None:
            raise Unfit
        return width

    def _check_sweep(self, base: Design, swept: int) -> None:
        """Refuse a sweep that is slower than separate kernels would be."""
        group, axis = base.group, base.group.axes[swept]
        if base.is_spread or (base.weights and swept + 1 < len(group.products)):
            return
        # A wide temporary is stored anyway, and may begin a better group.
        outputs = base.indexing.memory.outputs
        stored = (x for x in group.writes if axis in x.loops)
        if swept > 0 and any(write.array not in outputs for write in stored):
            raise Unfit
        fills_card = Condition.at_least(
            2 * base.all_row_tiles, self.card.multiprocessors
        )
        if not (self.at_most(axis.extent, _SHORT_SWEEP) or self.holds(fills_card)):
            raise Unfit

    def _swept_widths(self, base: Design, swept: int) -> Iterator[int]:
        """Widest first, unless that leaves columns empty or multiprocessors idle."""
        axis = base.group.axes[swept]
        if not self.at_most(axis.extent, 64):
            if not base.weights and not self.at_most(axis.extent, 128):
                items = base.all_row_tiles * blocks(axis.extent, 256)
                enough = Condition.at_least(4 * items, 3 * self.card.multiprocessors)
                if not base.is_spread or self.holds(enough):
                    yield 256
            yield 128
        yield 64

    def _fitted(self, base: Design, widths: Sequence[int]) -> Design:
        products = base.group.products
        has_calls = any(map(_calls_out, base.group.values))
        budget = _TILE_REGISTERS_AT_CALLS if has_calls else _TILE_REGISTERS
        for number, width in enumerate(widths):
            # An accumulator takes half its width in registers, and a factor a quarter.
            registers = width // 2 + sum(widths[:number][-1:]) // 4
            if number == base.swept and widths[number + 1 :]:
                registers += width // 4 + widths[number + 1] // 2
            elif widths[number + 1 :]:
                # A loop keeps the whole tile alive beside the whole next factor.
                axis, roots = base.group.axes[number], base.roots(number)
                chunks = chunks_for(roots, base.row_loops, axis, width, staged=())
                registers += width // 4 * chunks.is_loop
            if registers > budget:
                raise Unfit
        held = None
        if base.swept == 0 and not base.is_spread:
            held = self._width_for(products[0].depth[0])
        depths = [held or _STREAMED_DEPTH, *widths]
        stages = (
            Stage(each, width, depth, is_ragged=self._is_ragged(base, number, width))
            for number, (each, width, depth) in enumerate(
                zip(products, widths, depths, strict=False)
            )
        )
        design = replace(base, stages=tuple(stages), held_slots=int(held is not None))
        if not self.at_most(design.items, _LARGEST_EXTENT):
            raise Unfit
        return self._with_slots(design)

    def _is_ragged(self, base: Design, number: int, width: int) -> bool:
        """Asked only where the answer spares a mask on every element."""
        extent = base.group.axes[number].extent
        summed = any(not isinstance(root, Write) for root in base.roots(number))
        return not (summed and self.holds(Condition.equal(extent % width, 0)))

    def _with_slots(self, design: Design) -> Design:
        """Two slots for what an inner loop loads, and then as many as fit."""
        numbers = range(len(design.stages))
        swept = () if design.swept is None else (design.swept, design.swept + 1)
        busy = [number for number in numbers if number == 0 or number in swept]
        for number in busy:
            design = _one_more_slot(design, number)
        if design.shared_bytes > self.card.shared_bytes:
            raise Unfit
        wishes = [None] * design.held_slots + [x for x in numbers if x not in busy]
        for wish in wishes + busy * (_MOST_SLOTS - 2):
            larger = _one_more_slot(design, wish)
            if larger.shared_bytes <= self.card.shared_bytes:
                design = larger
        return design


def _one_more_slot(design: Design, number: int | None) -> Design:
    if number is None:
        return replace(design, held_slots=design.held_slots + 1)
    stages = list(design.stages)
    stages[number] = replace(stages[number], slots=stages[number].slots + 1)
    return replace(design, stages=tuple(stages))


def _calls_out(value: Value) -> bool:
    """Whether an operation's code calls a function, which needs registers too."""
    if not isinstance(value, Apply) or isinstance(value, Weight):
        return False
    module, dtypes = Module(), [operand.dtype for operand in value.operands]
    function = module.function("trial", [register(dtype) for dtype in dtypes])
    known = [x.value if isinstance(x, Literal) else None for x in value.operands]
    apply(value.op, [(x,) for x in function.arguments], dtypes, value.dtype, known)
    return len(module.functions) > 1


def _looks_ahead(group: Stitched) -> bool:
    """Whether a tile would have to wait for a fold over a later one."""
    return any(
        folds_over(value, later)
        for number in range(len(group.products))
        for value in ordered(stage_roots(group, number))
        for later in group.axes[number + 1 :]
    )
