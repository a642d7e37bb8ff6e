"""On the CPU, a gate that fails calls an *examiner* for each of its steps.

That keeps the loops short. An examiner is a routine of its own, so all kernels and
programs that have such a step share it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from tensolve.codegen import ir
from tensolve.codegen.cpu.flags import keep_part
from tensolve.codegen.elementwise import Number
from tensolve.codegen.elementwise.ieee import is_nan
from tensolve.codegen.frame import Frame
from tensolve.codegen.watch import Step, Watch, anywhere, record
from tensolve.graph.nodes import DType
from tensolve.kernel.nodes import Value
from tensolve.program.steps import ENTRY, Code, Routine
from tensolve.symbolic import Expr


class _Form(NamedTuple):
    """All that an examiner's code depends on. ``numbers`` ends with the result."""

    op: str
    dtypes: tuple[DType, ...]
    dtype: DType
    numbers: tuple[tuple[ir.Type, ...], ...]
    convention: str


class CallingWatch(Watch):
    """``code`` adds a routine to the program."""

    convention = "ccc"

    def __init__(
        self,
        frame: Frame,
        rows: Mapping[int, Expr],
        values: Sequence[Value],
        code: Callable[[Routine], Code],
    ) -> None:
        super().__init__(frame, rows, values)
        self._code = code

    def _set_aside(self, steps: Sequence[Step]) -> Sequence[Step]:
        """Through memory, or LLVM would make room for this by spills in the loop."""
        function = self._function
        numbers = (x for step in steps for x in (*step.operands, step.result))
        parts = {x.text: x for number in numbers for x in number if not x.is_constant}
        slots = {name: keep_part(part) for name, part in parts.items()}
        for name, slot in slots.items():
            kind = parts[name].type
            parts[name] = function.emit(kind, f"load volatile {kind}, {slot}")

        def loaded(number: Number) -> Number:
            return tuple(parts.get(x.text, x) for x in number)

        return [
            x._replace(operands=[*map(loaded, x.operands)], result=loaded(x.result))
            for x in steps
        ]

    def _examine_all(self, steps: Sequence[Step]) -> None:
        function, module = self._function, self._function.module
        masks = {x: self._mask(*x) for x in dict.fromkeys(map(_lanes, steps))}
        for step in steps:
            numbers = *step.operands, step.result
            types = tuple(tuple(part.type for part in number) for number in numbers)
            form = _Form(step.op, (*step.dtypes,), step.dtype, types, self.convention)
            code = self._code(_examiner(form, module.fma, module.quiet))
            given = self._row(step.site), *chain(*numbers), masks[_lanes(step)]
            callee = f"{self.convention} void {self._frame.parameter(code).text}"
            function.statement(f"call {callee}({', '.join(map(str, given))})")

    def _mask(self, active: ir.Value | None, lanes: int) -> ir.Value:
        if active is None:
            return self._function.constant(ir.U8.times(lanes), 1)
        if lanes == 1:
            active = active.any()
        return active.resize(ir.U8).splat(lanes)


class ScalarWatch(CallingWatch):
    """For scalar loops, which are short of registers and full of gates."""

    convention = "preserve_mostcc"
    """Not ``preserve_allcc``, under which LLVM still clears the upper halves of ymm."""

    def gate(self, numbers: Sequence[Number], steps: Sequence[Step]) -> None:
        zeros = (part - part for number in numbers for part in number)
        with self._function.when(anywhere(map(is_nan, zeros)), rare=True):
            self._examine_all(self._set_aside(steps))


def _lanes(step: Step) -> tuple[ir.Value | None, int]:
    """Those that are active, and how many there are."""
    return step.active, step.result[0].type.lanes


@cache
def _examiner(form: _Form, fma: bool, quiet: bool) -> Routine:
    module, mask = ir.Module(fma, quiet=quiet), ir.U8.times(form.numbers[-1][0].lanes)
    takes = [ir.PTR, *chain(*form.numbers), mask]
    function = module.function(ENTRY, takes, prefix=form.convention)
    row, *given, active = function.arguments
    *operands, result = (tuple(given.pop(0) for _ in x) for x in form.numbers)
    step = Step(0, form.op, form.dtypes, form.dtype, operands, result, active.ne(0))
    record(row, step.errors())
    function.ret()
    return Routine.of(str(module))
