"""Strings that a loop indexes, as arrays of their code points.

Any other string is a constant of the trace, under a guard.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.guards import Computed, Fixed, Source
from tensolve.trace.aborts import Foreign
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.tracer import Composite, Sources, Tracer

LONGEST_CONSTANT = 256
"""A loop over a longer string takes it as data, and is not written out."""

_CLEANINGS = "upper", "lower", "strip", "replace"


def code_points(text: str) -> NDArray[np.int32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")


class _Text(Composite):
    _session_: Context

    def _real_type_(self) -> type:
        return str

    def _operand_(self, *_: Any) -> NoReturn:
        why = "it does more with a string than compare its letters in a loop"
        self._session_.abort(Foreign(why))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._operand_()


for _name in (
    *("eq", "ne", "lt", "le", "gt", "ge", "hash", "bool", "len", "iter", "reversed"),
    *("contains", "getitem", "add", "radd", "mul", "rmul", "mod", "repr", "format"),
):
    setattr(_Text, f"__{_name}__", _Text._operand_)


class StringTracer(_Text, Tracer):
    _codes_: Any
    _source_: Source

    def __init__(self, session: Context, real: str, source: Source) -> None:
        codes = session.lifter.lift(code_points(real), Computed(code_points, (source,)))
        super().__init__(session, real, _codes_=codes, _source_=source)

    def __getattr__(self, name: str) -> Any:
        if name not in _CLEANINGS:
            return super().__getattr__(name)
        method = getattr(str, name)

        def clean(*args: Any) -> StringTracer:
            if not all(type(x) is str for x in args):
                self._operand_()
            real = method(self._traced_, *args)
            source = Computed(method, (self._source_, *map(Fixed, args)))
            with self._session_:
                return StringTracer(self._session_, real, source)

        return clean

    def _length_(self) -> Any:
        return self._codes_.size

    def _parts_(self) -> Iterator[Any]:
        return iter(())


class LetterTracer(_Text):
    """A string of one character, whose code point is a NumPy scalar."""

    def __init__(self, session: Context, code: Any) -> None:
        self._session_, self._code_ = session, code

    def _compare_(self, op: Callable[[Any, Any], Any], other: Any) -> Any:
        if type(other) is LetterTracer:
            code = other._code_
        elif type(other) is str and len(other) == 1:
            code = ord(other)
        else:
            self._operand_()
        return self._session_.call(bool, (op(self._code_, code),))

    def _length_(self) -> int:
        return 1

    def _parts_(self) -> Iterator[Any]:
        yield self._code_

    def _result_(self, results: Sources) -> Source:
        return Computed(chr, (results.source(self._code_),))


def _comparison(op: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: self._compare_(op, other)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(LetterTracer, f"__{_name}__", _comparison(getattr(operator, _name)))


def code_of_letter(session: Context, letter: Any, /) -> Any:
    """``ord``."""
    if type(letter) is LetterTracer:
        return session.call(int, (letter._code_,))
    return letter._operand_() if isinstance(letter, _Text) else ord(letter)
