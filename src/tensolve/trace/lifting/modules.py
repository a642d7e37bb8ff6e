"""Stand-ins for modules, whose names are looked up afresh by every call."""

from types import ModuleType
from typing import Any

from tensolve.graph.guards import ABSENT, Attribute, Fixed, Is, Item, Source
from tensolve.trace.aborts import Unsupported
from tensolve.trace.lifting.functions import guard_absent, read_global
from tensolve.trace.lifting.tracer import Tracer


class ModuleTracer(Tracer):
    _traced_: ModuleType
    _read_: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name not in self._read_:
            with self._session_:
                self._read_[name] = self._lift_(name)
        if self._read_[name] is ABSENT:
            raise AttributeError(f"module has no attribute '{name}'")
        return self._read_[name]

    def _lift_(self, name: str) -> Any:
        session, module = self._session_, self._traced_
        scope: Source = Fixed(vars(module))
        if not session.is_lasting(vars(module)):
            scope = Attribute(Fixed(module), "__dict__")
        is_library = is_library_module(module)
        # Asking NumPy for a submodule imports it.
        is_lacking = is_library and not hasattr(module, name)
        if name not in vars(module):
            guard_absent(session, scope, name)
            if is_lacking:
                return ABSENT
            raise Unsupported(f"the module `{module.__name__}` has no `{name}` yet")
        value = read_global(vars(module), name)
        if is_library and type(value) is float:
            # So that `np.pi` is a constant, and no input.
            session.t.guards.append(Is(Item(scope, name), value))
            return session.lifter.lift(value, Fixed(value))
        return session.lifter.lift(value, Item(scope, name))


def is_library_module(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in ("numpy", "math", "cmath", "tensolve")
