"""Moves, selections, calls and traps."""

import numpy as np

from tensolve.ptxsim.decoder import Decoder, decodes, nothing
from tensolve.ptxsim.errors import KernelFault, UnsupportedPtx
from tensolve.ptxsim.formats import DTYPES, Array, bits_of
from tensolve.ptxsim.frame import Frame, Step
from tensolve.ptxsim.grid import deadlock
from tensolve.ptxsim.memory import WINDOWS, window_of
from tensolve.ptxsim.syntax import Operand, Register, Variable
from tensolve.ptxsim.tensorcores import is_unfinished


@decodes("mov")
def _move(d: Decoder) -> Step:
    type = d.need(*DTYPES)
    first, second = d.exactly(2)
    if isinstance(second, list) and len(second) > 1:
        return _pack(d, type, first, second)
    if isinstance(first, list) and len(first) > 1:
        return _unpack(d, type, first, second)
    read, write = d.source(second, type), d.target(first, type)
    if not isinstance(d.find(second), Register):
        return lambda frame: write(frame, read(frame))
    origin, slot = d.reads[-1], d.writes[-1]
    if len({d.bindings.routine.register_bits[n] for n in (origin, slot)}) > 1:
        raise UnsupportedPtx("the registers differ in width")

    def step(frame: Frame) -> None:
        value = frame.registers[origin]
        # Moving an unfinished accumulator only renames it, for the whole warpgroup.
        if slot in frame.merges and not is_unfinished(value):
            write(frame, read(frame))
        else:
            frame.registers[slot] = value

    return step


def _part_type(type: str, count: int) -> str:
    part = f"u{bits_of(type) // count}"
    if count not in (2, 4) or part not in DTYPES:
        raise UnsupportedPtx(f"a .{type} does not split in {count}")
    return part


def _pack(d: Decoder, type: str, whole: Operand, parts: list[str]) -> Step:
    part = _part_type(type, len(parts))
    sources, write = [d.source(item, part) for item in parts], d.target(whole, type)
    dtype, bits = DTYPES[f"u{bits_of(type)}"], bits_of(part)

    def step(frame: Frame) -> None:
        value = sources[0](frame).astype(dtype)
        for place, source in enumerate(sources[1:], start=1):
            value = value | source(frame).astype(dtype) << place * bits
        write(frame, value)

    return step


def _unpack(d: Decoder, type: str, parts: list[str], whole: Operand) -> Step:
    part = _part_type(type, len(parts))
    read = d.source(whole, f"u{bits_of(type)}")
    targets = [d.target(item, part) for item in parts]
    dtype, bits = DTYPES[part], bits_of(part)

    def step(frame: Frame) -> None:
        value = read(frame)
        for place, write in enumerate(targets):
            write(frame, (value >> place * bits).astype(dtype))

    return step


@decodes("selp")
def _select(d: Decoder) -> Step:
    def selected(a: Array, b: Array, condition: Array) -> Array:
        return np.where(condition, a, b)

    type = d.need(*DTYPES)
    return d.compute(type, [type, type, "pred"], selected)


@decodes("cvta", "cvta.to")
def _convert_address(d: Decoder) -> Step:
    base = WINDOWS.get(d.space("global", "const", *WINDOWS) or "", 0)
    shift = -base if d.name == "cvta.to" else base
    return d.compute(d.need("u64"), ["s64"], lambda address: address + shift)


@decodes("isspacep")
def _is_in_space(d: Decoder) -> Step:
    space = d.space("global", *WINDOWS)

    def inside(address: Array) -> Array:
        base: Array = window_of(address)
        return base == WINDOWS[space] if space in WINDOWS else base > WINDOWS["param"]

    return d.compute("pred", ["s64"], inside)


@decodes("call")
def _call(d: Decoder) -> Step:
    d.take("uni")
    operands = list(d.operands)
    results = operands.pop(0) if operands and isinstance(operands[0], list) else []
    if len(operands) not in (1, 2):
        raise UnsupportedPtx("only direct calls are known")
    callee = d.bindings.callee(d.items(operands[0], 1)[0])

    def pairs(given: Operand, formal: list[Variable]) -> list[tuple[int, int, int]]:
        """The offsets in the caller's frame and the callee's, and the size."""
        found = []
        for name, inner in zip(d.items(given, len(formal)), formal, strict=True):
            outer = d.find(name)
            if not isinstance(outer, Variable) or outer.size != inner.size:
                raise UnsupportedPtx(f"{name} does not match {inner.name}")
            found.append((d.bindings.local(outer), callee.locals[inner], inner.size))
        return found

    inputs = pairs(operands[1] if operands[1:] else [], callee.function.parameters)
    outputs = pairs(results, callee.function.results)

    def step(frame: Frame) -> None:
        base, ids = frame.base + frame.routine.frame_bytes, frame.ids
        stacks = frame.batch.memory.stacks
        own, called = stacks[:, frame.base :], stacks[:, base:]
        for outer, inner, size in inputs:
            called[ids, inner : inner + size] = own[ids, outer : outer + size]
        running = Frame(frame.team, callee, frame.active, base)
        while running.paths:
            if not running.advance():
                raise deadlock(frame.batch, [running])
        for outer, inner, size in outputs:
            own[ids, outer : outer + size] = called[ids, inner : inner + size]

    return step


@decodes("trap")
def _trap(d: Decoder) -> Step:
    def step(frame: Frame) -> None:
        who = frame.batch.clocks.name_thread(int(frame.ids[0]))
        raise KernelFault(f"{who} traps")

    return step


@decodes("nanosleep.u32", "prefetch.tensormap", "prefetch.param.tensormap")
@decodes("prefetch.L1", "prefetch.L2", "prefetch.global.L1", "prefetch.global.L2")
def _hint(d: Decoder) -> Step:
    return nothing
