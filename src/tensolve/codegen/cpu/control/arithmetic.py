"""Operations on scalars, such that their floating-point errors are noticed.

Most operations pass infinity and NaN on, so only the *tips* of chains of them need
care. A watched routine tests those. Any other keeps LLVM from dropping or sinking them.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tensolve.codegen import elementwise, ir
from tensolve.codegen.elementwise import Number
from tensolve.codegen.elementwise.integers import INTEGER
from tensolve.codegen.elementwise.representation import register
from tensolve.codegen.watch import LONGEST_CHAIN, Step, Watch
from tensolve.graph.float_errors import (
    keeps_non_finite,
    possible_errors,
    shows_in_result,
)
from tensolve.graph.nodes import DType, unqualified
from tensolve.plan.costs import operation_cost

_LONG, _MOST_COPIES = 20, 2
"""An operation of this cost is written out so many times, and after that is called."""

_ORDERINGS = ("less", "less_equal", "greater", "greater_equal", "minimum", "maximum")

_PURE = "noinline nounwind willreturn memory(none)"


class Arithmetic:
    """Call ``settle`` before control can leave the code that was written so far."""

    def __init__(self, function: ir.Function, watch: Watch | None) -> None:
        self._function, self._watch = function, watch
        self._tips: dict[str, Number] = {}
        self._carriers: set[str] = set()
        """The results that stand for earlier operations too."""
        self._steps: list[Step] = []
        self._wrapped: dict[str, tuple[ir.Value, ir.Value]] = {}
        self._uses = Counter[str]()

    def apply(
        self,
        op: str,
        operands: Sequence[Number],
        dtypes: Sequence[DType],
        dtype: DType,
        site: int | None,
        known: Sequence[np.generic | None] = (),
    ) -> Number:
        result = self._emit(op, _unfoldable(op, operands), dtypes, dtype, known)
        if op == "cast" and dtypes[0].kind in "biu":
            result = tuple(map(_opaque, result))
        op = unqualified(op)
        if self._tips and all(x is None or np.isfinite(x) for x in known):
            for position, operand in enumerate(operands):
                is_tip = _name(operand) in self._tips
                if is_tip and keeps_non_finite(op, dtypes, dtype, position):
                    del self._tips[_name(operand)]
                    self._tips[_name(result)] = result
                    self._carriers.add(_name(result))
        if self._watch and op in _ORDERINGS:
            self._allow_sentinels(operands)
        if site is not None:
            self._report(Step(site, op, dtypes, dtype, operands, result, None))
        return result

    def _emit(
        self,
        op: str,
        operands: Sequence[Number],
        dtypes: Sequence[DType],
        dtype: DType,
        known: Sequence[np.generic | None],
    ) -> Number:
        if op == "wrap":
            return (self._wrap(*operands[0], *operands[1]),)
        is_test = op == "greater_equal" and dtypes[0] == dtypes[1] == np.uint64
        if is_test and _name(operands[0]) in self._wrapped:
            return (self._is_beyond(*operands[0], *operands[1]),)
        is_long = dtype.kind == "f" and operation_cost(op, dtypes[0]) >= _LONG
        if is_long and all(x is None for x in known):
            words = *op.split(), *dtypes, operands[0][0].type.lanes
            self._uses[name := "_".join(map(str, words))] += 1
            if self._uses[name] > _MOST_COPIES:
                return self._call(name, op, operands, dtypes, dtype)
        return elementwise.apply(op, operands, dtypes, dtype, known)

    def _call(
        self,
        name: str,
        op: str,
        operands: Sequence[Number],
        dtypes: Sequence[DType],
        dtype: DType,
    ) -> Number:
        module, given = self._function.module, [x for z in operands for x in z]
        returned = register(dtype).times(given[0].type.lanes)
        if name not in module.functions:
            types = [part.type for part in given]
            shared = module.function(name, types, returned, "internal", _PURE)
            parts = iter(shared.arguments)
            inside = [tuple(next(parts) for _ in number) for number in operands]
            shared.ret(*elementwise.apply(op, inside, dtypes, dtype))
        return (self._function.call(name, returned, *given),)

    def _wrap(self, index: ir.Value, extent: ir.Value) -> ir.Value:
        function, position = self._function, ir.Variable(index)
        is_unusual = ir.Variable(function.constant(ir.BOOL, 0))
        with function.when(index.resize(ir.U64) >= extent, rare=True):
            position.set(INTEGER["wrap"](index, extent))
            is_unusual.set(1)
        wrapped = position.get()
        self._wrapped[wrapped.text] = is_unusual.get(), extent
        return wrapped

    def _is_beyond(self, position: ir.Value, end: ir.Value) -> ir.Value:
        """``>=``, so spelt that LLVM moves a check of bounds to the rare path."""
        is_unusual, extent = self._wrapped[position.text]
        return (is_unusual | (end < extent)).select(position >= end, is_unusual.like(0))

    def _allow_sentinels(self, compared: Sequence[Number]) -> None:
        """A sum that is compared, like a path's length, often has an infinite term."""
        results = {_name(step.result): step for step in self._steps}
        for name in map(_name, compared):
            step = results.get(name)
            if not (step and step.op == "add" and name in self._tips):
                continue
            if name not in self._carriers and len(step.result) == 1:
                (total,), (first,), (second,) = step.result, *step.operands
                is_new = total.ne(first) & total.ne(second)
                self._tips[name] = (is_new.select(total, 0),)

    def _report(self, step: Step) -> None:
        form = step.op, step.dtypes, step.dtype
        if possible_errors(*form) and shows_in_result(*form):
            self._tips[_name(step.result)] = step.result
            self._steps.append(step)
            if self._watch and len(self._steps) == LONGEST_CHAIN:
                self.settle()
        elif self._watch:
            self._watch.examine_now(step)
        elif possible_errors(*form):
            self._keep(step.result)
        else:
            for wraps in step.errors().values():
                elementwise.raise_flag_where(wraps)

    def settle(self) -> None:
        tips = list(self._tips.values())
        if self._watch and tips:
            self._watch.gate(tips, self._steps)
        else:
            for number in tips:
                self._keep(number)
        self._tips, self._steps = {}, []

    def _keep(self, number: Number) -> None:
        self._function.module.declare("use", "declare void @llvm.fake.use(...)")
        for part in number:
            if part.type.kind == "float":
                self._function.statement(f"call void (...) @llvm.fake.use({part})")


def opaque_if_constant(number: Number) -> Number:
    """For a number that is stored: LLVM would work out what is later done with it."""
    return tuple(_opaque(x) if x.is_constant else x for x in number)


def _unfoldable(op: str, operands: Sequence[Number]) -> Sequence[Number]:
    if op in ("where", "complex") or all(x[0].is_constant for x in operands):
        return list(map(opaque_if_constant, operands))
    return operands


def _opaque(part: ir.Value) -> ir.Value:
    return part.intrinsic("arithmetic.fence") if part.type.kind == "float" else part


def _name(number: Number) -> str:
    return " ".join(part.text for part in number)
