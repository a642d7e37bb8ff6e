"""Stand-ins for NumPy's random generators, and for what makes them."""

from types import MethodType
from typing import Any

import numpy as np

from tensolve.graph.guards import Attribute, Fixed, HasType, Is, Source
from tensolve.graph.streams import BIT_GENERATORS
from tensolve.trace.aborts import PlainRaises, Unsupported
from tensolve.trace.arithmetic import to_eager
from tensolve.trace.draws.methods import Sampler
from tensolve.trace.draws.stream import Stream
from tensolve.trace.eager import Call, EagerValue
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.objects import LibraryTracer, ObjectTracer
from tensolve.trace.lifting.tracer import Tracer, real_type

_GENERATORS = (np.random.Generator, np.random.RandomState)
_MAKERS = (np.random.default_rng, *_GENERATORS, *BIT_GENERATORS)


def lift_random(session: Context, value: Any, source: Source) -> Any:
    """For something of ``np.random``. None if it has no stand-in here."""
    guards = session.t.guards
    if any(value is maker for maker in _MAKERS):
        guards.append(Is(source, value))
        return _Maker(session, value)
    if value is np.random.seed:
        guards.append(Is(source, value))
        shared = np.random.mtrand._rand
        return session.lifter.lift(shared, Fixed(shared))._method_("seed")
    if type(value) in _GENERATORS:
        guards.append(HasType(source, type(value)))
        stream = Stream(session.t, value, source)
        return GeneratorTracer(session, value, _stream_=stream, _read_={})
    if type(value) is not MethodType or type(value.__self__) not in _GENERATORS:
        return None
    guards += (
        HasType(source, MethodType),
        Is(Attribute(source, "__func__"), value.__func__),
    )
    owner = session.lifter.lift(value.__self__, Attribute(source, "__self__"))
    return owner._method_(value.__name__)


class GeneratorTracer(Tracer):
    _stream_: Stream
    _read_: dict[str, LibraryTracer]

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._real_type_(), name):
            raise self._lacks_(name)
        if not callable(getattr(self._real_type_(), name)):
            self._session_.refuse(f"it looks inside a generator through `{name}`")
        return self._method_(name)

    def _method_(self, name: str) -> LibraryTracer:
        if name not in self._read_:
            sampler = Sampler(self._stream_, name)
            self._read_[name] = LibraryTracer(self._session_, sampler)
        return self._read_[name]


class _Maker(LibraryTracer):
    """Each call makes its own generator, as it checks its guards."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        session, make = self._session_, self._traced_
        given = [*args, *kwargs.values()]
        with session:
            kinds = list(map(real_type, given))
            if make is np.random.default_rng and kinds == [np.random.Generator]:
                return given[0]
            if session.t.depth:
                raise Unsupported(
                    "it makes a generator in a loop or a branch", "make it first"
                )
            named = {name: self._operand_(x) for name, x in kwargs.items()}
            call = Call(make, tuple(map(self._operand_, args)), named)
            try:
                made = make(
                    *(x.value for x in call.args),
                    **{k: x.value for k, x in named.items()},
                )
            except (TypeError, ValueError) as error:
                raise PlainRaises from error
            return session.lifter.lift(made, call.source(lambda eager: eager.source))

    def _operand_(self, value: Any) -> EagerValue:
        if isinstance(value, ObjectTracer) and value._real_type_() in BIT_GENERATORS:
            return EagerValue(value._source_, value._traced_)
        return to_eager(self._session_.t, self._session_.unwrap(value))
