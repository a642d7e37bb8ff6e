"""The syntax trees that go along with a pickled function.

A function of a script or a notebook may be sent by value, to a process that has no
source for it. Only the trees of such functions go, and nothing else of their files.
"""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from tensolve.trace.syntax import source


def packed(root: Any) -> dict[bytes, bytes]:
    """For ``source.brought``: the function and those that it refers to."""
    trees, seen, pending = {}, {}, [root]
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType | type) and _is_importable(value):
            continue
        pending += _referred_to(value)
        if isinstance(value, FunctionType) and (
            found := source.definition(value.__code__)
        ):
            trees[source.fingerprint(value.__code__)] = pickle.dumps(tuple(found))
    return trees


def _is_importable(value: FunctionType | type) -> bool:
    return value.__module__ != "__main__" and "<" not in value.__qualname__


def _referred_to(value: Any) -> Iterator[Any]:
    if isinstance(value, FunctionType):
        codes = value.__code__, *source.codes_in(value.__code__)
        yield from (value.__globals__.get(x) for code in codes for x in code.co_names)
        yield from value.__defaults__ or ()
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                yield cell.cell_contents
    elif isinstance(value, type):
        yield from (*value.__bases__, *vars(value).values())
    elif isinstance(value, MethodType | staticmethod | classmethod):
        yield value.__func__
    elif isinstance(value, partial):
        yield value.func
    elif type(value).__module__ == "__main__":
        yield type(value)
