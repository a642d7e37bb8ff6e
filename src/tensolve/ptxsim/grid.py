"""Running a grid: batches of blocks, each divided into teams of threads.

A simple kernel runs many blocks side by side as one team. A cooperative kernel runs
one block at a time, with a team for each warpgroup and a strict priority among them:
a team runs only while all those before it wait. Taking turns instead would hide a
producer that overtakes its consumer.
"""

from math import prod

from tensolve.ptxsim.batch import Batch, Launch, Team
from tensolve.ptxsim.errors import Deadlock
from tensolve.ptxsim.frame import Frame, Routine, Threads
from tensolve.ptxsim.records import WARPGROUP

# Enough threads to hide the cost of a NumPy call, and few enough to stay in cache.
_BATCH_THREADS = 1 << 14
_BATCH_BYTES = 1 << 22


def run_grid(launch: Launch, kernel: Routine) -> None:
    blocks = range(prod(launch.grid))
    if launch.is_cooperative:
        if launch.threads > WARPGROUP:
            _rehearse(launch, kernel)
        for block in blocks:
            batch = Batch(launch, blocks[block : block + 1])
            _run_batch(batch, kernel, backwards=block % 2 == 1)
        return
    block_bytes = launch.shared.stop + launch.threads * launch.stack_bytes
    size = max(1, min(_BATCH_THREADS // launch.threads, _BATCH_BYTES // block_bytes))
    for first in blocks[::size]:
        _run_batch(Batch(launch, blocks[first : first + size]), kernel, backwards=False)


def deadlock(batch: Batch, frames: list[Frame]) -> Deadlock:
    lines = [line for frame in frames for line in frame.waits()]
    lines += [f"mbarrier at {at}: {state}" for at, state in batch.mbarriers.items()]
    name = batch.launch.kernel.name
    return Deadlock("\n  ".join([f"every thread of {name} waits", *lines]))


def _rehearse(launch: Launch, kernel: Routine) -> None:
    """Try the first block under the priority that it will not get, and undo it."""
    batch = Batch(launch, range(1))
    batch.memory.undo = {}
    _run_batch(batch, kernel, backwards=True)
    for region, data in batch.memory.undo.items():
        region.data = data
    launch.records.clear()
    launch.published[:] = 0


def _run_batch(batch: Batch, kernel: Routine, backwards: bool) -> None:
    frames = [_start(team, kernel) for team in batch.teams][:: -1 if backwards else 1]
    stuck_at = None
    while frames := [frame for frame in frames if frame.paths]:
        if any(map(_advance, frames)):
            continue
        if stuck_at == batch.clocks.now:
            raise deadlock(batch, frames)
        stuck_at = batch.clocks.now
        batch.timeouts += 1
    batch.check_nothing_runs()


def _start(team: Team, kernel: Routine) -> Frame:
    live = ~team.batch.exited[team.span]
    return Frame(team, kernel, Threads(live, int(live.sum())))


def _advance(frame: Frame) -> bool:
    """Like the frame's own, but gates are asked again only after some event."""
    team, batch = frame.team, frame.batch
    if team.stalled_at == (batch.clocks.now, batch.timeouts):
        return False
    if frame.advance():
        return True
    team.stalled_at = (batch.clocks.now, batch.timeouts)
    return False
