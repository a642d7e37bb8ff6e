"""``pytest -p tests.cuda.on_hardware`` runs the kernels' tests on GPU 0."""

import os
from functools import cache

import pytest

from tensolve.codegen.cuda.program import GpuTarget
from tensolve.runtime.cuda import devices
from tensolve.runtime.cuda.gpu import Gpu


@cache
def card():
    """With no self-test: that is slow under a sanitizer, and would hide kernels."""
    return Gpu(devices.Device(0), 0, 1 << 30)


def in_place_of(simulator):
    """The real card, running the code that is written for a simulated one."""
    driver, target = card().driver, GpuTarget(simulator.card)
    ours, theirs = driver.card.capability, simulator.card.capability
    if ours < theirs or (target.is_hopper and ours != theirs):
        pytest.skip(f"{driver.card.name} does not run code for {target.arch}")
    gpu = Gpu(driver)
    gpu.target = target
    return gpu


@pytest.fixture(autouse=True)
def real_card(monkeypatch):
    monkeypatch.setattr(devices, "simulated_gpu", card)
    for helpers in ("tests.cuda.running", "tests.codegen.cuda.hopper.harness"):
        monkeypatch.setattr(f"{helpers}.Gpu", in_place_of)


def pytest_runtest_logreport(report):
    """At once, since a run may be stopped before its summary."""
    if report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
        print(f"\nFAILED {report.nodeid}\n{report.longreprtext[-2000:]}", flush=True)
