"""Every elementwise loop, through LLVM's NVPTX back end, gives NumPy's answer.

``TENSOLVE_TEST_ALL=1`` runs them all; by default each operation runs with one dtype.
"""

import itertools
import os
import re
import zlib

import numpy as np
import pytest

from tensolve.codegen import elementwise
from tensolve.codegen.cuda.toolchain import assemble, compile_ptx, find_tool
from tensolve.graph.nodes import unqualified
from tests.codegen.elementwise import conditions, harness
from tests.codegen.elementwise.harness import UFUNCS, Loop
from tests.ptxsim.running import run

CODES = "?bBhHiIlLefdFD"
EVERYTHING = os.environ.get("TENSOLVE_TEST_ALL") == "1"
OWN_LOOPS = {
    "cast": [f"{a}->{b}" for a, b in itertools.product(CODES, CODES)],
    "copy": [f"{code}->{code}" for code in CODES],
    "where": [f"?{code}{code}->{code}" for code in CODES],
    "complex": ["ff->F", "dd->D"],
    "real": ["F->f", "D->d"],
    "imag": ["F->f", "D->d"],
    "frexp_mantissa": ["e->e", "f->f", "d->d"],
    "frexp_exponent": ["e->i", "f->i", "d->i"],
    "modf_fraction": ["e->e", "f->f", "d->d"],
    "ordered maximum": ["ff->f", "dd->d"],
    "ordered minimum": ["ff->f", "dd->d"],
    "precise exp": ["d->d"],
    "precise log": ["d->d"],
    "rough power": ["ff->f", "dd->d"],
    "wrap": ["ll->l"],
}
OWN_ORACLES = {
    "copy": np.copy,
    "where": np.where,
    "wrap": lambda index, extent: np.where(index < 0, index + extent, index),
    "ordered maximum": lambda x, limit: np.where(x < limit, limit, x),
    "ordered minimum": lambda x, limit: np.where(x > limit, limit, x),
    "real": np.real,
    "imag": np.imag,
    "frexp_mantissa": lambda x: np.frexp(x)[0],
    "frexp_exponent": lambda x: np.frexp(x)[1],
    "modf_fraction": lambda x: np.modf(x)[0],
    "complex": lambda a, b: np.stack([a, b], 1).view(f"c{2 * a.itemsize}")[:, 0],
}

# Each thread runs the harness's loop on its own few elements.
KERNEL = """
define ptx_kernel void @kernel{n}({parameters}) {{
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %first = mul i32 %block, 32
  %at = add i32 %first, %thread
  {offsets}
  call void @loop{n}(i64 {lanes}, {arguments})
  ret void
}}
"""


def loops_of(op):
    types = OWN_LOOPS.get(op) or UFUNCS[op].types
    loops = [Loop(op, t) for t in types if re.fullmatch(f"[{CODES}]+->[{CODES}]", t)]
    loops = [
        loop for loop in dict.fromkeys(loops) if elementwise.supports(op, loop.dtypes)
    ]
    return loops if EVERYTHING else loops[zlib.crc32(op.encode()) % len(loops) :: 16]


def module(loops, lanes, arch):
    text = harness.emit(loops, lanes, gpu=True)
    for n, loop in enumerate(loops):
        sizes = list(enumerate(lanes * d.itemsize for d in (loop.stored, *loop.dtypes)))
        text += KERNEL.format(
            n=n,
            lanes=lanes,
            parameters=", ".join(f"ptr %p{i}" for i, _ in sizes),
            arguments=", ".join(f"ptr %q{i}" for i, _ in sizes),
            offsets="\n".join(
                f"%q{i} = getelementptr [{size} x i8], ptr %p{i}, i32 %at"
                for i, size in sizes
            ),
        )
    return compile_ptx(text, arch)


def operands(loop, multiple):
    """Edges, random patterns, then 256 everyday values."""
    parts = [np.finfo(d).dtype if d.kind == "c" else d for d in loop.dtypes]
    columns = harness.operands(parts, 256)
    columns = [
        OWN_ORACLES["complex"](x, np.concatenate([np.roll(x[:-256], 7), x[:-257:-1]]))
        if dtype.kind == "c"
        else x
        for x, dtype in zip(columns, loop.dtypes, strict=True)
    ]
    return [np.pad(x, (-len(x) % multiple, 0)) for x in columns]


def numpys(loop, inputs):
    if loop.op == "cast":
        (x,) = inputs
        if loop.to.kind not in "cb":
            x = x.real
        # NumPy leaves a negative float's conversion to an unsigned type to the CPU.
        defined = (
            (x.dtype.kind != "f")
            | (loop.to.kind not in "iu")
            | (abs(x) < 127) & (x.real >= 0)
        )
        return x.astype(loop.to), defined
    if loop.op == "power" and loop.to.kind == "i":
        return np.power(inputs[0], inputs[1].clip(0)), inputs[1] >= 0
    oracle = OWN_ORACLES.get(loop.op) or UFUNCS[unqualified(loop.op)]
    return oracle(*inputs), True


@pytest.mark.parametrize(
    ("lanes", "arch"), [(1, "sm_75"), (4, "sm_90a")][: 1 + EVERYTHING]
)
@pytest.mark.parametrize("op", sorted(elementwise.OPERATIONS))
def test_operation(op, lanes, arch):
    loops = loops_of(op)
    ptx, on_cpu = module(loops, lanes, arch), harness.Compiled(loops, lanes=1)
    if EVERYTHING and find_tool("ptxas"):
        assert assemble(ptx, arch).cubin
    for n, loop in enumerate(loops):
        inputs = operands(loop, 32 * lanes)
        actual = np.empty(len(inputs[0]), loop.to)
        run(ptx, actual, *inputs, name=f"kernel{n}", grid=len(actual) // 32 // lanes)
        # The CPU's code is held to NumPy on all operands by tests of its own.
        if harness.host().fma:
            same = on_cpu(loop, *inputs)
            wrong = harness.differs(actual, same)
            if op == "power" and loop.to.kind == "c":
                wrong &= actual != same  # These zeros take their sign from a NaN.
            harness.assert_none(wrong, actual, same, inputs)
        everyday = [x[-256:] for x in inputs]
        with np.errstate(all="ignore"):
            expected, defined = numpys(loop, everyday)
            wrong = harness.differs(actual[-256:], expected)
            if loop.to.kind in "fc":
                is_loose = loop.to.kind == "c" or op in harness.SPECIAL
                tolerance = np.finfo(loop.to).eps * (2000 if is_loose else 8)
                close = np.isclose(
                    actual[-256:], expected, tolerance, np.finfo(loop.to).tiny
                )
                wrong &= ~close & (np.isfinite(expected) | (loop.to.kind == "f"))
        harness.assert_none(wrong & defined, actual[-256:], expected, everyday)


@pytest.mark.parametrize(
    ("op", "types"),
    [
        ("divide", "dd->d"),
        ("divide", "FF->F"),
        ("power", "ff->f"),
        ("log", "e->e"),
        ("logaddexp", "ff->f"),
        ("floor_divide", "qq->q"),
        ("scalar multiply", "qq->q"),
        ("scalar subtract", "BB->B"),
        ("cast", "d->I"),
        ("cast", "D->F"),
    ],
)
def test_errors_are_found_as_on_the_cpu(op, types):
    loop = conditions.Watched(op, types)
    with np.errstate(over="ignore"):
        inputs = conditions.special_operands(loop)
    inputs = [np.pad(x, (0, -len(x) % 32)) for x in inputs]
    actual = np.empty(len(inputs[0]), loop.stored)
    ptx = module([loop], 1, "sm_75")
    run(ptx, actual, *inputs, name="kernel0", grid=len(actual) // 32)
    expected = harness.Compiled([loop])(loop, *inputs)
    harness.assert_none(actual != expected, actual, expected, inputs)
