"""All that one call does: its result or exception, its writes and its warnings."""

import sys
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.fuzz.cases import FILE
from tests.fuzz.guarded import guarded
from tests.oracle import TOLERANCES, Outcome, Snapshot, observe


class Warned(NamedTuple):
    """``line`` counts the body's lines from 0."""

    line: int | None
    category: str
    text: str


@dataclass
class Run:
    """``arrays`` has the values of results and arguments, and ``outcome`` the rest."""

    outcome: Outcome
    arrays: list
    warned: list


def run(function, case, call, action="always", at_end=None):
    """With ``at_end``, every array lies against a forbidden page."""
    warned = []

    def placed():
        return nullcontext() if at_end is None else guarded(at_end)

    def note(message, category, file, line, *_):
        warned.append(Warned(_users_line(file, line), category.__name__, str(message)))

    def heard(*values):
        with np.errstate(**dict(case.errstate)), placed():
            warnings.simplefilter(action)
            warnings.showwarning = note
            return function(*values)

    with placed():
        values, memories = case.arguments(call)
    outcome = observe(heard, values)
    arrays = list(_take_values([outcome.result, outcome.arguments]))
    return Run(outcome, arrays + memories, warned)


def _users_line(file, line):
    """NumPy names its own line where it is written in Python, and we the user's."""
    if file == FILE:
        return line - 2
    if Path(file).name == "scripts.py":  # A method of an argument.
        return -line
    frame = sys._getframe()
    while frame and frame.f_code.co_filename != FILE:
        frame = frame.f_back
    return frame and frame.f_lineno - 2


def _take_values(tree):
    if isinstance(tree, Snapshot):
        yield tree.values
        tree.values = np.empty(0, tree.values.dtype)
    elif isinstance(tree, tuple | list):
        for branch in tree:
            yield from _take_values(branch)


def unequal(actual, expected):
    """Where two arrays differ by more than a few roundings, or in a zero's sign."""
    if actual.tobytes() == expected.tobytes():
        return np.False_
    if expected.dtype.kind not in "fc":
        return actual != expected
    with np.errstate(all="ignore"):
        rtol = TOLERANCES[expected.real.itemsize]
        atol = 4 * np.finfo(expected.dtype).smallest_subnormal
        far = ~np.isclose(actual, expected, rtol, atol, equal_nan=True)
    for x, y in ((actual.real, expected.real), (actual.imag, expected.imag)):
        far |= (x == 0) & (y == 0) & (np.signbit(x) != np.signbit(y))
    return far
