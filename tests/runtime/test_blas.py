import numpy as np
import pytest

from tensolve import jit
from tensolve.runtime import blas

pytestmark = pytest.mark.skipif(
    "openblas" not in np.show_config("dicts")["Build Dependencies"]["blas"]["name"],
    reason="NumPy has another BLAS here",
)


def test_openblas_is_held_to_one_thread_only_where_nobody_loses(python):
    python("""
        from threadpoolctl import ThreadpoolController
        from tensolve.runtime.library import LibraryCall

        (openblas,) = ThreadpoolController().lib_controllers
        openblas.set_num_threads(2)
        seen, plain = [], np.linalg.inv
        np.linalg.inv = lambda a: seen.append(openblas.num_threads) or plain(a)
        invert = LibraryCall("numpy.linalg:inv", [])
        for n in (20, 150, 210):
            assert invert(np.eye(n) * 2).trace() == n / 2
        try:
            invert(np.zeros((150, 150)))
        except np.linalg.LinAlgError:
            seen.append(openblas.num_threads)
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        invert(np.eye(150))
        assert seen == [2, 1, 2, 1, 2, 2], seen
    """)


def test_a_compiled_call_asks_about_its_operands_alone(monkeypatch):
    asked, suiting = [], blas.suiting
    monkeypatch.setattr(
        blas, "suiting", lambda *args: asked.append(args) or suiting(*args)
    )
    invert = jit(np.linalg.inv, strict=True, reorder=False)
    for n in (20, 150):
        assert invert(np.eye(n) * 2).trace() == n / 2
    assert [(name, [x.shape for x in xs]) for name, xs in asked] == [
        ("inv", [(150, 150)])
    ]
