"""What a consumer makes of a product's tile: folds, results and the next factor."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import partial

from tensolve.codegen import elementwise, ir
from tensolve.codegen.cuda.exchange import from_partner
from tensolve.codegen.cuda.hopper import ptx
from tensolve.codegen.cuda.hopper.block import Block, Corner
from tensolve.codegen.cuda.hopper.chunks import phase
from tensolve.codegen.cuda.hopper.design import CONSUMER_ROWS
from tensolve.codegen.cuda.hopper.fragments import Fragments, decay
from tensolve.codegen.cuda.hopper.layouts import Index
from tensolve.codegen.cuda.hopper.online import Weight, is_weight, weight_in
from tensolve.codegen.cuda.hopper.staging import Staging
from tensolve.graph.dtypes import kind_of
from tensolve.kernel.nodes import Fold, Value, Write, identity, ordered


class Registers:
    """Values that a loop carries."""

    def __init__(self, values: Iterable[ir.Value]) -> None:
        self._variables = list(map(ir.Variable, values))

    def get(self) -> list[ir.Value]:
        return [variable.get() for variable in self._variables]

    def set(self, values: Iterable[ir.Value]) -> None:
        for variable, value in zip(self._variables, list(values), strict=True):
            variable.set(value)


class Epilogue:
    """For the consumer ``number``, in which this thread is ``thread``."""

    def __init__(self, block: Block, number: ir.Value, thread: ir.Value) -> None:
        self.block, self.design, self.function = block, block.design, block.function
        self._thread, self._first_row = thread, number * CONSUMER_ROWS
        self.values = Fragments(block, thread)
        self._staging = Staging(block, number, thread) if block.results else None
        self._rows = [(row, 0) for row in block.accumulator(0).rows]
        self._totals: dict[Fold, Registers] = {}
        """This thread's part of a fold, for each of its rows."""

    def begin_item(self, item: Corner) -> None:
        self.values.begin_item(self._mine(item), self.block.accumulator(0))

    def begin_folds(self, number: int) -> None:
        for fold in self._folds(number):
            self._totals[fold] = Registers(self._neutral(fold) for _ in self._rows)

    def end_folds(self, number: int) -> None:
        for fold in self._folds(number):
            self._complete(number, fold)

    def hoist(self, number: int) -> None:
        """Compute now what is the same for all of a stage's columns."""
        roots = self.design.roots(number)
        changing: set[Value] = set(self._folds(number))
        for value in ordered(roots):
            if value in changing or changing.intersection(value.operands):
                changing.add(value)
            elif self.values.axis_of(value) is None:
                for index in self._rows:
                    self.values.at(value, index)

    def finish_tile(
        self,
        number: int,
        corner: Corner,
        tile: Sequence[ir.Value],
        growing: Registers | None = None,
    ) -> list[ir.Value]:
        """Gives the next left factor. ``growing`` is its product so far, in a sweep."""
        if self.block.chunks[number].is_loop:
            words = self._in_loop(number, corner, tile)
            if not self.design.is_looped(number):
                self.end_folds(number)
            return words
        stage, words = self.design.stages[number], []
        phases = partial(phase, axis=stage.axis)
        self._begin_columns(number, corner, tile)
        for _, due in itertools.groupby(
            sorted(self.design.roots(number), key=phases), phases
        ):
            roots = list(due)
            shifts = {
                x: self._shifts(x) for x in self.design.weights if x.peak in roots
            }
            for first in range(0, stage.width, self.block.chunks[number].columns):
                words += self._chunk(number, roots, corner, first)
            for weight, before in shifts.items():
                self._rescale(number, weight, before, growing)
            for root in roots:
                if isinstance(root, Fold) and not self.design.is_looped(number):
                    self._complete(number, root)
        return words

    def finish_item(self) -> None:
        """One of the threads that share a row stores what follows no axis."""
        copies = sum(self.block.folded(0).copy_masks)
        self.values.storing = (self._thread & copies).eq(0)
        for write in self.design.group.writes:
            if self.values.axis_of(write) is None:
                for index in self._rows:
                    self.values.put(write, index)

    def finish(self) -> None:
        if self._staging:
            self._staging.finish()

    def _mine(self, corner: Corner) -> Corner:
        return {**corner, self.design.row: corner[self.design.row] + self._first_row}

    def _begin_columns(
        self, number: int, corner: Corner, tile: Sequence[ir.Value]
    ) -> None:
        stage, held = self.design.stages[number], self.block.accumulator(number)
        self.values.begin_tile(stage.axis, corner, held)
        for index, value in zip(held.elements, tile, strict=True):
            self.values.define(stage.product, index, value)

    def _in_loop(
        self, number: int, corner: Corner, tile: Sequence[ir.Value]
    ) -> list[ir.Value]:
        """Each turn takes columns from the front, and puts its words at the back."""
        stage, columns = self.design.stages[number], self.block.chunks[number].columns
        taken = len(tile) * columns // stage.width
        has_words = number + 1 < len(self.design.stages)
        start = corner[stage.axis]
        waiting, made = (
            Registers(tile),
            Registers([start] * (len(tile) // 2 * has_words)),
        )
        self.hoist(number)
        turns = self.block.count(start, start + stage.width, start.like(columns))
        with turns as first, self.values.scope():
            here, present = {**corner, stage.axis: first}, waiting.get()
            self._begin_columns(number, here, present)
            words = self._chunk(number, self.design.roots(number), here, 0)
            waiting.set([*present[taken:], *present[-taken:]])
            made.set([*made.get()[len(words) :], *words])
        return made.get()

    def _chunk(
        self, number: int, roots: Sequence[Value], corner: Corner, first: int
    ) -> list[ir.Value]:
        """Finish the columns from ``first``; give their words of the next factor."""
        values, axis, words = self.values, self.design.stages[number].axis, []
        columns = range(first, first + self.block.chunks[number].columns)
        registers = [
            x for x in self.block.accumulator(number).registers if x[0][1] in columns
        ]
        indices = [index for register in registers for index in register]
        writes = [root for root in roots if isinstance(root, Write)]
        # All loads come first: they overlap, and a write in place follows them.
        for write, index in itertools.product(writes, indices):
            values.at(write.operands[0], index)
        for root in roots:
            if isinstance(root, Fold):
                self._accumulate(number, root, indices)
            elif not isinstance(root, Write):
                term = partial(
                    self._term, number, root, self.function.constant(ir.F32, 0)
                )
                words = [ptx.word(root.dtype, *map(term, each)) for each in registers]
            elif self._staging and root in self.block.results:
                element = partial(values.at, root.operands[0])
                place = {**self._mine(corner), axis: corner[axis] + first}
                self._staging.store(
                    root, place, [[*map(element, x)] for x in registers]
                )
            else:
                for index in indices:
                    values.put(root, index)
        return words

    def _term(
        self, number: int, term: Value, neutral: ir.Value, index: Index
    ) -> ir.Value:
        """An element of something that is summed, and so must vanish past the end."""
        stage, value = self.design.stages[number], self.values.at(term, index)
        if not stage.is_ragged or is_weight(term):
            return value
        return self.values.is_inside(stage.axis, index[1]).select(value, neutral)

    def _folds(self, number: int) -> list[Fold]:
        return [root for root in self.design.roots(number) if isinstance(root, Fold)]

    def _neutral(self, fold: Fold) -> ir.Value:
        return elementwise.constant(self.function, identity(fold.op, fold.dtype))[0]

    def _accumulate(self, number: int, fold: Fold, indices: Sequence[Index]) -> None:
        (term,), neutral = fold.operands, self._neutral(fold)
        masked = {x: self._term(number, term, neutral, x) for x in indices}
        if any(weight.peak is fold for weight in self.design.weights):
            # With -inf past the end, the weights there vanish of themselves.
            for index, value in masked.items():
                self.values.define(term, index, value)
        totals = self._totals[fold].get()
        for place, (row, _) in enumerate(self._rows):
            terms = [value for index, value in masked.items() if index[0] == row]
            while len(terms) > 1:
                terms = [*terms[2:], _merge(fold, *terms[:2])]
            totals[place] = _merge(fold, totals[place], terms[0])
        self._totals[fold].set(totals)

    def _complete(self, number: int, fold: Fold) -> None:
        """Join the parts of the threads that share a row."""
        totals = tuple(self._totals[fold].get())
        for mask in self.block.folded(number).copy_masks:
            theirs = from_partner(self.block.builder, mask, totals)
            totals = tuple(map(partial(_merge, fold), totals, theirs))
        self._totals[fold].set(totals)
        self._publish(fold)

    def _publish(self, fold: Fold) -> None:
        for index, total in zip(self._rows, self._totals[fold].get(), strict=True):
            self.values.define(fold, index, total)

    def _shifts(self, weight: Weight) -> list[ir.Value]:
        """Each row's shift, by its peak so far."""
        with self.values.scope():
            self._publish(weight.peak)
            return [self.values.at(weight.shift, index) for index in self._rows]

    def _rescale(
        self,
        number: int,
        weight: Weight,
        before: Sequence[ir.Value],
        growing: Registers | None,
    ) -> None:
        """Bring what was summed under the old shifts to the new ones."""
        self._complete(number, weight.peak)
        factors = {
            index[0]: decay(old - self.values.at(weight.shift, index))
            for index, old in zip(self._rows, before, strict=True)
        }
        sums = [
            (x.operands[0], self._totals[x], self._rows) for x in self._folds(number)
        ]
        if growing:
            elements = self.block.accumulator(number + 1).elements
            sums.append(
                (self.design.stages[number + 1].product.left, growing, elements)
            )
        for term, totals, indices in sums:
            if weight_in(term) is weight:
                pairs = zip(totals.get(), indices, strict=True)
                totals.set(total * factors[row] for total, (row, _) in pairs)


def _merge(fold: Fold, left: ir.Value, right: ir.Value) -> ir.Value:
    if fold.op in ("maximum", "minimum") and kind_of(fold.dtype) == "f":
        return left.intrinsic(fold.op, right)
    operands = [(left,), (right,)]
    return elementwise.apply(fold.op, operands, [fold.dtype] * 2, fold.dtype)[0]
