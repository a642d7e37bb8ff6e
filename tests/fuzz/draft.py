"""A program while it is being written.

NumPy itself says which statements are valid, and what they yield: each one runs at
once on a few small *probes*. A probe gives every size the same value, except that
one size may be larger, so an extent's values over the probes identify it.
"""

import math
import re
import warnings
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

SIZES = "nmkb"
_USUAL, _LARGER = 5, 11
_PROBES = [
    {size: _LARGER if size == larger else _USUAL for size in SIZES}
    for larger in (None, *SIZES)
]
_MOST_AXES = 4
_MOST_PARAMETERS = 6


def measure(formula, sizes):
    return max(eval(formula, {}, sizes), 0)


@cache
def extent(formula):
    return tuple(measure(str(formula), sizes) for sizes in _PROBES)


def estimate(values, sizes):
    """About how large an extent is for these sizes, be it a sum or a product."""
    usual, *others = values
    pairs = [(x, max(sizes[s], _USUAL)) for s, x in zip(SIZES, others, strict=True)]
    added = usual + sum((x - usual) * (n - _USUAL) / 6 for x, n in pairs)
    powers = ((math.log(max(x, 1) / max(usual, 1), 2.2), n) for x, n in pairs)
    return max(added, usual * math.prod((n / _USUAL) ** power for power, n in powers))


_FORMS = ("{} + {}", "{} * {}", "{} - 1", "{} - 2", "{} + 1", "{} + 2", "({} + 1) // 2")
_FORMULAS = {
    extent(formula): formula
    for formula in (
        *(form.format(x, y) for form in _FORMS for x in SIZES for y in SIZES),
        *SIZES,
        *map(str, range(20)),
    )
}
ONE = extent(1)


class Misfit(Exception):
    """The statement being written does not suit the arrays at hand."""


@dataclass(frozen=True)
class Variable:
    name: str
    dtype: np.dtype
    shape: tuple

    def __str__(self):
        return self.name

    @property
    def ndim(self):
        return len(self.shape)


@dataclass(frozen=True)
class Parameter:
    """``shape`` and ``within`` are formulas. A Python number has no shape."""

    dtype: str
    shape: tuple | None
    within: str = "0"
    derived: str = ""


class Draft:
    """Each decision is drawn from ``random``.

    ``dtypes`` and ``extents`` are what new parameters are made of.
    """

    def __init__(self, random):
        self._random = random
        self.dtypes, self.extents = ["f8"], [extent("n")]
        self.lines, self.parameters, self.variables, self.results = [], {}, [], []
        self.shapes, self.loops, self.written = [], [], set()
        self._spaces = [{"np": np} for _ in _PROBES]

    def pick(self, options):
        if not options:
            raise Misfit
        return self._random.choice(options)

    def one_of(self, text):
        return self.pick([option.strip() for option in text.split("|")])

    def one_in(self, count):
        return self.pick(range(count)) == count - 1

    def shuffled(self, items):
        left = list(items)
        return tuple(left.pop(self.pick(range(len(left)))) for _ in list(left))

    def axis(self, x):
        return self.pick(range(x.ndim)) - x.ndim * self.one_in(4)

    def shape(self, ranks):
        return tuple(self.pick(self.extents) for _ in range(self.pick(ranks)))

    def array(self, ranks=(2, 1, 2, 3), kinds="biufc"):
        """Mostly the newest variable that will do, so that statements form chains."""
        fitting = [
            x
            for x in self.variables
            if x.dtype.kind in kinds and (x.ndim in ranks or x.ndim > max(ranks) >= 3)
        ]
        if fitting and not self.one_in(12):
            return self.pick(fitting) if self.one_in(3) else fitting[-1]
        dtypes = [x for x in self.dtypes if np.dtype(x).kind in kinds]
        return self.parameter(self.shape(ranks), self.pick(dtypes))

    def operand(self, shape):
        """A variable of exactly this shape."""
        fitting = [x for x in self.variables if x.shape == tuple(shape)]
        if fitting and (self.one_in(2) or not self._can_add(shape)):
            return self.pick(fitting)
        return self.parameter(shape, self.pick(self.dtypes))

    def partner(self, shape):
        """Something that broadcasts to this shape."""
        match self.pick(range(8)):
            case 0:
                return self.one_of("2 | 1 | 0 | 3 | 2.0 | True")
            case 1 if self.one_in(3):
                return self.number()
            case 2 | 3:
                tail = shape[self.pick(range(len(shape) + 1)) :]
                return self.operand([ONE if self.one_in(3) else n for n in tail])
            case 4 | 5:
                return self.pick([x for x in self.variables if _fits(x.shape, shape)])
        return self.operand(shape)

    def _can_add(self, shape):
        known = all(n in _FORMULAS for n in shape)
        return known and len(self.parameters) < _MOST_PARAMETERS

    def parameter(self, shape, dtype, within=None):
        """A new argument. One that indexes an extent stays out of other statements."""
        if not self._can_add([*shape, within or ONE]):
            raise Misfit
        name = "abcdeg"[len(self.parameters)]
        formulas = tuple(_FORMULAS[n] for n in shape)
        self.parameters[name] = Parameter(dtype, formulas, _FORMULAS.get(within, "0"))
        for probe, space in enumerate(self._spaces):
            space[name] = np.ones([n[probe] for n in shape], dtype)
        variable = self._variable(name)
        self.variables += [] if within else [variable]
        return variable

    def derived(self, expression, shape, dtype):
        """A new argument that the caller computes from the others."""
        variable = self.parameter(shape, dtype)
        plain = self.parameters[variable.name]
        self.parameters[variable.name] = replace(plain, derived=expression)
        return variable

    def number(self):
        name, dtype = self.pick([("s", "float"), ("j", "int")])
        self.parameters[name] = Parameter(dtype, None)
        for space in self._spaces:
            space[name] = 2.0 if dtype == "float" else 2
        return name

    def let(self, expression, final=False):
        """A ``final`` value is only returned, because it is rounded."""
        name = f"t{len(self.lines)}"
        self._try(f"{name} = {expression}")
        variable = self._variable(name)
        if variable.ndim > _MOST_AXES:
            raise Misfit
        self.lines.append(f"{name} = {expression}")
        self.results.append(variable)
        self.variables += [] if final else [variable]
        return variable

    def thin(self, mask):
        """Have a mask pick an extent that no other has, and that grows with its own."""
        for space in self._spaces:
            shape = np.shape(space[mask.name])
            space[mask.name] = np.arange(math.prod(shape)).reshape(shape) >= 3

    def do(self, statement, target):
        self._try(statement)
        self.lines.append(statement)
        self.variables = [x for x in self.variables if x.name != target.name]
        self.variables += [self._variable(target.name)]
        self.written.add(target.name)

    def _try(self, statement):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                warnings.filterwarnings("ignore", "overflow|invalid|divide|Degrees")
                warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
                code = compile(statement, "probe", "exec")
                for space in self._spaces:
                    exec(code, space)
        except Exception as error:
            raise Misfit from error

    def _variable(self, name):
        values = [np.asarray(space[name]) for space in self._spaces]
        shape = tuple(zip(*(value.shape for value in values), strict=True))
        self.shapes.append(shape)
        return Variable(name, values[0].dtype, shape)

    def finish(self):
        """Return what nothing else reads, and now and then something that is read."""
        text = "\n".join(self.lines)
        returned = [
            x.name
            for x in self.results
            if len(re.findall(rf"\b{x}\b", text)) == 1
            or x.name in self.written & {self.variables[-1].name}
            or self.one_in(2 if x.name in self.written else 8)
        ]
        return f"{text}\nreturn {', '.join(returned) or None}"


def _fits(shape, target):
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(n in (ONE, m) for n, m in pairs)
