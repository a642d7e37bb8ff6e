"""A limit on work. It counts steps, so that every machine refuses the same problems."""

from math import inf

BASE_STEPS = 1_000_000
STEPS_PER_ITEM = 200
"""For each variable and requirement, so that size alone is never a reason to refuse."""

_OVERHEAD = 100
"""The items that listing a problem's values counts as, however small it is."""

EVALUATION = 20
"""The steps that one call of a rule counts as. Recalling its answer is one."""


class SearchLimitError(ValueError):
    """The steps ran out before a solution or a conflict was found."""


class Effort:
    """Steps that one or more solves share. ``allow`` adds some for a problem's size."""

    def __init__(
        self, steps: float = BASE_STEPS, per_item: int = STEPS_PER_ITEM
    ) -> None:
        self.limit, self.per_item, self.spent = float(steps), int(per_item), 0

    @staticmethod
    def unlimited() -> "Effort":
        return Effort(inf)

    def allow(self, items: int) -> None:
        self.limit += (items + _OVERHEAD) * self.per_item

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > self.limit:
            raise SearchLimitError(
                f"the search passed its limit of {self.limit:,.0f} steps; "
                "fix more of the variables, or solve a smaller part"
            )
