"""How many threads a call may use."""

import ctypes
import math
import operator
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MOST_THREADS = 1024

SETTING = ctypes.c_int64(0)
"""Read by machine code on every call; zero until somebody first asks."""

SETTING_ADDRESS = ctypes.addressof(SETTING)

_QUOTA_FILES = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")
"""Where versions 2 and 1 of cgroups keep a quota and its period."""


def set_num_threads(n: int) -> None:
    """Let later calls use up to ``n`` threads, the calling one included."""
    if not 1 <= operator.index(n) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be 1 to {MOST_THREADS}, not {n}")
    SETTING.value = operator.index(n)


def get_num_threads() -> int:
    """The most threads that a call uses."""
    if not SETTING.value:
        set_num_threads(_default())
    return SETTING.value


def _default() -> int:
    if ours := os.environ.get("TENSOLVE_NUM_THREADS", "").strip():
        if not ours.isdecimal() or not 1 <= int(ours) <= MOST_THREADS:
            raise ValueError(
                f"TENSOLVE_NUM_THREADS must be 1 to {MOST_THREADS}, not {ours!r}"
            )
        return int(ours)
    # OpenMP lists one count for each level of nesting, and ignores nonsense.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    count = int(outermost) if outermost.isdecimal() else 0
    return min(count or _usable_cpus(), MOST_THREADS)


def _usable_cpus() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    count = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min([count, *cgroup_quotas(Path("/"))])


def cgroup_quotas(root: Path) -> Iterator[int]:
    """The limits of this process's cgroups and of those above them, in CPUs.

    A container sees its own group at the mount point. A job under Slurm or systemd is
    in a group further down.
    """
    mount = root / "sys/fs/cgroup"
    groups = {(mount, ""), (mount / "cpu", "")}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                groups.add((mount / controllers, path.lstrip("/")))
    for top, path in groups:
        for group in (Path(path), *Path(path).parents):
            for names in _QUOTA_FILES:
                if quota := container_quota(*(top / group / x for x in names)):
                    yield quota


def container_quota(*files: Path) -> int | None:
    """The CPUs' worth of time that a cgroup grants, if it sets a limit."""
    try:
        quota, period = (int(x) for file in files for x in file.read_text().split())
    except (OSError, ValueError):
        return None
    return math.ceil(quota / period) if quota > 0 else None
