"""Importing many modules at once, without paying for the garbage collector."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def import_lasting(name: str) -> ModuleType:
    """What an import makes is never garbage, so the time to search it is saved."""
    if name in sys.modules:
        return import_module(name)
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        # This moves it to the oldest generation, unless that would thaw the user's.
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
