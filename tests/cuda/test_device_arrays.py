"""Device arrays in and out, with the interpreter as GPU 0 and 1 and mock libraries."""

import gc
import sys
import weakref
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import tensolve
from tensolve.dlpack.arrays import DeviceArray, address_of
from tensolve.dlpack.capsules import _contents, borrow
from tensolve.ptxsim import Simulator
from tensolve.runtime import dispatch
from tensolve.runtime.cuda import devices
from tensolve.runtime.cuda.executor import MixedDevicesError
from tensolve.runtime.cuda.gpu import Gpu
from tests.cuda.running import TURING, whole
from tests.cuda.test_loops import diffuse, leapfrog

STREAM = 77
CURRENT = [0]


@contextmanager
def current(ordinal):
    CURRENT.append(ordinal)
    yield
    CURRENT.pop()


class Watched(Simulator):
    def __init__(self):
        super().__init__(TURING)
        self.events = []

    def launch(self, *arguments):
        self.events.append(("launch", arguments[-1]))
        super().launch(*arguments)

    def copy_in(self, *arguments):
        self.events.append("copy")
        super().copy_in(*arguments)

    def copy_out(self, *arguments):
        self.events.append("copy")
        super().copy_out(*arguments)

    def synchronize(self, stream):
        self.events.append(("wait", stream))

    def drain(self):
        self.events.append("drain")


GPUS = {n: Gpu(Watched(), n) for n in range(2)}


class Tensor:
    """All that it knows of tensolve is a capsule."""

    stream = STREAM

    def __init__(self, source):
        self.ordinal = source.__dlpack_device__()[1]
        self.array = borrow(source, self.stream)
        self.asked = []

    @classmethod
    def over(cls, array, ordinal):
        return cls(GPUS[ordinal].export(array, cls.stream))

    @classmethod
    def of(cls, host, ordinal=0):
        gpu = GPUS[ordinal]
        return cls(gpu.export(gpu.upload(host, 0), cls.stream))

    def get(self):
        return GPUS[self.ordinal].download(self.array, 0)

    def __dlpack_device__(self):
        return 2, self.ordinal

    def __dlpack__(self, stream, max_version):
        self.asked.append(stream)
        exported = GPUS[self.ordinal].export(self.array, stream)
        return exported.__dlpack__(stream=stream, max_version=max_version)


class Torch(Tensor):
    __module__ = "torch"
    is_cuda, layout = True, "strided"
    version = 0
    negated = conjugated = requires_grad = is_nested = False
    dtype = property(lambda self: self.array.dtype)
    shape = property(lambda self: self.array.shape)

    @classmethod
    def empty_strided(cls, shape, steps, dtype, device):
        strides = tuple(step * dtype.itemsize for step in steps)
        return cls.over(GPUS[device].empty(shape, strides, dtype, STREAM), device)

    def increment_version(self):
        self.version += 1

    def is_neg(self):
        return self.negated

    def is_conj(self):
        return self.conjugated

    def get_device(self):
        return self.ordinal

    def data_ptr(self):
        return self.array.address

    def stride(self):
        return [stride // self.dtype.itemsize for stride in self.array.strides]

    def __dlpack__(self, **options):
        if self.requires_grad or self.conjugated:
            raise BufferError("it requires a gradient, or is conjugated lazily")
        if CURRENT[-1] != self.ordinal:
            raise BufferError("its device is not the current one")
        return super().__dlpack__(**options)


class CuPy(Tensor):
    __module__ = "cupy._core.core"

    @staticmethod
    def alloc(size):
        block = GPUS[CURRENT[-1]].empty((size,), (1,), np.dtype("u1"), STREAM)
        return SimpleNamespace(ptr=block.address, block=block)

    @classmethod
    def ndarray(cls, shape, dtype, memory, strides):
        array = DeviceArray(memory.ptr, shape, strides, dtype, owner=memory)
        return cls.over(array, CURRENT[-1])


class Jax(Tensor):
    __module__ = "jaxlib._jax"
    stream, has_x64 = 0, False

    @classmethod
    @contextmanager
    def enable_x64(cls, setting):
        before, cls.has_x64 = cls.has_x64, setting
        yield
        cls.has_x64 = before

    @classmethod
    def from_dlpack(cls, source):
        made = cls(source)
        is_narrowed = made.array.dtype == np.int64 and not cls.has_x64
        return cls.of(made.get().astype(np.int32)) if is_narrowed else made

    def __dlpack__(self, stream):
        return super().__dlpack__(stream, None)


@pytest.fixture(autouse=True)
def events(monkeypatch):
    torch = SimpleNamespace(
        Tensor=Torch,
        from_dlpack=Torch,
        empty_strided=Torch.empty_strided,
        strided="strided",
        autograd=SimpleNamespace(graph=Torch),
        cuda=SimpleNamespace(device=current, OutOfMemoryError=MemoryError),
        version=SimpleNamespace(cuda="13.0"),
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda _: STREAM),
        **{name: np.dtype(name) for name in ("float16", "float32", "float64", "bool")},
    )
    stream = SimpleNamespace(ptr=STREAM)
    cupy = SimpleNamespace(
        from_dlpack=CuPy,
        ndarray=CuPy.ndarray,
        cuda=SimpleNamespace(
            Device=current, get_current_stream=lambda: stream, alloc=CuPy.alloc
        ),
    )
    modules = {"torch": torch, "cupy": cupy, "jax": Jax, "jax.numpy": Jax}
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(devices, "_opened", GPUS)
    return GPUS[0].driver.events


@pytest.mark.parametrize("kind", [Torch, CuPy])
def test_a_call_runs_on_the_callers_stream_with_no_copy_and_no_wait(kind, events):
    function, host = tensolve.jit(lambda x, y: x * y.T * 2), whole(12, 12)
    x, y = kind.of(host), kind.of(host)
    function(x, y)
    events.clear()
    result = function(x, y)
    assert events == [("launch", STREAM)]
    assert kind is Torch or x.asked[-1] == y.asked[-1] == STREAM
    assert type(result) is kind
    np.testing.assert_array_equal(result.get(), host * host.T * 2)


def test_a_tensor_is_asked_through_dlpack_if_the_call_is_on_another_stream():
    function, host = tensolve.jit(lambda x, y: x + y), whole(20)
    x, y = Jax.of(host), Torch.of(host)
    function(x, y)
    y.asked.clear()
    np.testing.assert_array_equal(function(x, y).get(), 2 * host)
    assert y.asked == [1]


def test_one_function_serves_both_kinds_of_array_and_every_gpu():
    function, host = tensolve.jit(lambda x: x + 1, strict=True), whole(20)
    for _ in range(2):
        np.testing.assert_array_equal(function(host), host + 1)
        for ordinal in GPUS:
            result = function(Torch.of(host, ordinal))
            assert result.ordinal == ordinal
            np.testing.assert_array_equal(result.get(), host + 1)
    assert function.cache_info().traces == 2


def test_arrays_in_containers_attributes_and_closures():
    host = whole(20)
    layer, bias = SimpleNamespace(weight=Torch.of(host)), Torch.of(host)
    function = tensolve.jit(lambda xs: {"y": xs[0] * layer.weight + bias * [2] * 1.5})
    for factor in (1, 2):
        layer.weight = Torch.of(host * factor)
        result = function([Torch.of(host)])
        np.testing.assert_array_equal(
            result["y"].get(), host * host * factor + host * 3
        )
    assert function.cache_info().traces == 1


def test_writes_views_scalars_and_arguments_as_results():
    def function(x):
        x[0] += 1
        return x, x[1:, ::2].T, (x * 2)[1], x.sum(), float(x.max()), *x[:2]

    host = whole(10, 12)
    x = CuPy.of(host)
    actual, expected = tensolve.jit(function)(x), function(host)
    assert actual[0] is x
    assert actual[1].array.address == x.array.address + 12 * 4
    assert actual[4] == expected[4]
    for ours, theirs in zip(actual, expected, strict=True):
        if isinstance(ours, CuPy):
            np.testing.assert_array_equal(ours.get(), theirs, strict=True)


@pytest.mark.parametrize("kind", [Torch, Jax])
def test_a_view_that_the_library_cannot_hold_is_copied(kind):
    host = whole(10, 12)
    result = tensolve.jit(lambda x: x[::-1])(kind.of(host))
    assert result.array.strides == host.strides
    np.testing.assert_array_equal(result.get(), host[::-1])


def test_jax_arrays_are_waited_for_and_never_written(events):
    def increment(x):
        x += 1

    x = Jax.of(whole(20))
    assert type(tensolve.jit(lambda x: x + 1)(x)) is Jax
    assert events[-1] == ("wait", 0)
    with pytest.raises(ValueError, match="read-only"):
        tensolve.jit(increment)(x)
    np.testing.assert_array_equal(x.get(), whole(20))


@pytest.mark.parametrize("name", ["bool", "uint8", "float16", "bfloat16", "complex128"])
def test_dtypes_and_empty_arrays_pass_both_ways(name):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if name == "bfloat16" else name
    for length in (20, 0):
        host = whole(length, dtype=dtype)
        result = tensolve.jit(lambda x: x * x)(Torch.of(host)).get()
        assert (result.dtype, result.tolist()) == (host.dtype, (host * host).tolist())


def test_a_redo_as_written_writes_to_the_device():
    def function(a, b, v):
        v[...] = a @ b @ v

    hosts = [np.full((40, 40), x, "f4") for x in (1e-30, 1e30)] + [
        np.full(40, 1e30, "f4")
    ]
    arrays = list(map(Torch.of, hosts))
    tensolve.jit(function)(*arrays)
    function(*hosts)
    np.testing.assert_allclose(arrays[2].get(), hosts[2], rtol=1e-5)


def test_mixed_devices():
    host = whole(20)
    add, x = tensolve.jit(lambda x, y: x + y), Torch.of(host)
    add(x, Torch.of(host))
    with pytest.raises(MixedDevicesError, match="GPU 0 and on the host"):
        add(x, host)
    with pytest.raises(MixedDevicesError, match="GPU 0 and on GPU 1"):
        add(x, Torch.of(host, 1))
    for device in ("cpu", "cuda-sim"):
        with pytest.raises(MixedDevicesError, match=device):
            tensolve.jit(lambda x: x + 1, device=device)(x)


def test_there_is_no_plain_way():
    x = Torch.of(whole(20))
    with pytest.raises(tensolve.NotCompiledError):
        tensolve.jit(lambda x: x.tobytes())(x)
    with pytest.raises(tensolve.NotCompiledError), np.errstate(all="raise"):
        tensolve.jit(lambda x: x + 1)(x)
    with pytest.raises(ValueError, match="broadcast"):
        tensolve.jit(lambda x: x + x[1:])(x)


def test_errstate_is_refused_by_a_trace_that_exists_already():
    function, xs = tensolve.jit(lambda xs: xs[0] + 1), [Torch.of(whole(20))]
    function(xs)
    refused = pytest.raises(tensolve.NotCompiledError, match="errstate")
    with refused, np.errstate(all="raise"):
        function(xs)


def test_only_the_limit_on_all_traces_applies_and_it_raises(monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_ALIKE", 2)
    monkeypatch.setattr(dispatch, "MOST_TRACES", 4)
    function, host = tensolve.jit(lambda x, word: x + len(word)), whole(20)
    x = Torch.of(host)
    for word in "abcd":
        np.testing.assert_array_equal(function(x, word).get(), host + 1)
    with pytest.warns(tensolve.NotCompiledWarning, match="limit"):
        np.testing.assert_array_equal(function(host, "e"), host + 1)
    with pytest.raises(tensolve.NotCompiledError, match="limit"):
        function(x, "e")
    np.testing.assert_array_equal(function(x, "a").get(), host + 1)


def test_library_calls_checks_and_guesses():
    def function(a, x, places):
        kept = x[x > 0]
        return np.linalg.eigvals(a) * 2, kept + 1, x[places]

    compiled = tensolve.jit(function)
    for turn, n in ((0, 20), (1, 20), (0, 33)):
        hosts = np.array([[1.0, turn], [-turn, 1]]), whole(n), np.arange(12)
        actual = compiled(*map(CuPy.of, hosts))
        for ours, theirs in zip(actual, function(*hosts), strict=True):
            np.testing.assert_array_equal(ours.get(), theirs, strict=True)
    with pytest.raises(IndexError):
        compiled(*map(CuPy.of, (*hosts[:2], np.arange(40))))


def test_a_call_keeps_no_array_alive():
    function, x = tensolve.jit(lambda x: np.sort(x * 2) + 1), CuPy.of(whole(20))
    function(x)
    references = weakref.ref(x), weakref.ref(function(x))
    del x
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("state", ["requires_grad", "conjugated"])
def test_an_array_that_its_library_will_not_lend_spoils_no_other_call(state):
    function, x = tensolve.jit(lambda x: x + 1), Torch.of(whole(20))
    for _ in range(2):
        setattr(x, state, True)
        for _ in range(150):
            with pytest.raises(tensolve.NotCompiledError, match="requires a gradient"):
                function(x)
        setattr(x, state, False)
        np.testing.assert_array_equal(function(x).get(), whole(20) + 1)


def test_overlap_with_a_written_array_is_refused_but_interleaving_is_not():
    @tensolve.jit
    def assign(target, source):
        target[...] = source

    x = Torch.of(np.arange(40.0))
    assign(*tensolve.jit(lambda x: (x[::2], x[1::2]))(x))
    np.testing.assert_array_equal(x.get(), np.arange(40) | 1)
    with pytest.raises(tensolve.NotCompiledError, match="overlaps"):
        assign(*tensolve.jit(lambda x: (x[1:], x[:-1]))(x))


def test_another_consumers_stream_waits_and_memory_lasts_as_long_as_it_is_used(events):
    gpu = GPUS[0]
    array = gpu.upload(whole(20), 0)
    block, borrowed = weakref.ref(array.owner), borrow(gpu.export(array, 5), 6)
    assert events[-1] == ("wait", 5)
    del array
    gc.collect()
    assert block() is not None
    del borrowed
    assert block() is None


def test_memory_that_another_stream_had_is_reused_only_on_an_idle_card():
    gpu = Gpu(Watched(), spare_bytes=1 << 16)
    for consumer, waits in ((5, []), (6, [("wait", 5), "drain"])):
        array = gpu.empty((20,), (1,), np.dtype("u1"), 5)
        address = borrow(gpu.export(array, 5), consumer).address
        del array
        assert gpu.empty((20,), (1,), np.dtype("u1"), 5).address == address
        assert gpu.driver.events == waits


@pytest.mark.parametrize("dtype", ["i4", "f4", "c8"])
def test_python_numbers_as_results(dtype):
    host = np.arange(20).astype(dtype)
    actual = tensolve.jit(lambda x: (x[0].item(), x[1].item()))(Torch.of(host))
    assert repr(actual) == repr((host[0].item(), host[1].item()))


def test_a_lazily_negated_tensor_is_refused():
    function, x = tensolve.jit(lambda x: x + 1), Torch.of(whole(20))
    function(x)
    x.negated = True
    with pytest.raises(tensolve.NotCompiledError, match="resolve_neg"):
        function(x)


def test_remembered_launches_follow_addresses_and_alignment(monkeypatch):
    monkeypatch.setitem(GPUS, 0, Gpu(Simulator()))
    product, host = tensolve.jit(lambda a, b: a @ b), whole(20, 48, dtype="f2")
    part = tensolve.jit(lambda x, start: x[:, start : start + 16])
    x, b = Torch.of(host), Torch.of(host[:16])
    for start in (8, 16, 3, 8, 5):
        np.testing.assert_array_equal(
            product(part(x, start), b).get(), host[:, start : start + 16] @ host[:16]
        )


def test_explain_follows_the_arguments():
    report = tensolve.jit(lambda x: x + 1).explain(Torch.of(whole(20)))
    assert [launch["kind"] for launch in report.to_dict()["launches"]] == ["map"]


@pytest.mark.parametrize("versioned", [True, False])
def test_capsules_are_read_as_numpy_writes_them(versioned):
    host = whole(6, 8, dtype="c8")[::-2, 1:]
    host.flags.writeable = not versioned
    version = (1, 0) if versioned else None
    array = borrow(
        SimpleNamespace(__dlpack__=lambda **_: host.__dlpack__(max_version=version))
    )
    assert (array.address, array.dtype) == (address_of(host), host.dtype)
    assert (array.shape, array.strides) == (host.shape, host.strides)
    assert array.writable == host.flags.writeable


def test_negative_strides_that_were_divided_as_unsigned():
    host = whole(20, dtype="f4")[::-1]
    capsule = host.__dlpack__()
    _contents(capsule)[0].strides[0] = (2**64 - 4) // 4
    array = borrow(SimpleNamespace(__dlpack__=lambda **_: capsule))
    assert array.strides == host.strides


def test_a_result_for_jax_is_never_narrowed():
    function = tensolve.jit(lambda x: x.astype(np.int64) + 2**40)
    result = function(Jax.of(np.arange(20, dtype=np.int32)))
    np.testing.assert_array_equal(result.get(), np.arange(20) + 2**40, strict=True)


def test_autograd_is_told_of_each_write():
    @tensolve.jit
    def add_to(x, y):
        x += y

    x, y = Torch.of(whole(20)), Torch.of(whole(20))
    for calls in (1, 2, 3):
        add_to(x, y)
        assert (x.version, y.version) == (calls, 0)


def test_an_int_beyond_64_bits_is_an_error():
    function = tensolve.jit(lambda x: x + int(x[0]) ** 3 // 2)
    assert function(CuPy.of(np.array([4, 1]))).get().tolist() == [36, 33]
    with pytest.raises(tensolve.NotCompiledError, match="beyond 64 bits"):
        function(CuPy.of(np.array([2**40, 1])))


@pytest.mark.parametrize("kind", [Torch, CuPy])
def test_a_loop_keeps_its_arrays_on_the_callers_stream(kind, events):
    function, host = tensolve.jit(diffuse), whole(40, dtype="f8")
    x = kind.of(host)
    events.clear()
    result = function(x, 9)
    assert set(events) == {("launch", STREAM)}
    assert type(result) is kind
    np.testing.assert_array_equal(result.get(), diffuse(host, 9))


@pytest.mark.parametrize("steps", [9, 10])
def test_arrays_that_change_places_are_still_the_callers(steps):
    """The second is not aligned, and the kernel is large enough to rely on that."""
    memory = whole(70_001)
    hosts = whole(70_000), memory[1:]
    arrays = Torch.of(hosts[0]), tensolve.jit(lambda x: x[1:])(Torch.of(memory))
    result, expected = tensolve.jit(leapfrog)(*arrays, steps), leapfrog(*hosts, steps)
    assert [result is x for x in arrays] == [expected is x for x in hosts]
    np.testing.assert_equal([x.get() for x in arrays], hosts)


def test_a_loop_that_raises_has_made_its_earlier_writes():
    def function(x):
        for step in range(len(x)):
            x[step] += 100
            if x[step] > 108:
                raise RuntimeError(f"too large at {step}")

    x = Torch.of(np.arange(12.0))
    with pytest.raises(RuntimeError, match="too large at 9"):
        tensolve.jit(function)(x)
    np.testing.assert_array_equal(x.get(), np.arange(12) + 100 * (np.arange(12) < 10))


def test_results_that_the_path_decides():
    def function(x, steps):
        rows, sums, counts, last = [], [], [], None
        for step in range(steps):
            x = x + 1
            if x.max() > 5:
                last = x
            rows.append(x)
            sums.append(x.sum())
            counts.append(step if step % 2 else 0.5)
        return x, last, rows, sums, counts, np.int64(len(rows)), Held(x)

    def fetched(value):
        if isinstance(value, tuple | list):
            return list(map(fetched, value))
        value = getattr(value, "held", value)
        return value.get() if isinstance(value, Tensor) else value

    host, compiled = whole(20), tensolve.jit(function)
    x = CuPy.of(host)
    for steps in (9, 10, 1, 0):
        actual = compiled(x, steps)
        np.testing.assert_equal(fetched(actual), fetched(function(host, steps)))
        assert actual[0] is (actual[2][-1] if steps else x) is actual[-1].held
        assert type(actual[5]) is CuPy


@dataclass
class Held:
    held: object
