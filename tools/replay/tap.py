"""Run one of NumPy's test modules, and write down the calls that have a rule."""

import operator
import random
import signal
import sys
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from tensolve.trace.eager import Method
from tensolve.trace.rules import find_rule
from tests.oracle import arrays_in
from tools.replay.calls import Call
from tools.replay.rewriting import TappingFinder
from tools.replay.spelling import MOST_ELEMENTS, Speller, Unspellable, form_of

_CALLS_OF_A_SITE = 24
"""After this many of one function, a line's calls are looked at ever more seldom."""
_CASES_OF_A_TEST = 40
_TEST_SECONDS = 1.0
_CALL_SECONDS = 0.05
_NUMPY_VALUES = (np.ndarray, np.generic)


@cache
def _public_names():
    """By id, the name of each of NumPy's functions and subscripted objects."""
    spaces = {"np.lib.stride_tricks": np.lib.stride_tricks, "np.fft": np.fft}
    spaces |= {"np.linalg": np.linalg, "np": np}
    return {
        id(value): f"{prefix}.{name}"
        for prefix, space in spaces.items()
        for name, value in vars(space).items()
        if not name.startswith("_")
        if (callable(value) and find_rule(value))
        or name in ("mgrid", "ogrid", "r_", "c_")
    }


class Tap:
    def __init__(self, file):
        self._file = file
        self._forms, self._counts = set(), Counter()
        self._random = random.Random(0)

    def __call__(self, function, site):
        """The function, made to record its calls if it has a rule."""
        owner = getattr(function, "__self__", None)
        name = _public_names().get(id(function))
        if name and callable(function):
            return partial(self._call, function, name, site, ())
        if type(function) is not type(len):
            return function
        if isinstance(owner, _NUMPY_VALUES) and find_rule(Method(function.__name__)):
            return partial(
                self._call, function, f".{function.__name__}", site, (owner,)
            )
        if isinstance(owner, np.ufunc) and id(owner) in _public_names():
            name = f"{_public_names()[id(owner)]}.{function.__name__}"
            return partial(self._call, function, name, site, ())
        if owner is operator.add.__self__ or function in (abs, divmod, round, getattr):
            return partial(self._operate, function, site)
        return function

    def _operate(self, function, site, /, *operands, **named):
        name = function.__name__
        if function is operator.getitem and id(operands[0]) in _public_names():
            name = f"{_public_names()[id(operands[0])]}.__getitem__"
            return self._call(operands[0].__getitem__, name, site, (), operands[1])
        if not any(isinstance(x, _NUMPY_VALUES) for x in operands):
            return function(*operands, **named)
        if function.__self__ is operator.add.__self__:
            name = f"operator.{name}"
        return self._call(function, name, site, (), *operands, **named)

    def _call(self, function, name, site, owner, /, *args, **kwargs):
        call, result = None, None
        with suppress(Unspellable):
            call = self._novel(name, site, (*owner, *args), kwargs)
        if call is None:
            return function(*args, **kwargs)
        start = time.process_time()
        try:
            result = function(*args, **kwargs)
        finally:
            is_small = all(x.size <= 25 * MOST_ELEMENTS for x in arrays_in(result))
            if _has_views(result, (*owner, *args)):
                call = replace(call, template=f"with_copies({call.template})")
            if is_small and time.process_time() - start < _CALL_SECONDS:
                self._file.write(call.to_json() + "\n")  # One write, for threads.
                self._file.flush()
        return result

    def _novel(self, name, site, args, kwargs):
        """The call, as it is before it writes anything, unless it adds too little."""
        self._counts[name, site] += 1
        count = self._counts[name, site]
        if self._random.random() * count > _CALLS_OF_A_SITE:
            return None
        values = (*args, *kwargs.values())
        with np.errstate(all="ignore"):
            forms = [form_of(value) for value in values]
            arrays = list(arrays_in(values))[:4]
            sharing = [np.may_share_memory(x, y) for x in arrays for y in arrays]
            form = f"{zlib.crc32(repr((name, forms, *kwargs, sharing)).encode()):08x}"
            if form in self._forms:
                return None
            self._forms.add(form)
            speller = Speller()
            arguments = [speller.spell(value) for value in values]
            setup = speller.setup()
        callee, places = name, ["{}"] * len(args) + [f"{key}={{}}" for key in kwargs]
        if name.startswith("."):
            callee = places.pop(0) + name
        template = f"{callee}({', '.join(places)})"
        if name.endswith(".__getitem__"):
            template = f"{name.rpartition('.')[0]}[{{}}]"
        names = [given for given, _ in speller.named.values()]
        return Call(name, site, form, setup, names, template, arguments)


def _has_views(result, args):
    pairs = product(arrays_in(result), arrays_in(args))
    return any(x is not y and np.may_share_memory(x, y) for x, y in pairs)


class Hurry:
    """A pytest plugin. Long tests and large grids of cases add only near-duplicates."""

    def pytest_collection_modifyitems(self, items):
        cases = {}
        for item in items:
            cases.setdefault(item.nodeid.partition("[")[0], []).append(item)
        draw = random.Random(0).sample
        kept = (draw(each, min(len(each), _CASES_OF_A_TEST)) for each in cases.values())
        items[:] = [item for each in kept for item in each]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        signal.signal(signal.SIGPROF, lambda *_: pytest.skip("it takes too long"))
        signal.setitimer(signal.ITIMER_PROF, _TEST_SECONDS)
        try:
            return (yield)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


def main(module, output):
    with open(output, "w") as file:
        sys.meta_path.insert(0, TappingFinder(Path(module), Tap(file)))
        options = ["-q", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"]
        pytest.main([module, *options, "-m", "not slow"], [Hurry()])


if __name__ == "__main__":
    main(*sys.argv[1:])
