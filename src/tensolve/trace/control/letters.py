"""The letters of a string, at places that only run time knows."""

from typing import Any

from tensolve.trace.aborts import Retrace
from tensolve.trace.arrays import Array
from tensolve.trace.control.integers import integer_of, is_run_time, position_in
from tensolve.trace.inputs import literal
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.strings import LetterTracer, StringTracer, code_points


class Letters:
    """A string as the subject of a subscript."""

    def __init__(self, session: Context, text: str | StringTracer) -> None:
        self._session, self._text = session, text

    def __getitem__(self, key: Any) -> Any:
        session, text = self._session, self._text
        if type(key) is slice or (type(text) is str and not is_run_time(session, key)):
            return text[key]  # type: ignore[index]
        with session:
            codes = _codes(session, text)
            length = integer_of(session, codes.size)
            position = position_in(session, key, length, read_past_the_end)
        return LetterTracer(session, codes[session.wrap(position)])


def _codes(session: Context, text: str | StringTracer) -> Any:
    if isinstance(text, StringTracer):
        return text._codes_
    if id(text) in session.lifter.strings:
        session.carried.indexed_strings.add(id(text))
        raise Retrace
    return session.wrap(Array.of(session.t, literal(session.t, code_points(text))))


def read_as_data(session: Context) -> None:
    """Start again with the long strings from outside as inputs, if any is not yet."""
    if long := {x for x, is_long in session.lifter.strings.items() if is_long}:
        session.carried.indexed_strings |= long
        session.abort(Retrace())


def read_past_the_end() -> None:
    _ = "a"[1]
