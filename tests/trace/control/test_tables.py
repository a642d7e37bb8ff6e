"""Short dicts, lists and sets, searched for keys from the data."""

import itertools
from functools import partial

import numpy as np
import pytest

from tensolve import jit
from tests.control_oracle import assert_same_calls

MOVES = {0: (-1, 0), 1: (0, 1), 2: (1, 0), 3: (0, -1)}
HOLES = {(1, 1), (2, 3)}
RATES = {"sun": 1, "rain": 0.5, "snow": None}


def grid_world(keys, _):
    place, falls = (0, 0), 0
    for key in keys:
        down, right = MOVES[key]
        place = (place[0] + down) % 4, (place[1] + right) % 4
        falls += place in HOLES
    return place, falls


def weather(keys, _):
    states, state, total = ["sun", "rain", "snow"], "sun", 0
    for key in keys:
        state = states[(states.index(state) + key) % 3]
        if (rate := RATES[state]) is not None:
            total += rate
    return state, total


def defaults(keys, _):
    table, total = {1: 0.1, 3: 2}, 0.0
    for key in keys:
        total += (
            table.get(key * 1.0, -1) + (int(key) in table) + (3, 1, 3, 0, 2).index(key)
        )
    return total, table.get(keys[0])


def counts(keys, outer):
    own = dict.fromkeys(range(4), 0)
    own[keys[0]] -= 100
    for key in keys:
        own[key] += 1
        outer[int(key) % 2] *= 0.5
    return own


def _arguments(seed, odd=None):
    keys = np.random.default_rng(seed).integers(4, size=80 + seed)
    keys[50] = keys[50] if odd is None else odd
    return keys, {0: 1.0, 1: 2.0}


@pytest.mark.parametrize("function", [grid_world, weather, defaults, counts])
def test_one_trace_serves_all_keys(function):
    compiled = jit(function, strict=True)
    calls = [partial(_arguments, *x) for x in ((0,), (1,), (2, 7), (3, -1))]
    assert_same_calls(compiled, function, calls)
    assert compiled.cache_info().traces == 1


def test_a_set_that_has_changed_is_read_again():
    holes = {1, 2}

    def count(keys):
        return sum(key in holes for key in keys)

    compiled, (keys, _) = jit(count, strict=True), _arguments(0)
    assert compiled(keys) == count(keys)
    holes.remove(1)
    assert compiled(keys) == count(keys)


@pytest.mark.filterwarnings("ignore::tensolve.NotCompiledWarning")
def test_new_keys_and_handled_misses_are_pythons():
    def tally(keys, outer):
        for key in keys:
            outer[key] = outer.get(key, 0) + 1
        try:
            return MOVES[keys[50]]
        except KeyError:
            return None

    assert_same_calls(jit(tally), tally, [partial(_arguments, 0, 7)])


def test_a_product_that_repeats_a_range_is_a_loop():
    def pairs(keys, _):
        total = 0
        for i, j in itertools.product(range(len(keys)), repeat=2):
            total += keys[i] * keys[j] * i
        return total

    compiled = jit(pairs, strict=True)
    assert_same_calls(compiled, pairs, [partial(_arguments, x) for x in (0, 1)])
    assert compiled.cache_info().traces == 1
