"""Questions about sizes whose answers a plan then depends on."""

from collections.abc import Mapping

from tensolve.symbolic import Atom, Condition, Expr, Symbol


def is_known(value: Expr, sizes: Mapping[Atom, int]) -> bool:
    """False if it has a size that only the data decide, such as a mask's count."""
    return all(atom in sizes for atom in value.atoms if isinstance(atom, Symbol))


class Assumptions:
    """Answers from the present call, each kept as a condition of the program.

    Another answer means another program, so passes ask few and coarse questions.
    """

    def __init__(self, sizes: Mapping[Symbol, int]) -> None:
        self._sizes: dict[Atom, int] = dict(sizes.items())
        self._made: dict[Condition, None] = {}

    def holds(self, condition: Condition) -> bool:
        """False, and no assumption, for a size that is known only during the call."""
        if (known := condition.decide()) is not None:
            return known
        if not is_known(condition.value, self._sizes):
            return False
        answer = condition.holds(self._sizes)
        self._made[condition if answer else ~condition] = None
        return answer

    def value(self, symbol: Symbol) -> int | None:
        """In the present call, unless the data decide it. It assumes nothing."""
        return self._sizes.get(symbol)

    def knows(self, value: Expr) -> bool:
        return is_known(value, self._sizes)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(self._made)
