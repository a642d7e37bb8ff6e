"""Instructions that LLVM emits only when asked, each against its definition."""

import numpy as np
import pytest

from tensolve.ptxsim import UnsupportedPtx
from tensolve.ptxsim.flow import running_order
from tests.ptxsim.running import Mapped, kernel, run

T = np.arange(64)
LANE, WARP = T % 32, T // 32 * 32
ODD = "and.b32 %r1, %t, 1; setp.eq.u32 %p1, %r1, 1;"
FEW = "setp.lt.u32 %p1, %t, 3;"

# Each leaves its answer in %r0, for a block of 64 threads.
CASES = {
    "shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;": T ^ 5,
    "shfl.sync.idx.b32 %r0, %t, 35, 31, -1;": WARP + 3,
    "shfl.sync.idx.b32 %r0, %t, 1, 0x181f, -1;": T // 8 * 8 + 1,
    "shfl.sync.up.b32 %r0, %t, 2, 0, -1;": np.where(LANE < 2, T, T - 2),
    "shfl.sync.down.b32 %r1|%p1, %t, 3, 0x101f, -1; selp.b32 %r0, %r1, 99, %p1;": (
        np.where(T % 16 < 13, T + 3, 99)
    ),
    ODD + "mov.b32 %r0, 0; @%p1 shfl.sync.bfly.b32 %r0, %t, 2, 31, 0xaaaaaaaa;": (
        (T ^ 2) * (T % 2)
    ),
    ODD + "mov.b32 %r0, 0; @%p1 shfl.sync.bfly.b32 %r0, %t, 1, 31, 0xaaaaaaaa;": -(
        T % 2
    ),
    ODD + "vote.sync.ballot.b32 %r0, !%p1, -1;": 0x55555555,
    FEW + "vote.sync.any.pred %p2, %p1, -1; selp.b32 %r0, 1, 0, %p2;": T < 32,
    FEW + "vote.sync.all.pred %p2, !%p1, -1; selp.b32 %r0, 1, 0, %p2;": T >= 32,
    FEW + "vote.sync.uni.pred %p2, %p1, -1; selp.b32 %r0, 1, 0, %p2;": T >= 32,
    FEW + "mov.b32 %r0, 0; @%p1 activemask.b32 %r0;": 7 * (T < 3),
    FEW + "bar.red.popc.u32 %r0, 0, %p1;": 3,
    FEW + "bar.red.or.pred %p2, 0, %p1; selp.b32 %r0, 1, 0, %p2;": 1,
    FEW + "barrier.red.and.pred %p2, 1, 64, %p1; selp.b32 %r0, 1, 0, %p2;": 0,
    "redux.sync.add.s32 %r0, %t, -1;": 496 + 32 * WARP,
    "redux.sync.min.u32 %r0, %t, -1;": WARP,
    "elect.sync _|%p1, -1; selp.b32 %r0, 1, 0, %p1;": LANE == 0,
    "mov.u32 %r0, %lanemask_lt;": (1 << LANE) - 1,
    "lop3.b32 %r0, %t, 12, 10, 0xca;": T & 12 | ~T & 10,
    "prmt.b32 %r0, 0x03020180, %t, 0x8024;": -(1 << 24) + 0x800200 + T,
    "bfi.b32 %r0, %t, -1, 4, 3;": ~0x70 | T % 8 << 4,
    "bfe.s32 %r0, %t, 2, 3;": (T // 4 + 4) % 8 - 4,
    "bfe.s32 %r0, -8, 28, %t;": -1 * (T > 0),
    "bfind.u32 %r0, %t;": [int(t).bit_length() - 1 for t in T],
    "shl.b32 %r0, 1, %t;": (1 << LANE) * (T < 32),
    "shr.s32 %r0, -64, %t;": -64 >> T,
    "mul.hi.s32 %r0, %t, 0x80000000;": -T >> 1,
    "cvt.sat.u8.s32 %r0, 300;": 255,
    "cvt.rzi.s32.f32 %r0, 0f7FC00000;": 0,
    "cvt.rzi.s32.f32 %r0, 1e20;": 2**31 - 1,
    "cvt.rmi.u32.f32 %r0, -1.5;": 0,
    "cvt.rni.s32.f32 %r0, -2.5;": -2,
    "cvt.rna.tf32.f32 %r0, 0f3F801000;": 0x3F802000,
    "cvt.rn.f16x2.f32 %r0, 1.0, -2.0;": 0x3C00C000,
    "cvt.rz.relu.bf16x2.f32 %r0, 0f3F80FFFF, -2.0;": 0x3F800000,
    "cvt.rn.satfinite.f16x2.f32 %r0, 1e9, -1e9;": 0x7BFFFBFF,
    "add.ftz.f32 %r0, 0f00000001, 0f00000001;": 0,
    "add.sat.f32 %r0, 0.75, 0.75;": 0x3F800000,
    "max.relu.s32 %r0, -5, -3;": 0,
    "mov.b32 %r1, 0xFFFF0005; mov.b32 %r2, 0x00020003; "
    "min.relu.s16x2 %r0, %r1, %r2;": 0x00000003,
    "ex2.approx.ftz.f32 %r0, 3.0;": 0x41000000,
    "rsqrt.approx.f32 %r0, 4.0;": 0x3F000000,
    "mov.b32 %r1, 0x40003C00; fma.rn.f16x2 %r0, %r1, %r1, %r1;": 0x46004000,
    "mov.b32 %r0, %r1;": -1,
    "ld.shared.u32 %r0, [%s];": -1,
}


@pytest.mark.parametrize("body", CASES)
def test_instruction(body):
    out = np.zeros((3, 64), np.int32)
    run(kernel(body + "st.global.b32 [%e0], %r0;"), out, grid=3, block=64, shared=4)
    assert (out == np.asarray(CASES[body]).astype(np.int32)).all()


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ("add.u32 %r0, [%d0], %g", np.add),
        ("max.s32 %r0, [%d0], %g", np.maximum),
        ("xor.b32 %r0, [%d0], %g", np.bitwise_xor),
    ],
)
def test_atomics(operation, expected):
    totals = np.zeros(7, np.int32)
    body = f"rem.u32 %r1, %g, 7; mad.wide.u32 %d0, %r1, 4, %a0; atom.{operation};"
    run(kernel(body), totals, grid=5, block=70)
    assert (totals == expected.reduce(np.arange(350).reshape(-1, 7))).all()


def test_each_atomic_sees_the_one_before():
    body = """atom.global.add.u32 %r0, [%a1], 1; st.global.u32 [%e0], %r0;
        atom.global.cas.b32 %r1, [%a1+4], 0, %g; red.global.add.f32 [%a1+8], 0.5;
        atom.global.inc.u32 %r1, [%a1+12], 9;"""
    tickets, cells = np.zeros(96, np.int32), np.zeros(4, np.int32)
    run(kernel(body, 2), tickets, cells, grid=3)
    assert sorted(tickets) == list(range(96))
    assert cells.tolist() == [96, 1, np.float32(48).view("i4"), 6]


def test_positions_in_three_dimensions():
    lines = ["mov.u32 %r0, 0;"]
    for size, index in (("nctaid", "ctaid"), ("ntid", "tid")):
        for axis in "zyx":
            lines.append(f"mov.u32 %r1, %{size}.{axis}; mov.u32 %r2, %{index}.{axis};")
            lines.append("mad.lo.u32 %r0, %r0, %r1, %r2;")
    lines.append("mad.wide.u32 %d0, %r0, 4, %a0; st.u32 [%d0], %r0;")
    out = np.zeros(30 * 7 * 3 * 105, np.int32)
    run(kernel("\n".join(lines)), out, grid=(30, 7, 3), block=(5, 3, 7))
    assert (out == np.arange(len(out))).all()


BULK_LOAD = """setp.ne.u32 %p0, %t, 0; @%p0 ret;
    mbarrier.init.shared.b64 [%s+1024], 1;
    mbarrier.arrive.expect_tx.shared.b64 %d0, [%s+1024], 512;
    {copy}
    wait: mbarrier.try_wait.shared.b64 %p1, [%s+1024], %d0; @!%p1 bra wait;
    cp.async.bulk.global.shared::cta.bulk_group [%a0], [%s], 512;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
COMPLETES = "shared::cluster.global.mbarrier::complete_tx::bytes"


def test_plain_bulk_copies():
    copy = f"cp.async.bulk.{COMPLETES} [%s], [%a1], 512, [%s+1024];"
    out, source = np.zeros(128, np.int32), np.arange(128, dtype=np.int32)
    run(kernel(BULK_LOAD.format(copy=copy), 2), out, source, shared=1032)
    assert (out == source).all()


def test_a_box_is_filled_with_zeros_on_every_side():
    copy = f"""mov.u64 %d1, map; cvta.param.u64 %d1, %d1;
        cp.async.bulk.tensor.3d.{COMPLETES} [%s], [%d1, {{4, -1, 2}}], [%s+1024];"""
    ptx = kernel(BULK_LOAD.format(copy=copy), is_valid=False)
    ptx = ptx.replace("p0)", "p0, .param .align 64 .b8 map[128])")
    out = np.ones((2, 8, 8), np.int32)
    source = np.arange(1, 121, dtype=np.int32).reshape(3, 5, 8)
    run(ptx, out, Mapped(source, (8, 8, 2)), shared=1032)
    assert (out == np.pad(source[2:, :, 4:], [(0, 1), (1, 2), (0, 4)])).all()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("dp4a.u32.u32 %r0, %t, %t, %t;", "unknown instruction.*line 13: dp4a"),
        ("add.rz.f32 %r0, %t, %t;", "unknown modifier .rz"),
        ("ld.global.nonsense.u32 %r0, [%a0];", "unknown modifier .nonsense"),
        ("add.u32 %r0, %t;", "expected 3 operands"),
        ("add.u64 %r0, %t, %t;", "does not hold 64 bits"),
        ("mov.u32 %r0, %clock;", "no register"),
        ("bra nowhere;", "no label"),
        ("call vprintf;", "does not define"),
        ("barrier.cluster.arrive;", "unknown modifier|expected"),
        (".texref x;", "cannot read"),
    ],
)
def test_what_is_unknown_is_refused(body, message):
    with pytest.raises(UnsupportedPtx, match=message):
        run(kernel(body, is_valid=False), np.zeros(1))


def test_hoppers_instructions_need_its_target():
    for target in ("sm_75", "sm_90"):
        with pytest.raises(UnsupportedPtx, match="target"):
            run(kernel("wgmma.fence.sync.aligned;", 1, "", target, False), np.zeros(1))


def test_a_rare_block_runs_before_the_join_and_a_loop_before_its_exit():
    # 1 heads a loop with latch 2 and exit 3; its rare block 4 comes last in the text.
    for choices in ([2, 4], [4, 2]):
        assert running_order([[1, 3], choices, [1, 3], [], [2]]) == [0, 1, 4, 2, 3]
    assert running_order([[1], [3, 2], [1], []]) == [0, 1, 2, 3]
    assert running_order([[1], [2, 3], [1], []]) == [0, 1, 2, 3]
