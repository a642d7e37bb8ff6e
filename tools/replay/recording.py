"""A folder of calls from NumPy's tests, and a fair sample of them."""

import os
import subprocess
import sys
import tempfile
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from tools.replay.calls import read_calls

_MODULES = {
    "_core": "api einsum function_base half indexerrors indexing item_selection "
    "deprecations mem_overlap multiarray nep50_promotions numeric regression "
    "scalar_ctors scalar_methods scalarmath shape_base ufunc umath umath_complex",
    "lib": "arraypad arraysetops function_base histograms index_tricks nanfunctions "
    "polynomial regression shape_base stride_tricks twodim_base type_check ufunclike",
    "linalg": "deprecations linalg regression",
    "fft": "helper pocketfft",
}
"""Those that compute on numbers; the rest test text, files, builds and the C API."""


def numpy_test_modules():
    home = Path(np.__file__).parent
    paths = (
        home / package / "tests" / f"test_{name}.py"
        for package, names in _MODULES.items()
        for name in names.split()
    )
    return [path for path in paths if path.exists()]


def record(modules, folder):
    """Each module runs in a process of its own, and is recorded only once."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
    settings = {"PYTHONPATH": os.pathsep.join(paths), "NPY_AVAILABLE_MEM": "1GB"}
    for module in modules:
        output = folder / f"{module.parents[1].name}.{module.stem}.jsonl"
        if output.exists():
            continue
        unfinished = output.with_suffix(".part")
        with tempfile.TemporaryDirectory() as scratch:
            done = subprocess.run(
                [sys.executable, "-m", "tools.replay.tap", module, unfinished],
                cwd=scratch,
                env=os.environ | settings,
                capture_output=True,
                text=True,
            )
        summary = (done.stdout or done.stderr).strip().rpartition("\n")[2]
        print(
            f"{output.stem}: {len(read_calls(unfinished))} calls; {summary}", flush=True
        )
        unfinished.rename(output)


def recorded_calls(folder):
    """Without near-duplicates, and in an order of which any beginning is a fair sample.

    Functions take turns, and so do the lines that called each.
    """
    files = sorted(folder.glob("*.jsonl"))
    calls = {call.form: call for file in files for call in read_calls(file)}
    by_function = _grouped(calls.values(), lambda call: call.function)
    return _in_turns(
        _in_turns(_grouped(each, lambda x: x.site)) for each in by_function
    )


def _grouped(calls, key):
    groups = {}
    for call in sorted(calls, key=lambda call: call.form):
        groups.setdefault(key(call), []).append(call)
    return groups.values()


def _in_turns(groups):
    return list(filter(None, chain.from_iterable(zip_longest(*groups))))
