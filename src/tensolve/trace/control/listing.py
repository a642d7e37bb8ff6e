"""What leaves a list of run-time length: an array for NumPy, or a real list."""

from typing import Any

import numpy as np

from tensolve.graph.guards import Computed, Fixed, Source
from tensolve.graph.nodes import Node, Order, Reduce
from tensolve.symbolic import ZERO, Condition
from tensolve.trace.aborts import Unfit
from tensolve.trace.arrays import Array
from tensolve.trace.control.arrays import Merged
from tensolve.trace.control.bodies import Path
from tensolve.trace.control.flags import flag_of, node_of
from tensolve.trace.control.forms import Case, Fields, Form, Same
from tensolve.trace.control.scalars import Scalar
from tensolve.trace.control.stacks import Stack
from tensolve.trace.control.unions import code_of
from tensolve.trace.devices import holder, rows_of
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.instances import rebuild
from tensolve.trace.lifting.tracer import Sources
from tensolve.trace.recorder import BOOL, FLOAT64, INT64
from tensolve.trace.rules.joining import stack as stack_arrays
from tensolve.trace.storage import Storage


def as_array(session: Context, stack: Stack) -> Array:
    """As ``np.array``, for which an empty list is a vector of floats."""
    t, length = session.t, session.t.sizes.extent(stack.length)
    if length == 0 or not stack.form:
        return Array.of(t, t.constant(0, FLOAT64, (ZERO,)))
    stack = Stack(stack.form, length, stack.capacity, stack.columns)
    array = _gathered(session, stack, stack.form, ())
    if array.ndim > 1 or array.dtype != FLOAT64:
        t.bail_out(node_of(t, flag_of(t, Condition.below(length, 1))))
    return array


def _gathered(session: Context, stack: Stack, form: Form, path: Path) -> Array:
    t, (key, case) = session.t, next(iter(form.items()))
    if all(isinstance(x, Scalar) for x in form.values()):
        return Array.of(t, _promoted(session, stack, form, path))
    if len(form) == 1 and isinstance(case, Merged):
        return stack.rows((*path, key)).copy()
    is_row = isinstance(case, Fields) and issubclass(case.kind, tuple | list)
    if len(form) == 1 and isinstance(case, Fields) and is_row and case.forms:
        fields = enumerate(case.forms)
        return stack_arrays(
            t, [_gathered(session, stack, x, (*path, key, k)) for k, x in fields], 1
        )
    raise Unfit(
        "it makes an array of a list whose items differ in kind", "give them one dtype"
    )


def _promoted(session: Context, stack: Stack, form: Any, path: Path) -> Node:
    """Numbers of several types make an array of the widest, if one has that."""
    t, dtypes = session.t, {key: case.dtype for key, case in form.items()}
    dtype = np.result_type(*dtypes.values())
    columns = {
        key: t.cast(stack.rows((*path, x)).node, dtype) for key, x in dtypes.items()
    }
    values = next(iter(columns.values()))
    if len(set(dtypes.values())) == 1:
        return values
    tags, is_widest = (
        stack.rows((*path, "tag")).node,
        t.constant(False, BOOL, values.shape),
    )
    for key, column in columns.items():
        has_type = t.map("equal", BOOL, tags, t.constant(code_of(session, key), INT64))
        values = t.map("where", dtype, has_type, column, values)
        if dtypes[key] == dtype:
            is_widest = t.map("logical_or", BOOL, is_widest, has_type)
    has_widest = t.add(Reduce, (), BOOL, "logical_or", is_widest, (0,))
    t.bail_out(t.map("logical_not", BOOL, has_widest))
    return values


def as_list(session: Context, stack: Stack, items: Storage, results: Sources) -> Source:
    length = results.source(stack.length)

    def column(path: Path) -> Source:
        return results.source(stack.rows(path).copy())

    def numbers(path: Path) -> Source:
        return Computed(np.ndarray.tolist, (column(path),))

    def of_form(form: Form, path: Path) -> Source:
        cases = tuple(of_case(case, path, key) for key, case in form.items())
        if len(cases) < 2:
            return cases[0] if cases else Computed(list, ())
        codes = Fixed(tuple(code_of(session, key) for key in form))
        return Computed(_by_tags, (numbers((*path, "tag")), codes, *cases))

    def of_case(case: Case, path: Path, key: Any) -> Source:
        if isinstance(case, Same):
            return Computed(_repeated, (results.source(case.value), length))
        if isinstance(case, Scalar):
            if issubclass(case.kind, np.generic):
                return Computed(list, (column((*path, case.dtype)),))
            return numbers((*path, case.dtype))
        if isinstance(case, Fields):
            fields = (of_form(x, (*path, key, k)) for k, x in enumerate(case.forms))
            return Computed(_records, (Fixed(case.kind), Fixed(key), length, *fields))
        assert isinstance(case, Merged)
        if case.writable != {True} or case.is_mapped:
            raise Unfit("it returns a list that holds read-only or mapped arrays")
        items.may_be_view |= case.may_be_view
        rows = Computed(rows_of, (column((*path, key)),))
        form = numbers((*path, key, "identity")), Fixed(case.order)
        return Computed(
            _arrays, (rows, *form, results.known_arrays(items, case.origins))
        )

    return of_form(stack.form, ())


def _by_tags(tags: list[int], codes: tuple[int, ...], *cases: list[Any]) -> list[Any]:
    by_code = dict(zip(codes, cases, strict=True))
    return [by_code[tag][k] for k, tag in enumerate(tags)]


@holder
def _repeated(value: Any, count: int) -> list[Any]:
    return [value] * count


def _records(kind: Any, key: Any, count: int, *fields: list[Any]) -> list[Any]:
    rows = list(zip(*fields, strict=True)) if fields else [()] * count
    if kind in (tuple, list):
        return rows if kind is tuple else list(map(list, rows))
    if issubclass(kind, tuple | slice | range):
        return [kind(*row) for row in rows]
    if kind is dict:
        return [dict(zip(key[1], row, strict=True)) for row in rows]
    return [rebuild(kind, key[1], *row) for row in rows]


def _arrays(
    rows: list[Any], identities: list[int], order: Order, known: dict[int, Any]
) -> list[Any]:
    """An array that was appended twice is one object. A device's stays a view."""
    back, is_in_order = np.argsort(order), order == tuple(sorted(order))
    for row, identity in zip(rows, identities, strict=True):
        if identity in known:
            continue
        if type(row) is np.ndarray:
            row = (
                row.copy()
                if is_in_order
                else row.transpose(order).copy().transpose(back)
            )
        known[identity] = row
    return [known[identity] for identity in identities]
