"""The stand-in for ``scipy.stats.norm``."""

from collections.abc import Iterator
from typing import Any, NoReturn

from tensolve.graph.guards import Computed, Fixed, Source
from tensolve.trace.aborts import Foreign
from tensolve.trace.lifting.objects import LibraryTracer
from tensolve.trace.lifting.tracer import Composite, Sources
from tensolve.trace.rules.optional.normal import FORMULAS, NormalMethod


class NormalTracer(LibraryTracer):
    def __getattr__(self, name: str) -> Any:
        session, real = self._session_, self._traced_
        if name not in FORMULAS or name in vars(real):
            session.abort(Foreign(f"`scipy.stats.norm.{name}` does not compile"))
        return LibraryTracer(session, NormalMethod(getattr(real, name)))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        (lambda loc=0, scale=1: None)(*args, **kwargs)  # It raises as SciPy would.
        return _Frozen(self, args, kwargs)


class _Frozen(Composite):
    """``norm(loc, scale)``. The real one is slow to make, so only a result is one."""

    _family_: NormalTracer

    def __init__(self, family: NormalTracer, args: Any, kwargs: dict[str, Any]) -> None:
        vars(self).update(_family_=family, _args_=args, _kwargs_=kwargs)

    def _real_type_(self) -> type:
        return type(self._family_._traced_())

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._family_, name)
        return lambda x: method(x, *self._args_, **self._kwargs_)

    def _parts_(self) -> Iterator[Any]:
        return iter((*self._args_, *self._kwargs_.values()))

    def _result_(self, results: Sources) -> Source:
        given = map(results.source, (self._args_, self._kwargs_))
        return Computed(_freeze, (Fixed(self._family_._traced_), *given))

    def _operand_(self, *_: Any) -> NoReturn:
        self._family_._session_.abort(Foreign("it passes on a frozen distribution"))

    _length_ = __setattr__ = __repr__ = _operand_


def _freeze(family: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return family(*args, **kwargs)
