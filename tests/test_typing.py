"""A type checker sees a jitted function's own parameters and result."""

import subprocess
import sys

SNIPPET = """
from typing import assert_type

import tensolve


@tensolve.jit
def bare(x: list[float], scale: float = 1.0, *, name: str = "") -> tuple[float, int]:
    return x[0] * scale, len(name)


@tensolve.jit(strict=True, reorder=False)
def configured(x: list[float]) -> float:
    return x[0]


class Model:
    @tensolve.jit
    def apply(self, x: list[float]) -> float:
        return x[0]

    @tensolve.jit(strict=True)
    def count(self, start: int = 0) -> int:
        return start

    @classmethod
    @tensolve.jit
    def made(cls, x: list[float]) -> float:
        return x[0]

    @tensolve.jit
    @staticmethod
    def first(x: list[float]) -> float:
        return x[0]

    @staticmethod
    @tensolve.jit(strict=True)
    def zero() -> int:
        return 0


assert_type(bare([1.0], name="a"), tuple[float, int])
assert_type(configured(x=[1.0]), float)
assert_type(tensolve.jit(configured, strict=True)([1.0]), float)
assert_type(Model().apply([1.0]), float)
assert_type(Model.apply(Model(), [1.0]), float)
assert_type(Model().count(), int)
assert_type(Model.made([1.0]), float)
assert_type(Model().made([1.0]), float)
assert_type(Model.first([1.0]), float)
assert_type(Model().first([1.0]), float)
assert_type(Model().zero(), int)
assert_type(bare.cache_info().traces, int)
assert_type(Model().apply.cache_info().compiles, int)

# Under --strict, an ignore that hides no error is itself one.
bare("text")  # type: ignore[arg-type]
bare([1.0], size=1)  # type: ignore[call-arg]
configured()  # type: ignore[call-arg]
Model.made(1)  # type: ignore[arg-type]
Model().first(1)  # type: ignore[arg-type]
Model().apply(1)  # type: ignore[arg-type]
Model().count(start="a")  # type: ignore[arg-type]
"""


def test_static_types_survive_the_decorator(tmp_path):
    config = tmp_path / "mypy.ini"
    config.write_text(
        f"[mypy]\nstrict = True\nfollow_imports = silent\ncache_dir = {tmp_path}\n"
        # The decorator's types need none of the compiler's.
        "[mypy-tensolve.*,numpy.*]\nfollow_imports = skip\n"
        "[mypy-tensolve,tensolve.decorator]\nfollow_imports = silent\n"
    )
    command = [sys.executable, "-m", "mypy", "--config-file", config, "-c", SNIPPET]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
