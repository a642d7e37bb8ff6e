import itertools
import math
import random

import pytest

from benchmarks.networks import NETWORKS
from tensolve.order import Chain, Network, Step, annealing
from tensolve.symbolic import as_expr, symbol


def brute_force(operands, result, extents):
    if len(operands) == 1:
        return 0
    costs = []
    for i, j in itertools.combinations(range(len(operands)), 2):
        rest = [x for at, x in enumerate(operands) if at not in (i, j)]
        both = operands[i] | operands[j]
        made = both & result.union(*rest)
        own = math.prod(extents[label] for label in both)
        costs.append(own + brute_force([*rest, made], result, extents))
    return min(costs)


def random_network(rng, count):
    operands, result = [set() for _ in range(count)], set()
    for label in range(count + 2):
        holders = rng.sample(range(count), rng.randint(1, min(3, count)))
        for at in holders:
            operands[at].add(label)
        if len(holders) == 1 or rng.random() < 0.2:
            result.add(label)
    return operands, result, {x: rng.choice([2, 3, 10, 50]) for x in range(count + 2)}


def cost_of(network, path, extents):
    made = {1 << at for at in range(len(network.operands))}
    for step in path:
        made.remove(step.left)
        made.remove(step.right)
        made.add(step.group)
    assert made == {network.everything}
    return sum(map(network.multiplications(extents), path))


@pytest.mark.parametrize("seed", range(40))
def test_small_networks_are_ordered_exactly(seed):
    rng = random.Random(seed)
    operands, result, extents = random_network(rng, rng.randint(2, 6))
    network = Network(operands, result)
    path = network.cheapest(extents)
    assert cost_of(network, path, extents) == brute_force(operands, result, extents)


@pytest.mark.parametrize("seed", range(20))
def test_survivors_hold_the_best_path_without_outer_products(seed):
    rng = random.Random(seed)
    count = rng.randint(2, 5)
    names = [rng.choice("abc") for _ in range(count + 1)]
    network = Network([(at, at + 1) for at in range(count)], (0, count))
    cost = network.multiplications(dict(enumerate(map(symbol, names))))
    survivors = network.survivors(cost, nonempty=True)
    for _ in range(10):
        sizes = {name: rng.randint(1, 300) for name in "abc"}
        chain = Chain.of(names, lanes=1).at(sizes)
        values = {symbol(name).atom: size for name, size in sizes.items()}
        least = min(as_expr(cost).evaluate(values) for cost, _ in survivors)
        assert least == chain.cost(chain.best())


@pytest.mark.parametrize("count", [7, 12, 20])
def test_a_long_chain_is_ordered_as_well_as_by_the_chain_solver(count):
    rng = random.Random(count)
    extents = {at: rng.randint(2, 200) for at in range(count + 1)}
    operands = [(at, at + 1) for at in rng.sample(range(count), count)]
    network = Network(operands, (0, count))
    chain = Chain.of(extents.values(), lanes=1)
    path = network.cheapest(extents)
    assert cost_of(network, path, extents) <= chain.cost(chain.best()).constant


@pytest.mark.parametrize("count", [8, 15, 40])
def test_a_large_network_gets_a_whole_path(count):
    operands, result, extents = random_network(random.Random(count), count)
    network = Network(operands, result)
    in_turn = [Step((1 << at) - 1, 1 << at) for at in range(1, count)]
    found = cost_of(network, network.cheapest(extents), extents)
    assert found <= cost_of(network, in_turn, extents)


@pytest.mark.parametrize(
    ("name", "best_known"),
    [
        ("grid_16", 1.9e7),
        ("sandwich_60", 4.7e7),
        ("circuit_104", 4.0e6),
        ("regular_50", 4.2e5),
    ],
)
def test_a_large_network_gets_a_good_path(name, best_known):
    operands, extents = NETWORKS[name]()
    network = Network(operands, ())
    path = network.cheapest(extents)
    assert cost_of(network, path, extents) < 1.5 * best_known
    annealing._search.cache_clear()
    assert network.cheapest(extents) == path


@pytest.mark.parametrize("seed", range(20))
def test_annealing_comes_near_the_exact_search(seed, monkeypatch):
    operands, result, extents = random_network(random.Random(seed), 8)
    network = Network(operands, result)
    found = cost_of(network, network.cheapest(extents), extents)
    monkeypatch.setattr("tensolve.order.network.EXACT_LIMIT", 8)
    assert found <= 1.1 * cost_of(network, network.cheapest(extents), extents)


@pytest.mark.parametrize("extent", [0, 1, 10**400])
def test_a_ring_of_extreme_extents(extent):
    network = Network([(at, (at + 1) % 30) for at in range(30)], ())
    extents = dict.fromkeys(range(30), extent)
    found = cost_of(network, network.cheapest(extents), extents)
    assert found == 28 * extent**3 + extent**2


def test_a_shuffled_chain_is_applied_to_its_vector():
    operands = [(at, at + 1) for at in range(30)] + [(30,)]
    random.Random(0).shuffle(operands)
    network, extents = Network(operands, [0]), dict.fromkeys(range(31), 100)
    assert cost_of(network, network.cheapest(extents), extents) == 30 * 100 * 100


def test_a_cost_may_forbid_steps():
    network, extents = Network([(0, 1), (1, 2), (2,)], [0]), dict.fromkeys(range(3), 9)
    assert Network.describe(network.cheapest(extents), "abv") == "(a (b v))"
    path = network.cheapest(extents, lambda step: 1 if step.right != 6 else None)
    assert Step(1, 6) not in path
    assert network.cheapest(extents, lambda step: None) is None


def test_a_result_label_must_come_from_an_operand():
    with pytest.raises(ValueError, match="label 5"):
        Network([(0, 1)], [5])
