"""Arrays with a short last axis, such as images, move as whole registers."""

import numpy as np
import pytest

import tensolve
from tensolve.codegen.cpu.interleaving import find_groups
from tensolve.codegen.nest import arrange
from tensolve.kernel.nodes import Write, touches
from tensolve.runtime.cpu import executor
from tests.codegen.cpu.test_targets import TARGETS, runs_here
from tests.compiling import plan_of, whole
from tests.fuzz.guarded import guarded
from tests.oracle import assert_same_outcomes

BORDER = (1, 2), (3, 2), (0, 0)


def swap_in_place(x):
    x[:, ::-1] = x[..., ::-1].copy()


REGROUPING = {
    "mirror": lambda x: x[:, ::-1].copy(),
    "swap": lambda x: x[..., ::-1].copy(),
    "drop": lambda x: x[..., 1:].copy(),
    "halve": lambda x: x[::2, ::2].copy(),
    "stack": lambda x: np.dstack([x[..., 1], x[..., 0], x[..., 0] * x[..., -1]]),
    "choose": lambda x: np.where(x[..., :1] > 0, x, x[::-1]),
    "reflect": lambda x: np.pad(x, BORDER, "reflect"),
    "repeat": lambda x: x[..., 0].repeat(3, axis=1),
    "in place": swap_in_place,
}
JOINING = {
    "pad": lambda x: np.pad(x, BORDER),
    "roll": lambda x: np.roll(x, 5, axis=1),
    "beside": lambda x: np.hstack([x, x[:, 2:]]),
    "below": lambda x: np.roll(x[0], -3, axis=0),
}
PROGRAMS = REGROUPING | JOINING
KINDS = [("u1", 3), ("f4", 3), ("?", 2), ("u1", 4), ("f2", 3), ("i8", 2), ("i2", 4)]
HERE = [x for x in TARGETS if runs_here(TARGETS[x]) and x != "avx"]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("name", HERE)
def test_it_runs_within_its_arrays(name, program, monkeypatch):
    monkeypatch.setattr(executor, "host", lambda: TARGETS[name])
    function, turn = PROGRAMS[program], HERE.index(name) + [*PROGRAMS].index(program)
    for dtype, channels in (KINDS[0], KINDS[1 + turn % (len(KINDS) - 1)]):
        compiled = tensolve.jit(function, strict=True)

        def calls(dtype=dtype, channels=channels):
            return [(whole(9, n, channels, dtype=dtype),) for n in (10, 64, 141)]

        for at_end in (False, True):
            with guarded(at_end):
                assert_same_outcomes(compiled, function, calls)


def vector_loop(function, *shape):
    plan = plan_of(function, whole(*shape, dtype="u1"))
    kernel, placement = plan.fusion.kernels[-1], plan.placement
    vectors = placement.vector_loops[kernel]
    root, indexing = arrange(kernel, placement.memory, vectors, None, 64)
    return next(x for x in root.descendants() if x.is_vector), indexing


@pytest.mark.parametrize("program", REGROUPING)
def test_colours_are_stored_together(program):
    block, indexing = vector_loop(REGROUPING[program], 20, 30, 3)
    groups = find_groups(block, indexing)
    stores = [x for x in touches(block.items) if isinstance(x, Write)]
    assert len(stores) > 1 and all(set(groups[x]) == set(stores) for x in stores)


@pytest.mark.parametrize("channels", [3, 11])
@pytest.mark.parametrize("program", JOINING)
def test_joined_rows_are_copied_as_flat_runs(program, channels):
    block, indexing = vector_loop(JOINING[program], 20, 30, channels)
    assert block.loop.extent.constant is None and len(block.loop.name) > 1
    assert all(indexing.address(x).slope(block.loop) == 1 for x in touches(block.items))
