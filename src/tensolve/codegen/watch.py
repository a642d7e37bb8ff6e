"""Code that records where a kernel's floating-point errors happen.

Telling an error exactly takes several times the work of an addition. But nearly every
error leaves infinity or NaN, and most operations pass those on. So one test, a *gate*,
stands for a chain of operations, and they are examined only when it fails.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from itertools import groupby
from operator import or_
from typing import NamedTuple

from tensolve.codegen import ir
from tensolve.codegen.elementwise import Number
from tensolve.codegen.elementwise.errors import float_errors
from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.elementwise.ieee import are_ordered, is_not_finite
from tensolve.codegen.frame import Frame
from tensolve.graph.dtypes import kind_of
from tensolve.graph.float_errors import (
    SCALAR,
    keeps_non_finite,
    objects_to_nan,
    possible_errors,
    shows_in_result,
)
from tensolve.graph.nodes import DType, unqualified
from tensolve.graph.warnings import ERRORS
from tensolve.kernel.nodes import Apply, Value
from tensolve.program.steps import ERROR_TABLE, Pointer
from tensolve.symbolic import ZERO, Expr

LONGEST_CHAIN = 8
"""Its operands wait in registers until the gate."""


class Step(NamedTuple):
    """An operation as it was emitted. Only the ``active`` lanes count."""

    site: int
    op: str
    dtypes: Sequence[DType]
    dtype: DType
    operands: Sequence[Number]
    result: Number
    active: ir.Value | None

    def errors(self) -> dict[str, ir.Value]:
        # Integers that wrap have a site only if they are scalars.
        form = self.dtypes, self.dtype
        op = self.op if possible_errors(self.op, *form) else SCALAR + self.op
        errors = float_errors(op, *form, self.operands, self.result)
        if self.active is None:
            return errors
        return {name: lanes & self.active for name, lanes in errors.items()}


def find_gates(values: Sequence[Value]) -> dict[Value, list[Apply]]:
    """The values to test, each with the operations that it stands for."""
    carriers: dict[Value, Apply] = {}
    for value in reversed(values):
        if isinstance(value, Apply):
            carriers.update(dict.fromkeys(_passed_on(value), value))
    chains: dict[Value, list[Apply]] = {}
    for value in values:
        if isinstance(value, Apply) and value.site is not None and _shows(value):
            chains.setdefault(value, []).append(value)
        if value in chains and (carrier := carriers.get(value)):
            longer = chains.get(carrier, []) + chains[value]
            if len(longer) < LONGEST_CHAIN:
                chains[carrier] = longer
                del chains[value]
    return chains


def _shows(value: Apply) -> bool:
    dtypes = [operand.dtype for operand in value.operands]
    return shows_in_result(unqualified(value.op), dtypes, value.dtype)


def _passed_on(value: Apply) -> Iterator[Value]:
    """The operands whose every infinity or NaN shows in the value's own iteration."""
    dtypes = [operand.dtype for operand in value.operands]
    for position, operand in enumerate(value.operands):
        if (
            isinstance(operand, Apply)
            and (operand.loops, operand.guards) == (value.loops, value.guards)
            and keeps_non_finite(unqualified(value.op), dtypes, value.dtype, position)
        ):
            yield operand


class Watch:
    """For one nest's ``values``. ``rows`` says where each site is in the table."""

    def __init__(
        self, frame: Frame, rows: Mapping[int, Expr], values: Sequence[Value]
    ) -> None:
        self._frame, self._function, self._rows = frame, frame.function, rows
        self._gates = find_gates(values)
        self._steps: dict[Value, Step] = {}
        self._pending: list[Step] = []

    def examine(self, value: Value, step: Step) -> None:
        """Record the step's errors, now or at the gate that stands for the value."""
        if not shows_in_result(step.op, step.dtypes, step.dtype):
            self.examine_now(step)
        elif isinstance(value, Apply):
            self._steps[value] = step
        else:
            self._pending.append(step)

    def examine_now(self, step: Step) -> None:
        errors = step.errors()
        with self._function.when(reduce(or_, errors.values()).any(), rare=True):
            self.record(step.site, errors)

    def settle(self) -> None:
        """One gate for the steps of folds, scans and writes since the last call."""
        if steps := self._pending:
            self.gate([step.result for step in steps], steps)
            self._pending = []

    def passes(self, value: Value, number: Number) -> None:
        """Call this with each value that is computed."""
        self.settle()
        if value in self._gates:
            self.gate([number], [self._steps[x] for x in self._gates[value]])

    def if_not_finite(self, *numbers: Number) -> AbstractContextManager[None]:
        return self._function.when(anywhere(map(_is_not_finite, numbers)), rare=True)

    def gate(self, numbers: Sequence[Number], steps: Sequence[Step]) -> None:
        """Examine the steps if one of the numbers is not finite."""
        with self.if_not_finite(*numbers):
            steps = self._set_aside(steps)
            with self._function.when(anywhere(map(_is_suspect, steps)), rare=True):
                self._examine_all(steps)

    def _set_aside(self, steps: Sequence[Step]) -> Sequence[Step]:
        """The steps as the rare code after a gate reads them."""
        return steps

    def _examine_all(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self.record(step.site, step.errors())

    def record(self, site: int, errors: Mapping[str, ir.Value]) -> None:
        record(self._row(site), errors)

    def _row(self, site: int) -> ir.Value:
        table = self._frame.parameter(Pointer(ERROR_TABLE, ZERO))
        return table.at(self._frame.parameter(self._rows[site]))


def anywhere(conditions: Iterable[ir.Value]) -> ir.Value:
    alike = groupby(conditions, key=lambda lanes: lanes.type)
    return reduce(or_, (reduce(or_, group).any() for _, group in alike))


def _is_not_finite(number: Number) -> ir.Value:
    return reduce(or_, map(is_not_finite, number))


def _is_suspect(step: Step) -> ir.Value:
    """NaN often stands for missing data, and passing it on is no error."""
    suspect = _is_not_finite(step.result)
    is_real = all(kind_of(dtype) == "f" for dtype in step.dtypes)
    if not is_real or objects_to_nan(step.op, step.dtypes[0]):
        return suspect
    (first,), (last,) = step.operands[0], step.operands[-1]
    return suspect & are_ordered(first, last)


def record(row: ir.Value, errors: Mapping[str, ir.Value]) -> None:
    """A CPU stores only a first error, so that cores do not contend for the table."""
    function = row.function
    for column, name in enumerate(ERRORS):
        if name in errors:
            mark = row.at(column)
            is_first = errors[name].any()
            if not function.module.gpu:
                is_first &= mark.load(ir.U8).eq(0)
            with function.when(is_first):
                mark.store(function.constant(ir.U8, 1))
                raise_flag_where(is_first)  # It tells the caller to read the table.
