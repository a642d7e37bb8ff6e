"""Shrinking an unsatisfiable set of requirements until every one of them matters.

Bisection finds one necessary requirement in a logarithmic number of solves. The
solution that breaks only it is then nudged along to show others necessary with no
solve at all (model rotation), which keeps a long chain linear.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from tensolve.layout.engine.consistency import Memo
from tensolve.layout.engine.effort import EVALUATION
from tensolve.layout.engine.model import Preference, Requirement, Variable
from tensolve.layout.engine.network import Network, UnionFind, is_equation
from tensolve.layout.engine.search import satisfy

Model = dict[Variable[Any], Hashable]


def minimal_conflict(
    requirements: Sequence[Requirement], preferences: Sequence[Preference], memo: Memo
) -> list[Requirement]:
    """An unsatisfiable subset, in order, that is satisfiable without any one member."""

    def solve(subset: list[Requirement], everything: list[Requirement]) -> Model | None:
        memo.spend(4 * len(everything) + len(preferences) // 4)
        variables = dict.fromkeys(v for r in everything for v in r.scope)
        hints = [
            p
            for p in preferences
            if p.target in variables and (p.given is None or p.given in variables)
        ]
        network = Network(variables, subset, preferences=hints)
        values = {}
        for component in network.components:
            if (assignment := satisfy(component, memo)) is None:
                return None
            values.update(assignment)
        return {variable: values[network.group[variable]] for variable in variables}

    # Bisection drops from the end, so equations go first: they are many, and once
    # the other requirements are settled most of them dangle.
    equal = UnionFind()
    suspects = [r for r in requirements if is_equation(r) and equal.join(*r.scope)]
    suspects += [r for r in requirements if not is_equation(r)]
    needed: list[Requirement] = []
    while (model := solve(needed, needed + suspects)) is not None:
        core = _without_dangling(needed, suspects)
        if len(core) < len(suspects) and solve(needed + core, needed + core) is None:
            suspects = core
        satisfiable, unsatisfiable = 0, len(suspects)
        while unsatisfiable - satisfiable > 1:
            middle = (satisfiable + unsatisfiable) // 2
            found = solve(needed + suspects[:middle], needed + suspects[:unsatisfiable])
            if found is None:
                unsatisfiable = middle
            else:
                satisfiable, model = middle, found
        suspects = suspects[:unsatisfiable]
        shown = _rotate(suspects[-1], model, needed + suspects, memo)
        needed += [r for r in suspects if r in shown]
        suspects = [r for r in suspects if r not in shown]
    kept = set(needed)
    return [requirement for requirement in requirements if requirement in kept]


def _uses(
    requirements: Iterable[Requirement],
) -> dict[Variable[Any], dict[Requirement, None]]:
    uses: dict[Variable[Any], dict[Requirement, None]] = defaultdict(dict)
    for requirement in requirements:
        for variable in requirement.scope:
            uses[variable][requirement] = None
    return uses


def _without_dangling(
    needed: list[Requirement], suspects: list[Requirement]
) -> list[Requirement]:
    """The suspects, less those that lead only to an otherwise free variable."""
    uses = _uses(needed + suspects)
    kept = dict.fromkeys(suspects)
    leaves = list(uses)
    while leaves:
        if len(users := uses[leaves.pop()]) == 1:
            (requirement,) = users
            if requirement in kept:
                del kept[requirement]
                for variable in dict.fromkeys(requirement.scope):
                    del uses[variable][requirement]
                    leaves.append(variable)
    return list(kept)


def _rotate(
    broken: Requirement, model: Model, requirements: list[Requirement], memo: Memo
) -> set[Requirement]:
    """Requirements that some model breaks alone, starting from one that does."""
    uses = _uses(requirements)
    shown = {broken}

    def holds(requirement: Requirement) -> object:
        memo.spend(1 if is_equation(requirement) else EVALUATION)
        return requirement.predicate(*[model[v] for v in requirement.scope])

    def next_broken(mended: Requirement) -> tuple[Requirement, Model] | None:
        """Change one variable so that a single new requirement breaks instead."""
        for variable in mended.scope:
            before = model[variable]
            for value in variable.domain:
                model[variable] = value
                if holds(mended):
                    others = [r for r in uses[variable] if not holds(r)]
                    if len(others) == 1 and others[0] not in shown:
                        return others[0], {variable: before}
            model[variable] = before
        return None

    path: list[tuple[Requirement, Model]] = [(broken, {})]
    while path:
        if step := next_broken(path[-1][0]):
            shown.add(step[0])
            path.append(step)
        else:
            model.update(path.pop()[1])
    return shown
