"""Threads, forks, signals, exit and memory, each in a real process."""

import sys
import textwrap
from pathlib import Path

import pytest

from tensolve.system import system
from tests.systems import posix

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_many_threads_call_one_function_from_its_first_call(python):
    python("""
        from concurrent.futures import ThreadPoolExecutor

        sys.setswitchinterval(1e-4)
        f = jit(lambda x, w: softmax(x) @ w + softmax(x.T).T @ w)
        gate = threading.Barrier(8)

        def work(seed):
            x, w = sample(20 + 150 * seed, 90) + seed, sample(90, 30)
            gate.wait()
            first = f(x, w)
            np.testing.assert_allclose(first, f.__wrapped__(x, w), atol=1e-12)
            for n in range(40):
                tensolve.set_num_threads(1 + (seed + n) % 4)
                assert (f(x, w) == first).all()

        with ThreadPoolExecutor(8) as callers:
            list(callers.map(work, range(8)))
        assert f.cache_info().traces == 1
    """)


def test_other_threads_run_during_a_long_call(python):
    python("""
        f = jit(lambda x: np.sin(x[:, None] * x).sum(axis=1))
        x = sample(6000)
        f(x)
        sys.setswitchinterval(100)
        ran = []
        other = threading.Thread(target=lambda: (go.acquire(), ran.append(True)))
        go = threading.Lock()
        go.acquire()
        other.start()
        go.release()
        f(x)
        assert ran
    """)


@linux
def test_fork_after_the_pool_has_started(python):
    python(
        """
        warnings.simplefilter("error")
        f, x = jit(softmax), sample(2000, 100)
        emulators = len(os.listdir("/proc/self/task")) - 1
        count = lambda: len(os.listdir("/proc/self/task")) - emulators
        f(x[:20])
        assert count() == 1, "no thread until it pays"
        for _ in range(5):
            agrees(f, x)
            assert count() == 2
            if (child := os.fork()) == 0:
                agrees(f, x)
                agrees(jit(lambda x: x * 3), x)
                os._exit(count() - 2)
            assert os.waitpid(child, 0)[1] == 0
        """,
        OPENBLAS_NUM_THREADS=1,
    )


@posix
def test_fork_while_other_threads_compile_and_run(python, tmp_path):
    python(
        """
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        f, x, stop = jit(softmax), sample(2000, 100), threading.Event()
        # Were a thread importing this at a fork, the child would wait for it for ever.
        import numpy.testing

        def compile_forever():
            for n in range(2, 1000):
                agrees(jit(eval(f"lambda x: np.tanh(x) * {n}")), x)
                if stop.is_set():
                    return

        def run_forever():
            while not stop.is_set():
                f(x)

        others = [threading.Thread(target=t) for t in (compile_forever, run_forever)]
        for thread in others:
            thread.start()
        try:
            for n in range(6):
                time.sleep(0.02)
                if (child := os.fork()) == 0:
                    agrees(f, x)
                    agrees(jit(eval(f"lambda x: x - {n + 2}")), x)
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            stop.set()
        """,
        TENSOLVE_CACHE_DIR=tmp_path / "empty",
    )


def test_spawned_workers_get_functions_and_methods(python):
    python("""
        import multiprocessing

        @jit
        def named(x):
            return softmax(x)

        class Model:
            scale = 2.0

            @jit
            def predict(self, x):
                return x * self.scale

        if __name__ == "__main__":
            x = sample(30, 20)
            named(x)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                for f in (named, jit(softmax), Model().predict):
                    np.testing.assert_array_equal(pool.apply(f, (x,)), f(x))
    """)


LONG_CALL = """
        import signal

        f = jit(lambda x: np.sin(x[:, None] * x).sum(axis=1))
        small, endless = sample(500), sample(1_000_000)
        agrees(f, small)
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_a_call_that_would_take_an_hour(python, threads):
    python(
        LONG_CALL
        + """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            f(endless)
        except KeyboardInterrupt:
            agrees(f, small)
        else:
            sys.exit("not interrupted")
        """,
        TENSOLVE_NUM_THREADS=threads,
    )


ENDLESS_LOOPS = """
        import signal

        @jit
        def spins(x, n):
            while x[0] < n:
                x[0] += 1

        @jit
        def counts(x, n):
            for i in range(n):
                x[0] = x[0] / 2 + i

        @jit
        def launches(x, n):
            for _ in range(n):
                x[:] = np.cos(x * 0) + x[:1]
"""


def test_ctrl_c_ends_any_loop_and_other_threads_run_meanwhile(python):
    python(
        ENDLESS_LOOPS
        + """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt(x):
            while x[0] < 100:
                time.sleep(0.01)
            signal.raise_signal(signal.SIGINT)

        for f, length in (spins, 99), (counts, 99), (launches, 99), (launches, 99_999):
            x = np.zeros(length)
            threading.Thread(target=interrupt, args=(x,), daemon=True).start()
            try:
                f(x, 10**15)
            except KeyboardInterrupt:
                assert x[1:].min() == x[1:].max()
            else:
                sys.exit("not interrupted")
        """
    )


@posix
def test_a_signal_handler_may_enter_a_loop_again_or_fork_in_it(python):
    python(
        ENDLESS_LOOPS
        + """
        x, other, forks = np.zeros(9), np.zeros(9), []
        spins(x, 50)
        def handler(*_):
            spins(other, 500_000)
            forks.append(os.fork())
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        spins(x, 200_000_000)
        assert (x[0], other[0]) == (200_000_000, 500_000)
        assert forks == [0] or os.waitpid(forks[0], 0)[1] == 0
        """
    )


def test_exit_while_daemon_threads_are_in_loops(python):
    python(
        ENDLESS_LOOPS
        + """
        for f, length in [(spins, 99), (launches, 99_999)]:
            f(x := np.zeros(length), 50)
            threading.Thread(target=f, args=(x, 10**15), daemon=True).start()
        time.sleep(0.1)
        """
    )


@posix
def test_a_signal_handler_may_call_the_function_that_it_interrupted(python):
    python(
        LONG_CALL
        + """
        x, handled = sample(30_000), []
        expected = f(x)
        signal.signal(signal.SIGALRM, lambda *_: handled.append(agrees(f, small)))
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        assert (f(x) == expected).all() and handled
        """
    )


@posix
def test_a_child_forked_by_a_signal_handler_gets_no_half_result(python):
    python(
        LONG_CALL
        + """
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        x, forks = sample(30_000), []
        expected = f(x)
        signal.signal(signal.SIGALRM, lambda *_: forks.append(os.fork()))
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        try:
            result = f(x)
        except InterruptedError:
            assert forks == [0]
            result = f(x)
        assert (result == expected).all()
        assert forks == [0] or os.waitpid(forks[0], 0)[1] == 0
        """
    )


@posix
def test_an_interrupt_never_leaves_half_an_assignment(python):
    python("""
        import signal

        @jit
        def steps(x):
            for _ in range(10):
                x[1:] = np.cos(x[:-1] * 0) + x[:1]
                x[0] += 1

        x = np.zeros(1_000_000)
        steps(x[:100].copy())
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            while True:
                steps(x)
        except KeyboardInterrupt:
            assert x[1:].min() == x[1:].max()
    """)


def test_exit_while_daemon_threads_are_calling(python):
    output = python(
        LONG_CALL
        + """
        def short_calls():
            while True:
                f(small)

        threading.Thread(target=f, args=(endless,), daemon=True).start()
        threading.Thread(target=short_calls, daemon=True).start()
        time.sleep(0.2)

        class Late:
            def __del__(self, f=f, x=small, write=os.write):
                write(1, b"%d" % len(f(x)))

        late = Late()
        import atexit
        atexit.register(globals().pop, "late")
        """
    )
    assert output == "500"


def test_an_idle_pool_uses_no_processor_time(python):
    python(
        """
        jit(softmax)(sample(2000, 200))
        time.sleep(0.1)
        before = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - before < 0.01
        """,
        TENSOLVE_NUM_THREADS=5,
        OPENBLAS_NUM_THREADS=1,
    )


def test_an_impossible_allocation_is_a_memory_error(python):
    python("""
        outer = jit(lambda x: x[:, None] * x)
        for _ in range(2):
            try:
                outer(np.broadcast_to(1.0, 2**28))
            except MemoryError:
                agrees(outer, sample(50))
            else:
                sys.exit("allocated")
    """)


@pytest.mark.skipif(
    system.memory_bytes() < 8 << 30,
    reason="needs 2 GiB to spare",
)
def test_more_elements_than_32_bits_count(python):
    python("""
        x = np.zeros(2**31 + 77, np.int8)
        x[[5, 2**31 + 1, -1]] = 1, 3, 2
        shifted, total, place = jit(lambda x: (x + 1, x.sum(), x.argmax()))(x)
        assert (total, place) == (6, 2**31 + 1)
        assert shifted[[4, 5, 2**31, 2**31 + 1, -1]].tolist() == [1, 2, 1, 4, 3]
    """)


def test_results_do_not_depend_on_the_number_of_threads(python):
    python("""
        @jit
        def f(x, w):
            return x.sum(), x.sum(axis=0), softmax(x) @ w, x.T @ x, x @ w[:, 0], x.var()

        for dtype in ("f4", "f8"):
            arrays = [a.astype(dtype) for a in (sample(3001, 203), sample(203, 67))]
            seen = set()
            for threads in (1, 2, 5, 2, 5):
                tensolve.set_num_threads(threads)
                seen.add(b"".join(result.tobytes() for result in f(*arrays)))
            assert len(seen) == 1
    """)


@linux
def test_memory_is_flat_over_100_000_calls_at_changing_sizes(python):
    python("""
        @jit
        def f(x, scale):
            centred = (x - x.mean(axis=0)) * np.linalg.det(x[:2, :2])
            return {"rows": len(x), "out": [softmax(centred * scale)]}

        x = sample(150, 12)
        sizes = np.random.default_rng(0).integers(9, 150, 100_000).tolist()
        for count, n in enumerate(sizes):
            f(x[:n], 1 / n)
            if count == 5_000:
                before = resident()
        assert resident() - before < 1 << 20
        assert f.cache_info().traces == 1
    """)


@linux
def test_code_and_spare_memory_go_with_their_function(python):
    python("""
        import tracemalloc

        def executable():
            with open("/proc/self/maps") as maps:
                rows = [line.split() for line in maps]
            spans = [r[0].split("-") for r in rows if "x" in r[1] and len(r) == 5]
            return sum(int(end, 16) - int(start, 16) for start, end in spans)

        def in_arrays():
            traces = tracemalloc.take_snapshot().traces
            return sum(t.size for t in traces if t.domain == np.lib.tracemalloc_domain)

        x = sample(300, 300) / 10
        jit(softmax)(x)
        gc.collect()
        tracemalloc.start()
        before = executable()
        f = jit(lambda x: np.linalg.det(np.tanh(x)))
        f(x)
        assert executable() > before and in_arrays() > x.nbytes
        del f
        gc.collect()
        assert executable() == before and in_arrays() < 1000
    """)


def test_the_example_on_a_dask_cluster_and_under_joblib(python):
    example = Path(__file__).parents[2] / "examples" / "dask_cluster.py"
    assert python.finish(python.start_file(example), quiet=False).splitlines() == [
        "dask agrees with NumPy; threads for each task: [1, 1]",
        "joblib agrees with NumPy",
    ]


def test_joblib_workers_share_the_cores(python):
    python(
        """
        from joblib import Parallel, cpu_count, delayed

        counts = Parallel(2)(delayed(tensolve.get_num_threads)() for _ in range(2))
        assert sum(counts) <= max(cpu_count(), 2)
        """,
        TENSOLVE_NUM_THREADS="",
    )


def test_llvm_comes_with_jit_and_the_passes_with_a_first_call(python):
    python("""
        jit(softmax).cache_info(), tensolve.get_num_threads()
        assert "llvmlite" in sys.modules and "tensolve.plan" not in sys.modules
        assert threading.active_count() == 1
    """)


def test_the_order_solver_comes_with_a_choice_of_orders(python, tmp_path):
    source = """
        x = sample(40, 40)
        agrees(jit(lambda x: softmax(x @ x)), x)
        assert "tensolve.plan" in sys.modules and "tensolve.order" not in sys.modules
        agrees(jit(lambda x: x @ x @ x[0]), x)
        assert "tensolve.order" in sys.modules
    """
    python(source, TENSOLVE_CACHE_DIR=tmp_path)


def run_bare(python, tmp_path, source):
    """Without the prelude, which asks for ``jit``."""
    (script := tmp_path / "bare.py").write_text(textwrap.dedent(source))
    python.finish(python.start_file(script))


def test_the_package_and_its_solvers_load_no_llvm(python, tmp_path):
    source = """
        import sys, tensolve, tensolve.index, tensolve.layout, tensolve.order

        tensolve.get_num_threads()
        assert "llvmlite" not in sys.modules
    """
    run_bare(python, tmp_path, source)


@pytest.mark.parametrize("setting", ["pass", "gc.disable()", "gc.freeze()"])
def test_importing_leaves_the_collector_as_it_was(python, tmp_path, setting):
    source = f"""
        import gc, tensolve

        {setting}
        before = gc.isenabled(), bool(gc.get_freeze_count())
        tensolve.jit
        assert before == (gc.isenabled(), bool(gc.get_freeze_count()))
    """
    run_bare(python, tmp_path, source)


def test_a_broken_llvm_leaves_plain_numpy(python, tmp_path):
    source = """
        import sys, warnings

        sys.modules["llvmlite.binding"] = None
        from tensolve import jit

        with warnings.catch_warnings(record=True) as caught:
            assert jit(abs)(-2) == 2
        assert len(caught) == 1 and "llvmlite" in str(caught[0].message)
    """
    run_bare(python, tmp_path, source)
