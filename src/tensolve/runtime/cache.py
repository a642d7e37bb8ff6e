"""Programs for one graph: from the disk cache if it has one, else from the passes."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tensolve.codegen.cpu.target import Target
from tensolve.graph.nodes import Graph
from tensolve.program import serial
from tensolve.program.steps import ENTRY, Step
from tensolve.records import dataclass
from tensolve.runtime import compile_queue, loader
from tensolve.symbolic import Atom, Condition, Symbol

if TYPE_CHECKING:
    from tensolve.pipeline import Compiler

MOST_PROGRAMS = 32
"""For one graph, in memory and on disk; the oldest makes way."""

_log = logging.getLogger("tensolve")


@dataclass(frozen=True, eq=False)
class Executable:
    """A program whose routines, by digest, are in this process."""

    conditions: tuple[Condition, ...]
    steps: tuple[Step, ...]
    libraries: Mapping[str, loader.Library]

    @property
    def addresses(self) -> dict[str, int]:
        return {digest: found[ENTRY] for digest, found in self.libraries.items()}


def all_hold(conditions: Iterable[Condition], sizes: Mapping[Symbol, int]) -> bool:
    values: dict[Atom, int] = dict(sizes.items())
    return all(condition.holds(values) for condition in conditions)


class ProgramCache:
    """Calls ``on_compile`` for each run of LLVM.

    ``options`` are keywords for ``pipeline.Options``, which a warm start never
    imports.
    """

    def __init__(
        self,
        graph: Graph,
        options: Mapping[str, bool],
        target: Target,
        on_compile: Callable[[], None],
    ) -> None:
        self._graph, self._options, self._target = graph, options, target
        self._on_compile = on_compile

    def load(self, sizes: Mapping[Symbol, int]) -> Executable:
        """A program whose conditions hold for these sizes."""
        entries = self._read()
        for conditions, steps, digests in entries:
            if not all_hold(conditions, sizes):
                continue
            found = {d: x for d in digests if (x := loader.find(d, self._target))}
            if len(found) == len(digests):
                _log.debug("found a program in the disk cache")
                return Executable(conditions, steps, found)
        loaded = self._compile(sizes)
        others = [entry for entry in self._read() if entry[0] != loaded.conditions]
        newest = loaded.conditions, loaded.steps, tuple(loaded.libraries)
        self._write((*others, newest)[-MOST_PROGRAMS:])
        return loaded

    def _compile(self, sizes: Mapping[Symbol, int]) -> Executable:
        batch = loader.Batch(self._target, self._on_compile)
        try:
            program = self._compiler.program_for(sizes, batch.add)
            if not all_hold(program.conditions, sizes):
                raise AssertionError("a program does not suit the sizes it is for")
            for routine in program.routines:  # A remembered program announces none.
                batch.add(routine)
            return Executable(program.conditions, program.steps, batch.libraries())
        finally:
            compile_queue.close()

    def _read(self) -> tuple[Any, ...]:
        text = self._key and loader.disk().read(self._key)
        return serial.loads(text) if text else ()

    def _write(self, entries: tuple[Any, ...]) -> None:
        if self._key:
            with suppress(serial.Unwritable):
                loader.disk().write(self._key, serial.dumps(entries).encode())

    @cached_property
    def _key(self) -> str | None:
        try:
            graph = hashlib.sha256(serial.describe(self._graph).encode()).hexdigest()
        except serial.Unwritable as literal:
            _log.debug("a %s literal keeps this graph off the disk", literal)
            return None
        options = repr(sorted(self._options.items()))
        return loader.cache_key(self._target, "programs", graph, options)

    @cached_property
    def _compiler(self) -> Compiler:
        from tensolve.pipeline import Compiler, Options

        return Compiler(self._graph, Options(**self._options), self._target)
