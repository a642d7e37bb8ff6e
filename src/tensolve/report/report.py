"""The object that ``explain`` returns."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tensolve.layout import Layout
from tensolve.report import page
from tensolve.report.facts import Facts, Timings
from tensolve.report.outline import outline
from tensolve.runtime.lock import COMPILING


class Report:
    """What one call would do, and why. Print it, save it, or show it in a notebook."""

    def __init__(
        self,
        facts: Facts,
        sources: Mapping[str, Callable[[], str]] | None = None,
        timings: Callable[[], Timings] | None = None,
    ) -> None:
        self._facts, self._sources, self._timings = facts, sources, timings

    def measure(self) -> Report:
        """This report with times, as from ``explain(..., measure=True)``."""
        if self._timings is None:
            return self
        facts = dataclasses.replace(self._facts, timings=self._timings())
        return Report(facts, self._sources, self._timings)

    def to_dict(self) -> dict[str, Any]:
        """Everything in the report, fit for JSON."""
        plain: dict[str, Any] = _as_json(self._facts)
        return plain

    def source(self, language: str = "llvm") -> str:
        """The generated code, as ``"llvm"``, ``"asm"`` or ``"ptx"``."""
        if self._sources is None:
            why = self._facts.plain or "each part is compiled as a call reaches it"
            raise ValueError(f"there is no generated code: {why}")
        if language not in self._sources:
            known = " or ".join(map(repr, self._sources))
            raise ValueError(f"the language must be {known}, not {language!r}")
        with COMPILING:
            return self._sources[language]()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML page that needs no other file."""
        Path(path).write_text(page.document(outline(self._facts)), encoding="utf-8")

    def details(self) -> str:
        """The report as text, with the sections that ``print`` folds if it is long."""
        return self._text(unfolds=True)

    def __str__(self) -> str:
        return self._text(unfolds=False)

    def _text(self, unfolds: bool) -> str:
        from tensolve.report.text import text

        return text(outline(self._facts), unfolds)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return page.fragment(outline(self._facts))


def _as_json(value: Any) -> Any:
    if isinstance(value, Layout):
        return str(value)
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    return list(map(_as_json, value)) if isinstance(value, list) else value
