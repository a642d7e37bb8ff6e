"""Programs that a section times beside an expert's rewrite.

The expert for ``package.module.name`` is ``package.experts.module.name``.
"""

from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.workloads import Extents, Inputs, Workload

Maker = Callable[..., Inputs]


class Suite(dict[str, Workload]):
    """Workloads by name. The experts run if the peers that they need are chosen."""

    def __init__(self, experts_need: Sequence[str] = ()) -> None:
        self.experts_need = experts_need

    def inputs_of(
        self,
        function: Callable[..., Any],
        small: Extents,
        large: Extents,
        mutates: tuple[int, ...] = (),
        family: str = "",
    ) -> Callable[[Maker], Maker]:
        """Adds a program, by default to the family that its name begins with."""

        def register(maker: Maker) -> Maker:
            name, extents = function.__name__, {"small": small, "large": large}
            group = family or name.partition("_")[0]
            self[name] = Workload(name, group, function, maker, extents, mutates)
            return maker

        return register
