"""The functions that stand in for JAX's."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any

import jax
from jax.experimental.mosaic.gpu import constraints as cs

from tensolve.interop.jax.translate import (
    HAS_SWIZZLE,
    TiledTransfer,
    Translator,
    site_of,
    unstated,
)
from tensolve.layout.base import Layout
from tensolve.layout.conflict import Conflict
from tensolve.layout.constraints import (
    Constraint,
    Divides,
    IsTransferableSmemRegisters,
    NotOfType,
    Relayout,
)
from tensolve.layout.expressions import Assignments
from tensolve.layout.memory import SMEMTransforms
from tensolve.layout.solver import solve
from tensolve.layout.system import System
from tensolve.layout.target import Target
from tensolve.layout.variables import Variable

# Our rules are this release's. Any other release is asked for its own verdicts.
SAME_RULES = jax.__version__ == "0.12.2"

# These releases allow transfers that their own code generator then refuses.
ALLOWS_UNADDRESSABLE = jax.__version_info__ < (0, 11, 1)

_explanation: ContextVar[str | None] = ContextVar("explanation", default=None)
"""Why the last search found nothing."""


@dataclass(frozen=True)
class InstalledRules(Target):
    """Asks JAX about the rules that drift between releases, once per question.

    JAX raises all sorts on layouts that it has no rule for, and that means no.
    """

    translator: Translator = field(kw_only=True)

    def admits(self, variable: Variable, layout: Layout) -> bool:
        if not isinstance(layout, SMEMTransforms):
            return super().admits(variable, layout)
        theirs = site_of(variable).variable, self.translator.constant(layout)
        try:
            return bool(cs.is_valid_assignment(*theirs))
        except Exception:
            return False

    def meets(self, constraint: Constraint, known: Assignments) -> bool:
        match constraint:
            case NotOfType() | Divides() | Relayout(strict=True) | TiledTransfer():
                return super().meets(constraint, known)
            case IsTransferableSmemRegisters() if ALLOWS_UNADDRESSABLE:
                if not super().meets(_unoptimized(constraint), known):
                    return False
        theirs = {
            site_of(v).variable: self.translator.constant(known[v]) for v in known
        }
        try:
            reduced = cs.reduce_constraint(constraint.origin, theirs)
            return not isinstance(reduced, cs.Unsatisfiable) and bool(reduced.holds())
        except Exception:
            return False


def _unoptimized(transfer: IsTransferableSmemRegisters) -> Constraint:
    arrays = transfer.source, transfer.target, transfer.shape, transfer.strides
    return IsTransferableSmemRegisters(*arrays, transfer.bitwidth, optimized=False)


def find_assignments_for(
    unknowns: Sequence[Any], constraint_system: Any, *, fuel: int, arch: Any
) -> tuple[Any, int]:
    """A layout for each unknown, or ``Unsatisfiable``.

    The search is complete, so it spends no fuel.
    """
    major, minor = arch if isinstance(arch, tuple) else (arch.major, arch.minor)
    translator = Translator(blackwell=major >= 10)
    variables = [translator.variable(unknown) for unknown in unknowns]
    assignments = {
        translator.variable(variable): translator.layout(constant)
        for variable, constant in constraint_system.assignments.items()
    }
    stated = list(map(translator.constraint, constraint_system.constraints))
    system = System([*stated, *unstated(stated)], assignments)
    target = Target((major, minor))
    if not SAME_RULES:
        target = InstalledRules((major, minor), HAS_SWIZZLE, translator=translator)
    try:
        solution = solve(system, variables, target)
    except Conflict as conflict:
        # Told now, while the operations that it names are alive.
        _explanation.set(str(_with_source_lines(conflict)))
        return cs.Unsatisfiable(), fuel
    constants = (translator.constant(solution[variable]) for variable in variables)
    return dict(zip(unknowns, constants, strict=True)), fuel


def explaining(infer_layout: Callable[..., Any]) -> Callable[..., Any]:
    """JAX's error keeps its words, which its callers look for, and gains the reason."""

    @wraps(infer_layout)
    def infer(*args: Any, **kwargs: Any) -> Any:
        token = _explanation.set(None)
        try:
            return infer_layout(*args, **kwargs)
        except ValueError as error:
            if explanation := _explanation.get():
                error.args = (f"{error}\n{explanation}",)
            raise
        finally:
            _explanation.reset(token)

    return infer


def _with_source_lines(conflict: Conflict) -> Conflict:
    def place(variables: Iterable[Variable]) -> str | None:
        # An operation states constraints when it meets its own values, the newest.
        sites = sorted(map(site_of, variables), key=lambda site: site.number)
        return sites[-1].place if sites else None

    constraints, assignments = conflict.system.constraints, conflict.system.assignments
    system = System(
        [replace(c, origin=place(c.variables)) for c in constraints],
        assignments,
        {variable: place([variable]) for variable in assignments},
    )
    return Conflict(system, conflict.indices, conflict.variables)


def unsaturated(system: Any) -> Any:
    """Equal variables are solved as one, so their ``Divides`` need no copying."""
    return system
