"""Making the processor's sticky flags say whether NumPy would have warned.

Each operation's code raises a flag on an error. What is left is to keep LLVM from
skipping that code, and idle lanes from raising flags of their own.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tensolve.codegen import elementwise, ir
from tensolve.codegen.cpu.target import Target
from tensolve.codegen.elementwise import Number
from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.values import ValueEmitter, widened
from tensolve.codegen.watch import Step
from tensolve.graph.float_errors import harmless_operands, possible_errors
from tensolve.graph.nodes import unqualified
from tensolve.kernel.nodes import Apply, Choose, Value
from tensolve.plan.costs import operation_cost


class FlagEmitter(ValueEmitter):
    target: Target

    def apply(self, value: Apply, operands: Sequence[Number]) -> Number:
        dtypes = [operand.dtype for operand in value.operands]
        op = unqualified(value.op)
        if (
            possible_errors(op, dtypes, value.dtype)
            and operation_cost(op, dtypes[0]) > 1
        ):
            operands = self._harmless_when_idle(value, operands)
        if value.site is not None and self._is_foldable(value):
            operands = [tuple(map(_opaque, operands[0])), *operands[1:]]
        if self._may_skip_operands(value):
            for operand in value.operands:
                if isinstance(operand, Apply):
                    keep(self.numbers[operand])
        elif not self._erring.isdisjoint(value.operands):
            self._erring.add(value)
        if value.site is not None:
            self._erring.add(value)
        return super().apply(value, operands)

    def report(self, value: Value, step: Step) -> None:
        if not possible_errors(step.op, step.dtypes, step.dtype):
            for lanes in step.errors().values():
                raise_flag_where(lanes)
        super().report(value, step)

    @cached_property
    def _erring(self) -> set[Value]:
        """The values so far that alone keep alive an operation which may warn."""
        return set()

    def _harmless_when_idle(
        self, value: Apply, operands: Sequence[Number]
    ) -> list[Number]:
        """Idle lanes hold zeros, of which a logarithm or a quotient is an error."""
        safe = list(operands)
        if (active := self.active_lanes(operands, value.guards)) is not None:
            for at, number in enumerate(harmless_operands(value.op)[: len(safe)]):
                operand = value.operands[at]
                if self.known(operand) is None:
                    parts = elementwise.constant(
                        self.function, operand.dtype.type(number)
                    )
                    safe[at] = tuple(map(active.select, safe[at], parts))
        return widened(safe)

    def _may_skip_operands(self, value: Apply) -> bool:
        """NumPy computes both arms of a ``where``, and ``x`` in ``x ** 0``."""
        if value.op == "where":
            # LLVM makes a branch of it, or an instruction under a mask.
            may_branch = self.vector is None or self.target.has("avx512f")
            return may_branch or value.operands[1] is value.operands[2]
        numbers = [x for x in map(self.known, value.operands) if x is not None]
        if value.op == "copysign":  # The sign of `abs(x)` is known without `x`.
            return value.operands[1] in self._erring
        if all(x.dtype.kind in "biu" for x in value.operands):
            # Unlike floats, these have identities such as `x * 0` and `x < x`.
            is_twin = len({*value.operands}) < len(value.operands)
            absorbs = bool(numbers) and unqualified(value.op) not in ("add", "subtract")
            return (is_twin or absorbs) and not self._erring.isdisjoint(value.operands)
        return any(
            not np.isfinite(x) or (x == 0 and "power" in value.op) for x in numbers
        )

    def _is_foldable(self, value: Apply) -> bool:
        """Whether LLVM may work the value out for itself, and so raise nothing.

        It does so for each arm of a choice between constants, which a flag is too.
        """
        pending, seen = list(value.operands), set[Value]()
        while pending:
            if (operand := pending.pop()).dtype.kind == "b":
                continue
            if isinstance(operand, Apply | Choose):
                pending += () if operand in seen else operand.operands
                seen.add(operand)
            elif not all(part.is_constant for part in self.numbers[operand]):
                return False
        return True


def _opaque(part: ir.Value) -> ir.Value:
    """The same number, at no cost, though LLVM no longer knows it."""
    return part.intrinsic("arithmetic.fence") if part.type.kind == "float" else part


def keep(number: Number) -> None:
    """Have the number computed, though nothing may use it."""
    for part in number:
        keep_part(part)


def keep_part(part: ir.Value) -> ir.Value:
    """Gives where it is kept."""
    slot = part.function.stack(part.type)
    part.function.statement(f"store volatile {part}, {slot}")
    return slot
