"""Loop nests that can be lifted, threaded, skewed or tiled, and their near misses.

Each begins as a textbook kernel. A few small edits then add a dependence, take one
away, or leave a value in use after the loop.
"""

import ast
import textwrap
from dataclasses import replace

from tests.fuzz.cases import Array, Same
from tests.fuzz.control.scripts import Nest
from tests.fuzz.draft import Misfit

_KERNELS = """
for i in range(m): x[i] = a[i] * 2 + b[i]  # 9000
for i in range(1, m - 1): x[i] = a[i - 1] - 2 * a[i] + a[i + 1]  # 9000
for i in range(m): s += a[i] * b[i]  # 9000
for i in range(m): s = max(s, a[i] + b[i])  # 9000
for i in range(m): x[k[i]] += a[i]  # 9000
for i in range(m // 2): x[2 * i] = x[2 * i + 1] + a[i + m // 2]  # 9000
for i in range(1, m): x[i] = x[i - 1] + a[i]  # 9000
for i in range(m): x[i] = a[k[i]] / b[i] if b[i] != 0 else 1  # 9000
for i in range(m):  # 9000
    t = a[i] + b[i]
    if t > 0:
        x[i] = t
        s += 1
for i in range(m):  # 9000
    if a[i] > s:
        s, t = a[i], i
for i in range(m):  # 2500
    t, u = a[i], 0
    while u < n and t < 20:
        t, u = t * 2 + b[i], u + 1
    x[i] = u
for i in range(m):  # 2500
    t = a[i] * 0
    for j in range(k[i] % 7):
        t += b[k[j]] * a[i]
    x[i] = t
for i in range(m):  # 130
    for j in range(m): c[i, j] = d[i, j] + e[j, i] * a[j]
for i in range(m):  # 130
    for j in range(m): x[i] += c[i, j] * a[j]
for i in range(m):  # 130
    for j in range(i):
        t = d[i, j] - e[i, j]
        c[i, j] = t
        c[j, i] = t
for i in range(m):  # 130
    for j in range(i + 1, m):
        t = a[i] - a[j]
        x[i] += t
        x[j] -= t
        s += t * t
for i in range(m):  # 130
    for j in range(i + 1, m):
        t = np.sqrt(np.abs(a[i] - a[j]) / 4) / (b[j] ** 2 + 1) / 2
        if t < 0.4:
            u = np.floor(8 / (t + 1) / 2)
            x[i] += u
            x[j] -= u
            s += np.floor(t / 0.125)
for i in range(m):  # 9000
    t = np.floor(np.sqrt(np.abs(a[i]) / 2) / (b[i] ** 2 + 1) / 0.25)
    if t > s:
        s, u = t, i
    x[i // 9] += t
for u in range(n):  # 3000
    for i in range(m - 1, k[u] % 9, -1): x[i] = max(x[i], x[i - k[u] % 9] + a[u])
for u in range(n):  # 3000
    for i in range(m - 1): x[i] = (x[i + 1] + a[i - 1] - b[(i + 2) % m]) / 2
for i in range(1, m - 1):  # 130
    for j in range(1, m - 1):
        t = (c[i - 1, j] + c[i, j - 1] + d[i, j + 1]) / 4
        s = max(s, abs(t - c[i, j]))
        c[i, j] = t
for i in range(1, m):  # 600
    w = (x + d[:, i]) % 5
    x[:] = w
    c[:, i] = w - c[:, i - 1]
for i in range(1, m - 1):  # 130
    for j in range(1, m - 1):
        c[i, j] = d[i - 1, j] + d[i + 1, j] + d[i, j - 1] + d[i, j + 1]
for i in range(1, m):  # 130
    for j in range(1, m):
        c[i, j] = d[i, j] + min(c[i - 1, j], c[i, j - 1], c[i - 1, j - 1])
for u in range(n):  # 62
    for i in range(1, m - 1):
        for j in range(1, m - 1):
            c[i, j] = (c[i - 1, j] + c[i, j - 1] + c[i + 1, j] + c[i, j + 1]) / 4
for i in range(m):  # 130
    for j in range(1, m): c[i, j] = c[i, j - 1] + d[i, j]
for i in range(m):  # 33
    for j in range(m):
        for u in range(m): c[i, j] += d[i, u] * e[u, j]
for i in range(m):  # 33
    for j in range(i + 1):
        t = 0
        for u in range(j, m): t += d[i, u] * e[j, u]
        c[i, j] = t
for i in range(m - 2):  # 50
    for j in range(m - 2):
        for u in range(3):
            for v in range(3): c[i, j] += d[i + u, j + v] * e[u, v]
for i in range(m - 3):  # 70
    for j in range(m - 3): c[i, j] = np.abs(d[i : i + 3, j : j + 3] - e[:3, :3]).sum()
for i in range(m): x[i] = np.sum((c[i] - a) * b)  # 400
for i in range(m): x[i] = c[i, :i] @ a[:i]  # 400
for i in range(m): x[i] = (a[i] - c[i, :i] @ x[:i]) % 5  # 400
for i in range(m - 1, -1, -1): x[i] = np.sum(c[i + 1 :, i] * x[i + 1 :]) % 5 + 1  # 400
for i in range(m):  # 130
    for j in range(i): c[i, j] = (c[i, j] - c[i, :j] @ c[:j, j]) % 5
for i in range(m): x[i] = a[b == i % 3].sum()  # 2000
for i in range(m): c[i, : i + 1] = c[: i + 1, i] = d[: i + 1] @ d[i]  # 200
for i in range(m): c += np.outer(d[:, i], e[i])  # 130
for i in range(m): c[i:, i:] -= np.outer(d[i:, i], e[i, i:])  # 130
for i in range(m): c[:] = np.minimum(c, np.abs(c[:, i : i + 1]) + np.abs(c[i]))  # 130
for i in range(1, m): c[:, i] = c[:, i - 1] + d[:, i]  # 400
for i in range(m - 2, -1, -1): c[i] = np.maximum(c[i + 1], d[i])  # 400
for u in range(n): x += (c.T @ ((a - c @ x) % 3)) % 3  # 900
for u in range(n):  # 60000
    b[1:-1] = a[:-2] + a[2:] - a[1:-1]
    a[1:-1] = b[:-2] - b[2:]
for u in range(n):  # 800
    d[1:-1, 1:-1] = c[:-2, 1:-1] + c[2:, 1:-1] - c[1:-1, :-2] - c[1:-1, 2:]
    d[0] = d[1]
    c, d = d, c
for u in range(n):  # 800
    d[:, :-1] -= e[:, 1:] - e[:, :-1]
    c[:-1] += e[1:] - e[:-1]
    e[1:, 1:] += c[1:, 1:] - c[:-1, 1:] - d[1:, 1:] + d[1:, :-1]
for u in range(n):  # 60000
    w = a > 1
    a[w] = np.where(a[w] % 2 == 0, a[w] // 2, 3 * a[w] + 1)
    x[w] += 1
for u in range(n):  # 400
    w = 4 * c
    w[1:] -= c[:-1]
    w[:, :-1] -= d[:, 1:]
    c[:] = w % 5
"""
"""Each first line gives the largest ``m`` that plain Python gets through quickly."""

_GUESTS = """s += a[i]; x[i] = s; x[0] += 1; t = x[i - 1]; a[i] = t; c[i, 0] = c[0, i]
    b[-1] = i; s += 1 / a[i]; s += u; c[-1] = c[0]; x[u] = c[2, 3]; k[i] = k[0]
    if a[i] > 2 and i > m // 2: break; if b[i] < 0: continue; x[i + 2] += 0
    if i == m - 3: raise ValueError; assert x[i] < 9"""

_SUBSCRIPTS = """{} + 1; {} - 1; {} - 1; {} - 2; {} // 2; -1 - {}; m - 1 - {}; k[{}]
    0; -1; {} - m; 2 * {} % m; {} - n; {} - m // 2"""
_RANGES = """reversed({}); range(m); range(1, m); range(m - 1); range(0, m - 1, 2)
    range(m - 2, 0, -1); range(i); range(i, m - 1); range(m // 2); range(n); range(3)"""
_ARRAYS = ("abx", "cde")
_AXES = dict.fromkeys("abxk", 1) | dict.fromkeys("cde", 2)


def _choices(text):
    return [x.strip() for x in text.replace("\n", ";").split(";")]


def _kernels():
    lines = _KERNELS.splitlines()
    for loop in ast.parse(_KERNELS).body:
        yield loop, int(lines[loop.lineno - 1].partition("#")[2])


def case(p):
    loop, largest = p.pick(kernels := list(_kernels()))
    tree = ast.Module([loop], [])
    if p.one_in(6):
        other, its_largest = p.pick([x for x in kernels if x[0] is not loop])
        tree.body.append(other)
        largest = min(largest, its_largest)
    return nest_of(p, tree, largest, Nest, edits=p.pick((0, 1, 1, 1, 2, 2, 3)))


def nest_of(p, tree, largest, kind, edits, steps=(1, 2, 3, 5, 9)):
    for _ in range(edits):
        p.pick(_EDITS)(p, tree)
    named = {x.id for x in ast.walk(tree) if isinstance(x, ast.Name)}
    arrays = [x for x in _AXES if x in named]
    if any(_AXES[x] == 2 for x in arrays):
        largest = min(largest, 900)
    nest = kind(_function(p, tree, named, arrays), _calls(p, arrays, largest, steps))
    if replace(nest, calls=nest.calls[:1]).rehearse()[0] and not p.one_in(15):
        raise Misfit
    return nest


def _function(p, tree, named, arrays):
    scalars = [x for x in "stu" if x in named]
    shown = [x for x in "ijtu" if x in named and p.one_in(4)]
    lines = [f"m = len({p.pick(arrays)})"] * (not p.one_in(4))
    zero = p.one_of(f"0 | 0.0 | {p.pick(arrays)}.dtype.type(0)")
    lines += [f"{x} = {zero if x == 's' else 0}" for x in scalars]
    lines += [
        ast.unparse(tree),
        f"return [{', '.join(['s'] * ('s' in named) + shown)}]",
    ]
    body = textwrap.indent("\n".join(lines), "    ")
    return f"def f({', '.join(arrays)}, m, n):\n{body}"


def _calls(p, arrays, largest, steps):
    dtype, order = p.one_of("f8 | f8 | f8 | f4 | i8"), p.pick([(), (), (), (1, 0)])

    def array(name, m):
        if name == "k":
            distinct = Array("i8", (m,), fill="distinct")
            return p.pick([distinct, Array("i8", (m,), within=m)])
        fill = p.pick([*[""] * 9, "positive", "positive", "wild"])
        shape = (m,) * _AXES[name]
        return Array(dtype, shape, order if shape[1:] else (), fill=fill)

    def call(m, n):
        return [*(array(name, m) for name in arrays), m, n]

    sizes = p.pick((10, 13, 19)), largest - p.pick(range(8)), p.pick((9, 17, 33))
    calls = [call(m, p.pick(steps)) for m in sizes]
    if p.one_in(3):
        calls.append(_overlapping(p, p.pick(calls), arrays))
    if p.one_in(5):
        calls.append(call(p.pick((0, 1, 2, 3, 4, 12)), p.pick((0, 1, 4))))
    return calls


def _overlapping(p, call, arrays):
    alike = p.pick(_ARRAYS)
    group = [at for at, x in enumerate(arrays) if x in alike]
    if len(group) < 2:
        return call
    first, second = sorted(p.shuffled(group)[:2])
    offset = p.pick((0, 1, 2, call[-2], call[first].end - 1))
    spec = p.pick([Same(first), *[replace(call[second], over=(first, offset))] * 2])
    return [*call[:second], spec, *call[second + 1 :]]


def _expression(text):
    return ast.parse(text, mode="eval").body


def _nodes(tree, kind):
    return [x for x in ast.walk(tree) if isinstance(x, kind)]


def _shift_a_subscript(p, tree):
    access = p.pick(_nodes(tree, ast.Subscript))
    parts = getattr(access.slice, "elts", [access.slice])
    old = parts[at := p.pick(range(len(parts)))]
    if isinstance(old, ast.Slice):
        new = p.one_of("1: | :-1 | 2: | :-2 | 1:-1 | ::-1 | : | :i | i: | i + 1:")
    else:
        new = p.pick(_choices(_SUBSCRIPTS)).format(f"({ast.unparse(old)})")
    parts[at] = _expression(f"_[{new}]").slice
    access.slice = access.slice if parts[1:] else parts[0]


def _transpose_a_subscript(p, tree):
    pairs = (x.slice for x in _nodes(tree, ast.Subscript))
    p.pick([x for x in pairs if isinstance(x, ast.Tuple)]).elts.reverse()


def _rename(p, tree):
    group = p.pick([*_ARRAYS * 2, "iju"])
    names = [x for x in _nodes(tree, ast.Name) if x.id in group]
    p.pick(names).id = p.pick(names).id


def _change_a_range(p, tree):
    loop = p.pick(_nodes(tree, ast.For))
    is_outermost = loop in tree.body
    options = [x for x in _choices(_RANGES) if not (is_outermost and "(i" in x)]
    if loop.target.id == "u" and "n" in ast.unparse(loop.iter).partition("(")[2]:
        options = ["range(1, n)", "range(3)"]
    old = ast.unparse(loop.iter).removeprefix("reversed")
    loop.iter = _expression(p.pick(options).format(old))


def _change_an_update(p, tree):
    p.pick(_nodes(tree, ast.AugAssign)).op = p.pick([ast.Sub(), ast.Add(), ast.Mult()])


def _add_a_statement(p, tree):
    body = p.pick(_nodes(tree, ast.For)).body
    (guest,) = ast.parse(p.pick(_choices(_GUESTS))).body
    body.insert(p.pick(range(len(body) + 1)), guest)


def _add_a_condition(p, tree):
    body = p.pick(_nodes(tree, ast.For)).body
    test = p.one_of("a[i] > 0 | i % 2 | i != j | c[i, j] < 1 | u > 0 | i < m // 2")
    body[-1] = ast.If(_expression(test), [body[-1]], [])


_EDITS = (
    *[_shift_a_subscript, _rename, _add_a_statement] * 3,
    *[_change_a_range] * 2,
    _transpose_a_subscript,
    _change_an_update,
    _add_a_condition,
)
