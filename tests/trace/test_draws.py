"""Random numbers: the same values as plain NumPy, and the same state afterwards."""

import gc
import signal
import sys
import threading
import warnings

import numpy as np
import pytest

from tensolve import jit
from tensolve.graph.effects import is_native_draw
from tensolve.graph.nodes import DRAW, Call
from tensolve.graph.traverse import walk
from tensolve.trace import History, trace
from tests.oracle import assert_same_outcome, observe
from tests.systems import WINDOWS, posix

RANDOM = np.random
MAKERS = {
    "PCG64": lambda: RANDOM.default_rng(1),
    "Philox": lambda: RANDOM.Generator(RANDOM.Philox(2)),
    "legacy": lambda: RANDOM.RandomState(3),
}

# ``x`` is a positive vector, and ``n`` an int.
NATIVE = [
    "rng.random(), rng.random(3), rng.random((n, 70)), rng.random(()), rng.random(0)",
    "rng.standard_normal(), rng.standard_normal((n, 301)), rng.standard_normal(3)",
    "rng.standard_exponential(), rng.standard_exponential(n * 100)",
    "rng.normal(), rng.normal(x, 2), rng.normal(1, x[0], n), rng.normal(x, x, (2, 12))",
    "rng.uniform(), rng.uniform(-1, x), rng.uniform(high=n, size=[2, 3])",
    "rng.exponential(x[1]), rng.lognormal(0, x[2], 4), rng.laplace(), rng.gumbel(n)",
    "rng.poisson(x[0] * 30), rng.poisson(2, n), rng.logistic(size=2)",
    "rng.permutation(n), rng.permutation(x), rng.permutation(x.reshape(3, 4).T)",
    "rng.shuffle(x), rng.shuffle(x.reshape(4, 3)), rng.shuffle(x[::-2]), x + 0",
    "rng.choice(n), rng.choice(x), rng.choice(x, (2, n)), rng.choice([-1, 1], 5)",
    "rng.choice(12, p=x / x.sum()), rng.choice(x[:3], p=[0.2, 0, 0.8])",
    "rng.choice(x, 12, False), rng.choice(20000, 128, False), rng.choice(x, None, 0)",
    "rng.choice(x, (n, 2), p=x / x.sum()), rng.choice(3, 0, False)",
    "rng.gamma(x[0], 2), rng.standard_gamma(0.3, 50), rng.chisquare(n, n)",
    "rng.gamma(1), rng.gamma(x[0] * np.nan), rng.normal(0, np.nan), rng.gamma(np.inf)",
    "rng.poisson(x), rng.gamma(x, 2, (2, 12)), rng.gamma(2, x), rng.beta(1, x[::-1])",
    "rng.beta(0.001, 0.002, 99), rng.poisson(np.outer(x, np.arange(n * 50)).T % 9)",
    "rng.random((x > 1).sum()), rng.normal(size=int(x[0] * 9))",
    "rng.multivariate_normal(x[:2], np.eye(2), n), rng.standard_normal()",
    "rng.multivariate_normal(x, np.outer(x, x) + np.diag(x), (2, 3))",
    "rng.multivariate_normal([0, 1], [[1, x[0] / 9], [x[0] / 9, 2]])",
]
BY_NUMPY = [
    "rng.choice(x, 5, False), rng.choice(12, 4, p=x / x.sum()), rng.choice(n, None, 0)",
    "rng.triangular(0, x[0], 9), rng.negative_binomial(3, 0.5, n)",
    "rng.hypergeometric(5, 6, 3), rng.dirichlet(x, 2), rng.multinomial(n, x / 99, 2)",
]
# The legacy generator has routines of its own for these.
MODERN = [
    "rng.gamma(x[0], 2), rng.beta(x[0], 2, n), rng.chisquare(n), rng.standard_t(3, 2)",
    "rng.binomial(n * 50, x[0] / 9), rng.binomial(5, 0.9, 40), rng.geometric(0.2)",
    "rng.pareto(2), rng.power(3), rng.rayleigh(), rng.weibull(x[0]), rng.f(2, 3)",
    "rng.standard_cauchy(3), rng.vonmises(0, 2), rng.wald(1, 2), rng.zipf(2.5)",
    "rng.binomial(n, x / 9), rng.binomial(np.arange(n)[:, None], x / 3)",
    "rng.binomial(0, 0.3), rng.binomial(n, 0), rng.binomial(n, 1), rng.gamma(0, 1, 2)",
    "rng.standard_gamma(0.3), rng.logseries(0.5), rng.noncentral_chisquare(2, 1)",
    "rng.multinomial(n * 99, x / x.sum()), rng.multinomial(1, x[::-2] / 99)",
    "rng.multinomial(n, [0, 1.0, 0, 0]), rng.multinomial(0, x / 99), rng.random()",
]
OWN = {
    "modern": [
        "rng.integers(n), rng.integers(-5, 2**40, 9), rng.integers(1, 6, 3, 'i', 1)",
        "rng.integers(7, dtype=int), rng.integers(x.argmax() + 1), rng.integers(4, 5)",
        "rng.integers(0, 9, n, 'u1'), rng.integers(0, [3, 9]), rng.integers(2**63)",
        "rng.multivariate_normal(x, np.outer(x, x) + np.diag(x), n, method='cholesky')",
        "rng.multivariate_normal(x, np.diag(x - 1), check_valid='ignore')",
        "rng.multivariate_normal(x, np.diag(x - 1), check_valid='raise')",
        "rng.integers(2, dtype=bool), rng.integers(2**32), rng.integers(0, 3, ())",
        "rng.random(dtype='f4'), rng.standard_normal(n, 'f4'), rng.random(out=x) + 0",
        "rng.choice(x.reshape(3, 4), 5, axis=1), rng.permutation(x.reshape(3, 4), 1)",
    ],
    "legacy": [
        "rng.rand(), rng.rand(n, 2), rng.randn(), rng.randn(n), rng.random_sample(2)",
        "rng.randint(n), rng.randint(-5, 2**40, 50), rng.randint(0, 9, 3, 'i2')",
        "rng.randn(), rng.seed(n), rng.randn(), rng.randint(5, dtype='i8')",
    ],
}
INVALID = [
    "rng.normal(0, 2 - x[0] * 9)",
    "rng.normal(0, x - 1)",
    "rng.normal(0, -0.0 * x[0])",
    "rng.normal(x, size=5)",
    "rng.uniform(x[0] * np.inf)",
    "rng.uniform(x[0], -1)",
    "rng.poisson(x[0] * np.nan)",
    "rng.poisson(-x)",
    "rng.choice(12, p=x)",
    "rng.choice(x[x < 0])",
    "rng.multinomial(n, x / 3)",
    "rng.multinomial(-n, x / 99)",
    "rng.multinomial(n, x / 99 - 0.01)",
    "rng.multivariate_normal(x[:2], np.eye(2) * x[0] * np.nan)",
    "rng.multivariate_normal(x[:2], np.eye(3))",
    "rng.choice(3, 5 + n, False)",
    "rng.random(-int(x[0] + 1))",
    "(rng.integers if hasattr(rng, 'integers') else rng.randint)(-x.argmax())",
]


def state_of(rng):
    return repr(
        rng.__getstate__()
        if isinstance(rng, RANDOM.RandomState)
        else rng.bit_generator.state
    )


def arguments(make, n):
    return make(), np.linspace(0.5, 2.5, 12)[::-1].copy(), n


def assert_same_stream(function, make, counts=(5, 40), **options):
    compiled = jit(function, strict=True, **options)
    for n in counts:
        ours, theirs = arguments(make, n), arguments(make, n)
        for _ in range(2):
            actual = observe(lambda *a, rng=ours[0]: compiled(rng, *a), ours[1:])
            expected = observe(lambda *a, rng=theirs[0]: function(rng, *a), theirs[1:])
            assert_same_outcome(actual, expected)
            assert state_of(ours[0]) == state_of(theirs[0])


def function_of(text):
    return eval(f"lambda rng, x, n: ({text})", {"np": np})


def draws_of(function, make):
    graph = trace(function, arguments(make, 5), {}, History()).graph
    return [x for x in walk(graph) if isinstance(x, Call) and x.function == DRAW]


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("text", NATIVE + BY_NUMPY + MODERN)
def test_methods_of_every_generator(text, kind):
    function = function_of(text)
    assert_same_stream(function, MAKERS[kind])
    if text in NATIVE or (text in MODERN and kind != "legacy"):
        draws = draws_of(function, MAKERS[kind])
        assert all(is_native_draw(x) or 0 in x.returns[0].shape for x in draws)


@pytest.mark.parametrize(("kind", "text"), [(k, x) for k in OWN for x in OWN[k]])
def test_methods_of_one_kind(kind, text):
    assert_same_stream(function_of(text), MAKERS.get(kind, MAKERS["PCG64"]))


@pytest.mark.parametrize("kind", ["PCG64", "legacy"])
@pytest.mark.parametrize("text", INVALID)
def test_invalid_arguments_stop_the_stream(text, kind):
    function = function_of(f"rng.random(), {text}, rng.random()")
    assert_same_stream(function, MAKERS[kind], counts=[5])


@pytest.mark.parametrize("kind", ["PCG64", "legacy"])
def test_a_covariance_that_is_not_definite_warns(kind):
    function = function_of("rng.multivariate_normal(x[:2], np.diag(x[:2] - 2.4))")
    with pytest.warns(RuntimeWarning, match="positive-semidefinite"):
        expected = function(*arguments(MAKERS[kind], 5))
    with pytest.warns(RuntimeWarning, match="positive-semidefinite"):
        actual = jit(function, strict=True)(*arguments(MAKERS[kind], 5))
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("bits", ["PCG64", "PCG64DXSM", "MT19937", "SFC64"])
@pytest.mark.parametrize("kind", [RANDOM.Generator, RANDOM.RandomState])
def test_long_streams_have_numpys_bits(kind, bits):
    top = 31 if WINDOWS and kind is RANDOM.RandomState else 32
    function = function_of(
        "rng.random(n), rng.standard_normal(n), rng.choice(9),"
        "rng.standard_exponential(n), rng.permutation(n), rng.random(n // 100),"
        f"rng.choice({3 << top - 2}, n), rng.choice(100, n), rng.choice({2**top}, 3),"
        "rng.gamma(0.4, 2, n), rng.gamma(2.5, size=n), rng.beta(0.5, 1, n),"
        "rng.binomial(900, 0.3, n), rng.poisson(np.arange(n) % 40), rng.beta(2, 0.5, n)"
    )
    ours, theirs = (kind(getattr(RANDOM, bits)(7)) for _ in range(2))
    actual = jit(function, strict=True)(ours, None, 100_003)
    np.testing.assert_equal(actual, function(theirs, None, 100_003))
    assert state_of(ours) == state_of(theirs)


def walks(rng, x, n):
    position = 0.0
    for i in range(n * 20):
        rng.random()
        if rng.random() < 0.5:
            step = rng.normal(0, x[i % 12])
            while abs(step) > 1:
                step = rng.uniform(-2, 2)
            position += step
        x[rng.choice(12)] += rng.triangular(0, 1, 2) * rng.random(3).sum()
    return position


def only_draws(rng, x, n):
    for _ in range(n * 20):
        rng.standard_normal(50)


def evolves(rng, x, n):
    u = np.zeros((n, 60))
    for _ in range(n * 4):
        u = 0.9 * u + rng.standard_normal(u.shape) * (rng.random(60) < 0.5)
    return u


def warns_late(rng, x, n):
    total = 0.0
    for i in range(n * 20):
        total += rng.normal() + np.exp(x[0] * i * 8)
    return total, np.log(rng.normal(size=n * 20))


def bails_out(rng, x, n):
    number = 1
    for i in range(n * 4):
        x[i % 12] += rng.normal()
        number *= 2 + rng.poisson(3)
    return number


def raises_late(rng, x, n):
    for i in range(n * 4):
        x[i] = rng.normal()


class Lattice:
    def __init__(self, rng, spins):
        self.rng, self.spins = rng, spins

    def flip(self):
        i, j = (self.rng.choice(n) for n in self.spins.shape)
        if self.rng.uniform() < np.exp(-self.spins[i - 1, j]):
            self.spins[i, j] *= self.rng.choice([-1, 1])


def owns_a_generator(rng, x, n):
    lattice = Lattice(rng, x.reshape(3, 4))
    for _ in range(n * 10):
        lattice.flip()


def resamples(rng, x, n):
    order, means = np.arange(len(x)), []
    for _ in range(n * 4):
        rng.shuffle(order)
        a, b = rng.choice(len(x), size=2, replace=False)
        means.append(rng.choice(x, len(x)).mean() + x[order[:3]].sum() + x[a] - x[b])
    return np.array(means)


def leaps(rng, x, n):
    few, many = x[:3].copy(), np.ones((n, 20)).T
    for _ in range(n * 3):
        few += rng.poisson(np.sqrt(few)) - rng.binomial(few.astype(int), 0.1)
        many = rng.poisson(many / 2) + rng.gamma(x[:, None], 0.1).sum()
    return few, many.copy()


PROGRAMS = [
    leaps,
    owns_a_generator,
    resamples,
    walks,
    only_draws,
    evolves,
    warns_late,
    bails_out,
    raises_late,
]


@pytest.mark.parametrize("kind", ["PCG64", "legacy"])
@pytest.mark.parametrize("function", PROGRAMS)
def test_programs(function, kind):
    assert_same_stream(function, MAKERS[kind])


@pytest.mark.parametrize("function", [evolves, bails_out, raises_late])
def test_on_a_gpu(function):
    assert_same_stream(function, MAKERS["PCG64"], counts=[3, 9], device="cuda-sim")


@pytest.mark.parametrize("action", ["always", "error"])
def test_a_call_that_starts_again_to_warn_draws_once(action):
    compiled, states = jit(warns_late, strict=True), []
    for function in (compiled, warns_late):
        rng, x, n = arguments(MAKERS["legacy"], 5)
        with warnings.catch_warnings(record=True, action=action):
            try:
                function(rng, x, n)
            except RuntimeWarning:
                assert action == "error"
        states.append(state_of(rng))
    assert states[0] == states[1]


def seeds_itself(seed, n):
    np.random.seed(seed)
    own, other = RANDOM.default_rng(seed), RANDOM.Generator(RANDOM.SFC64(seed=4))
    same = RANDOM.default_rng(own)
    drawn = np.random.randn(n), own.random(n), same.normal(), other.integers(n)
    return *drawn, RANDOM.RandomState(seed).rand(), np.random.randint(n), own


def test_global_and_new_generators():
    compiled, before = jit(seeds_itself, strict=True), RANDOM.get_state()
    for seed in (1, 2, 2):
        results = []
        for function in (compiled, seeds_itself):
            *values, own = function(seed, 11)
            results.append((values, state_of(own), RANDOM.get_state()))
        np.testing.assert_equal(*results)
    assert compiled.cache_info().traces == 1
    RANDOM.set_state(before)


def test_two_generators_may_share_their_bits():
    def function(a, b):
        return a.random(50), b.normal(), a.integers(9)

    def pairs():
        bits = RANDOM.PCG64(0)
        yield RANDOM.default_rng(1), RANDOM.default_rng(2)
        yield (RANDOM.default_rng(3),) * 2
        yield RANDOM.Generator(bits), RANDOM.Generator(bits)

    compiled = jit(function, strict=True)
    for ours, theirs in zip(pairs(), pairs(), strict=True):
        np.testing.assert_equal(compiled(*ours), function(*theirs))


def test_threads_share_a_generator_and_no_number():
    compiled, rng, drawn = jit(lambda rng: rng.random(40_000)), MAKERS["PCG64"](), []

    def work(function):
        drawn.extend([function(rng) for _ in range(10)])

    functions = compiled, compiled, compiled.__wrapped__
    threads = [threading.Thread(target=work, args=(x,)) for x in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    expected = MAKERS["PCG64"]().random((30, 40_000))
    assert sorted(x[0] + x[-1] for x in drawn) == sorted(
        expected[:, 0] + expected[:, -1]
    )


def test_explain_draws_nothing():
    rng = MAKERS["PCG64"]()
    before = state_of(rng)
    report = jit(lambda x: x + rng.random(50)).explain(np.ones(50), measure=True)
    assert str(report)
    assert state_of(rng) == before


@posix
def test_the_lock_is_free_after_any_end():
    def interrupt(*_):
        raise KeyboardInterrupt

    rng = MAKERS["PCG64"]()
    endless = jit(only_draws, strict=True)
    endless(rng, None, 5)
    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        endless(rng, None, 10**8)
    signal.signal(signal.SIGVTALRM, before)
    with pytest.raises(IndexError):
        jit(raises_late)(rng, np.ones(12), 5)
    jit(bails_out)(rng, np.ones(12), 40)
    other = threading.Thread(target=rng.random, daemon=True)
    other.start()
    other.join(10)
    assert not other.is_alive()


def test_no_generator_outlives_its_call():
    rng, compiled = MAKERS["PCG64"](), jit(walks, strict=True)
    owners = sys.getrefcount(rng), sys.getrefcount(rng.bit_generator)
    for _ in range(2):
        compiled(rng, np.ones(12), 5)
    gc.collect()
    assert (sys.getrefcount(rng), sys.getrefcount(rng.bit_generator)) == owners


@pytest.mark.parametrize("kind", [np.random.MT19937, np.random.PCG64, np.random.SFC64])
def test_long_runs_keep_the_stream_from_any_position(kind):
    def draws(legacy, rng, n):
        odd = legacy.randint(9, size=n % 4), rng.integers(9, size=n % 4, dtype="i4")
        old = legacy.rand(n), legacy.randn(n), legacy.randn(n + 1), legacy.randn()
        return *odd, *old, rng.random(n), rng.standard_normal(n), rng.random()

    compiled = jit(draws, strict=True)
    ours, theirs = (
        (np.random.RandomState(kind(1)), np.random.Generator(kind(2))) for _ in "ab"
    )
    for n in 49, 311, 312, 626, 17001, 40000, 50:
        pairs = zip(compiled(*ours, n), draws(*theirs, n), strict=True)
        assert all(np.array_equal(*pair) for pair in pairs)
        np.testing.assert_equal(ours[0].get_state(False), theirs[0].get_state(False))
        np.testing.assert_equal(*(x[1].bit_generator.state for x in (ours, theirs)))
