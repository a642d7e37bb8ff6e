"""Gathering a report from the very passes that a call would run."""

from __future__ import annotations

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from tensolve.codegen.cpu.backend import emit
from tensolve.codegen.cpu.machine import compile_assembly
from tensolve.codegen.cpu.target import host
from tensolve.graph.guards import Guard, Refusal, Trace
from tensolve.graph.nodes import Call, Location
from tensolve.kernel.nodes import Kernel
from tensolve.pipeline import Compiler, Options
from tensolve.program.steps import THREADS
from tensolve.report import arrays, kernels, tally
from tensolve.report.answers import corrected_answers
from tensolve.report.bindings import bind
from tensolve.report.compiled import Compiled
from tensolve.report.facts import Facts, Listing, Timings
from tensolve.report.guards import guard_facts
from tensolve.report.measure import Arguments, Unmeasurable, measure
from tensolve.report.names import Names, function_name
from tensolve.report.orders import orders
from tensolve.report.report import Report
from tensolve.report.source import Lines, listings
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.notices import Notice, Notices
from tensolve.runtime.support import errors_pass
from tensolve.runtime.threads import get_num_threads
from tensolve.runtime.weak import restored
from tensolve.signals import interruptible
from tensolve.trace import History, trace
from tensolve.trace.devices import leading_to_gpu

if TYPE_CHECKING:
    from tensolve.report.preview import Preview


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
    source = list(listings(function, guards, [why.location], {}, {}))
    name = Notices(function).name
    return Report(Facts(name, why.text, str(why.location), source=source))


def _compiled(
    subject: Subject, verdict: Trace, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Report:
    function, options, device = subject.function, subject.options, subject.device
    names = Names(function, verdict.guards)

    @cache
    def preview() -> Preview:
        from tensolve.report.preview import Preview

        return Preview(verdict, args, kwargs, options, device)

    if device in ("cuda", "cuda-sim") or leading_to_gpu(verdict.guards):
        gpu = preview()
        compiled = Compiled(gpu.plan, gpu.program, verdict.sizes, names)
        lines, target = Lines(verdict.graph, compiled), f"a GPU ({gpu.target.arch})"
        facts = _facts(function, verdict, compiled, lines, target, None)
        sources = {"llvm": gpu.llvm, "asm": gpu.sass, "ptx": gpu.ptx}
        return Report(facts, sources, partial(_untimed, "the call runs on a GPU"))

    cpu, threads = host(), get_num_threads()
    plan = Compiler(verdict.graph, options, cpu).plan_for(verdict.sizes)
    program = emit(plan, cpu)
    compiled = Compiled(plan, program, verdict.sizes | {THREADS: threads}, names)
    target = f"{cpu.cpu}, {8 * cpu.vector_bytes}-bit vectors, {threads} thread"
    lines, target = Lines(verdict.graph, compiled), target + "s" * (threads > 1)
    facts = _facts(function, verdict, compiled, lines, target, cpu.vector_bytes)

    def timings() -> Timings:
        largest = facts.numpy_tally.largest if facts.numpy_tally else None
        try:
            arguments = Arguments(verdict, args, kwargs)
            return measure(function, verdict, arguments, compiled, lines, largest)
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
    compiled: Compiled,
    lines: Lines,
    target: str,
    vector_bytes: int | None,
) -> Facts:
    names, on_gpu = compiled.names, vector_bytes is None
    temporaries = list(arrays.temporaries(compiled))
    return Facts(
        Notices(function).name,
        target=target,
        sizes={names.say(symbol): value for symbol, value in verdict.sizes.items()},
        source=_source(function, verdict, compiled, lines),
        orders=list(orders(compiled.plan.orders, names)),
        kernels=list(kernels.kernels(compiled, lines, vector_bytes)),
        temporaries=temporaries,
        never_whole=list(arrays.never_whole(compiled, on_gpu)),
        library_calls=list(kernels.library_calls(compiled)),
        checks=list(kernels.checks(compiled)),
        launches=list(kernels.launches(compiled)),
        tally=tally.our_tally(compiled, temporaries),
        numpy_tally=tally.numpy_tally(verdict.graph, compiled),
        guards=guard_facts(verdict.guards, compiled.program.conditions, names),
    )


def _source(
    function: Callable[..., Any], verdict: Trace, compiled: Compiled, lines: Lines
) -> list[Listing]:
    numbers: dict[Location, list[int]] = defaultdict(list)
    calls: dict[Location, list[str]] = defaultdict(list)
    for step, places in lines.of.items():
        for place in () if compiled.only_checks(step) else places:
            if isinstance(step, Call):
                calls[place].append(function_name(step.function))
            elif isinstance(step, Kernel):
                numbers[place].append(compiled.numbers[step])
    return list(listings(function, verdict.guards, lines.traced, numbers, calls))
