"""Strings that loops index."""

import numpy as np
import pytest

from tensolve import jit
from tests.control_oracle import assert_same_calls


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), int)
    table[:, 0], table[0] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            changed = table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, changed)
    return table[-1, -1]


def letters(a, b):
    total, k = 0, 0
    while k < len(a) + (b[k % 20] == "A"):
        total += (a[k] in "GC") + ord(a[-1 - k]) + ("ACGT"[k % 4] < a[k])
        k += 1
    for letter in a:
        total += letter == "é"
    return total, a, a[2]


def built(a, b):
    text = ""
    for i in range(len(a)):
        if a[i] == b[i % len(b)]:
            text += a[i].lower()
    return text, a[:3]


def strings(seed, *lengths):
    rng = np.random.default_rng(seed)
    texts = ["".join(rng.choice(list("ACGTé\U0001f600"), n)) for n in lengths]
    return lambda: texts


CALLS = [strings(0, 90, 80), strings(1, 70, 75), strings(2, 30, 110)]


@pytest.mark.parametrize("function", [edit_distance, letters])
def test_one_trace_serves_all_strings(function):
    compiled = jit(function, strict=True)
    assert_same_calls(compiled, function, CALLS)
    assert compiled.cache_info().traces == 1


def test_a_long_string_is_data_to_a_loop_over_it():
    def rolling_hash(a):
        h = 0
        for letter in a.lower().replace("é", "tt"):
            h = (h * 4 + "acgt".find(letter)) % 64
        return h

    compiled = jit(rolling_hash, strict=True)
    assert_same_calls(compiled, rolling_hash, [strings(0, 300), strings(1, 2000)])
    assert compiled.cache_info().traces == 1


@pytest.mark.filterwarnings("ignore::tensolve.NotCompiledWarning")
def test_building_a_string_is_left_to_python():
    assert_same_calls(jit(built), built, CALLS)
