"""Programs for one graph: from the disk cache if it has one, else from the passes."""

from __future__ import annotations

import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Generic, TypeVar

from tensolve.graph.nodes import Graph
from tensolve.program import serial
from tensolve.program.steps import Program, Step
from tensolve.records import dataclass
from tensolve.runtime import loader
from tensolve.symbolic import Atom, Condition, Symbol

MOST_PROGRAMS = 32
"""For one graph, in memory and on disk; the oldest makes way."""

_log = logging.getLogger("tensolve")


R = TypeVar("R")
"""A routine that is loaded on some device."""


@dataclass(frozen=True, eq=False)
class Executable(Generic[R]):
    """A program whose routines, by digest, are loaded."""

    conditions: tuple[Condition, ...]
    steps: tuple[Step, ...]
    routines: Mapping[str, R]
    can_watch: bool = True


def all_hold(conditions: Iterable[Condition], sizes: Mapping[Symbol, int]) -> bool:
    values: dict[Atom, int] = dict(sizes.items())
    return all(condition.holds(values) for condition in conditions)


class ProgramCache(ABC, Generic[R]):
    """For one graph and target. Calls ``on_compile`` for each run of LLVM.

    ``options`` are keywords for ``pipeline.Options``, which a warm start never
    imports.
    """

    def __init__(
        self,
        graph: Graph,
        options: Mapping[str, bool],
        target: object,
        on_compile: Callable[[], None],
    ) -> None:
        self._graph, self._options, self._target = graph, options, target
        self._on_compile = on_compile

    def load(self, sizes: Mapping[Symbol, int]) -> Executable[R]:
        """A program whose conditions hold for these sizes."""
        for program in self._read():
            if not all_hold(program.conditions, sizes):
                continue
            digests = [routine.digest for routine in program.routines]
            found = {d: x for d in digests if (x := self._find(d))}
            if len(found) == len(digests):
                _log.debug("found a program in the disk cache")
                break
        else:
            program, found = self._compile(sizes)
            if not all_hold(program.conditions, sizes):
                raise AssertionError("a program does not suit the sizes it is for")
            others = [x for x in self._read() if x.conditions != program.conditions]
            self._write((*others, program)[-MOST_PROGRAMS:])
        return Executable(program.conditions, program.steps, found, program.can_watch)

    @abstractmethod
    def _find(self, digest: str) -> R | None:
        """A routine that needs no compiling."""

    @abstractmethod
    def _compile(self, sizes: Mapping[Symbol, int]) -> tuple[Program, dict[str, R]]:
        """Run the passes, and load the program's routines."""

    def _read(self) -> tuple[Program, ...]:
        text = self._key and loader.disk().read(self._key)
        return serial.loads(text) if text else ()

    def _write(self, programs: tuple[Program, ...]) -> None:
        if self._key:
            with suppress(serial.Unwritable):
                loader.disk().write(self._key, serial.dumps(programs).encode())

    @cached_property
    def _key(self) -> str | None:
        try:
            graph = hashlib.sha256(serial.describe(self._graph).encode()).hexdigest()
        except serial.Unwritable as literal:
            _log.debug("a %s literal keeps this graph off the disk", literal)
            return None
        options = repr(sorted(self._options.items()))
        return loader.cache_key(self._target, "programs", graph, options)
