"""Gathering a report from the very passes that a call would run."""

from __future__ import annotations

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from tensolve.codegen.cpu.backend import emit
from tensolve.codegen.cpu.machine import compile_assembly
from tensolve.codegen.cpu.target import Target, host
from tensolve.graph.guards import Guard, Refusal, Trace
from tensolve.graph.nodes import BindSize, Call, Check, Control, Location
from tensolve.graph.safe_points import without_safe_points
from tensolve.kernel.nodes import Kernel
from tensolve.pipeline import Compiler, Options
from tensolve.plan.plan import Plan
from tensolve.program.steps import THREADS, Body, Program
from tensolve.report import arrays, kernels, tally
from tensolve.report.answers import corrected_answers
from tensolve.report.bindings import bind
from tensolve.report.compiled import Compiled, Shared
from tensolve.report.facts import (
    ArrayFacts,
    Facts,
    KernelFacts,
    LaunchFacts,
    Listing,
    OrderFacts,
    PythonFacts,
    Timings,
)
from tensolve.report.guards import guard_facts
from tensolve.report.loop_facts import lifting_facts, loop_facts
from tensolve.report.loops import Loops
from tensolve.report.measure import Arguments, Unmeasurable, measure
from tensolve.report.names import Names, call_name
from tensolve.report.orders import orders
from tensolve.report.python_lines import outputs, survey
from tensolve.report.report import Report
from tensolve.report.source import Landing, Lines, listings, places_of
from tensolve.report.variables import at_middle_steps, name_sizes
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.notices import Notice, Notices
from tensolve.runtime.splitting import would_cut
from tensolve.runtime.support import errors_pass
from tensolve.runtime.threads import get_num_threads
from tensolve.runtime.weak import restored
from tensolve.signals import interruptible
from tensolve.trace import History, trace
from tensolve.trace.chunked import binds_dask_array
from tensolve.trace.devices import leading_to_gpu

if TYPE_CHECKING:
    from tensolve.report.preview import Preview

T = TypeVar("T", ArrayFacts, KernelFacts, LaunchFacts, OrderFacts)


@dataclass(frozen=True)
class Subject:
    """A jitted function, and what its calls have left behind.

    A call takes the first of the ``verdicts`` that fits it. Past the ``limit``, no
    new one is made.
    """

    function: Callable[..., Any]
    options: Options
    device: str | None
    history: History
    verdicts: Sequence[Trace | Refusal]
    limit: Notice | None
    python: Sequence[tuple[Location, str]] = ()
    """The lines at which calls have cut it, with the causes."""


def explain(subject: Subject, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Report:
    """A bool ``measure`` is ours, unless the function has such a parameter."""
    kwargs, measures = dict(kwargs), False
    if type(kwargs.get("measure")) is bool and not _takes_measure(subject.function):
        measures = kwargs.pop("measure")
    with COMPILING:
        report = _explain(subject, args, kwargs)
    return report.measure() if measures else report


def _takes_measure(function: Callable[..., Any]) -> bool:
    with suppress(TypeError, ValueError, KeyError):
        named = inspect.signature(function).parameters["measure"]
        return named.kind in (named.POSITIONAL_OR_KEYWORD, named.KEYWORD_ONLY)
    return False


@interruptible
def _explain(subject: Subject, args: Sequence[Any], kwargs: dict[str, Any]) -> Report:
    function, notices = subject.function, Notices(subject.function)
    verdict = _verdict(subject, args, kwargs)
    if isinstance(verdict, Trace) and binds_dask_array(verdict.guards):
        return Report(Facts(notices.name, on_dask=True))
    while isinstance(verdict, Trace) and (
        known := corrected_answers(verdict, args, kwargs)
    ):
        verdict = trace(function, args, kwargs, copy.deepcopy(subject.history), known)
    if verdict is None:
        plain = f"{notices.name} raises for these arguments. Call it to see the error."
        return Report(Facts(notices.name, plain))
    if isinstance(verdict, Notice):
        return _plain(function, verdict, ())
    if isinstance(verdict, Refusal):
        on_cpu = subject.device is None and not leading_to_gpu(verdict.guards)
        if on_cpu and verdict.is_local and would_cut(verdict, function):
            return _cut(subject, verdict, args, kwargs)
        why = notices.refusal(verdict.cause, verdict.advice, verdict.location)
        return _plain(function, why, verdict.guards)
    if not errors_pass():
        cause = "np.errstate asks NumPy to act on float errors"
        why = notices.refusal(cause, "leave them at 'warn' or 'ignore'")
        return _plain(function, why, verdict.guards)
    return _compiled(subject, verdict, args, kwargs)


def _verdict(
    subject: Subject, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Trace | Refusal | Notice | None:
    for known in subject.verdicts:
        if found := bind(known.guards, args, kwargs):
            if isinstance(known, Refusal):
                return restored(known)
            return replace(restored(known), sizes=found.sizes)
    # Tracing teaches a history, and later calls must not learn from a report.
    history = copy.deepcopy(subject.history)
    return subject.limit or trace(subject.function, args, kwargs, history)


def _plain(
    function: Callable[..., Any], why: Notice, guards: Sequence[Guard]
) -> Report:
    source = list(listings(function, guards, [why.location], {}))
    name = Notices(function).name
    return Report(Facts(name, why.text, str(why.location), source=source))


def _cut(
    subject: Subject, first: Refusal, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Report:
    function = subject.function
    met = (PythonFacts(str(place), cause) for place, cause in subject.python)
    by_line = {x.line: x for x in (*survey(function, first, args, kwargs), *met)}
    places = {
        Location(file, int(number)): fact
        for line, fact in by_line.items()
        for file, _, number in [line.rpartition(":")]
    }
    python = [places[x] for x in sorted(places, key=lambda x: (x.file, x.line))]
    source = list(listings(function, first.guards, places, {}))
    name = Notices(function).name
    return Report(Facts(name, python=python, is_cut=True, source=source))


def _compiled(
    subject: Subject, verdict: Trace, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Report:
    function, options, device = subject.function, subject.options, subject.device
    # They stand for nothing that the user wrote.
    verdict = replace(verdict, graph=without_safe_points(verdict.graph))
    names = Names(function, verdict.guards)
    name_sizes(verdict, names)

    def arranged(plan: Plan, program: Program, cpu: Target | None) -> Loops:
        sizes = at_middle_steps(
            verdict.graph, verdict.sizes | {THREADS: get_num_threads()}
        )
        code = Body(program.steps, (), program.origins)
        return Loops(Compiled(plan, code, Shared.of(sizes, cpu), names))

    @cache
    def preview() -> Preview:
        from tensolve.report.preview import Preview

        return Preview(verdict, args, kwargs, options, device)

    if device in ("cuda", "cuda-sim") or leading_to_gpu(verdict.guards):
        gpu = preview()
        loops, target = (
            arranged(gpu.plan, gpu.program, None),
            f"a GPU ({gpu.target.arch})",
        )
        facts = _facts(function, verdict, gpu.program, loops, target)
        sources = {"llvm": gpu.llvm, "asm": gpu.sass, "ptx": gpu.ptx}
        return Report(facts, sources, partial(_untimed, "the call runs on a GPU"))

    cpu, threads = host(), get_num_threads()
    plan = Compiler(verdict.graph, options, cpu).plan_for(verdict.sizes)
    program = emit(plan, cpu)
    target = f"{cpu.cpu}, {8 * cpu.vector_bytes}-bit vectors, {threads} thread"
    loops = arranged(plan, program, cpu)
    facts = _facts(function, verdict, program, loops, target + "s" * (threads > 1))

    def timings() -> Timings:
        largest = facts.numpy_tally.largest if facts.numpy_tally else None
        try:
            arguments = Arguments(verdict, args, kwargs)
            return measure(function, verdict, arguments, program, loops, largest)
        except Unmeasurable as why:
            return _untimed(str(why))

    modules = [routine.ir for routine in program.routines]
    sources = {
        "llvm": lambda: "\n".join(modules),
        "asm": lambda: "\n".join(compile_assembly(ir, cpu) for ir in modules),
        "ptx": lambda: preview().ptx(),
    }
    return Report(facts, sources, timings)


def _untimed(why: str) -> Timings:
    return Timings(omitted=f"Nothing was timed: {why}")


def _facts(
    function: Callable[..., Any],
    verdict: Trace,
    program: Program,
    loops: Loops,
    target: str,
) -> Facts:
    top = loops.top
    names, cpu, lines = top.names, top.shared.cpu, Lines(verdict.graph, top)

    def of_each(find: Callable[[Compiled], Iterable[T]]) -> list[T]:
        return [
            replace(fact, loop=loops.around(place))
            for compiled, place in loops.places.items()
            for fact in find(compiled)
        ]

    vector_bytes = None if cpu is None else cpu.vector_bytes
    found = of_each(lambda x: kernels.kernels(x, lines, vector_bytes))
    temporaries = of_each(lambda x: arrays.temporaries(x, loops))
    checks = list(kernels.checks(loops, verdict))
    return Facts(
        Notices(function).name,
        python=list(dict.fromkeys(outputs(verdict))),
        target=target,
        sizes={names.say(symbol): value for symbol, value in verdict.sizes.items()},
        source=_source(function, verdict, loops, lines),
        loops=list(loop_facts(verdict, loops, checks)),
        liftings=lifting_facts(top.plan),
        orders=of_each(lambda x: orders(x.plan.orders, x.names)),
        kernels=sorted(found, key=lambda kernel: kernel.number),
        temporaries=temporaries,
        never_whole=of_each(lambda x: arrays.never_whole(x, cpu is None)),
        library_calls=list(kernels.library_calls(loops)),
        checks=checks,
        launches=of_each(kernels.launches),
        tally=tally.our_tally(loops, temporaries),
        numpy_tally=tally.numpy_tally(verdict.graph, top.sizes),
        guards=guard_facts(verdict.guards, program.conditions, names),
    )


def _source(
    function: Callable[..., Any], verdict: Trace, loops: Loops, lines: Lines
) -> list[Listing]:
    landings: dict[Location, Landing] = defaultdict(Landing)
    for statement, number in loops.numbers.items():
        if statement.location is not None:
            landings[statement.location].loops.append(number)
    for step, _, compiled in loops.sites:
        if isinstance(step, Kernel):
            assert compiled is not None
            for place in () if compiled.only_checks(step) else lines.of[step]:
                landings[place].kernels.append(compiled.numbers[step])
            continue
        for place in places_of([step]):
            if isinstance(step, Call):
                landings[place].library_calls.append(call_name(step))
            elif compiled is None or isinstance(step, BindSize | Check | Control):
                landings[place].is_scalar |= bool(loops.numbers) or compiled is None
    return list(listings(function, verdict.guards, lines.traced, landings))
