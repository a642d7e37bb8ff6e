"""What stand-ins ask of the ``Session`` that makes them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from tensolve.graph.guards import Source
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.inputs import Inputs
from tensolve.trace.lifting.classes import Classes
from tensolve.trace.lifting.handlers import Watch
from tensolve.trace.lifting.state import State
from tensolve.trace.recorder import Recorder


@dataclass
class RetraceState:
    """What one attempt at a trace passes on to the next."""

    open_axes: Mapping[Hashable, Hashable] = field(default_factory=dict)
    """As ``History.open_axes``."""
    compares_identity: bool = False
    overlaps: dict[int, int] = field(default_factory=dict)
    moved_arguments: set[int] = field(default_factory=set)
    logs: set[int] = field(default_factory=set)
    """By id, the lists from outside to which it appends."""
    read_lists: set[int] = field(default_factory=set)
    """By id, those that it reads, though an earlier call only appended to them."""
    indexed_strings: set[int] = field(default_factory=set)
    """By id, the strings from outside that a loop indexes."""
    rewrites: bool = False
    """Whether functions are rewritten, so that loops and branches can be nodes."""
    rolled: set[Hashable] = field(default_factory=set)
    """The loops of a constant count that are too long to write out."""
    changing: set[Hashable] = field(default_factory=set)
    """The loops whose steps change, as only run time knows, a list that they walk."""
    unrolled: dict[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    """The loops that cannot be nodes, each with those around it."""
    peeled: set[tuple[Hashable, ...]] = field(default_factory=set)
    """The loops whose first step adds keys, and is written out; after those around."""
    has_ragged_lists: bool | None = None
    """Whether a list may join arrays of different extents; None until one has them."""
    has_rolled: bool = False
    unrolls_all: bool = False
    first_refusal: Unsupported | None = None


class Lifts(Protocol):
    strings: dict[int, bool]
    """By id, whether each from outside is long."""

    def lift(self, value: Any, source: Source) -> Any: ...
    def lift_fixed(self, value: Any) -> Any: ...
    def adopt(self, made: Any) -> None: ...
    def guard_distinct(self, targets: Sequence[Any]) -> None: ...
    def freeze(self, container: Any) -> None: ...


class Context(Protocol):
    t: Recorder
    root: Callable[..., Any]
    carried: RetraceState
    compares_truth: bool
    inputs: Inputs
    classes: Classes
    watch: Watch
    abort_reason: Exception | None
    control: Any
    """A ``control.hooks.Rewriter``, which is built on the stand-ins; or None."""
    tags: dict[Hashable, int]
    bounds: dict[GraphNumber, float]
    """On the magnitudes of some Python floats."""
    state: State
    scopes: dict[int, Any]
    listed: dict[int, Any]
    """By id, the lists, dicts and objects that are items of lists that grow."""
    has_output: bool
    has_loop: bool
    has_merged: bool
    has_plain_identity: bool

    def __enter__(self) -> None: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None: ...
    @property
    def lifter(self) -> Lifts: ...
    def is_lasting(self, scope: dict[str, Any]) -> bool: ...
    def require_identity(self) -> None: ...
    def require_control(self) -> None: ...
    def unwrap(self, value: Any) -> Any: ...
    def refuse(self, cause: str, advice: str = ...) -> NoReturn: ...
    def abort(self, reason: Exception) -> NoReturn: ...
    def wrap(self, value: Any) -> Any: ...
    def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any: ...
