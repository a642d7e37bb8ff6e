"""Telling the user why a function runs as plain NumPy."""

import inspect
import traceback
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from tensolve.errors import CompilerFaultWarning, NotCompiledWarning
from tensolve.graph.nodes import Location
from tensolve.signals import check_interrupt


class Notice(NamedTuple):
    category: type[Warning]
    location: Location
    text: str


class Notices:
    """Words the notices about one function, and gives each as a warning once."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(function, "__qualname__", type(function).__name__)
        self._module = getattr(function, "__module__", None) or "tensolve"
        self._home = Location("<unknown>", 0)
        if code := getattr(inspect.unwrap(function), "__code__", None):
            self._home = Location(code.co_filename, code.co_firstlineno)
        self._given: set[Notice] = set()

    def refusal(self, cause: str, advice: str, where: Location | None = None) -> Notice:
        where = where or self._home
        advice = advice[:1].upper() + advice[1:].rstrip(".")
        text = (
            f"{self.name} is not compiled: at {where}, {cause.rstrip('.')}. {advice}."
        )
        return Notice(NotCompiledWarning, where, text)

    def fault(self, error: Exception) -> Notice:
        check_interrupt()  # ctypes, for one, turns any exception into its own.
        details = "".join(traceback.format_exception(error, limit=-4, chain=False))
        text = (
            f"{self.name} is not compiled, because of a fault in tensolve. Please "
            "report this message with the function's source, its arguments' shapes "
            "and dtypes, and the versions of tensolve, NumPy and llvmlite.\n"
        )
        return Notice(CompilerFaultWarning, self._home, text + details.rstrip())

    def warn(self, notice: Notice) -> None:
        if notice not in self._given:
            self._given.add(notice)
            file, line = notice.location.file, notice.location.line
            warnings.warn_explicit(
                notice.text, notice.category, file, line, self._module
            )
