"""What the prover shows is true of every integer point that satisfies its facts."""

import itertools
import random

import pytest

from tensolve.symbolic import Condition, as_expr, maximum, minimum, symbol
from tensolve.symbolic.facts import Facts

SYMBOLS = n, w, i, j = symbol("n"), symbol("w", None), symbol("i"), symbol("j", None)
AGES = {x.atom: age for age, x in enumerate(SYMBOLS)}
at_least, below, equal = Condition.at_least, Condition.below, Condition.equal


def knowing(*conditions):
    facts = Facts(AGES.__getitem__)
    for condition in conditions:
        facts.assume(condition)
    return facts


BAND = maximum(1, i - w)
THEOREMS = {
    "triangle": ([below(i, n), below(j, i)], below(j + 1, n)),
    "inner loop runs": ([at_least(j, 0), below(j, i)], at_least(i, 1)),
    "band starts": ([at_least(j, 0)], at_least(BAND + j, 1)),
    "band ends": ([below(j, minimum(n, i + w) - BAND)], below(BAND + j, n)),
    "clamped count": ([below(i, maximum(0, n - w))], below(w + i, n)),
    "half": ([below(i, n // 2)], below(i, n - 1 - i)),
    "bisection": ([below(i, j), at_least(n, j)], below((i + j) // 2, n)),
    "middle": ([below(i, j)], at_least((i + j) // 2, i)),
    "wrapped": ([below(i, n)], below(j % n, n)),
    "wrapped by hand": ([below(i, n)], below(j - n * (j // n), n)),
    "stepped": ([at_least(w, 1), below(i, (n + w - 1) // w)], below(w * i, n)),
    "flat": ([below(i, n), at_least(j, 0), below(j, w)], below(i * w + j, n * w)),
    "tag": ([at_least(1, i), ~equal(i, 0)], equal(i, 1)),
    "tags in any order": ([at_least(2, i), ~equal(i, 1), ~equal(i, 0)], equal(i, 2)),
    "apart": ([~equal(i, j)], ~equal(j, i)),
    "sieve": ([at_least(i, 2), at_least(n, i * i)], at_least(n, i)),
}


@pytest.mark.parametrize("name", THEOREMS)
def test_proves_what_loops_need(name):
    facts, goal = THEOREMS[name]
    assert knowing(*facts).proves(goal)
    assert not knowing(*facts).proves(~goal)


def test_a_copy_keeps_its_facts_to_itself():
    outer = knowing(below(i, n))
    inner = outer.copy()
    inner.assume(below(j, i))
    assert inner.proves(below(j, n))
    assert not outer.proves(below(j, n))


def is_static(value):
    return not value.atoms & {i.atom, j.atom}


def test_premises_are_the_worst_case():
    assert knowing(below(i, n)).premises(below(i + 1, w), is_static) == (w - n - 1,)


def expression(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice([*SYMBOLS, as_expr(rng.randint(-2, 3))])
    left, right = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    divisor = rng.choice([2, 3, n + 1, i + 1])
    sums = [left + right, left - right] * 3
    others = left * right, minimum(left, right), maximum(left, right)
    return rng.choice([*sums, *others, 2 * left, left // divisor, left % divisor])


def condition(rng):
    return Condition(expression(rng, 2), rng.choice([">="] * 4 + ["==", "!="]))


@pytest.mark.parametrize("seed", range(4))
def test_proofs_hold_at_every_point(seed):
    rng, proofs = random.Random(seed), 0
    grid = itertools.product(range(4), range(-2, 3), range(4), range(-2, 4))
    everywhere = [dict(zip(AGES, point, strict=True)) for point in grid]
    for _ in range(25):
        stated = [condition(rng) for _ in range(rng.randint(1, 4))]
        facts = knowing(*stated)
        points = [x for x in everywhere if all(fact.holds(x) for fact in stated)]
        for _ in range(12):
            near = rng.choice(stated).value + expression(rng, 1)
            goal = rng.choice([condition(rng), Condition(near, ">=")])
            premises = facts.premises(goal, rng.choice([None, is_static]))
            if premises is None or goal.decide():
                continue
            proofs += 1
            for point in points:
                if all(premise.evaluate(point) >= 0 for premise in premises):
                    assert goal.holds(point), (stated, goal, premises, point)
    assert proofs > 20
