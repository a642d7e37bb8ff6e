"""What the names in one function stand for: registers, variables and callees."""

from collections.abc import Callable

from tensolve.ptxsim.frame import Frame, Routine
from tensolve.ptxsim.memory import aligned
from tensolve.ptxsim.syntax import Module, Register, Variable


class Bindings:
    def __init__(
        self,
        routine: Routine,
        module: Module,
        capability: int,
        routine_named: Callable[[str], Routine],
    ) -> None:
        self.routine, self.module, self.capability = routine, module, capability
        self._routine_named = routine_named
        self._slots: dict[Register, int] = {}
        self._arguments: dict[tuple[str, int], int] = {}

    def slot(self, register: Register) -> int:
        if register not in self._slots:
            self._slots[register] = len(self._slots)
            self.routine.register_bits.append(register.bits)
        return self._slots[register]

    def is_local(self, variable: Variable) -> bool:
        """Arguments of calls live in local memory; those of a kernel do not."""
        function = self.routine.function
        if variable.space == "param":
            return not (function.is_kernel and variable in function.parameters)
        return variable.space == "local"

    def local(self, variable: Variable) -> int:
        """The offset in the frame. Every call reuses the places of its arguments."""
        routine = self.routine
        if variable not in routine.locals:
            offset = aligned(routine.frame_bytes, variable.align)
            if variable.space == "param":
                key = (variable.name, variable.size)
                offset = self._arguments.setdefault(key, offset)
            routine.locals[variable] = offset
            routine.frame_bytes = max(routine.frame_bytes, offset + variable.size)
        return routine.locals[variable]

    def place(self, variable: Variable) -> Callable[[Frame], int]:
        """The address within the variable's own space."""
        if self.is_local(variable):
            offset = self.local(variable)
            return lambda frame: frame.base + offset
        self.routine.variables[variable] = None
        return lambda frame: frame.batch.launch.addresses[variable]

    def callee(self, name: str) -> Routine:
        callee = self._routine_named(name)
        self.routine.callees.append(callee)
        self.routine.variables |= callee.variables
        self.routine.is_cooperative |= callee.is_cooperative
        return callee
