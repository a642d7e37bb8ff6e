"""Block barriers, mbarriers and fences."""

import numpy as np

from tensolve.ptxsim.barriers import Mbarrier
from tensolve.ptxsim.clocks import STRONG
from tensolve.ptxsim.decoder import Decoder, decodes, nothing
from tensolve.ptxsim.errors import KernelFault, MemoryFault, Race, UnsupportedPtx
from tensolve.ptxsim.formats import Array
from tensolve.ptxsim.frame import Frame, Source, Step
from tensolve.ptxsim.memory import WINDOWS
from tensolve.ptxsim.syntax import Operand

_LIVE = np.frombuffer(b"mbarrier", np.uint64)
"""What an mbarrier's bytes hold, so that overwriting them is noticed."""


@decodes("bar", "barrier")
def _barrier(d: Decoder) -> Step:
    d.take("cta")
    d.take("aligned")
    kind, operands = d.need("sync", "arrive", "red"), d.operands
    vote: Source | None = None
    step: Step = nothing
    if kind == "red" and len(operands) > 2:
        result, *operands, condition = operands
        vote, step = d.source(condition, "pred"), _tally(d, result)
    if len(operands) not in ((2,) if kind == "arrive" else (1, 2)):
        raise UnsupportedPtx("expected a barrier and a number of threads")
    sources = [d.source(operand, "u32") for operand in operands]
    d.bindings.routine.is_cooperative |= len(operands) == 2

    def arrive(frame: Frame) -> None:
        barriers = frame.batch.barriers
        if vote:
            barriers.vote(frame.ids, frame.gather(vote(frame)))
        for (number, *count), ids in frame.cases(*(s(frame) for s in sources)):
            barriers.arrive(ids, number, count[0] if count else None, kind != "arrive")

    if kind == "arrive":
        return arrive
    d.arrival = arrive
    d.gate = lambda frame: ~frame.batch.barriers.waiting[frame.team.span]
    return step


def _tally(d: Decoder, result: Operand) -> Step:
    mode = d.need("popc", "and", "or")
    write = d.target(result, d.need("u32" if mode == "popc" else "pred"))

    def step(frame: Frame) -> None:
        yes, voters = frame.batch.barriers.tallies[:, frame.team.span].copy()
        write(frame, {"popc": yes, "and": yes == voters, "or": yes > 0}[mode])

    return step


@decodes("fence", "membar")
def _fence(d: Decoder) -> Step:
    d.take("sc", "acq_rel", "release")
    only_acquires = d.take("acquire")
    if d.need("cta", "gl", "gpu", "sys") == "cta" or only_acquires:
        return nothing
    return lambda frame: frame.batch.clocks.publish(frame.ids)


@decodes("fence.proxy.async", since=90, cooperative=True)
def _proxy_fence(d: Decoder) -> Step:
    if d.space("shared", "global") == "global":
        return nothing
    return lambda frame: frame.batch.clocks.fence_proxy(frame.ids)


@decodes("fence.mbarrier_init", since=90)
def _initialisation_fence(d: Decoder) -> Step:
    """It matters only to the other blocks of a cluster."""
    d.need("release")
    d.need("cluster")
    return nothing


def find_mbarrier(frame: Frame, address: int, ids: Array) -> Mbarrier:
    """The live mbarrier, whose initialisation these threads must have seen."""
    memory, offsets = frame.batch.memory, np.full(len(ids), address)
    mbarrier = frame.batch.mbarriers.get(address)
    if mbarrier is None:
        raise KernelFault(f"no mbarrier is initialised at {address}")
    memory.shared_records.check_read(frame.batch.clocks, offsets, 8, ids, STRONG)
    if memory.shared.data[address : address + 8].tobytes() != _LIVE.tobytes():
        raise MemoryFault(f"the mbarrier at {address} was overwritten")
    return mbarrier


def _mbarrier_address(d: Decoder, operand: Operand) -> Source:
    d.need("b64")
    d.take("cta", "cluster")
    address = d.address(operand)
    if d.space("shared"):
        return address
    return lambda frame: address(frame) - WINDOWS["shared"]


@decodes("mbarrier.init", since=80, cooperative=True)
def _initialise(d: Decoder) -> Step:
    place, arrivals = d.exactly(2)
    address, count = _mbarrier_address(d, place), d.source(arrivals, "u32")

    def step(frame: Frame) -> None:
        batch = frame.batch
        for (at, number), ids in frame.cases(address(frame), count(frame)):
            batch.memory.store("shared", np.array([at]), ids[:1], _LIVE[None])
            batch.mbarriers[at] = Mbarrier(batch.clocks, at, number)

    return step


@decodes("mbarrier.inval", since=80, cooperative=True)
def _invalidate(d: Decoder) -> Step:
    address = _mbarrier_address(d, d.exactly(1)[0])

    def step(frame: Frame) -> None:
        for (at,), ids in frame.cases(address(frame)):
            if find_mbarrier(frame, at, ids).copies:
                raise Race(f"the mbarrier at {at} still has copies to count")
            del frame.batch.mbarriers[at]

    return step


@decodes("mbarrier.expect_tx", since=90, cooperative=True)
def _expect(d: Decoder) -> Step:
    d.take("relaxed")
    place, size = d.exactly(2)
    address, amount = _mbarrier_address(d, place), d.source(size, "u32")

    def step(frame: Frame) -> None:
        for (at, each), ids in frame.cases(address(frame), amount(frame)):
            find_mbarrier(frame, at, ids).expect(each * len(ids))

    return step


@decodes("mbarrier.arrive", since=80, cooperative=True)
def _arrive(d: Decoder) -> Step:
    d.take("release")
    expects = d.take("expect_tx")
    result, place, *extra = d.exactly(3 if expects or len(d.operands) > 2 else 2)
    address, write = _mbarrier_address(d, place), d.target(result, "u64")
    amount = d.source(extra[0] if extra else "1", "u32")

    def step(frame: Frame) -> None:
        phases = np.zeros(len(frame.active.mask), np.uint64)
        for (at, each), ids in frame.cases(address(frame), amount(frame)):
            mbarrier = find_mbarrier(frame, at, ids)
            phases[ids - frame.team.span.start] = mbarrier.phase
            if expects:
                mbarrier.expect(each * len(ids))
            mbarrier.arrive(ids, len(ids) * (1 if expects else each))
        write(frame, phases)

    return step


@decodes("mbarrier.try_wait", "mbarrier.test_wait", since=80, cooperative=True)
def _wait(d: Decoder) -> Step:
    """It blocks, and gives up only when no thread of the block can do anything else."""
    d.take("acquire")
    has_time_limit = d.name == "mbarrier.try_wait" and len(d.operands) == 4
    result, place, awaited = d.exactly(4 if has_time_limit else 3)[:3]
    phase = d.source(awaited, "u32" if d.take("parity") else "u64")
    address, write = _mbarrier_address(d, place), d.target(result, "pred")

    def passed(frame: Frame, acquires: bool) -> Array:
        done = np.zeros(len(frame.active.mask), bool)
        for (at, number), ids in frame.cases(address(frame), phase(frame)):
            mbarrier = find_mbarrier(frame, at, ids)
            if mbarrier.has_passed(number % 2):
                done[ids - frame.team.span.start] = True
                if acquires:
                    mbarrier.acquire(ids)
        return done

    def gate(frame: Frame) -> Array:
        return passed(frame, acquires=False) | frame.team.gives_up(gate)

    d.gate = gate
    return lambda frame: write(frame, passed(frame, acquires=True))
