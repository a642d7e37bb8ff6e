"""Time loops of random stencils, planned as if every array were beyond the cache."""

import ast
import re

from tests.fuzz.control.nests import nest_of
from tests.fuzz.control.scripts import TiledNest

_STENCILS = """F[W] = (F[W] + F[W] - F[W]) % 7 | F[W] -= F[W] - F[W] | F[W] = F[W] + u
    | F[W] += np.maximum(F[W], F[W]) % 3 | F[W] = np.where(F[W] > 0, F[W], 1)
    | w = F[W] - F[W]; F[W] = w % 5 | w = F[W]; F[W] += w % 3 | F[W] = F[W] // F[W]
    | w = F.copy(); F[W] = w[W] + w[W] | F[W] = F[W] * a[R, None] + b[C]"""
_OTHERS = """F[E] = F[E] | F[:, E] = F[:, E] | F[E] = a[u] | F[E, E] += 1 | F[:, E] = b
    | F[E] = F[:, E] | F[u] += 1 | x[u] = F[E, E] | x += F[E] | s += F[E].max()
    | c, d = d, c | c, d, e = d, e, c | F[:] = np.roll(F, E, 1) | F += F % 3
    | F[:] = np.roll(F, 1, 0) | F[::2] = F[::2] + 1 | x += np.sign(F.T @ (a - F @ x))
    | a[:] = (np.maximum(F @ x, 0) * a) @ F % 5 | x[:] = F.max(1)
    | w = F @ x; b[:] = (w - a) @ F % 3; a[:] = w % 5 | b += F @ x % 3; x += a @ F % 3
    | F[...] = F.T"""


def case(p):
    lines = [_statement(p) for _ in range(p.pick((1, 2, 2, 3, 3, 4, 5)))]
    tree = ast.parse("\n    ".join(["for u in range(n):", *lines]))
    return nest_of(p, tree, 70, TiledNest, edits=p.one_in(5), steps=(3, 4, 7, 9, 9))


def _statement(p):
    """F stands for a field, W for a window of rows R and columns C, E for an edge."""
    margins = {"R": p.pick((0, 1, 1, 2, 2, 4)), "C": p.pick((0, 0, 1, 2))}

    def fill(hole):
        if hole[0] in margins:
            start = p.pick(range(margins[hole[0]] + 1))
            return f"{start or ''}:{start - margins[hole[0]] or ''}"
        return p.one_of(
            "c | d | e" if hole[0] == "F" else "0 | 0 | 1 | -1 | -1 | -2 | 5"
        )

    template = p.one_of(_OTHERS if p.one_in(3) else _STENCILS)
    return re.sub(r"\b[FRCE]\b", fill, template.replace("W", "R, C"))
