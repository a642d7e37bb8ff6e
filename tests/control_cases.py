"""Traps for a compiler of loops, branches, scalar code, random numbers and state.

``CASES`` maps a name to a function and its argument sets, each of which is a function
that makes fresh, seeded arguments. One compiled function gets all the sets in order:
the later ones are chosen to break what was learnt from the first.
"""

import copy
import math

import numpy as np

CASES = {}
NAN, INF = math.nan, math.inf


def case(*argument_sets):
    """A set is a tuple to copy, or a function that makes one."""

    def register(function):
        makers = [
            s if callable(s) else lambda s=s: copy.deepcopy(s) for s in argument_sets
        ]
        CASES[function.__name__] = (function, makers)
        return function

    return register


def floats(*values, dtype=np.float64):
    return np.array(values, dtype)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def generator(seed, kind=np.random.PCG64):
    return np.random.Generator(kind(seed))


def views(first, second, *rest, size=40):
    """Makes two views of one buffer, which a deep copy would separate."""

    def make_args():
        buffer = np.arange(size, dtype=np.float64)
        return buffer[first], buffer[second], *rest

    return make_args


def twice(value, *rest):
    """Passes one object as the first two arguments."""

    def make_args():
        fresh = copy.deepcopy(value)
        return fresh, fresh, *copy.deepcopy(rest)

    return make_args


class State:
    def __init__(self, **attributes):
        self.__dict__.update(attributes)


# Loops


@case((noise(12),), (noise(1),), (noise(0),), (noise(30_000),))
def loop_variable_after_loop(x):
    """The variable keeps its last value, and is unbound after no trips."""
    for i in range(len(x)):
        x[i] += 1
    return i


@case((noise(20), 6), (noise(20), 0), (noise(20), 12))
def body_rebinds_index_and_bound(x, n):
    """Neither assignment changes the trips."""
    for i in range(n):
        i *= 2
        n -= 1
        x[i] = n
    return n


@case(
    (noise(12), 9.0),
    (noise(12), 0.0),
    (noise(0), 0.0),
    (floats(0, 0, 5), 1.0),
    (floats(NAN, 5), 1.0),
)
def for_else(x, limit):
    """`else` runs after no trips, and not after a break in the last one."""
    for i in range(len(x)):
        if x[i] > limit:
            break
    else:
        i = -1
    return i


@case(
    (noise(12), 1e-3, 50),
    (noise(12), 1e-3, 2),
    (noise(12), 99.0, 50),
    (floats(1, NAN), 1e-3, 50),
    (noise(0), 1e-3, 5),
)
def while_until_small(x, tolerance, most):
    """After no trips the argument itself comes back. NaN ends the loop."""
    steps = 0
    while np.abs(x).max() > tolerance:
        if steps == most:
            return x, -1
        x = x / 2
        steps += 1
    return x, steps


@case(
    (ints(1, 2, 3), 3),
    (ints(1, 2, 3), 0),
    (ints(1, 2, 3), 1),
    (noise(3, dtype=np.float32), 2),
)
def carried_array_changes_dtype_and_shape(x, n):
    """Dtype and length depend on the number of trips."""
    for _ in range(n):
        x = np.concatenate([x, x[-2:] / 2])
    return x


@case((noise(5, 3),), (noise(1, 3),), (noise(0, 3),))
def accumulator_starts_as_a_view(a):
    """The first row is adopted, so later `+=` write to the argument."""
    total = None
    for row in a:
        if total is None:
            total = row
        else:
            total += row
    return total


@case((noise(12), 3), (noise(12), 1), (noise(12), 0))
def fresh_and_shared_arrays_in_lists(x, n):
    """One list holds an array per trip, the other one array many times."""
    fresh, shared = [], []
    for i in range(n):
        scratch = np.zeros(len(x))
        scratch[i] += x[i]
        x *= 2
        fresh.append(scratch)
        shared.append(x)
    return fresh, shared


@case((noise(5, 5),), (np.asfortranarray(noise(5, 5)),), (noise(1, 5),))
def rows_swap_as_views(a):
    """A tuple swap of rows copies one row over both; one of elements is a true swap."""
    for i in range(len(a) // 2):
        a[i], a[-1 - i] = a[-1 - i], a[i]
        a[i, 0], a[i, 1] = a[i, 1], a[i, 0]


@case((noise(12), 1), (noise(12), 0), (noise(12), 13), (noise(12), -3), (noise(0), 5))
def index_wraps_then_overruns(x, lag):
    """A negative index wraps once. One past the end raises after the earlier writes."""
    for i in range(len(x)):
        x[i] += x[i - lag]


@case(
    (noise(12), noise(12)),
    (noise(12), noise(9)),
    (noise(9), noise(12)),
    (noise(0), noise(0)),
)
def strict_zip_raises_at_the_end(x, y):
    """The lengths are found to differ only after the common part is written."""
    for i, (a, b) in enumerate(zip(x, reversed(y), strict=True), start=1):
        x[-i] = a - b


# Loops that look parallel


@case(
    views(np.s_[:20], np.s_[20:]),
    views(np.s_[:20], np.s_[5:]),
    (noise(0), noise(0)),
    (noise(3), noise(0)),
)
def invariant_load_is_not_invariant(x, scale):
    """`scale[0]` may be overwritten, and must not be read if there are no trips."""
    for i in range(len(x)):
        x[i] = x[i] * scale[0] + 1


@case(
    (np.zeros(4), np.zeros(4, int), ints(0, 1, 2, 3)),
    (np.zeros(4), np.zeros(4, int), ints(1, 1, -3, 1)),
    (np.zeros(4), np.zeros(4, int), ints(0, 1, 4, 2)),
    (np.zeros(4), np.zeros(2, int), ints(0, 1, 3, 2)),
    (np.zeros(4), np.zeros(4, int), np.arange(100_000) % 3),
    (np.zeros(4), np.zeros(4, int), ints()),
)
def scatter_with_repeats(counts, last, bins):
    """Repeats all count and the last writer wins. A bad bin stops between the two."""
    for i in range(len(bins)):
        counts[bins[i]] += 1
        last[bins[i]] = i


@case((np.full(50_000, 0.1, np.float32),), (floats(1e16, 1, 1, 1, -1e16),), (floats(),))
def compensated_sum_keeps_its_order(x):
    """Regrouping changes the naive total, and algebra erases the correction."""
    naive = total = lost = x.dtype.type(0)
    for value in x:
        naive += value
        term = value - lost
        bigger = total + term
        lost = (bigger - total) - term
        total = bigger
    return naive, total, lost


@case(
    (noise(6, 7),),
    (np.asfortranarray(noise(6, 7)),),
    (noise(2, 2),),
    (noise(150, 160),),
)
def sweep_cannot_be_interchanged(a):
    """The dependence on the upper right forbids swapping the loops, in any layout."""
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = (a[i - 1, j + 1] + a[i, j - 1]) / 2


# Branches


@case(
    (floats(1, 2, 0, 3), 0), (floats(1, 2, 3), 0), (floats(1, 2, 3), 3), (floats(), 0)
)
def short_circuit_guards_a_read(x, i):
    """The right operand must not be evaluated past the end."""
    while i < len(x) and x[i] != 0:
        i += 1
    return i


@case((ints(1, 2),), (ints(-1, -2),), (ints(1, -1),), (ints(100, 100),))
def arms_differ_in_type(x):
    """A view, a new float array, a Python int or None."""
    total = x.sum()
    if total > 100:
        return None
    if total > 0:
        return x[::-1]
    return x / 2 if total < 0 else 0


@case((floats(1, -2, 3),), (floats(-1, 2),), (floats(-1, -2),), (floats(),))
def bound_on_one_path_only(x):
    """The name is carried from an earlier trip, or unbound."""
    for i in range(len(x)):
        if x[i] > 0:
            held = x[i]
        x[i] = held
    return x


@case(
    (floats(1, 2), 0.0),
    (floats(NAN, 2), 1.0),
    (floats(1, NAN), NAN),
    (floats(-0.0, 0.0), 0.0),
    (floats(1, 2), 1),
)
def nan_in_comparisons(x, c):
    """`not a < b` is not `a >= b`. `min` and `max` keep their first argument."""
    a, b = x[0], x[1]
    return (
        (1 if not a < b else 0),
        (1 if a >= b else 0),
        max(a, b),
        max(b, a),
        min(c, a),
        a or c,
        a and c,
    )


@case((floats(4, 9),), (floats(4, -1, 9),), (floats(-1),), (floats(),))
def explicit_raise_after_writes(x):
    """The message holds run-time values."""
    for i in range(len(x)):
        if x[i] < 0:
            raise ValueError(f"item {i} is {x[i]}")
        x[i] = math.sqrt(x[i])


# Scalars


@case(
    (np.zeros(10), 10),
    (np.zeros(25), 25),
    (np.zeros(0), 0),
    (np.zeros(25, np.int64), 25),
)
def python_int_outgrows_64_bits(out, n):
    """Python's ints grow. Storing one that is too large raises, after twenty writes."""
    product = 1
    for i in range(n):
        product *= i + 1
        out[i] = product
    return product


@case(
    (ints(1, 2, 3), 7),
    (np.arange(40), 7),
    (np.arange(40), 2**62),
    (np.arange(40, dtype=np.uint8), 7),
    (ints(), 2**70),
)
def wrapping_and_exact_hashes(x, seed):
    """NumPy's integers wrap. Python's are exact, though the residue is small."""
    wrapped = exact = seed
    for value in x:
        wrapped = wrapped * 31 + value
        exact = (exact * 6364136223846793005 + int(value)) % (2**61 - 1)
    return wrapped, exact


@case(
    (2, 3),
    (2, -1),
    (2, 70),
    (-8.0, 0.5),
    (np.float64(-8), 0.5),
    (np.int64(2), -1),
    (0, -1),
    (10.0, 400),
)
def power_type_depends_on_values(base, exponent):
    """An int, a float, a complex number, NaN, or one of three errors."""
    return base**exponent


@case(
    (floats(1, 2),),
    (floats(1, 0, 2),),
    (floats(1, -1, 2),),
    (floats(1, 800, 2),),
    (floats(NAN, INF),),
)
def math_module_raises(x):
    """`math` raises where `np` gives NaN or infinity, even if the value is unused."""
    for i in range(len(x)):
        math.log(x[i])
        x[i] = math.exp(x[i])


@case(
    (np.zeros(4, np.int8), 3),
    (np.zeros(4, np.int8), 50),
    (np.zeros(4, np.uint8), -1),
    (np.zeros(4, int), -0.7),
    (np.zeros(4, np.float32), 0.1),
    (np.zeros(4, bool), 2),
)
def store_converts_and_load_sees_it(out, step):
    """A stored value is not forwarded unconverted. An int that does not fit raises."""
    seen = 0.0
    for i in range(len(out)):
        out[i] = i * step
        seen += float(out[i])
    return seen


# Random numbers


@case(
    (generator(0), 12),
    (generator(1), 12),
    (generator(0), 0),
    (generator(0, np.random.MT19937), 12),
    (generator(0, np.random.Philox), 12),
)
def interleaved_and_unused_draws(rng, n):
    """Draws keep their order, and an unused one still advances the stream."""
    out = np.zeros(n)
    for i in range(n):
        rng.random()
        out[i] = rng.normal() - rng.normal() + rng.exponential(2.0)
    return out


@case(
    (generator(3), noise(12)),
    (generator(3), np.zeros(12)),
    (generator(3), noise(0)),
    (generator(4), noise(3000)),
)
def draw_only_when_needed(rng, gains):
    """Metropolis draws only for a loss, and rejection a varying number of times."""
    position = 0.0
    for gain in gains:
        if gain >= 0 or rng.random() < math.exp(gain):
            step = rng.uniform(-1, 1)
            while abs(step) > 0.5:
                step = rng.uniform(-1, 1)
            position += step
    return position


@case(
    (generator(5), generator(6), noise(3, 4)),
    twice(generator(5), noise(3, 4)),
    (generator(5), generator(6), np.asfortranarray(noise(3, 4))),
    (generator(5), generator(6), noise(0, 4)),
)
def array_draws_are_made_once(first, second, x):
    """A draw that is reused, broadcast or mostly dropped is made once, in C order."""
    z = first.standard_normal(x.shape)
    shift = second.random(x.shape[1])
    x += z * z.sum() + shift + first.random(50)[7]
    second.shuffle(x)
    return first.permutation(5)


# Objects


@case(
    (State(u=noise(12), t=0, steps=0), 0.5, 3),
    (State(u=noise(12), t=0, steps=0), 0.5, 0),
    (State(u=ints(1, 2), t=0, steps=0), 0.5, 3),
    (State(u=noise(12), t=0), 0.5, 3),
)
def attributes_written_before_an_error(state, dt, n):
    """A store shows if a later statement raises, and `t` turns from int to float."""
    for _ in range(n):
        state.t += dt
        state.u *= 1 - dt
        state.steps += 1


@case(
    (State(v=1.0), State(v=2.0), 3),
    twice(State(v=1.0), 3),
    (State(v=noise(3)), State(v=2.0), 3),
    (State(v=np.array(1.0)), State(v=2), 1),
    (State(v=1.0), State(), 0),
)
def two_names_for_one_object(a, b, n):
    """`b.v` follows `a.v` if they are one object. Only an array's `+=` is in place."""
    before = a.v
    for _ in range(n):
        a.v += b.v
    return before, a.v


@case(
    (floats(1, 2, 3), [], {}),
    (floats(1, 2, 1), [0.5], {1: 4}),
    (floats(1, NAN, 3), [], {}),
    (floats(), [], {}),
)
def containers_grow_until_an_error(x, history, counts):
    """Appends and stores happen once each, in order, and survive the exception."""
    for value in x:
        history.append(value)
        key = int(value)
        counts[key] = counts.get(key, 0) + 1
    return len(history)
