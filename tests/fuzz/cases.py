"""A program and its calls as plain data, and the comparison of them with NumPy.

The ``repr`` of a case is Python, so a find can be pasted into ``test_finds.py``.
"""

import re
import textwrap
from collections import Counter
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, fields

import numpy as np

import tensolve
from tests.fuzz.guarded import guarded
from tests.oracle import assert_same_outcome, observe


@dataclass(frozen=True)
class Array:
    """An argument, filled with whole numbers from -3 to 3.

    ``order`` lists the axes from slowest to fastest, ``steps`` slices each of them
    out of a larger array, and ``gap`` elements follow each row. ``over`` names an
    earlier argument and how many elements into its memory this one begins. An index
    array's values lie ``within`` that extent; ``wild`` data has NaN and infinities.
    """

    dtype: str
    shape: tuple
    order: tuple = ()
    steps: tuple = ()
    gap: int = 0
    over: tuple = ()
    within: int = 0
    wild: bool = False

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
        dtype = np.dtype(self.dtype)
        low, high = (-self.within, self.within) if self.within else (-3, 4)
        if dtype.kind in "bu":
            low, high = 0, 2 if dtype.kind == "b" else high
        data = random.integers(low, high, length).astype(dtype)
        if dtype.kind == "c":
            data.imag = random.integers(low, high, length)
        if self.wild:
            places = random.integers(0, length, random.integers(1, 4))
            data[places] = random.choice([np.nan, np.inf, -np.inf], len(places))
        return data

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
class Case:
    """``body`` is that of a function of ``parameters``, one statement a line."""

    parameters: str
    body: str
    calls: list

    def __repr__(self):
        body = "".join(f"    {line}\n" for line in self.lines)
        calls = "".join(f"        {call!r},\n" for call in self.calls)
        head = f'Case(\n    "{self.parameters}",\n    """\n{body}    """,\n'
        return f"{head}    [\n{calls}    ],\n)"

    @property
    def lines(self):
        return textwrap.dedent(self.body).strip().splitlines()

    def function(self):
        names = {"np": np}
        exec("\n    ".join([f"def f({self.parameters}):", *self.lines]), names)
        return names["f"]


def arguments(call):
    """A call's arguments, and the whole of the memory that they lie in."""
    random, memories, values = np.random.default_rng(0), {}, []
    for position, spec in enumerate(call):
        if isinstance(spec, Same):
            values.append(values[spec.position])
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


def check(case):
    """Raise at any difference from NumPy; otherwise count how the calls went."""
    plain, tally = case.function(), Counter()
    compiled = tensolve.jit(case.function(), strict=True)
    for number, call in enumerate(case.calls):
        try:
            tally[_check_call(compiled, plain, call)] += 1
        except tensolve.NotCompiledError as refusal:
            if "a fault in tensolve" in str(refusal):
                raise
            tally["refused: " + str(refusal).split(", ", 1)[-1].split(". ")[0]] += 1
        except AssertionError as failure:
            if not (re.search("[Mm]ismatch", str(failure)) and _rounds(case, call)):
                failure.add_note(f"in call {number}")
                raise
            tally["rounded"] += 1
    return tally


def _check_call(compiled, plain, call):
    values, expected_memories = arguments(call)
    expected = observe(plain, values)
    for at_end in (True, False):
        with guarded(at_end):
            values, memories = arguments(call)
        actual = observe(guarded(at_end)(compiled), values)
        assert_same_outcome(actual, expected)
        for memory, expected_memory in zip(memories, expected_memories, strict=True):
            np.testing.assert_array_equal(memory, expected_memory)
    return "compiled" if expected.error is None else "raised"


def _rounds(case, call):
    """Whether some number, or some sum on the way to it, outgrows its float.

    Short of that, every order of summing whole numbers gives the same answer.
    """
    parameters = re.findall(r"\w+", case.parameters)
    names = dict(zip(parameters, arguments(call)[0], strict=True))
    for line in case.lines[:-1]:
        bounds = {name: _magnitude(value) for name, value in names.items()}
        # A remainder would hide the size of what it is taken from.
        for space, text in ((names, line), (bounds, re.sub(r" % \d+", "", line))):
            with np.errstate(all="ignore"), suppress(Exception):
                exec(text, {"np": np}, space)
        for name, value in names.items():
            if (dtype := np.asarray(value).dtype).kind in "fc":
                both = (_magnitude(value), np.abs(bounds.get(name, 0)))
                if max(np.max(x, initial=0) for x in both) > 2 / np.finfo(dtype).eps:
                    return True
    return False


def _magnitude(value):
    if isinstance(value, int) or np.asarray(value).dtype == bool:
        return copy(value)
    sizes = np.abs(np.asarray(value).astype(complex))
    return np.where(np.isfinite(sizes), np.maximum(sizes, 1), 1)
