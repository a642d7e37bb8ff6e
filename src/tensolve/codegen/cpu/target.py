"""What the CPU back end needs to know about a processor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Target:
    """A processor as LLVM names it. Lane counts and tile shapes derive from this."""

    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_windows(self) -> bool:
        return "-windows-" in self.triple

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 16 if self.is_x86 and not self.has("avx512f") else 32

    @property
    def fma(self) -> bool:
        return self.has("fma") or not self.is_x86

    @property
    def quiet_comparisons(self) -> bool:
        return self.has("avx")

    @property
    def converts_wide_integers(self) -> bool:
        return self.has("avx512dq") or not self.is_x86


@cache
def host() -> Target:
    """The processor that this process runs on."""
    features = llvm.get_host_cpu_features().flatten()
    # LLVM shuffles bytes with these, which have no AVX encoding and stall beside it.
    features = features.replace("+sse4a", "-sse4a")
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
