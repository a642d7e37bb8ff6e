"""What LLVM's NVPTX back end makes of ordinary IR runs to the right answer."""

import numpy as np
import pytest

from tensolve.codegen.cuda.toolchain import compile_ptx
from tests.codegen.elementwise.harness import combinations, differs, edges, random_bits
from tests.ptxsim.running import run

KERNEL = """
define ptx_kernel void @kernel(ptr %out, ptr %pa, ptr %pb) {{
entry:
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %first = mul i32 %block, 32
  %at = add i32 %first, %thread
  %qa = getelementptr {type}, ptr %pa, i32 %at
  %qb = getelementptr {type}, ptr %pb, i32 %at
  %a = load {type}, ptr %qa
  %b = load {type}, ptr %qb
  {body}
  %q = getelementptr {type}, ptr %out, i32 %at
  store {type} %r, ptr %q
  ret void
}}
"""


def computed(body, scalar, lanes, a, b, arch="sm_90a", prelude=""):
    """``T`` stands for the type, and ``call NAME(`` for an intrinsic of it."""
    type = f"<{lanes} x {scalar}>" if lanes > 1 else scalar
    mask = f"<{lanes} x i1>" if lanes > 1 else "i1"
    body = body.replace("T", type).replace("M", mask).replace(";", "\n")
    ptx = compile_ptx(prelude + KERNEL.format(type=type, body=body), arch)
    out = np.empty_like(a)
    run(ptx, out, a, b, grid=len(a) // 32 // lanes)
    return out


def operands(dtype, count=1152):
    rng = np.random.default_rng(0)
    return [
        np.concatenate([column, random_bits(rng, dtype, count - len(column))])
        for column in combinations(edges(dtype), edges(dtype))
    ]


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def digits(x, n):
    return format(x % 2**n, f"0{n}b")


def clamped(x, n):
    return min(max(x, -(2 ** (n - 1))), 2 ** (n - 1) - 1)


def intrinsic(name, *arguments):
    return f"%r = call T @llvm.{name}({', '.join(arguments)})"


A, B = "T %a", "T %b"
DIVISOR = "%h = ashr T %b, ONE; %e = shl T %h, ONE; %c = or T %e, TWO;"
INTEGER_CASES = {
    "%r = mul T %a, %b": lambda a, b, n: a * b,
    "%r = add T %a, %b": lambda a, b, n: a + b,
    DIVISOR + "%r = sdiv T %a, %c": lambda a, b, n: quotient(a, b & -2 | 2),
    DIVISOR + "%r = srem T %a, %c": lambda a, b, n: (
        a - quotient(a, c := b & -2 | 2) * c
    ),
    DIVISOR + "%r = udiv T %a, %c": lambda a, b, n: a % 2**n // ((b & -2 | 2) % 2**n),
    "%r = sdiv T %a, SEVEN": lambda a, b, n: quotient(a, 7),
    "%r = urem T %a, SEVEN": lambda a, b, n: a % 2**n % 7,
    "%c = and T %b, SEVEN; %r = ashr T %a, %c": lambda a, b, n: a >> (b & 7),
    "%c = lshr T %a, TWO; %r = and T %c, SEVEN": lambda a, b, n: a >> 2 & 7,
    "%c = shl T %a, TWO; %r = ashr T %c, SEVEN": lambda a, b, n: (
        ((a << 2) + 2 ** (n - 1)) % 2**n - 2 ** (n - 1) >> 7
    ),
    "%c = icmp ult T %a, %b; %r = sext M %c to T": lambda a, b, n: (
        -(a % 2**n < b % 2**n)
    ),
    intrinsic("smin", A, B): lambda a, b, n: min(a, b),
    intrinsic("abs", A, "i1 0"): lambda a, b, n: abs(a),
    intrinsic("sadd.sat", A, B): lambda a, b, n: clamped(a + b, n),
    intrinsic("ctpop", A): lambda a, b, n: digits(a, n).count("1"),
    intrinsic("ctlz", A, "i1 0"): lambda a, b, n: n - len(digits(a, n).lstrip("0")),
    intrinsic("cttz", A, "i1 0"): lambda a, b, n: n - len(digits(a, n).rstrip("0")),
    intrinsic("bitreverse", A): lambda a, b, n: int(digits(a, n)[::-1], 2),
    intrinsic("fshl", A, B, B): lambda a, b, n: (a << n | b % 2**n) << b % n >> n,
    intrinsic("fshr", A, B, B): lambda a, b, n: (a << n | b % 2**n) >> b % n,
}


@pytest.mark.parametrize(
    ("bits", "lanes"), [(8, 1), (8, 4), (16, 1), (16, 2), (32, 1), (64, 1), (128, 1)]
)
def test_integers(bits, lanes):
    a, b = operands(f"i{min(bits, 64) // 8}", 640)
    size = bits // 8

    def numbers(array):
        chunks = array.view(np.uint8).reshape(-1, size)
        return [int.from_bytes(chunk, "little", signed=True) for chunk in chunks]

    for body, function in INTEGER_CASES.items():
        for word, value in {"ONE": 1, "TWO": 2, "SEVEN": 7}.items():
            body = body.replace(
                word, f"splat (i{bits} {value})" if lanes > 1 else str(value)
            )
        out = computed(body, f"i{bits}", lanes, a.view(f"V{size}"), b.view(f"V{size}"))
        expected = [
            function(*pair, bits) for pair in zip(numbers(a), numbers(b), strict=True)
        ]
        assert [x % 2**bits for x in numbers(out)] == [x % 2**bits for x in expected], (
            body
        )


FLOAT_CASES = {
    "%r = fadd T %a, %b": np.add,
    "%r = fmul T %a, %b": np.multiply,
    "%r = fdiv T %a, %b": np.divide,
    "%r = fneg T %a": lambda a, b: -a,
    "%c = fcmp ule T %a, %b; %r = select M %c, T %a, T %b": lambda a, b: np.where(
        a > b, b, a
    ),
    "%c = fcmp one T %a, %b; %r = uitofp M %c to T": lambda a, b: (a < b) | (a > b),
    intrinsic("fabs", A): lambda a, b: abs(a),
    intrinsic("sqrt", A): lambda a, b: np.sqrt(a),
    intrinsic("floor", A): lambda a, b: np.floor(a),
    intrinsic("rint", A): lambda a, b: np.rint(a),
    intrinsic("copysign", A, B): np.copysign,
    intrinsic("maximum", A, B): lambda a, b: np.where(
        (a == 0) & (b == 0), a + b, np.maximum(a, b)
    ),
    intrinsic("minimumnum", A, B): lambda a, b: np.where(
        (a == 0) & (b == 0), -(-a - b), np.fmin(a, b)
    ),
}


@pytest.mark.parametrize("arch", ["sm_75", "sm_90a"])
@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize("scalar", ["half", "bfloat", "float", "double"])
def test_floats(scalar, lanes, arch):
    if scalar == "bfloat":
        dtype, wide = pytest.importorskip("ml_dtypes").bfloat16, np.float32
    else:
        dtype = wide = {"half": np.float16, "float": np.float32}.get(scalar, np.float64)
    with np.errstate(all="ignore"):
        a, b = (x.astype(dtype) for x in operands(wide))
        for body, function in FLOAT_CASES.items():
            actual = computed(body, scalar, lanes, a, b, arch).astype(wide)
            expected = function(a.astype(wide), b.astype(wide)).astype(dtype)
            assert not differs(actual, expected.astype(wide)).any(), body


def test_calls_switches_stacks_and_tables():
    prelude = """
    @table = internal constant [4 x i32] [i32 5, i32 -6, i32 7, i32 8]
    @fixed = internal addrspace(4) constant [2 x i32] [i32 100, i32 200]
    define internal {i32, i64} @pair(ptr %p, i8 signext %n) noinline {
      %x = load i32, ptr %p
      %y = sext i8 %n to i64
      %half = insertvalue {i32, i64} poison, i32 %x, 0
      %whole = insertvalue {i32, i64} %half, i64 %y, 1
      ret {i32, i64} %whole
    }
    define internal i32 @outer(i32 %x) noinline {
      %slot = alloca i32
      store i32 %x, ptr %slot
      %odd = trunc i32 %x to i1
      %low = and i32 %x, 3
      %entry = getelementptr i32, ptr @table, i32 %low
      %p = select i1 %odd, ptr %slot, ptr %entry
      %both = call {i32, i64} @pair(ptr %p, i8 -3)
      %first = extractvalue {i32, i64} %both, 0
      %second = extractvalue {i32, i64} %both, 1
      %short = trunc i64 %second to i32
      %sum = add i32 %first, %short
      ret i32 %sum
    }"""
    body = """switch i32 %b, label %end [i32 0, label %zero i32 1, label %one
        i32 2, label %two i32 3, label %three]
    zero: %c = call i32 @outer(i32 %a); br label %end
    one: %i = and i32 %a, 1; %p = getelementptr i32, ptr addrspace(4) @fixed, i32 %i
      %d = load i32, ptr addrspace(4) %p; br label %end
    two: %e = mul i32 %a, %a; br label %end
    three: %f = sdiv i32 1000, %a; br label %end
    end: %r = phi i32 [%c, %zero], [%d, %one], [%e, %two], [%f, %three], [9, %entry]"""
    a = np.arange(1, 129, dtype=np.int32)
    b = a % 5
    called = np.where(a % 2, a, np.array([5, -6, 7, 8])[a % 4]) - 3
    expected = np.choose(b, [called, 100 + a % 2 * 100, a * a, 1000 // a, 9])
    assert (computed(body, "i32", 1, a, b, prelude=prelude) == expected).all()


def test_threads_leave_a_loop_at_different_times():
    body = """br label %loop
    loop: %x = phi i32 [%a, %entry], [%y, %next]; %n = phi i32 [0, %entry], [%r, %next]
      %odd = trunc i32 %x to i1; br i1 %odd, label %up, label %down
    up: %t = mul i32 %x, 3; %u = add i32 %t, 1; br label %next
    down: %d = udiv i32 %x, %b; br label %next
    next: %y = phi i32 [%u, %up], [%d, %down]; %r = add i32 %n, 1
      %done = icmp eq i32 %y, 1; br i1 %done, label %end, label %loop
    end:"""

    def collatz(x):
        x = 3 * x + 1 if x % 2 else x // 2
        return 1 if x == 1 else 1 + collatz(x)

    a = np.arange(1, 257, dtype=np.int32)
    steps = computed(body, "i32", 1, a, np.full_like(a, 2))
    assert steps.tolist() == list(map(collatz, a.tolist()))
