"""The array IR.

Casts and broadcasts are explicit, so no later pass knows NumPy's rules. Side effects
happen in the order of ``Graph.nodes``, and ``effects`` says which each node has.

Nodes are compared by identity, and never changed after tracing. They are not declared
``frozen``, which would make them much slower to import and to create.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeGuard

import numpy as np

from tensolve.symbolic import Expr, Symbol

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[Expr, ...]
Order: TypeAlias = tuple[int, ...]
"""Axes from the slowest in memory to the fastest; C order is ``(0, 1, ...)``."""


@dataclass(frozen=True)
class Location:
    """A line of the user's program."""

    file: str
    line: int
    label: str | None = field(default=None, compare=False)
    """For reports: the statement of a loop or branch, or a variable that it carries."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(eq=False, repr=False)
class _Array:
    shape: Shape
    dtype: DType
    location: Location | None = field(default=None, kw_only=True)
    site: int | None = field(default=None, kw_only=True)
    """Under what number its floating-point errors are reported, if they are."""


@dataclass(eq=False, repr=False)
class Input(_Array):
    """The caller's array or scalar number ``index``; strides count elements."""

    index: int
    strides: tuple[Expr, ...]


class Local(Input):
    """An input that a body has consumed, and that is no array of the caller's."""


@dataclass(eq=False, repr=False)
class Constant(_Array):
    """One number everywhere, held as its bytes so that -0.0 and NaN compare right."""

    bits: bytes

    @property
    def value(self) -> np.generic:
        value: np.generic = np.frombuffer(self.bits, self.dtype)[0]
        return value


@dataclass(eq=False, repr=False)
class Size(_Array):
    """A size expression as an int64 scalar. One that ``fits`` needs no test."""

    value: Expr
    fits: bool = False


@dataclass(eq=False, repr=False)
class Iota(_Array):
    """The int64 vector 0, 1, 2..."""


@dataclass(eq=False, repr=False)
class Map(_Array):
    """An elementwise operation on operands of the result's shape.

    ``op`` names a ufunc, whose operands have the dtypes of one of its loops, or is
    ``"where"``, ``"clip"``, ``"cast"``, ``"reinterpret"``, ``"copy"``, ``"real"``,
    ``"imag"`` or ``"complex"``, or is defined in ``python_numbers``. ``"wrap"`` adds an
    extent to a negative index. ``"power"`` is C's ``pow``, without NumPy's shortcuts.
    Planning may put a word before an ``op`` to choose its routine, as in
    ``"precise log"``. It also makes ``"2 ranked"`` and the like: the third least of any
    number of operands, with NaN last. ``"2 or nan ranked"`` is NaN if any operand is.
    """

    op: str
    operands: tuple[Node, ...]


def unqualified(op: str) -> str:
    """The operation that ``op`` is a form of."""
    return op.rpartition(" ")[2]


def rank_of(op: str) -> int:
    return int(op.partition(" ")[0])


def spreads_nan(op: str) -> bool:
    return "or nan" in op


@dataclass(eq=False, repr=False)
class Addressing(Map):
    """A step from an index to a coordinate. It is stored only if read many times."""


Moves: TypeAlias = tuple[tuple[int, Expr], ...]
"""What one step along a view's axis does: ``(operand axis, step)`` pairs."""


@dataclass(eq=False, repr=False)
class View(_Array):
    """A strided window: any mix of transpose, slice, broadcast and diagonal.

    It begins at ``starts`` in the operand and has ``moves`` for each of its own
    axes: none to broadcast, two for a diagonal. It never leaves the operand.
    """

    operand: Node
    starts: tuple[Expr, ...]
    moves: tuple[Moves, ...]


@dataclass(eq=False, repr=False)
class Reshape(_Array):
    """The same elements in row-major order."""

    operand: Node


@dataclass(eq=False, repr=False)
class Gather(_Array):
    """A view whose coordinates are data.

    Each operand axis takes its coordinate from an axis of the result (an int), or
    from an int64 array of the result's shape that an earlier check found in range.
    """

    operand: Node
    coordinates: tuple[Node | int, ...]


@dataclass(eq=False, repr=False)
class Concatenate(_Array):
    operands: tuple[Node, ...]
    axis: int


@dataclass(eq=False, repr=False)
class Reduce(_Array):
    """Fold away ``axes``, which are sorted.

    ``op`` names an associative ufunc, or is ``"argmax"`` or ``"argmin"`` over one
    axis. An ``op`` with no identity never gets an empty axis.
    """

    op: str
    operand: Node
    axes: tuple[int, ...]


@dataclass(eq=False, repr=False)
class Scan(_Array):
    """``op.accumulate`` along an axis."""

    op: str
    operand: Node
    axis: int


@dataclass(eq=False, repr=False)
class Contract(_Array):
    """An einsum of two or more operands of the result's dtype.

    Axes with one label have one extent, and no label repeats within an operand.
    NumPy makes one that is ``in_loops`` itself, and leaves others to BLAS.
    """

    operands: tuple[Node, ...]
    labels: tuple[tuple[int, ...], ...]
    result_labels: tuple[int, ...]
    in_loops: bool = False


@dataclass(eq=False, repr=False)
class Searched(Contract):
    """NumPy takes its operands in an order that it finds from the sizes.

    ``search`` is the ``optimize`` of an einsum, or None for ``multi_dot``.
    """

    search: Any = None


@dataclass(eq=False, repr=False)
class Fresh(_Array):
    """The operand in memory of its own, which an ``Update`` may overwrite."""

    operand: Node


@dataclass(eq=False, repr=False)
class Unused(Fresh):
    """Computed only for the warnings that it may give, and not stored."""


@dataclass(eq=False, repr=False)
class Blank(Fresh):
    """Memory that is written before it is read, so its operand need not be stored."""


@dataclass(eq=False, repr=False)
class Update(_Array):
    """An array after ``target[...] = value``, done in place.

    ``target`` is a chain, possibly empty, of views, reshapes and gathers that ends
    in the ``base``: an ``Input``, a ``Fresh``, an earlier ``Update`` or the result of a
    loop or branch. The node has the base's shape and *consumes* it: no later node reads
    the base, directly or through such a chain. ``value`` has the target's shape and
    dtype, and is read whole before anything is written.

    Through a gather, elements are written in row-major order, and ``combine`` may
    name a ufunc to apply as ``ufunc.at`` does. The value may then have a wider dtype,
    in which each step is computed before it is cast back.
    """

    target: Node
    value: Node
    combine: str | None = None

    @property
    def base(self) -> Node:
        return viewed(self.target)


class Leading(Update):
    """The first of some updates between which no signal handler may run."""


class Continued(Update):
    """Each of the others."""


@dataclass(frozen=True)
class Returned:
    """One array that a library function returns.

    It is brought to this dtype and order if it differs.
    """

    shape: Shape
    dtype: DType
    order: Order


@dataclass(eq=False, repr=False)
class Call(_Array):
    """Python between kernels; ``Result`` nodes pick what it returns.

    ``function`` is a name such as ``"numpy.linalg:solve"``. It gets nodes as
    arrays, which it does not keep, and sizes as ints; other arguments
    are literals, and tuples may nest. It returns one array or a tuple of them,
    whose shapes give their values to the symbols that it ``binds``.

    If it ``amends``, it overwrites its first argument, a ``Fresh``, and its ``Result``
    is that memory. No other call writes, except to the ``Update`` just before it.
    """

    function: str
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]
    returns: tuple[Returned, ...]
    may_raise: bool
    amends: bool = False
    binds: tuple[Symbol, ...] = ()


class MayRaise(Map):
    """A copy of True, for a branch that is needed only if the next call raises."""


FACTORISING = {
    *(f"numpy.linalg:{x}" for x in ("solve", "inv", "det", "slogdet", "cholesky")),
    "tensolve.autodiff.linalg:cofactors",
}


MOST_FACTORISED_ROWS = 16


class Factorise(Call):
    """Compiled code in place of a call of LAPACK. Planning makes these.

    Its arguments are the function that it replaces, Cholesky's ``upper``, and the
    operands. It returns one more array than that function: a flag for each matrix whose
    results are in doubt. A ``Check`` amends those.
    """

    @staticmethod
    def can_replace(node: Node) -> TypeGuard[Call]:
        return isinstance(node, Call) and node.function in FACTORISING

    @property
    def name(self) -> str:
        return str(self.arguments[0]).rpartition(":")[2]

    @property
    def is_lower(self) -> bool:
        return self.name == "cholesky" and not self.arguments[1]

    @property
    def operands(self) -> tuple[Node, ...]:
        return self.arguments[2:]

    @property
    def stack(self) -> Shape:
        return self.returns[-1].shape


@dataclass(eq=False, repr=False)
class Check(_Array):
    """Python that runs only ``when`` a bool scalar is true, and returns nothing.

    It raises, or it ``amends`` a value as a ``Call`` does: its ``Result`` is that
    memory, whether or not it runs. One that ``must_raise`` never returns.
    """

    function: str
    arguments: tuple[Any, ...]
    when: Node
    may_raise: bool = True
    amends: bool = False
    must_raise: bool = False


@dataclass(eq=False, repr=False)
class BindSize(_Array):
    """Gives a symbol the value of an int64 scalar or a size, with no Python.

    A value below the symbol's lower bound is raised to that.
    """

    symbol: Symbol
    value: Node | Expr


@dataclass(eq=False, repr=False)
class Control(_Array):
    """A loop or a branch. ``Result`` nodes pick the outputs of the last body to run.

    A body is closed: its ``Input`` nodes count through ``consumed`` and then
    ``captured``, and it shares only size symbols with the graph around it. It owns the
    consumed arrays, and may update them or give them as outputs. It only reads the
    captured ones. A size that it binds has no meaning outside it.

    A result that every body leaves in one consumed array keeps that array's strides.
    Any other is dense in the order of its outputs, and so is an array that is consumed
    to become one. The results ``by_reference`` may lie in a caller's array, so no copy
    can stand for them.
    """

    consumed: tuple[Node, ...]
    captured: tuple[Node, ...]
    bodies: tuple[Graph, ...]
    by_reference: tuple[int, ...]

    @property
    def arguments(self) -> tuple[Node, ...]:
        return self.consumed + self.captured


@dataclass(eq=False, repr=False)
class If(Control):
    """Runs the first body if a bool scalar is true, and otherwise the second."""

    condition: Node


@dataclass(eq=False, repr=False)
class Repeat(Control):
    """Runs its body for each ``counter`` from 0 below ``count``, or else without end.

    The outputs of a step replace the consumed arrays, one for one, and their extents
    may be sizes that the body binds. If it ``is_conditional``, the first is a bool
    scalar, and the loop ends before any step for which that is false.

    Planning says if its steps are ``shared`` among ``threads``, or must ``never`` be,
    and how many are taken at once, in the ``lanes`` of vectors.
    """

    counter: Symbol
    count: Expr | None
    is_conditional: bool
    threads: Literal["shared", "never"] | None = field(default=None, kw_only=True)
    lanes: int = field(default=1, kw_only=True)
    lanes_may_meet: bool = field(default=False, kw_only=True)
    """Whether each vector must first test that its steps need not be in order."""
    ends_early: bool = field(default=False, kw_only=True)
    """Whether a signal may end it anywhere, since a safe point follows."""


class Outlined(Control):
    """Runs its one body. Planning makes these, to keep some nodes out of kernels."""


HostOp: TypeAlias = Call | Check | BindSize | Control
"""It runs between kernels, and is no array: its shape and dtype mean nothing."""

EVALUATE = "tensolve:evaluate"
"""As the function of a check: evaluate the trace's ``deferred[arguments[0]]``."""

BAIL_OUT = "tensolve.errors:replay"
"""As the function of a check: undo the call, and leave it to the plain function."""

DRAW = "tensolve.graph.streams:draw"
"""As the function of a call: it changes a random generator, so it runs just once."""

OUTPUT_FAILED = "tensolve.errors:has_output_failed"
"""As the function of a call: whether the last output's exception is held back."""

INTERRUPTED = "tensolve.errors:is_interrupted"
"""As the function of a call: whether a signal handler's exception is held back."""

SPARSE_PRODUCT = "tensolve.trace.lifting.sparse:sparse_product"
"""The library function that multiplies by one of SciPy's sparse matrices."""

LIST_POSITIONS = "numpy:flatnonzero"
"""The library function that lists what a mask selects. Passes may do without it."""


@dataclass(eq=False, repr=False)
class Result(_Array):
    call: Call | Check | Control
    index: int


Node: TypeAlias = (
    Input
    | Constant
    | Size
    | Iota
    | Map
    | View
    | Reshape
    | Gather
    | Concatenate
    | Reduce
    | Scan
    | Contract
    | Fresh
    | Update
    | Call
    | Check
    | BindSize
    | Control
    | Result
)


@dataclass(frozen=True)
class Output:
    """A new array for the caller, dense in ``order``.

    No two outputs share a node, and none lives in an input's memory: wrap such a
    node in ``Fresh``. A ``Result`` keeps the order that its call declares. Only a
    body's output may live in an input, if the body has consumed that.
    """

    node: Node
    order: Order


@dataclass(eq=False)
class Graph:
    """Nodes in program order, each after its operands, and what the caller gets."""

    nodes: tuple[Node, ...]
    outputs: tuple[Output, ...]


def viewed(node: Node) -> Node:
    """What lies under any views, reshapes and gathers."""
    while isinstance(node, View | Reshape | Gather):
        node = node.operand
    return node
