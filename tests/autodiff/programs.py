"""Random programs with writes, loops and branches, judged by complex steps.

``python -m tests.autodiff.programs FIRST LAST [compiled]`` tries a range of seeds.
Every test in a program looks at real parts, so a complex step takes the same path.
"""

import random
import runpy
import sys
import tempfile
import traceback
from pathlib import Path

import tensolve
from tests.autodiff import differences

HEAD = """\
import numpy as np
def program(x, n):
    a, b, m = np.sin(x), x * 0.5, np.outer(x, np.cos(x))
    s, u, size, seen = x[0], x[1] * x[2], len(x), [x[3]]
    places = np.arange(size) * 3 // 4
"""
TAIL = """\
    return s + u * u + a @ np.cos(b) + np.sin(m).sum() + np.sin(np.array(seen)).sum()
"""

SCALARS = """\
s; u; 0.7; {v}[{i}]; m[{i}, {i}]; np.sin({s}); np.tanh({s} * {s}); ({s} - {s}); \
np.mean({V}); np.tanh({V} @ {V}); np.sin({v}[:{i}].sum()); np.trace(m) / size; \
np.sin({v}[{v}.real > 0.1].sum()); {v}[np.argmax({v}.real)]; np.prod(np.cos({V})); \
({s} if ({s}).real > 0.2 else {s})"""
VECTORS = """\
a; b; x; m[{i}]; m[:, {i}]; {v}[::-1]; {v}[places]; np.cos({V}); ({V} + {V}); \
np.tanh({V} * {V}); np.sin({V} * {s}); ({V} / (2 + np.sin({V}))); np.tanh(m @ {V}); \
np.roll({V}, 2); np.sin(np.cumsum({V})); np.where({v}.real > 0.1, {V}, {V}); \
m.mean(0); np.diagonal(m); np.concatenate([{v}[3:], {v}[:3]]); \
np.cos({V}[:, None] - {V}).mean(1)"""
STATEMENTS = """\
{t} = {s}; {t} += 0.3 * {s}; {w} = {V} * 0.9; {w}[:] = {V}; {w} += 0.2 * {V}; \
{w}[{i}] = {s}; {w}[{i}] *= np.cos({s}); {w}[1:] -= 0.3 * {V}[:-1]; \
{w}[::2] = {V}[::2]; {w}[:{i}] *= np.sin({s}); {w}[places] = {V}; \
np.add.at({w}, places, 0.2 * {V}); {w}[{v}.real > 0.1] = {s}; m[{i}] = {V} * 1; \
m[:, {i}] += 0.3 * {V}; m[{i}, {i}] = {s}; m = np.sin(m.T * {V}); a, b = b, a; \
m[0][-1] = {s}; m[1:, 1:] -= 0.2 * m[:-1, :-1]; seen.append({s})"""


class Writer:
    def __init__(self, seed):
        self.random, self.counters, self.depth = random.Random(seed), [], 0

    def __getitem__(self, name):
        """Fills a template's field."""
        choose = self.random.choice
        if name in "sV":
            return self.pick(SCALARS if name == "s" else VECTORS)
        indices = ["0", "2", "-1", *self.counters * 3]
        return choose({"v": "abx", "w": "ab", "t": "su", "i": indices}[name])

    def pick(self, templates):
        listed = templates.split("; ")
        self.depth += 1
        text = self.random.choice(listed[:6] if self.depth > 2 else listed)
        text = text.replace("np.sin({s})", "s") if self.depth > 3 else text
        text = text.format_map(self)
        self.depth -= 1
        return text

    def block(self, level):
        lines = []
        for _ in range(self.random.randint(1, 3) + 2 * (level == 1)):
            is_simple = (
                level > 2 + (self.random.random() < 0.3) or self.random.random() < 0.65
            )
            lines += [self.pick(STATEMENTS)] if is_simple else self.compound(level)
        return ["    " + line for line in lines]

    def compound(self, level):
        kind, name = self.random.randrange(6), f"k{level}"
        test = f"({self['s']}).real > 0.123"
        if kind < 2:
            other = ["else:", *self.block(level + 1)] if kind else []
            return [f"if {test}:", *self.block(level + 1), *other]
        ranges = ["n", "1, n", "n, 0, -1", *self.counters]
        head = [f"for {name} in range({self.random.choice(ranges)}):"]
        if kind == 2:
            head = [f"{name} = 0", f"while {name} < n and {test}:", f"    {name} += 1"]
        self.counters.append(name)
        body = self.block(level + 1)
        if kind == 3:
            jump = self.random.choice(["break", "continue"])
            body += [f"    if {test}:", f"        {jump}", *self.block(level + 1)]
        self.counters.pop()
        return head + body


def written(seed, folder):
    path = Path(folder) / f"program_{seed}.py"
    path.write_text(HEAD + "\n".join(Writer(seed).block(1)) + "\n" + TAIL)
    return runpy.run_path(str(path))["program"]


def check(seed, folder, run=differences.evaluated):
    """False if the tracer refuses the program itself."""
    program, x = written(seed, folder), differences.normal(9, seed=seed)
    along = differences.normal(2, 9, seed=seed)
    steps = [program(x + 1e-30j * row, 3).imag * 1e30 for row in along]
    try:
        found = run(tensolve.grad(program))(x, 3)
    except tensolve.NotCompiledError as refusal:
        assert "no derivative" not in str(refusal)
        return False
    differences.assert_near(along @ found, steps, 1e-9)
    return True


if __name__ == "__main__":
    first, last, *how = sys.argv[1:]
    run, agreed = differences.compiled if how else differences.evaluated, 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(int(first), int(last)):
            try:
                agreed += check(seed, folder, run)
            except Exception:
                print(f"seed {seed}: {traceback.format_exc(-2)}")
    print(f"{agreed} of {int(last) - int(first)} compile and agree")
