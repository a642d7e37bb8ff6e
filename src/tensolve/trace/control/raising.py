"""``raise`` on a path that the data choose. Python runs it, on real values."""

from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any, NoReturn

import numpy as np

from tensolve.errors import RaiseDue, unwinding
from tensolve.graph.guards import Computed, Fixed, Item, Packed, Source
from tensolve.trace.aborts import PlainRaises, Raised, Unsupported
from tensolve.trace.control.unions import NOTHING
from tensolve.trace.lifting import commit
from tensolve.trace.lifting.results import Results
from tensolve.trace.lifting.session import Session
from tensolve.trace.lifting.state import UNBOUND, Place


def defer(
    session: Session, statement: Callable[[], Any], name: str, scope: Source
) -> NoReturn:
    """``statement`` is a closure of the function of this name, with these globals."""
    results = Results(session, copies=True)
    code = statement.__code__.replace(co_name=name)
    values = [Place(cell, None).get() for cell in statement.__closure__ or ()]
    try:
        sources = [
            Fixed(UNBOUND) if x is NOTHING or x is UNBOUND else results.source(x)
            for x in values
        ]
        stores = commit.pending(session, Results(session, outputs=results.outputs))
    except Unsupported:
        raise PlainRaises from None
    # Older ones may still wait for a library call that did not raise.
    stores = Item(Packed(tuple, (stores, Computed(unwinding.take, ()))), 0)
    modes = Fixed(tuple(session.t.warnings.modes.items()))
    commit.defer(
        session,
        Computed(_announce, (Fixed(code), modes, scope, stores, *sources)),
        results,
        must_raise=True,
    )
    raise Raised


def _announce(*parts: Any) -> NoReturn:
    """The warnings before it come first, and one of them may be the exception."""
    raise RaiseDue(partial(_run, *parts))


def _run(
    code: CodeType, modes: Any, scope: dict[str, Any], stores: Any, *values: Any
) -> None:
    for write, *operands in stores:  # The statement may read them.
        write(*operands)
    cells = tuple(CellType() if x is UNBOUND else CellType(x) for x in values)
    with np.errstate(**dict(modes)):
        FunctionType(code, scope, closure=cells)()


def raise_unbound(name: str, is_free: bool) -> None:
    if is_free:
        where = "where it is not associated with a value in enclosing scope"
        raise NameError(f"cannot access free variable {name!r} {where}", name=name)
    raise UnboundLocalError(
        f"cannot access local variable '{name}' where it is not associated with a value"
    )
