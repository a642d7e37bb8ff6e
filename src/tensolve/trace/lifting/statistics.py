"""The stand-in for ``scipy.stats.norm``."""

from typing import Any

from tensolve.trace.aborts import Foreign
from tensolve.trace.lifting.objects import LibraryTracer
from tensolve.trace.rules.optional.normal import FORMULAS, NormalMethod


class NormalTracer(LibraryTracer):
    def __getattr__(self, name: str) -> Any:
        session, real = self._session_, self._traced_
        if name not in FORMULAS or name in vars(real):
            session.abort(Foreign(f"`scipy.stats.norm.{name}` does not compile"))
        return LibraryTracer(session, NormalMethod(getattr(real, name)))
