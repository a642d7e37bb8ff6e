"""Programs for graphs: from the disk cache if it has one, else from the passes."""

from __future__ import annotations

import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from tensolve.graph.nodes import Graph
from tensolve.program import serial
from tensolve.program.steps import Program, Step
from tensolve.runtime import loader
from tensolve.symbolic import Atom, Condition, Symbol

Sizes = Mapping[Symbol, int]

MOST_PROGRAMS = 32
"""For one graph, in memory and on disk; the oldest makes way."""

_log = logging.getLogger("tensolve")


@dataclass(eq=False)
class Executable:
    """A program whose routines, by digest, are loaded on some device."""

    conditions: tuple[Condition, ...]
    steps: tuple[Step, ...]
    routines: Mapping[str, Any]
    can_watch: bool = True


def all_hold(conditions: Iterable[Condition], sizes: Sizes) -> bool:
    values: dict[Atom, int] = dict(sizes.items())
    return all(condition.holds(values) for condition in conditions)


class ProgramCache(ABC):
    """``options`` are for ``pipeline.Options``, which a warm start never imports."""

    def __init__(self, options: Mapping[str, bool]) -> None:
        self.options, self.compiles = options, 0
        self._key, self._compiler = cache(self._key_of), cache(self._compiler_for)

    def load(self, graph: Graph, sizes: Sizes) -> Executable:
        """A program whose conditions hold for these sizes."""
        key = self._key(graph, self._target(sizes))
        for program in _read(key):
            if not all_hold(program.conditions, sizes):
                continue
            digests = [routine.digest for routine in program.routines]
            found = {d: x for d in digests if (x := self._find(d, sizes))}
            if len(found) == len(digests):
                _log.debug("found a program in the disk cache")
                break
        else:
            program, found = self._compile(graph, sizes)
            if not all_hold(program.conditions, sizes):
                raise AssertionError("a program does not suit the sizes it is for")
            others = [x for x in _read(key) if x.conditions != program.conditions]
            _write(key, (*others, program)[-MOST_PROGRAMS:])
        return Executable(program.conditions, program.steps, found, program.can_watch)

    def regret(self, graph: Graph, planned: Sizes, sizes: Sizes) -> float:
        """As ``pipeline.Planner.regret``."""
        return float(self._compiler(graph, self._target(sizes)).regret(planned, sizes))

    @abstractmethod
    def _target(self, sizes: Sizes) -> Hashable:
        """What code is written for; a call's symbols also say where it runs."""

    @abstractmethod
    def _compiler_for(self, graph: Graph, target: Any) -> Any: ...

    @abstractmethod
    def _find(self, digest: str, sizes: Sizes) -> Any:
        """A routine that needs no compiling, or None."""

    @abstractmethod
    def _compile(self, graph: Graph, sizes: Sizes) -> tuple[Program, dict[str, Any]]:
        """Run the passes, and load the routines. Each run of LLVM is counted."""

    def _key_of(self, graph: Graph, target: Hashable) -> str | None:
        try:
            digest = hashlib.sha256(serial.describe(graph).encode()).hexdigest()
        except serial.Unwritable as literal:
            _log.debug("a %s literal keeps this graph off the disk", literal)
            return None
        options = repr(sorted(self.options.items()))
        return loader.cache_key(target, "programs", digest, options)


def _read(key: str | None) -> tuple[Program, ...]:
    text = key and loader.disk().read(key)
    return serial.loads(text) if text else ()


def _write(key: str | None, programs: tuple[Program, ...]) -> None:
    if key:
        with suppress(serial.Unwritable):
            loader.disk().write(key, serial.dumps(programs).encode())
