"""What a back end hands to the runtime: routines, and the steps that run them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tensolve.graph.nodes import DType, Node, Shape
from tensolve.symbolic import ZERO, Condition, Expr, Symbol

if TYPE_CHECKING:
    from tensolve.layout import Layout

THREADS = Symbol("threads", low=1)
"""The size of the pool during this call; any expression in a step may use it."""

ENTRY = "run"
"""The name of the one function that each routine exports."""


@dataclass(frozen=True)
class Routine:
    """One LLVM module. Equal routines compile once, whoever asks."""

    digest: str
    ir: str = ""

    @staticmethod
    def of(ir: str) -> Routine:
        return Routine(hashlib.sha256(ir.encode()).hexdigest()[:32], ir)


@dataclass(frozen=True)
class Buffer:
    """An array in memory; strides count elements.

    An input or output has the ``index`` that the graph gave it. A library call
    provides the memory of what it returns, be that an output or a temporary. Only a
    ``Handler`` mentions a slot, by its number, or the words from a byte on.
    """

    role: Literal["input", "output", "temporary", "errors", "slot", "words"]
    index: int
    dtype: DType
    shape: Shape
    strides: tuple[Expr, ...]


ERROR_TABLE = Buffer("errors", 0, np.dtype(np.uint8), (), ())
"""Zeros that the runtime provides: for each site, a byte for each of ``ERRORS``."""


@dataclass(frozen=True)
class Pointer:
    """The address of a buffer's element."""

    buffer: Buffer
    offset: Expr


@dataclass(frozen=True)
class Code:
    """The address of a routine's entry."""

    digest: str


@dataclass(frozen=True)
class Allocate:
    """Get memory for a dense output or temporary."""

    buffer: Buffer
    is_zeroed: bool = False


@dataclass(frozen=True)
class Release:
    """No later step uses this temporary."""

    buffer: Buffer


Stops: TypeAlias = Literal["within", "before", "never"]
"""Where a signal may end a launch: no argument must be left half written."""


@dataclass(frozen=True)
class Launch:
    """Call ``void run(ptr parameters, i64 begin, i64 end, ptr scratch)``.

    The calls cover ``range(units)`` in pieces of any size, on any threads; there
    are none if it is empty. Each parameter fills 8 bytes. Each thread has
    ``scratch`` bytes, aligned to 64. ``work`` estimates one thread's cycles for
    everything, and so whether more threads pay. One that ``is_watched`` records its
    floating-point errors in the ``ERROR_TABLE``, and so do all after it.
    """

    code: Code
    parameters: tuple[Pointer | Code | Expr, ...]
    units: Expr
    work: Expr
    scratch: Expr
    stops: Stops = "within"
    is_watched: bool = False
    writes_input: bool = False


class Boxes(NamedTuple):
    """A tensor-map parameter, which the launcher encodes. Innermost axis first.

    ``strides`` count elements, and leave out the innermost axis, whose stride is 1.
    """

    start: Pointer
    extents: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    box: tuple[int, ...]
    swizzle: int


Parameter: TypeAlias = Pointer | Expr | Boxes

Layouts: TypeAlias = "tuple[tuple[str, Layout], ...]"
"""The layout solver's answer for a kernel, by the name of each variable."""


@dataclass(frozen=True)
class GridLaunch:
    """Run a routine's GPU kernel on a row of ``blocks`` blocks, unless there are none.

    A pointer or a size fills 8 bytes, and a tensor map 128. ``kind`` names the way
    in which the kernel works, for reports and for the self-test.
    """

    code: Code
    parameters: tuple[Parameter, ...]
    blocks: Expr
    threads: int
    shared_bytes: int
    kind: str
    layouts: Layouts = ()


@dataclass(frozen=True)
class Window:
    """An array argument of a library call: part of a buffer, not a copy."""

    start: Pointer
    shape: Shape
    strides: tuple[Expr, ...]
    is_writable: bool = False

    @property
    def is_whole(self) -> bool:
        buffer = self.start.buffer
        layout = self.start.offset, self.shape, self.strides
        return layout == (ZERO, buffer.shape, buffer.strides)


@dataclass(frozen=True)
class Call:
    """A ``Call`` or ``Check`` node, with a ``Window`` in place of each array."""

    function: str
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]
    returns: tuple[Buffer, ...]
    when: Pointer | None
    site: int | None = None

    @property
    def values(self) -> tuple[Any, ...]:
        """The positional arguments, and then the keywords' values."""
        return *self.arguments, *(value for _, value in self.keywords)

    @property
    def only_checks(self) -> bool:
        windows = (x for x in self.arguments if isinstance(x, Window))
        return self.when is not None and not any(x.is_writable for x in windows)


@dataclass(frozen=True)
class Bind:
    """A ``BindSize`` node, whose value is an int64 in memory or a size."""

    symbol: Symbol
    value: Pointer | Expr


Work: TypeAlias = Allocate | Release | Launch | GridLaunch
"""The steps that a device takes by itself. A program has one kind of launch."""


class Handler(NamedTuple):
    """A call that a ``Subroutine`` asks for. What it returns goes into slots.

    The routine passes the symbols that are ``given``, and gets those that are
    ``bound``, each at an offset in its words.
    """

    call: Call
    given: tuple[tuple[Symbol, int], ...]
    bound: tuple[tuple[Symbol, int], ...]


class Subroutine(NamedTuple):
    """Call ``i32 run(ptr parameters, ptr record)``: a loop or a branch on the CPU.

    ``activation`` describes the record. Slots, by number, start with the buffers that
    are ``lent``, and end with those that are ``claimed``. Its sites are below ``end``.
    """

    code: Code
    parameters: tuple[Pointer | Code | Expr, ...]
    slots: int
    words_bytes: int
    lent: tuple[tuple[int, Buffer], ...]
    claimed: tuple[tuple[int, Buffer], ...]
    handlers: tuple[Handler, ...]
    writes_input: bool
    is_watched: bool
    end: int

    @property
    def returns(self) -> tuple[Buffer, ...]:
        return tuple(buffer for _, buffer in self.claimed)


class Compute(NamedTuple):
    """A GPU program's bool or int64 scalar that stays on the host, in place of memory.

    It is the ``op`` of a ``Map`` on these values of these dtypes. No kernel reads it.
    """

    buffer: Buffer
    op: str
    values: tuple[Expr, ...]
    dtypes: tuple[DType, ...]


class Body(NamedTuple):
    """Steps with buffers of their own, whose inputs are a ``Control``'s arguments."""

    steps: tuple[Step, ...]
    outputs: tuple[Buffer, ...]
    origins: Origins | None = None


class Counted(NamedTuple):
    """How often a loop runs, as in a ``Repeat`` node."""

    counter: Symbol
    limit: Expr | None
    is_conditional: bool


class Control(NamedTuple):
    """A loop around a GPU's launches, or a branch on the flag at its ``head``.

    The bodies take over the arguments that are ``moved``, and share the others. Their
    outputs replace the moved ones for the next step, and at last become the buffers
    that it ``returns``; None is for one that nothing uses. An array that stays in the
    memory of a shared argument is not among those. Its sites are below ``end``.
    """

    head: Counted | Pointer
    arguments: tuple[Pointer, ...]
    moved: tuple[int, ...]
    bodies: tuple[Body, ...]
    returns: tuple[Buffer | None, ...]
    end: int


Step: TypeAlias = Work | Bind | Call | Subroutine | Compute | Control


def all_steps(steps: Iterable[Step]) -> Iterator[Step]:
    """Those in bodies included."""
    for step in steps:
        yield step
        if isinstance(step, Control):
            for body in step.bodies:
                yield from all_steps(body.steps)


@dataclass(frozen=True)
class Origins:
    """For reports: each buffer's node, and how much work precedes each plan step.

    ``starts`` counts launches, bindings and calls. Kernels that run together have all
    their launches under one of them.
    """

    nodes: Mapping[Buffer, Node]
    starts: tuple[int, ...]


@dataclass(frozen=True)
class Program:
    """One way to run a graph, for the sizes at which ``conditions`` hold.

    ``can_watch`` is false if tensor cores do some of the work: they record no errors.
    """

    conditions: tuple[Condition, ...]
    steps: tuple[Step, ...]
    routines: tuple[Routine, ...]
    can_watch: bool = True
    origins: Origins = Origins({}, ())
