"""Python in the middle: a statement that does not compile costs only itself.

The function is cut there, as ``trace.syntax.regions`` describes. A region that meets
another obstacle is cut in its turn, so the first call already runs compiled code. Later
calls take a function that is cut at all of them at once.
"""

from __future__ import annotations

import ast
import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial, update_wrapper
from itertools import count
from traceback import walk_tb
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from tensolve.graph.guards import Refusal, Trace
from tensolve.graph.nodes import (
    Call,
    Check,
    Constant,
    Input,
    Node,
    Repeat,
    Result,
    View,
)
from tensolve.graph.traverse import operands, walk
from tensolve.runtime.lock import COMPILING
from tensolve.symbolic import Atom, product
from tensolve.trace.lifting.frames import is_installed
from tensolve.trace.syntax import regions, source
from tensolve.trace.syntax.building import with_code
from tensolve.trace.syntax.regions import Marks, Position, PythonLine

Function = Callable[..., Any]

Instead = Callable[[Trace | Refusal, Sequence[Any]], Function | None]
"""Given a verdict and the call's arguments, it may give something to take the call."""

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_DRIVERS = "scipy.optimize", "scipy.integrate"
"""Their functions spend their time in the functions that they are given."""
_CALLBACKS = {0, "fun", "func", "f", "jac", "hess", "hessp", "fprime", "Dfun"}
_FEW_ELEMENTS = 1000
_FEW_OPERATIONS = 2
_MANY_STEPS = 200
_MANY_NUMBERS = 128
_SCALAR_OPERATION = 0.15
_CALL_INTO_PYTHON = 5
"""What these take, beside NumPy's time for an operation on a small array."""
_NO_GAIN = View, Call, Check, Result


class Splits:
    """All the cuts of one jitted function. ``dispatch`` makes a part's dispatcher.

    Its call takes a function and that function's arguments. ``decline`` warns of a loop
    that is left to Python, for the line that it is given.
    """

    def __init__(
        self,
        dispatch: Callable[[Instead], Function],
        decline: Callable[[PythonLine], object],
    ) -> None:
        self._dispatch, self._decline = dispatch, decline
        self.lines: dict[PythonLine, None] = {}
        self._cuts: dict[CodeType, _Cut] = {}
        self._parts: dict[CodeType, tuple[CodeType, Function]] = {}
        self._idle: set[CodeType] = set()

    def around(self, refusal: Refusal, function: Any) -> Function | None:
        """The jitted function itself, unless nothing of it would be left to compile."""
        made = self._cut(refusal, function, Marks())
        if made is None or not (made.has_regions() or len(refusal.lines) > 1):
            return None
        return partial(made, function)

    def _cut(self, refusal: Refusal, function: Any, marks: Marks) -> _Cut | None:
        plain = getattr(function, "__func__", function)
        if type(plain) is not FunctionType or not (refusal.lines or refusal.variable):
            return None
        code = plain.__code__
        if code not in self._cuts:
            source.text_of(code, plain.__globals__)
            if (definition := source.definition(code)) is None:
                return None
            self._cuts[code] = _Cut(self, code, definition, marks)
        if not self._cuts[code].mark(refusal):
            return None
        self.lines[PythonLine(refusal.location, refusal.cause)] = None
        return self._cuts[code]

    def region(
        self, code: CodeType, marks: Marks, spans: list[Position]
    ) -> tuple[CodeType, Function]:
        """Equal regions of different cuts share their code, and so their traces."""
        if code not in self._parts:
            self._parts[code] = (
                code,
                self._dispatch(partial(self._instead, marks, spans)),
            )
        return self._parts[code]

    def callee(self, marks: Marks, call: Position, function: Any) -> Any:
        if type(function) is FunctionType and _is_driver(function):
            return partial(self._drive, partial(marks.idle.add, call), function)
        if (compiled := self._compiled(function)) is None:
            marks.idle.add(call)
        return compiled or function

    def _drive(
        self, give_up: Function, driver: Function, /, *args: Any, **kwargs: Any
    ) -> Any:
        """The functions that it calls back are compiled, and keep their signatures."""
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        callbacks = {
            place: update_wrapper(compiled, given[place])
            for place in given.keys() & _CALLBACKS
            if (compiled := self._compiled(given[place]))
        }
        if not callbacks:
            give_up()
        given |= callbacks
        positional = [given.pop(place) for place in range(len(args))]
        return driver(*positional, **given)

    def _compiled(self, function: Any) -> Function | None:
        """None for all but the user's own functions that may gain from it."""
        plain = function.__func__ if type(function) is MethodType else function
        if type(plain) is not FunctionType or plain.__code__ in self._idle:
            return None
        if (code := plain.__code__) not in self._parts:
            with COMPILING:
                if code.co_flags & _SUSPENDS or not _is_the_users(plain):
                    self._idle.add(code)
                    return None
                self._parts[code] = (
                    code,
                    self._dispatch(partial(self._instead, None, [])),
                )
        return partial(self._parts[code][1], function)

    def _instead(
        self,
        marks: Marks | None,
        spans: list[Position],
        verdict: Trace | Refusal,
        args: Sequence[Any],
    ) -> Function | None:
        """For a region, which shares its function's ``marks``, or for a callee."""
        function = args[0]
        if isinstance(verdict, Refusal):
            if not verdict.is_local:
                return None
            if made := self._cut(
                verdict, function, Marks() if marks is None else marks
            ):
                return made
            self.lines[PythonLine(verdict.location, verdict.cause)] = None
        elif not _is_idle(verdict):
            return None
        if marks is None:
            self._idle.add(function.__code__)
            return operator.call
        marks.idle.update(spans)
        return partial(self._step_in_python, marks, spans[0], count())

    def _step_in_python(
        self, marks: Marks, span: Position, steps: Iterator[int], *call: Any
    ) -> Any:
        """An idle region, until the next call's cut leaves it out."""
        if next(steps) == _MANY_STEPS:
            for cut in [*self._cuts.values()]:
                if line := cut.blamed_for_loop(marks, span):
                    self._decline(line)
        return operator.call(*call)


class _Cut:
    """Called with a function of its code and the arguments, it makes that call."""

    def __init__(
        self,
        splits: Splits,
        code: CodeType,
        definition: source.Definition,
        marks: Marks,
    ) -> None:
        self._splits, self._code, self._definition, self._marks = (
            splits,
            code,
            definition,
            marks,
        )
        self._made: tuple[int, CodeType, CellType] | None = None
        self._regions = 0

    def mark(self, refusal: Refusal) -> bool:
        """Whether statements were found to blame, and the function can be cut."""
        tree = self._definition.tree
        if not isinstance(tree, ast.FunctionDef):
            return False
        if refusal.variable is not None:
            blamed = regions.statements_assigning(tree, refusal.variable)
        else:
            blamed = regions.statements_on(tree, refusal.lines[0])
        line = PythonLine(refusal.location, refusal.cause)
        self._marks.python |= dict.fromkeys(map(regions.position, blamed), line)
        return bool(blamed) and self._remake()

    def blamed_for_loop(self, marks: Marks, span: Position) -> PythonLine | None:
        """If no statement is compiled in the outermost loop around this one."""
        tree = self._definition.tree
        if marks is not self._marks or not isinstance(tree, ast.FunctionDef):
            return None
        blamed = regions.obstacles_of_plain_loop(tree, marks, span)
        return marks.python[min(blamed)] if blamed else None

    def has_regions(self) -> bool:
        return self._regions > 0 or bool(self._marks.idle)

    def _remake(self) -> bool:
        marks, known = self._marks, len(self._marks)
        if (cut := regions.cut(self._code, self._definition, marks)) is None:
            return False
        hooks, codes = list[Function](), dict[CodeType, CodeType]()
        for code, spans in cut.parts:
            if code is None:
                hooks.append(partial(self._splits.callee, marks, spans[0]))
            else:
                codes[code], call = self._splits.region(code, marks, spans)
                hooks.append(call)
        constants = (
            codes.get(x, x) if isinstance(x, CodeType) else x
            for x in cut.code.co_consts
        )
        self._made = (
            known,
            cut.code.replace(co_consts=tuple(constants)),
            CellType(hooks),
        )
        self._regions = len(codes)
        return True

    def __call__(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        assert self._made is not None
        if self._made[0] != len(self._marks):
            with COMPILING:
                self._remake()
        if type(function) is MethodType:
            function, args = function.__func__, (function.__self__, *args)
        made = with_code(function, *self._made[1:])
        try:
            return made(*args, **kwargs)
        except NameError as error:
            if (unbound := _as_written(error, self._code)) is error:
                raise
            raise unbound from None


def _as_written(error: NameError, code: CodeType) -> NameError:
    """To a region, the function's own variables are free ones."""
    *_, (frame, _) = walk_tb(error.__traceback__)
    is_own = error.name in (*code.co_varnames, *code.co_cellvars)
    if not (is_own and source.REGION in source.own_name(frame.f_code)):
        return error
    text = str(error).replace("free", "local", 1).removesuffix(" in enclosing scope")
    return UnboundLocalError(text).with_traceback(error.__traceback__)


def would_cut(refusal: Refusal, function: Any) -> bool:
    splits = Splits(lambda _: operator.call, lambda _: None)
    return splits.around(refusal, function) is not None


def _is_the_users(function: FunctionType) -> bool:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    is_standard = package in (*sys.stdlib_module_names, "tensolve")
    return not (is_standard or is_installed(function.__code__))


def _is_driver(function: FunctionType) -> bool:
    return str(function.__module__).startswith(_DRIVERS)


def _is_idle(trace: Trace) -> bool:
    """Whether NumPy would be done before a compiled call has passed its guards."""
    nodes, sizes = list(walk(trace.graph)), dict[Atom, int](trace.sizes.items())
    if any(isinstance(node, Repeat) for node in nodes):
        return False
    if sum(isinstance(x, Input) and not x.shape for x in nodes) > _MANY_NUMBERS:
        return True  # They come from a list, whose every length would be traced.

    def is_small(node: Node) -> bool:
        size = product(node.shape)
        return size.atoms <= sizes.keys() and size.evaluate(sizes) < _FEW_ELEMENTS

    steps = [x for x in nodes if operands(x) and not isinstance(x, _NO_GAIN)]
    on_arrays = sum(any(y.shape for y in operands(x)) for x in steps)
    work = on_arrays + (len(steps) - on_arrays) * _SCALAR_OPERATION
    calls = sum(isinstance(x, Call) or _is_output(x) for x in trace.graph.nodes)
    least = _FEW_OPERATIONS + calls * _CALL_INTO_PYTHON
    return work < 1 or (work <= least and all(map(is_small, nodes)))


def _is_output(node: Node) -> bool:
    return isinstance(node, Check) and isinstance(node.when, Constant)
