"""A program and its calls as plain data.

The ``repr`` of a case is Python, so a find can be pasted into ``test_finds.py``.
"""

import math
import textwrap
from dataclasses import dataclass, fields

import numpy as np

from tests.fuzz.fills import FILLS

FILE = "<case>"


@dataclass(frozen=True)
class Array:
    """An argument, whose ``fill`` is one of ``FILLS``.

    ``order`` lists the axes from slowest to fastest, ``steps`` slices each of them
    out of a larger array, and ``gap`` elements follow each row. ``over`` names an
    earlier argument and how many elements into its memory this one begins. An index
    array's values lie ``within`` that extent.
    """

    dtype: str
    shape: tuple
    order: tuple = ()
    steps: tuple = ()
    gap: int = 0
    over: tuple = ()
    within: int = 0
    fill: str = ""

    def __repr__(self):
        options = (
            f", {x.name}={value!r}"
            for x in fields(self)[2:]
            if (value := getattr(self, x.name))
        )
        return f'Array("{self.dtype}", {self.shape}{"".join(options)})'

    @property
    def strides(self):
        """In elements."""
        strides, pitch, gap = list(self.steps or [1] * len(self.shape)), 1, self.gap
        for axis in reversed(self.order or range(len(self.shape))):
            length = max(abs(strides[axis]) * self.shape[axis], 1)
            strides[axis] *= pitch
            pitch, gap = pitch * length + gap, 0
        return strides

    @property
    def reaches(self):
        """How far each axis leads from the first element."""
        pairs = zip(self.shape, self.strides, strict=True)
        return [(n - 1) * step for n, step in pairs] if all(self.shape) else []

    @property
    def end(self):
        start = self.over[1] if self.over else 0
        return start + sum(map(abs, self.reaches)) + 1

    def data(self, length, random):
        if self.within:
            low = 0 if self.dtype[0] == "u" else -self.within
            return random.integers(low, self.within, length).astype(self.dtype)
        rows = max(map(abs, self.strides), default=1) or 1
        return FILLS[self.fill](np.dtype(self.dtype), length, rows, random)

    def view(self, memory):
        size, start = memory.itemsize, self.over[1] if self.over else 0
        start -= sum(reach for reach in self.reaches if reach < 0)
        strides = [stride * size for stride in self.strides]
        array = np.ndarray(self.shape, memory.dtype, memory, start * size, strides)
        array.flags.writeable = 0 not in self.steps
        return array


@dataclass(frozen=True)
class Same:
    """The very object that an earlier argument is."""

    position: int


@dataclass(frozen=True)
class Derived:
    """What NumPy makes of the earlier arguments, such as a system's right side."""

    expression: str


@dataclass(frozen=True)
class Case:
    """``body`` is that of a function of ``parameters``, one statement a line.

    Each call is made once under each of the warning ``filters``, within the
    ``errstate``. The ``measure`` is "accuracy", "condition" or "memory", if any.
    """

    parameters: str
    body: str
    calls: list
    measure: str = ""
    filters: tuple = ("always", "always")
    errstate: tuple = ()

    def __repr__(self):
        body = "".join(f"    {line}\n" for line in self.lines)
        calls = "".join(f"        {call!r},\n" for call in self.calls)
        head = f'Case(\n    "{self.parameters}",\n    """\n{body}    """,\n'
        options = "".join(
            f"    {x.name}={value!r},\n"
            for x in fields(self)[3:]
            if (value := getattr(self, x.name)) != x.default
        )
        return f"{head}    [\n{calls}    ],\n{options})"

    @property
    def lines(self):
        return textwrap.dedent(self.body).strip().splitlines()

    @property
    def names(self):
        return self.parameters.replace(",", " ").split()

    @property
    def source(self):
        return "\n    ".join([f"def f({self.parameters}):", *self.lines])

    def function(self):
        names = {"np": np, "math": math}
        exec(compile(self.source, FILE, "exec"), names)
        return names["f"]

    def arguments(self, call):
        """A call's arguments, and the whole of the memory that they lie in."""
        random, memories, values = np.random.default_rng(0), {}, []
        for position, spec in enumerate(call):
            if isinstance(spec, Same):
                values.append(values[spec.position])
            elif isinstance(spec, Derived):
                earlier = dict(zip(self.names, values, strict=False))
                with np.errstate(all="ignore"):
                    values.append(eval(spec.expression, {"np": np}, earlier))
            elif not isinstance(spec, Array):
                values.append(spec)
            elif spec.over:
                values.append(spec.view(memories[spec.over[0]]))
            else:
                guests = (x for x in call if getattr(x, "over", ())[:1] == (position,))
                length = max(x.end for x in (spec, *guests))
                memories[position] = spec.data(length, random)
                values.append(spec.view(memories[position]))
        return values, list(memories.values())
