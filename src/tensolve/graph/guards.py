"""What a trace assumed, as data that every call checks.

A ``Source`` says how to get a Python object during a call. Guards run in order,
and each may rely on those before it. They have no effects; one that fails, or
whose source raises, only means that this trace does not apply.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from tensolve.graph.nodes import DType, Graph, Location, Shape
from tensolve.graph.warnings import Operation
from tensolve.symbolic import Condition, Expr, Symbol

ABSENT: Any = object()
_IMMUTABLE_TYPE = 1 << 8


def class_attribute(kind: type, name: str) -> Any:
    """What a class holds or inherits, with no descriptor run; or else ``ABSENT``."""
    return next((vars(b)[name] for b in kind.__mro__ if name in vars(b)), ABSENT)


def is_mutable_class(kind: type) -> bool:
    return not kind.__flags__ & _IMMUTABLE_TYPE


@dataclass(eq=False)
class Argument:
    """A positional argument by number, or a keyword argument by name."""

    key: int | str


@dataclass(eq=False)
class Fixed:
    """This very object: a function, its globals, a cell, a literal."""

    value: Any


@dataclass(eq=False)
class Weak:
    """As ``Fixed``, but a guard fails once the object has died.

    It may also be what ``Is`` and ``HasType`` expect.
    """

    reference: weakref.ref[Any]


@dataclass(eq=False)
class Item:
    container: Source
    key: Any


@dataclass(eq=False)
class Attribute:
    owner: Source
    name: str


@dataclass(eq=False)
class Computed:
    """A pure function of other sources, such as ``operator.mul`` on two floats."""

    function: Callable[..., Any]
    operands: tuple[Source, ...]


@dataclass(eq=False)
class Integer:
    """A size expression as a Python int."""

    value: Expr


@dataclass(eq=False)
class Packed:
    """A new tuple or list."""

    kind: type[tuple[Any, ...]] | type[list[Any]]
    items: tuple[Source, ...]


@dataclass(eq=False)
class Produced:
    """The array of ``Graph.outputs[index]``; only a result can mention it."""

    index: int


Source: TypeAlias = (
    Argument | Fixed | Weak | Item | Attribute | Computed | Integer | Packed | Produced
)
"""Sources are compared by identity, and each is evaluated at most once a call."""


@dataclass(frozen=True)
class CallForm:
    """The call has this many positional arguments and exactly these keywords.

    If what it calls is a Python ``function``, that still has this ``code``.
    """

    positional: int
    keywords: tuple[str, ...]
    function: FunctionType | None = None
    code: CodeType | None = None


@dataclass(eq=False)
class Is:
    source: Source
    expected: Any


@dataclass(eq=False)
class HasType:
    """``type(source) is expected``."""

    source: Source
    expected: type | Weak


@dataclass(eq=False)
class Equals:
    """The source has the type of ``expected`` and equals it."""

    source: Source
    expected: Any


@dataclass(frozen=True)
class BindArray:
    """The source is an exact ``ndarray``, and becomes ``Input`` ``index``.

    Its dtype has the scalar type of ``dtype``, equals it and has no metadata.
    Extents are matched first, then strides, which count elements. A bare symbol
    not yet bound takes the array's value, if that respects its lower bound; any
    other entry must equal it. The stride of an axis of one element is not checked,
    nor any stride of an empty array, though its symbols are bound.
    """

    source: Source
    index: int
    dtype: DType
    shape: Shape
    strides: tuple[Expr, ...]


@dataclass(frozen=True)
class BindScalar:
    """The source's value becomes the 0-d ``Input`` ``index``.

    It is a NumPy scalar of ``dtype``, or a Python float for float64.
    """

    source: Source
    index: int
    dtype: DType


@dataclass(frozen=True)
class BindInteger:
    """The source is a Python int that fits 64 bits and the symbol's lower bound."""

    source: Source
    symbol: Symbol


@dataclass(frozen=True)
class Define:
    """A new symbol stands for an expression, and respects its lower bound."""

    symbol: Symbol
    value: Expr


@dataclass(frozen=True)
class Holds:
    """A condition on bound symbols. It fails if evaluating it overflows 64 bits."""

    condition: Condition


@dataclass(frozen=True)
class Writable:
    """Input ``index`` may be written, and no two of its elements share memory."""

    index: int


@dataclass(frozen=True)
class Disjoint:
    """Two array inputs share no memory."""

    first: int
    second: int


Guard: TypeAlias = (
    CallForm
    | Is
    | HasType
    | Equals
    | BindArray
    | BindScalar
    | BindInteger
    | Define
    | Holds
    | Writable
    | Disjoint
)


@dataclass(eq=False)
class Trace:
    """While the guards hold, running the graph and building ``result`` is the call.

    Sources in ``result`` are evaluated after the graph has run, unless a guard
    already did. ``sizes`` has the traced call's value for every bound symbol.
    The graph of one that ``speculates`` may raise ``Misspeculation``.
    """

    guards: tuple[Guard, ...]
    graph: Graph
    result: Source
    sizes: dict[Symbol, int]
    speculates: bool = False
    warnings: tuple[Operation, ...] = ()
    unknown_orders: tuple[int, ...] = ()
    """Which of the returned arrays, counted depth first, may not lie as NumPy's do."""
    deferred: tuple[Source, ...] = ()
    """What checks ``EVALUATE``. ``Produced`` is a copy of one of the check's arrays."""
    indices: dict[Expr, Expr] = field(default_factory=dict)
    """For reports, by the counter of a loop over a range, the value of its variable."""
    streams: tuple[Expr, ...] = ()
    """The addresses of the random generators that the graph draws from."""
    has_effects: bool = False
    """Whether a call stores to an object, or writes output."""
    has_handler: bool = False
    """Whether it has an ``except`` or ``finally``, which a warning may reach."""
    replay: Callable[..., Any] | None = None
    """Given the function and its arguments, it takes a call that has bailed out."""


@dataclass(eq=False)
class Refusal:
    """While the guards hold, the function runs as plain NumPy, for this reason."""

    guards: tuple[Guard, ...]
    location: Location
    cause: str
    advice: str
    is_local: bool = False
    """Whether the rest may compile if Python runs the statement that is to blame."""
    lines: tuple[int, ...] = ()
    """Where each function was, from the outermost."""
    variable: str | None = None
    """If no line is to blame, the one that is left with what no call can build."""
