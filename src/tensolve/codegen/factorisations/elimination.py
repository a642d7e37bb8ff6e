"""Gaussian elimination with partial pivoting, and Cholesky's, in float64 as in NumPy.

The workspace has the matrix with its right-hand sides, and one more row for the scale
of each column. Operations on rows take whole cells, so they may leave rubbish to the
left of the diagonal, where nothing reads it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensolve.codegen import elementwise
from tensolve.codegen.factorisations.numbers import Number
from tensolve.codegen.factorisations.workspace import Count, Workspace
from tensolve.codegen.frame import advance
from tensolve.codegen.ir import BOOL, F64, U8, Value, Variable
from tensolve.graph.nodes import MOST_FACTORISED_ROWS, DType
from tensolve.plan.factorisations import MOST_ELEMENTS

_LEAST_PIVOT = 2.0**-30
"""As a fraction of the numbers that it was made from."""
_NEAR_UNDERFLOW = 2.0**-960
_FLOAT64 = np.dtype(np.float64)


class Matrices(NamedTuple):
    """One in memory for each lane. A vector is a column, and a scalar has no steps."""

    dtype: DType
    starts: Sequence[Value]
    steps: tuple[Count, Count]

    def transposed(self) -> "Matrices":
        return self._replace(steps=self.steps[::-1])

    def addresses(self, row: Count, column: Count) -> list[list[Value]]:
        """Of an element, for each of its parts and each lane."""
        offset = row * self.steps[0] + column * self.steps[1]
        reals = [advance(start, offset, self.dtype) for start in self.starts]
        if self.dtype.kind != "c":
            return [reals]
        return [reals, [x.at(1, elementwise.storage(self.dtype)) for x in reals]]


class Elimination:
    """Each function of ``np.linalg`` is a method, of its operands and then its results.

    A result that nothing uses is None.
    """

    def __init__(self, work: Workspace, rows: Count, sides: Count) -> None:
        self._work, self._function = work, work.function
        self._rows, self._sides = rows, sides
        self._right = work.padded(rows)
        self._end = self._right + work.padded(sides)
        if isinstance(rows, int) and isinstance(self._end, int):
            elements = (rows + 1) * self._end
        else:  # The scales stop at the right-hand sides.
            elements = MOST_ELEMENTS + (MOST_FACTORISED_ROWS + 1) * 2 * (work.width + 1)
        work.allocate(self._end, -(-elements // work.width))
        self._is_sound = Variable(self._function.constant(BOOL.times(work.lanes), 1))

    def solve(self, matrix: Matrices, sides: Matrices, result: Matrices) -> None:
        self._read(matrix)
        for i in self._work.range(0, self._rows):
            for j in self._work.range(0, self._sides):
                self._work[i, self._right + j] = self._load(sides, i, j)
        self._eliminate()
        self._substitute()
        self._write(result)

    def inv(self, matrix: Matrices, result: Matrices) -> None:
        self._invert(matrix)
        self._write(result)

    def cofactors(self, matrix: Matrices, result: Matrices) -> None:
        self._write(result.transposed(), self._determinant(self._invert(matrix)))

    def det(self, matrix: Matrices, result: Matrices) -> None:
        self._read(matrix)
        self._store(result, 0, 0, self._determinant(self._eliminate()))

    def slogdet(
        self, matrix: Matrices, sign: Matrices | None, logarithm: Matrices | None
    ) -> None:
        self._read(matrix)
        determinant = self._determinant(self._eliminate())
        self._require(determinant.size() < math.inf)
        dtype = np.dtype(complex) if determinant.parts[1:] else _FLOAT64
        (size,) = elementwise.apply("absolute", [determinant.parts], [dtype], _FLOAT64)
        if sign is not None:
            self._store(sign, 0, 0, determinant.each(lambda x: x / size))
        if logarithm is not None:
            log = elementwise.apply("log", [(size,)], [_FLOAT64], _FLOAT64)
            self._store(logarithm, 0, 0, Number(*log))

    def cholesky(self, matrix: Matrices, result: Matrices) -> None:
        """The upper factor, from the upper triangle alone."""
        work, n = self._work, self._rows
        self._clear()
        for i in work.range(0, n):
            for j in work.range(i, n):
                work[i, j] = self._load(matrix, i, j)
            work[n, i] = Number(work[i, i].size() + _NEAR_UNDERFLOW)
        for k in work.range(0, n):
            self._require(work[k, k].real > work[n, k].real * _LEAST_PIVOT)
            root = work[k, k].real.intrinsic("sqrt")
            reciprocal = 1 / root
            for j in work.cells(k + 1, n):
                work[k, j] = work.cell_at(k, j) * reciprocal
            for i in work.range(k + 1, n):
                self._subtract(i, work[k, i].conjugate(), k, i)
            for j in work.range(0, k):
                self._store(result, k, j, work.number(self._real(0)))
            self._store(result, k, k, work.number(root))
            for j in work.range(k + 1, n):
                self._store(result, k, j, work[k, j])

    def write_doubts(self, doubts: Matrices) -> None:
        flags = (~self._is_sound.get()).resize(U8)
        for lane, address in enumerate(doubts.starts):
            address.store(flags.extract(lane))

    def _invert(self, matrix: Matrices) -> Value:
        work = self._work
        self._read(matrix)
        for i in work.range(0, self._rows):
            for j in work.range(0, self._rows) if work.width == 1 else ():
                work[i, self._right + j] = work.number(self._real(0))
            work[i, self._right + i] = Number(self._real(1))
        sign = self._eliminate()
        self._substitute()
        return sign

    def _clear(self) -> None:
        """The padding of rows must hold harmless numbers."""
        work = self._work
        if work.width > 1:
            for j in work.cells(0, self._rows * self._end):
                work[0, j] = work.number(self._function.constant(work.cell, 0))

    def _read(self, matrix: Matrices) -> None:
        work, n = self._work, self._rows
        self._clear()
        for j in work.range(0, n):
            scale = Variable(self._real(_NEAR_UNDERFLOW))
            for i in work.range(0, n):
                work[i, j] = number = self._load(matrix, i, j)
                scale.set(scale.get() + number.size())
            work[n, j] = Number(scale.get())

    def _eliminate(self) -> Value:
        """Gives the sign of the permutation."""
        work, n, sign = self._work, self._rows, Variable(self._real(1))
        for k in work.range(0, n):
            self._pivot(k, sign)
            pivot = work[k, k]
            self._require(pivot.size() > work[n, k].real * _LEAST_PIVOT)
            reciprocal = pivot.reciprocal()
            for i in work.range(k + 1, n):
                self._subtract(i, work[i, k] * reciprocal, k, k + 1)
        return sign.get()

    def _pivot(self, k: Count, sign: Variable) -> None:
        """Swap into row ``k`` the first with the largest element in column ``k``."""
        work, function = self._work, self._function
        own = function.index(k).splat(work.lanes)
        largest, chosen = Variable(work[k, k].size()), Variable(own)
        for i in work.range(k + 1, self._rows):
            size = work[i, k].size()
            is_larger = size > largest.get()
            largest.set(is_larger.select(size, largest.get()))
            chosen.set(is_larger.select(function.index(i), chosen.get()))
        row = chosen.get()
        with function.when((swaps := row.ne(own)).any()):
            sign.set(swaps.select(-sign.get(), sign.get()))
            if work.lanes == 1 and not work.is_unrolled:
                self._swap(k, row, function.constant(BOOL, 1))
            else:
                for i in work.range(k + 1, self._rows):
                    self._swap(k, i, row.eq(function.index(i)))

    def _swap(self, k: Count, i: Count, is_due: Value) -> None:
        work = self._work
        for j in work.cells(k, self._end):
            upper, lower = work.cell_at(k, j), work.cell_at(i, j)
            work[k, j] = lower.where(is_due, upper)
            work[i, j] = upper.where(is_due, lower)

    def _substitute(self) -> None:
        """A lone right-hand side is divided, as by LAPACK, and so rounded once."""
        work, is_lone = self._work, isinstance(self._sides, int) and self._sides == 1
        for turn in work.range(0, self._rows):
            k = self._rows - 1 - turn
            pivot = work[k, k]
            reciprocal = pivot.reciprocal()
            for j in work.cells(self._right, self._end):
                cell = work.cell_at(k, j)
                work[k, j] = cell / pivot if is_lone else cell * reciprocal
            for i in work.range(0, k):
                self._subtract(i, work[i, k], k, self._right)

    def _subtract(self, i: Count, factor: Number, k: Count, start: Count) -> None:
        """A multiple of row ``k`` from row ``i``."""
        work = self._work
        negated = (-factor).each(lambda x: x.splat(work.cell.lanes))
        for j in work.cells(start, self._end):
            work[i, j] = work.cell_at(i, j).plus_product(negated, work.cell_at(k, j))

    def _determinant(self, sign: Value) -> Number:
        """The running product takes the place of the first scale."""
        work, n = self._work, self._rows
        work[n, 0] = work.number(sign)
        for k in work.range(0, n):
            work[n, 0] = product = work[n, 0] * work[k, k]
            self._require(product.size() > _NEAR_UNDERFLOW)
        return work[n, 0]

    def _write(self, result: Matrices, factor: Number | None = None) -> None:
        for i in self._work.range(0, self._rows):
            for j in self._work.range(0, self._sides):
                number = self._work[i, self._right + j]
                self._store(result, i, j, number if factor is None else number * factor)

    def _load(self, matrices: Matrices, i: Count, j: Count) -> Number:
        kind, parts = elementwise.storage(matrices.dtype), []
        for addresses in matrices.addresses(i, j):
            part = self._function.poison(kind.times(self._work.lanes))
            for lane, address in enumerate(addresses):
                part = part.insert(lane, address.load(kind))
            parts.append(part if kind == F64 else part.convert("fpext", F64))
        return Number(*parts) if parts[1:] else self._work.number(*parts)

    def _store(self, matrices: Matrices, i: Count, j: Count, number: Number) -> None:
        if (kind := elementwise.storage(matrices.dtype)) != F64:
            number = number.each(lambda x: x.convert("fptrunc", kind))
        if not number.real.is_constant:
            self._require(number.size() < math.inf)
        for addresses, part in zip(matrices.addresses(i, j), number.parts, strict=True):
            for lane, address in enumerate(addresses):
                address.store(part.extract(lane))

    def _real(self, value: float) -> Value:
        return self._function.constant(self._work.element, value)

    def _require(self, condition: Value) -> None:
        self._is_sound.set(self._is_sound.get() & condition)
