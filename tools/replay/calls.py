"""A recorded call: Python source that makes its arguments anew, and then makes it."""

import json
import math
import operator
from dataclasses import asdict, dataclass

import numpy as np

FILENAME = "<replay>"


def with_copies(result):
    """NumPy itself makes a returned view again, so only a copy shows what we read."""
    views = result if isinstance(result, tuple | list) else [result]
    return result, [np.array(view) for view in views]


NAMES = {"np": np, "operator": operator, "nan": math.nan, "inf": math.inf}
NAMES["with_copies"] = with_copies
"""All that the source of a call may use."""


@dataclass(frozen=True)
class Call:
    function: str
    """Such as ``np.add.reduce``, ``.sum`` or ``operator.add``."""
    site: str
    """The line of NumPy's tests that made the call."""
    form: str
    """What it has in common with its near-duplicates."""
    setup: list[str]
    """Statements that make the arrays and NumPy scalars."""
    arrays: list[str]
    """Their names."""
    template: str
    """The call, with ``{}`` for each argument."""
    arguments: list[str]

    def name(self, passes_constants):
        return f"{self.form}{'p' if passes_constants else 'w'}"

    def program(self, passes_constants):
        """One line that defines ``f`` and ``args``.

        A number or a tuple may be written in ``f``, or be passed to it as a symbol.
        """
        given, spelt = {name: name for name in self.arrays}, self.arguments
        if passes_constants:
            given = {f"p{place}": text for place, text in enumerate(spelt)}
            spelt = list(given)
        body = self.template.format(*spelt)
        function = f"f = lambda {', '.join(given)}: {body}"
        return "; ".join(
            (*self.setup, function, f"args = [{', '.join(given.values())}]")
        )

    def to_json(self):
        return json.dumps(asdict(self))


def read_calls(path):
    """A process that died may have left half of a last line."""
    *lines, _ = path.read_text().split("\n")
    return [Call(**json.loads(line)) for line in lines]
