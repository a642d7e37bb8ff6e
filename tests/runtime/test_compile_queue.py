"""The threads that run LLVM, each case in a real process with an empty cache."""

import textwrap

import pytest

from tests.systems import posix

WATCHED = """
from tensolve.codegen.cpu.machine import Unit

generate, compiling_threads = Unit.generate, set()

def on_helper():
    pass

def watched(unit):
    compiling_threads.add(threading.current_thread())
    if threading.current_thread() is not threading.main_thread():
        on_helper()
    generate(unit)

Unit.generate = watched
f, x = jit(lambda x: softmax(x @ x)), sample(40, 40)
"""


@pytest.fixture
def cold(python, tmp_path):
    def run(source, **variables):
        script = WATCHED + textwrap.dedent(source)
        return python(script, TENSOLVE_CACHE_DIR=tmp_path / "empty", **variables)

    return run


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_helpers_keep_to_the_thread_count_and_leave(cold, threads):
    most, helped = cold(
        """
        counts = [1]
        on_helper = lambda: counts.append(threading.active_count())
        agrees(f, x)
        assert threading.active_count() == 1
        print(max(counts), len(counts) > 1)
        """,
        TENSOLVE_NUM_THREADS=threads,
    ).split()
    assert int(most) <= threads and helped == str(threads > 1)


def test_the_caller_compiles_if_no_thread_can_start(cold):
    cold("""
        def refuse(thread):
            raise RuntimeError("can't start new thread")

        threading.Thread.start = refuse
        agrees(f, x)
        assert compiling_threads == {threading.main_thread()}
    """)


def test_the_caller_redoes_what_a_helper_could_not(cold):
    cold("""
        def on_helper():
            raise MemoryError

        agrees(f, x)
        assert len(compiling_threads) > 1
    """)


def test_no_finaliser_runs_on_a_helper(cold):
    """It might want a lock that the caller holds, as a first call does."""
    cold(
        """
        import gc

        finalising_threads = set()

        class Litter:
            def __init__(self):
                self.cycle = self

            def __del__(self):
                finalising_threads.add(threading.current_thread())

        def on_helper():
            for _ in range(20_000):
                Litter()

        agrees(f, x)
        assert len(compiling_threads) > 1 and gc.isenabled()
        gc.collect()
        assert finalising_threads == {threading.main_thread()}
        """,
        TENSOLVE_NUM_THREADS=2,
    )


def test_a_collector_that_was_off_stays_off(cold):
    source = """
        import gc

        gc.disable()
        agrees(f, x)
        assert not gc.isenabled()
    """
    cold(source, TENSOLVE_NUM_THREADS=2)


INTERRUPTED = """
        import signal
        from tensolve.runtime import dispatch

        started = threading.Event()

        def on_helper():
            if not started.is_set():
                started.set()
                time.sleep(0.3)
                os.write(1, b"helper ")

        def interrupt(*args):
            started.wait()
            raise KeyboardInterrupt

        trace, dispatch.trace = dispatch.trace, interrupt
        try:
            f(x)
        except KeyboardInterrupt:
            dispatch.trace = trace
"""


def test_an_interrupt_leaves_the_collector_on(cold):
    source = """
        import gc

        assert gc.isenabled()
    """
    assert cold(INTERRUPTED + source) == "helper"


@posix
def test_a_fork_waits_for_a_helper_that_an_interrupt_left(cold):
    source = """
        warnings.simplefilter("error")
        if (child := os.fork()) == 0:
            agrees(f, x)
            os.write(1, b"child")
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        agrees(f, x)
    """
    assert cold(INTERRUPTED + source, OPENBLAS_NUM_THREADS=1) == "helper child"


@posix
def test_exit_waits_for_a_helper_even_after_ctrl_c_in_a_wait_for_it(cold):
    source = """
        import atexit
        from tensolve.runtime.lock import join_helpers

        atexit.register(os.write, 1, b"exit")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            join_helpers()
        except KeyboardInterrupt:
            pass
    """
    assert cold(INTERRUPTED + source) == "helper exit"


def test_a_first_call_may_come_during_exit(cold):
    source = """
        import atexit

        atexit.register(lambda: print(agrees(f, x)))
    """
    assert cold(source) == "None"
