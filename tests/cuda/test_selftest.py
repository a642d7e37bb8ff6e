import os

import numpy as np
import pytest

import tensolve
from tensolve.runtime.cuda import devices, selftest
from tests.cuda import cards
from tests.cuda.running import assembled, whole  # noqa: F401


@pytest.fixture
def install(monkeypatch):
    def install(card):
        monkeypatch.setattr(devices, "Device", card)
        monkeypatch.setattr(devices, "_opened", {})

    return install


def product(a):
    return tensolve.jit(lambda a: a @ a, device="cuda", strict=True)(a)


def test_a_sound_card_is_examined_once(install, monkeypatch, assembled):  # noqa: F811
    a = whole(64, 64, dtype="f2")
    for _ in range(2):
        install(cards.Sound)
        np.testing.assert_array_equal(product(a), a @ a)
        monkeypatch.setattr(selftest, "_run_apart", None)
    assert all("wgmma" in ptx for ptx in assembled)


def test_each_check_of_hopper_uses_its_tensor_cores():
    for check in selftest.HOPPER_CHECKS:
        given = [np.ones(shape, check.dtype) for shape in check.shapes]
        report = tensolve.jit(check.function, device="cuda-sim").explain(*given)
        assert "wgmma" in report.source("ptx")


@pytest.mark.parametrize("card", [cards.WrongShuffles, cards.Exclusive])
def test_a_card_that_fails_a_portable_check_is_refused(card, install, monkeypatch):
    monkeypatch.setenv("CARD_OWNER", str(os.getpid()))
    install(card)
    for _ in range(2):
        with pytest.raises(devices.SelfTestError, match="row reduction gave a wrong"):
            product(whole(9, 9))
        monkeypatch.setattr(devices, "Device", None)


def test_a_fault_of_the_tensor_cores_costs_only_those(install):
    install(cards.FaultyTensorCores)
    a = whole(64, 64, dtype="f2")
    with pytest.warns(tensolve.CompilerFaultWarning, match="ILLEGAL_INSTRUCTION"):
        np.testing.assert_array_equal(product(a), a @ a)


def test_a_kernel_that_hangs_is_given_up(install, monkeypatch):
    install(cards.Hanging)
    monkeypatch.setattr(selftest, "TIME_LIMIT", 1)
    with pytest.raises(devices.SelfTestError, match="map did not end within 1 seconds"):
        product(whole(9, 9))
