"""Random linear algebra, with every rewrite made to look cheaper than the source."""

import random

import numpy as np
import pytest

from tensolve.plan import blocks
from tensolve.plan.reorder.costs import Prices
from tests.oracle import assert_same_outcomes
from tests.plan.reorder.harness import Redone, Reordered


class Program:
    """Source text in which ``matrix(rows, columns)`` draws an expression."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.dtype = rng.choice(["f8", "f8", "f8", "i4", "c16"])
        self.extents = rng.sample([1, 2, 3, 9, 10, 11], 3)
        self.shapes, self.lines, self.made, self.writes = [], [], {}, rng.random() < 0.2
        results = [self.result() for _ in range(rng.randint(1, 3))]
        names = ", ".join(f"a{at}" for at in range(len(self.shapes)))
        body = "\n    ".join([*self.lines, f"return {', '.join(results)}"])
        self.source = f"def f({names}):\n    {body}\n"
        scope = {"np": np}
        exec(self.source, scope)
        self.function = scope["f"]

    def inputs(self):
        rng = np.random.default_rng(0)
        arrays = [rng.integers(1, 4, x) * rng.choice([-1, 1], x) for x in self.shapes]
        return [[np.array(array, self.dtype) for array in arrays]]

    def argument(self, *shape):
        self.shapes.append(shape)
        return f"a{len(self.shapes) - 1}"

    def result(self):
        m, n = self.rng.choices(self.extents, k=2)
        x, new = self.matrix(m, n, 3), self.argument
        return self.rng.choice(
            [
                lambda: f"{x} * 1",
                lambda: f"{x} @ {new(n)}",
                lambda: f"{new(m)} @ {x} @ {new(n)}",
                lambda: f"{x}.sum(dtype='{self.dtype}')",
                lambda: f"{x}.sum(0, '{self.dtype}', keepdims=True)",
                lambda: f"np.trace({x}, dtype='{self.dtype}')",
                lambda: f"np.diagonal({x}).copy()",
                lambda: f"({x} * {self.matrix(m, n, 2)}).sum(1, '{self.dtype}')",
                lambda: f"{new(2, m, m)} @ {x} @ {new(2, n, 2)}",
            ]
        )()

    def matrix(self, m, n, depth):
        rng, known = self.rng, self.made.setdefault((m, n), [])
        if known and rng.random() < 0.3:
            return rng.choice(known)
        k, new = rng.choice(self.extents), self.argument

        def part(rows=m, columns=n):
            return self.matrix(rows, columns, depth - rng.randint(1, 2))

        rules = [lambda: new(m, n), lambda: f"{new(n, m)}.T"]
        if m == n:
            rules += [lambda: f"np.eye({m}, dtype='{self.dtype}')"]
            rules += [lambda: f"np.diag({new(m)})"]
        if depth > 0:
            rules = [lambda: f"{part(m, k)} @ {part(k, n)}"] * 6 + [
                lambda: f"{part(n, m)}.T",
                lambda: f"{part()} + {part()}",
                lambda: f"{part()} - {part(m, k)} @ {part(k, n)}",
                lambda: f"{new(n)} + {part(m, k)} @ {part(k, n)}",
                lambda: f"-{part()}",
                lambda: f"3 * {part()}",
                lambda: f"{part()} * {new()}",
                lambda: f"{part()} * {new(m, 1)}",
                lambda: f"{part()} * {part()}",
                lambda: f"{part(m + 1, n)}[:{m}]",
                lambda: f"np.outer({new(m)}, {part(n, k)} @ {new(k)})",
                lambda: f"np.broadcast_to({part(1, n)}, ({m}, {n}))",
                lambda: f"np.ones(({m}, {k}), '{self.dtype}') @ {part(k, n)}",
                lambda: (
                    f"({part(m, k)}[..., None] * {part(k, n)}).sum(1, '{self.dtype}')"
                ),
                lambda: (
                    f"np.einsum('ia,ab,a,jb->ij', {part(m, k)}, {part(k, 2)}, "
                    f"{new(k)}, {part(n, 2)})"
                ),
            ]
            if self.dtype != "i4":
                rules += [
                    lambda: f"{part()} / {new(n)}",
                    lambda: f"np.linalg.inv({new(m, m)} + 40 * np.eye({m})) @ {part()}",
                    lambda: f"{part()} @ np.linalg.inv({new(n, n)} + 40 * np.eye({n}))",
                ]
        text = rng.choice(rules)()
        known.append(f"t{len(self.lines)}")
        self.lines.append(f"{known[-1]} = {text}")
        name = known[-1]
        if self.writes and self.shapes and rng.random() < 0.15:
            self.lines.append(f"a{rng.randrange(len(self.shapes))}[...] *= 2")
        return name


@pytest.fixture
def eager(monkeypatch):
    written = Prices.written
    monkeypatch.setattr(Prices, "written", lambda *args: written(*args) * 10**4 + 10**7)


SEEDS = range(80)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_rewrite_matches_numpy(seed, eager):
    program = Program(seed)
    print(program.source)
    compiled = Reordered(program.function)
    assert_same_outcomes(
        compiled, program.function, program.inputs, slack=1e3, layout=False
    )
    # No estimate can vouch for a result that is zero throughout.
    (arguments,) = program.inputs()
    results = program.function(*arguments)
    results = results if isinstance(results, tuple) else [results]
    assert compiled.redos <= sum(not np.any(x) for x in results)


@pytest.mark.parametrize("seed", SEEDS[:30])
def test_the_written_order_in_blocks_matches_numpy(seed, eager, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 16)
    program = Program(seed)
    print(program.source)
    compiled = Redone(program.function)
    assert_same_outcomes(
        compiled, program.function, program.inputs, slack=1e3, layout=False
    )
