"""Simulated cards with faults, which another process can open too."""

import os
import time

from tensolve.driver import H100, CudaError, NoDriverError
from tensolve.ptxsim import Simulator
from tests.cuda.running import TURING


class Sound(Simulator):
    model, version = H100, 13000

    def __init__(self, ordinal):
        super().__init__(self.model)


class WrongShuffles(Sound):
    model = TURING

    def load(self, ptx):
        return super().load(ptx.replace("shfl.sync.bfly", "shfl.sync.idx"))


class Exclusive(WrongShuffles):
    def __init__(self, ordinal):
        if os.environ["CARD_OWNER"] != str(os.getpid()):
            raise NoDriverError("the card is busy")
        super().__init__(ordinal)


class FaultyTensorCores(Sound):
    def load(self, ptx):
        if "wgmma" in ptx:
            raise CudaError("CUDA_ERROR_ILLEGAL_INSTRUCTION")
        return super().load(ptx)


class Hanging(Sound):
    def load(self, ptx):
        time.sleep(1000)
