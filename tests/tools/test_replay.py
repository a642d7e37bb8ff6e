"""The replay tool records calls faithfully, and finds each kind of difference."""

import signal
import warnings

import numpy as np
import pytest

from tests.oracle import snapshot
from tools.replay import comparison
from tools.replay.__main__ import main
from tools.replay.calls import NAMES, Call
from tools.replay.recording import recorded_calls
from tools.replay.spelling import Speller
from tools.replay.workers import verdicts

SUITE = """
import numpy as np
from numpy.testing import assert_raises

def test_calls():
    x = np.arange(6.0)
    for _ in range(3):
        x[1:] = x[:-1]
    x += 1
    assert np.add.reduce(-x.T, keepdims=True) < x.sum()
    assert_raises(TypeError, np.convolve, x, x, mode=None)
    np.r_[1:3, x], np.roots(x), len([1] + [2])
"""


def test_a_suite_is_recorded_and_replayed(tmp_path, capsys):
    module, folder = tmp_path / "test_sample.py", tmp_path / "calls"
    module.write_text(SUITE)
    assert main([str(folder), "--module", str(module)]) == 0
    assert "10 compiled, 0 plain, 1 raised, 0 differ" in capsys.readouterr().out
    operators = "getitem", "setitem", "iadd", "neg", "lt"
    assert {call.function for call in recorded_calls(folder)} == {
        *("np.arange", "np.add.reduce", "np.convolve", "np.r_.__getitem__"),
        *(".sum", "getattr", *(f"operator.{name}" for name in operators)),
    }


@pytest.mark.parametrize(
    "arguments",
    [
        "x, x, x[::-1, 1:], x.T, x.view('i8')[1]",
        "x.copy('F'), np.broadcast_to(x[0], (2, 4)), x[:0], np.zeros((3, 0)).T",
        "np.array([-np.nan, -0.0]), np.longlong(3), np.array(1j), x.astype('>f4')",
        "np.frombuffer(bytearray(range(33)), 'i8', offset=1), [x[0], (x[:, 0], 1.5)]",
    ],
)
def test_arguments_keep_their_strides_and_sharing(arguments):
    given = eval(arguments, {"np": np, "x": np.arange(12.0).reshape(3, 4)})
    speller, scope = Speller(), dict(NAMES)
    text = speller.spell(given)
    exec("\n".join(speller.setup()), scope)

    def facts(values):
        arrays = [x for x in values if isinstance(x, np.ndarray)]
        memory = [(x.strides, x.tobytes(), x.flags.aligned) for x in arrays]
        return repr(snapshot(values, arrays)), memory

    assert facts(eval(text, scope)) == facts(given)


def call_of(expression):
    setup = ["x = np.array([[0.0, 1], [2, 3]])"]
    return Call("np.positive", "", "0", setup, ["x"], expression, [])


@pytest.mark.parametrize(
    ("kind", "wrong"),
    [
        ("exception", lambda x: x[5]),
        ("type", lambda x: (+x).view(np.recarray)),
        ("dtype", lambda x: x.astype("f")),
        ("shape", lambda x: x[None] + 0),
        ("values", lambda x: x * (1 + 1e-9)),
        ("zeros", lambda x: np.where(x, x, -0.0)),
        ("sharing", lambda x: x[:]),
        ("writes", lambda x: (+x, x.fill(1))[0]),
        ("order", lambda x: x.copy("F")),
        ("warnings", lambda x: warnings.warn("more", stacklevel=2) or +x),
    ],
)
def test_a_wrong_compiler_is_found(kind, wrong, monkeypatch):
    monkeypatch.setattr(comparison, "jit", lambda _, jit=comparison.jit: jit(wrong))
    monkeypatch.setattr(comparison, "NotCompiledWarning", None)
    assert kind in comparison.compare(call_of("+x"), False).differences


def test_a_replay_outlives_a_crash():
    crash = call_of(f"__import__('signal').raise_signal({signal.SIGKILL})")
    died, lived = verdicts([(crash, False), (call_of("+x"), False)])
    assert (list(died.differences), lived.differences) == (["crash"], {})
