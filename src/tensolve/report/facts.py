"""A report as plain data, in the user's names.

Numbers are for the explained call; ``None`` stands for one that depends on the data.
A size that follows a loop is given for its middle step. A ``line`` is
``"file:number"``, and a ``loop`` is the number of the innermost loop or branch.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from tensolve.layout import Layout

Home = Literal["memory", "block", "tile"]
"""An array exists whole, as some rows for each thread, or for one iteration."""


@dataclass(frozen=True)
class SourceLine:
    """``traced`` lines made array operations, even if no step is left of them.

    ``loops`` begin on it. One that ``is_scalar`` has work that needs no kernel.
    """

    line: str
    number: int
    text: str
    traced: bool
    kernels: list[int]
    library_calls: list[str]
    loops: list[int]
    is_scalar: bool


@dataclass(frozen=True)
class Listing:
    function: str
    file: str
    lines: list[SourceLine]


@dataclass(frozen=True)
class Candidate:
    """An order, its cost in picoseconds as a polynomial, and that cost's value."""

    order: str
    cost: str
    value: int | None
    trees: list[Tree]


@dataclass(frozen=True)
class Tree:
    label: str
    branches: list[Tree] = field(default_factory=list)


@dataclass(frozen=True)
class OrderFacts:
    """``computed`` describes the operands that are not arguments."""

    location: str | None
    written: str
    winner: str
    reordered: bool
    reason: str
    candidates: list[Candidate]
    computed: dict[str, str]
    loop: int | None = None


@dataclass(frozen=True)
class Touch:
    """How a kernel reads or writes an array.

    ``order`` has the axes from slowest to fastest in memory. A vector runs along
    ``vector_axis``, and ``lanes`` says how its elements lie.
    """

    array: str
    indices: list[str]
    shape: list[int | None]
    order: list[int]
    vector_axis: int | None
    lanes: Literal["contiguous", "strided", "gathered", "broadcast", "packed", "single"]


@dataclass(frozen=True)
class KernelFacts:
    """``runs_with`` are kernels in the same launch, which pass each other blocks."""

    number: int
    kind: Literal["map", "reduction", "scan", "product"]
    only_checks: bool
    loops: list[str]
    vector_loops: list[str]
    lanes: int | None
    operations: list[str]
    reads: list[Touch]
    writes: list[Touch]
    lines: list[str]
    runs_with: list[int]
    split_k: str | None
    cost: Cost
    loop: int | None = None


@dataclass(frozen=True)
class ArrayFacts:
    """An array that the call computes and does not return, at its whole size."""

    name: str
    kind: Literal["cut", "library", "carried", "workspace", "check"]
    home: Home
    dtype: str
    extents: list[str]
    shape: list[int | None]
    bytes: int | None
    order: list[int]
    reason: str
    line: str | None
    loop: int | None = None


@dataclass(frozen=True)
class LibraryFacts:
    """``after`` is how many kernels run before it."""

    function: str
    line: str | None
    after: int
    reads: list[str]
    writes: list[str]
    cost: Cost
    loop: int | None = None


@dataclass(frozen=True)
class CheckFacts:
    """A test of the data, made in kernels; Python runs only if it fails.

    The test of a guess is all Python. Past a ``limit`` the plain function takes over.
    """

    kind: Literal["accuracy", "guess", "error", "limit", "rare"]
    subject: str
    line: str | None
    loop: int | None = None


@dataclass(frozen=True)
class LaunchFacts:
    """A launch on a GPU, with the layout solver's answer for each of its variables."""

    kernels: list[int]
    kind: str
    blocks: int | None
    threads: int
    shared_bytes: int
    layouts: dict[str, Layout]
    loop: int | None = None


@dataclass(frozen=True)
class Cost:
    """Bytes read and written, and arithmetic."""

    traffic: int | None
    operations: int | None


@dataclass(frozen=True)
class LoopFacts:
    """A loop or a branch of the source, which was compiled in so many ``copies``.

    ``steps`` is an expression with the value ``count``. One that ``ends_early`` may
    take fewer. The ``kernels``, ``hoisted`` values and ``waits`` for a GPU leave out
    those of the loops and branches inside it. A ``step``'s cost has them all.
    Its steps have the written ``order`` unless that names another, or ``threads`` may
    share them, or several ``lanes`` take one each. ``after``, ``reads`` and ``writes``
    are as for a library call.
    """

    number: int
    kind: Literal["for", "while", "branch"]
    variable: str | None
    line: str | None
    loop: int | None
    copies: int
    steps: str | None
    count: int | None
    ends_early: bool
    sizes_change: bool
    carries: list[str]
    updates: list[str]
    became: Literal["scalar code", "around kernels"]
    order: str | None
    threads: bool
    lanes: int
    after: int
    reads: list[str]
    writes: list[str]
    kernels: list[int]
    checks: list[CheckFacts]
    hoisted: list[str]
    waits: int | None
    step: Cost
    numpy_step: Cost


@dataclass(frozen=True)
class LiftingFacts:
    """A loop became an axis of arrays, or has an ``obstacle`` on some lines."""

    line: str | None
    statement: str
    obstacle: str | None
    accesses: list[str]


@dataclass(frozen=True)
class Tally:
    """``traffic`` counts each array once for each step that reads or writes it.

    It and the ``operations`` cover all steps of a loop, whose temporaries count once.
    """

    temporaries: int
    bytes: int | None
    largest: int | None
    traffic: int | None
    operations: int | None


@dataclass(frozen=True)
class GuardFacts:
    """What a call must meet to reuse the trace, and then the ``program``."""

    inputs: dict[str, str]
    conditions: list[str]
    unchanged: list[str]
    program: list[str]


@dataclass(frozen=True)
class StepTime:
    """``numpy_seconds`` is for whole lines, which may be ``shared`` with others.

    Loops have one time for all their steps. What has no name at all is scalar code.
    """

    kernels: list[int]
    library_call: str | None
    loops: list[int]
    seconds: float
    numpy_seconds: float | None
    shared: bool


@dataclass(frozen=True)
class Timings:
    """The fastest of several runs. ``omitted`` says why some or all are missing."""

    seconds: float | None = None
    numpy_seconds: float | None = None
    steps: list[StepTime] = field(default_factory=list)
    lines: dict[str, float] = field(default_factory=dict)
    omitted: str | None = None


@dataclass(frozen=True)
class PythonFacts:
    """A line that Python runs, with compiled code on both sides."""

    line: str
    cause: str


@dataclass(frozen=True)
class Facts:
    """``plain`` says why the call is not compiled, if so, and ``plain_line`` where.

    One that ``is_cut`` has a trace for each run of lines between those in ``python``.
    """

    function: str
    plain: str | None = None
    plain_line: str | None = None
    python: list[PythonFacts] = field(default_factory=list)
    is_cut: bool = False
    on_dask: bool = False
    target: str | None = None
    sizes: dict[str, int] = field(default_factory=dict)
    source: list[Listing] = field(default_factory=list)
    loops: list[LoopFacts] = field(default_factory=list)
    liftings: list[LiftingFacts] = field(default_factory=list)
    orders: list[OrderFacts] = field(default_factory=list)
    kernels: list[KernelFacts] = field(default_factory=list)
    temporaries: list[ArrayFacts] = field(default_factory=list)
    never_whole: list[ArrayFacts] = field(default_factory=list)
    library_calls: list[LibraryFacts] = field(default_factory=list)
    checks: list[CheckFacts] = field(default_factory=list)
    launches: list[LaunchFacts] = field(default_factory=list)
    tally: Tally | None = None
    numpy_tally: Tally | None = None
    guards: GuardFacts | None = None
    timings: Timings | None = None
