"""A stack of matrices as units of work, in each of which every lane takes a matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensolve.codegen.elementwise import part_count
from tensolve.codegen.factorisations.elimination import Elimination, Matrices
from tensolve.codegen.factorisations.workspace import Count, Workspace
from tensolve.codegen.frame import advance
from tensolve.codegen.geometry import blocks
from tensolve.codegen.ir import Function, Value
from tensolve.graph.nodes import Factorise, Node, Result, Returned
from tensolve.graph.traverse import results_of
from tensolve.plan.factorisations import MOST_UNROLLED, side_count
from tensolve.plan.memory import Strides, under_windows, window_on
from tensolve.plan.plan import Plan
from tensolve.program.steps import Buffer, Pointer
from tensolve.symbolic import ONE, ZERO, Expr, product


class _Axis(NamedTuple):
    extent: Expr
    strides: Strides
    """One for each array."""


class Stack:
    """``strides`` has those of each operand and result, or None for an unused one.

    A ``vector`` has so many lanes. They hold several matrices, or a lone one's row.
    """

    def __init__(
        self, node: Factorise, strides: Sequence[Strides | None], vector: int
    ) -> None:
        self._node, self._strides, self._vector = node, strides, vector
        self._arrays: list[Node | Returned] = [*node.operands, *node.returns]
        self._ranks = [len(x.shape[:-2]) for x in node.operands]
        self._ranks += [len(node.stack)] * len(node.returns)
        self._axes = self._merged_axes()
        self._lanes = vector if self._axes else 1
        self._rows = node.operands[0].shape[-1]
        self._sides = side_count(node.name, node.operands)

    @property
    def units(self) -> Expr:
        *outer, last = [x.extent for x in self._axes] or [ONE]
        return product(outer) * blocks(last, self._lanes)

    @property
    def cycles(self) -> Expr:
        elements = self._rows * (self._rows + self._sides)
        return self.units * (elements * (self._rows + self._lanes) + 40)

    def emit(
        self,
        function: Function,
        addresses: Sequence[Value | None],
        evaluate: Callable[[Expr], Value],
        unit: Value,
        most_unrolled: int = MOST_UNROLLED,
    ) -> None:
        def count(size: Expr) -> Count:
            return evaluate(size) if size.constant is None else size.constant

        def matrices(k: int, address: Value) -> Matrices:
            dtype, steps = self._arrays[k].dtype, [x.strides[k] for x in self._axes]
            for at, step in zip(outer, steps, strict=False):
                address = advance(address, at * count(step), dtype)
            starts = [advance(address, x * count(steps[-1]), dtype) for x in inner]
            strides = self._strides[k] or ()
            down, across = (*strides[self._ranks[k] :], ZERO, ZERO)[:2]
            made = Matrices(dtype, starts or [address], (count(down), count(across)))
            return made.transposed() if self._node.is_lower else made

        is_unrolled = self.is_unrolled(most_unrolled)
        width = 1 if self._axes or is_unrolled else self._vector
        parts = max(part_count(x.dtype) for x in self._node.operands)
        work = Workspace(function, self._lanes, width, parts, is_unrolled)
        outer, inner = self._coordinates(unit, evaluate)
        *arrays, doubts = (
            None if x is None else matrices(k, x) for k, x in enumerate(addresses)
        )
        elimination = Elimination(work, count(self._rows), count(self._sides))
        getattr(elimination, self._node.name)(*arrays)
        assert doubts is not None
        elimination.write_doubts(doubts)

    def is_unrolled(self, most: int = MOST_UNROLLED) -> bool:
        counts = self._rows.constant, self._sides.constant
        return all(x is not None and x <= most for x in counts)

    def dense_units(self) -> dict[int, Expr]:
        """The bytes of a unit in each array whose matrices lie one after another."""
        steps = self._axes[0].strides if len(self._axes) == 1 else ()
        return {
            k: step * self._lanes * array.dtype.itemsize
            for k, (array, step) in enumerate(zip(self._arrays, steps, strict=False))
            if step == product(array.shape[self._ranks[k] :]) != 1
        }

    def _coordinates(
        self, unit: Value, evaluate: Callable[[Expr], Value]
    ) -> tuple[list[Value], list[Value]]:
        """Along the outer axes, and each lane's along the last.

        Spare lanes repeat the last matrix, so they need no mask and raise no flags.
        """
        if not self._axes:
            return [], []
        last = self._axes[-1].extent
        extents = [x.extent for x in self._axes[1:-1]] + [blocks(last, self._lanes)]
        place = [unit]
        for extent in reversed(extents if self._axes[1:] else ()):
            place[:1] = place[0] // evaluate(extent), place[0] % evaluate(extent)
        first, final = place.pop() * self._lanes, evaluate(last) - 1
        return place, [(first + x).intrinsic("smin", final) for x in range(self._lanes)]

    def _merged_axes(self) -> list[_Axis]:
        """In the results' order, with neighbours as one where all strides allow it."""
        stack, axes = self._node.stack, list[_Axis]()
        for axis in self._node.returns[-1].order:
            if (extent := stack[axis]) == 1:
                continue
            steps = tuple(self._stride(k, axis) for k in range(len(self._arrays)))
            if axes and axes[-1].strides == tuple(x * extent for x in steps):
                extent *= axes.pop().extent
            axes.append(_Axis(extent, steps))
        return axes

    def _stride(self, k: int, axis: int) -> Expr:
        own, strides = axis - len(self._node.stack) + self._ranks[k], self._strides[k]
        if strides is None or own < 0 or self._arrays[k].shape[own] == 1:
            return ZERO
        return strides[own]


def placed(
    node: Factorise, plan: Plan, buffer: Callable[[Node], Buffer]
) -> tuple[list[Pointer | None], list[Strides | None]]:
    """Where its operands and results lie, if it is a step of the plan."""
    results: dict[int, Result] = results_of(plan.fusion.graph)[node]
    pointers: list[Pointer | None] = []
    strides: list[Strides | None] = []
    for array in (*node.operands, *map(results.get, range(len(node.returns)))):
        if array is None:
            pointers.append(None)
            strides.append(None)
            continue
        memory = buffer(stored := under_windows(array))
        start, steps = window_on(stored, memory.strides, array)
        pointers.append(Pointer(memory, start))
        strides.append(steps)
    return pointers, strides
