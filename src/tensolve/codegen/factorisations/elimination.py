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
from tensolve.codegen.factorisations.workspace import Count, Workspace
from tensolve.codegen.ir import BOOL, F64, U8, Type, Value, Variable
from tensolve.graph.nodes import DType
from tensolve.plan.factorisations import MOST_ELEMENTS, MOST_ROWS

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

    def addresses(self, row: Count, column: Count) -> list[Value]:
        offset = row * self.steps[0] + column * self.steps[1]
        return [x.at(offset, elementwise.storage(self.dtype)) for x in self.starts]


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
            elements = MOST_ELEMENTS + (MOST_ROWS + 1) * 2 * (work.width + 1)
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
        size = (determinant.intrinsic("fabs"),)
        self._require(size[0] < math.inf)
        if sign is not None:
            self._store(sign, 0, 0, self._number(1).intrinsic("copysign", determinant))
        if logarithm is not None:
            (value,) = elementwise.apply("log", [size], [_FLOAT64], _FLOAT64)
            self._store(logarithm, 0, 0, value)

    def cholesky(self, matrix: Matrices, result: Matrices) -> None:
        """The upper factor, from the upper triangle alone."""
        work, n = self._work, self._rows
        self._clear()
        for i in work.range(0, n):
            for j in work.range(i, n):
                work[i, j] = self._load(matrix, i, j)
            work[n, i] = work[i, i].intrinsic("fabs") + _NEAR_UNDERFLOW
        for k in work.range(0, n):
            self._require(work[k, k] > work[n, k] * _LEAST_PIVOT)
            root = work[k, k].intrinsic("sqrt")
            reciprocal = 1 / root
            for j in work.cells(k + 1, n):
                work[k, j] = work.cell_at(k, j) * reciprocal
            for i in work.range(k + 1, n):
                self._subtract(i, work[k, i], k, i)
            for j in work.range(0, k):
                self._store(result, k, j, self._number(0))
            self._store(result, k, k, root)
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
            for j in work.range(0, self._rows if work.width == 1 else 0):
                work[i, self._right + j] = self._number(0)
            work[i, self._right + i] = self._number(1)
        sign = self._eliminate()
        self._substitute()
        return sign

    def _clear(self) -> None:
        """The padding of rows must hold harmless numbers."""
        work = self._work
        if work.width > 1:
            for j in work.cells(0, self._rows * self._end):
                work[0, j] = self._function.constant(work.cell, 0)

    def _read(self, matrix: Matrices) -> None:
        work, n = self._work, self._rows
        self._clear()
        for j in work.range(0, n):
            scale = Variable(self._number(_NEAR_UNDERFLOW))
            for i in work.range(0, n):
                work[i, j] = value = self._load(matrix, i, j)
                scale.set(scale.get() + value.intrinsic("fabs"))
            work[n, j] = scale.get()

    def _eliminate(self) -> Value:
        """Gives the sign of the permutation."""
        work, n, sign = self._work, self._rows, Variable(self._number(1))
        for k in work.range(0, n):
            self._pivot(k, sign)
            pivot = work[k, k]
            self._require(pivot.intrinsic("fabs") > work[n, k] * _LEAST_PIVOT)
            reciprocal = 1 / pivot
            for i in work.range(k + 1, n):
                self._subtract(i, work[i, k] * reciprocal, k, k + 1)
        return sign.get()

    def _pivot(self, k: Count, sign: Variable) -> None:
        """Swap into row ``k`` the first with the largest element in column ``k``."""
        work, function = self._work, self._function
        own = function.index(k).splat(work.lanes)
        largest, chosen = Variable(work[k, k].intrinsic("fabs")), Variable(own)
        for i in work.range(k + 1, self._rows):
            size = work[i, k].intrinsic("fabs")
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

    def _swap(self, k: Count, i: Count, where: Value) -> None:
        work = self._work
        for j in work.cells(k, self._end):
            upper, lower = work.cell_at(k, j), work.cell_at(i, j)
            work[k, j] = where.select(lower, upper)
            work[i, j] = where.select(upper, lower)

    def _substitute(self) -> None:
        """A lone right-hand side is divided, as by LAPACK, and so rounded once."""
        work, is_lone = self._work, isinstance(self._sides, int) and self._sides == 1
        for turn in work.range(0, self._rows):
            k = self._rows - 1 - turn
            pivot = work[k, k]
            reciprocal = 1 / pivot
            for j in work.cells(self._right, self._end):
                cell = work.cell_at(k, j)
                work[k, j] = cell / pivot if is_lone else cell * reciprocal
            for i in work.range(0, k):
                self._subtract(i, work[i, k], k, self._right)

    def _subtract(self, i: Count, factor: Value, k: Count, start: Count) -> None:
        """A multiple of row ``k`` from row ``i``."""
        work = self._work
        negated = (-factor).splat(work.cell.lanes)
        for j in work.cells(start, self._end):
            other, own = work.cell_at(k, j), work.cell_at(i, j)
            if self._function.module.fma:
                work[i, j] = negated.intrinsic("fma", other, own)
            else:
                work[i, j] = own + negated * other

    def _determinant(self, sign: Value) -> Value:
        product = Variable(sign)
        for k in self._work.range(0, self._rows):
            product.set(value := product.get() * self._work[k, k])
            self._require(value.intrinsic("fabs") > _NEAR_UNDERFLOW)
        return product.get()

    def _write(self, result: Matrices, factor: Value | None = None) -> None:
        for i in self._work.range(0, self._rows):
            for j in self._work.range(0, self._sides):
                value = self._work[i, self._right + j]
                self._store(result, i, j, value if factor is None else value * factor)

    def _load(self, matrices: Matrices, i: Count, j: Count) -> Value:
        kind = Type.of(matrices.dtype)
        value = self._function.poison(kind.times(self._work.lanes))
        for lane, address in enumerate(matrices.addresses(i, j)):
            value = value.insert(lane, address.load(kind))
        return value if kind == F64 else value.convert("fpext", F64)

    def _store(self, matrices: Matrices, i: Count, j: Count, value: Value) -> None:
        if (kind := Type.of(matrices.dtype)) != F64:
            value = value.convert("fptrunc", kind)
        if not value.is_constant:
            self._require(value.intrinsic("fabs") < math.inf)
        for lane, address in enumerate(matrices.addresses(i, j)):
            address.store(value.extract(lane))

    def _number(self, value: float) -> Value:
        return self._function.constant(self._work.element, value)

    def _require(self, condition: Value) -> None:
        self._is_sound.set(self._is_sound.get() & condition)
