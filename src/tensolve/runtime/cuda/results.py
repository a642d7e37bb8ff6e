"""Building what a function returned, from outputs that stay on the GPU."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensolve.dlpack.arrays import DeviceArray, behind
from tensolve.dlpack.capsules import Exported
from tensolve.dlpack.libraries import library_of
from tensolve.graph.guards import Computed, Item, Produced, Source
from tensolve.runtime.cuda.gpu import Gpu
from tensolve.runtime.cuda.guards import Match
from tensolve.runtime.cuda.pool import Block
from tensolve.runtime.operands import in_order
from tensolve.trace.devices import is_on_gpu

_PYTHON_NUMBERS = (int, float, complex)


class DeviceResults:
    """Arrays become the kind of the call's first one, and scalars its 0-d arrays.

    NumPy makes each view, of a blank. ``copy`` serves a library that has none such.
    """

    def __init__(
        self, match: Match, gpu: Gpu, copy: Callable[[Exported], Exported]
    ) -> None:
        self._match, self._gpu, self._copy = match, gpu, copy
        self._stream, self._like = match.borrowed.stream, match.borrowed.values[0]
        self._made: dict[int, DeviceArray] = {}

    def build(self, result: Source, outputs: Mapping[int, DeviceArray]) -> Any:
        if isinstance(result, Produced):
            return self._output(outputs[result.index])
        known = self._match.known
        for source in in_order(result, known):
            match source:
                case Produced(index):
                    known[source] = self._output(outputs[index])
                case Item(whole, ()) if id(known[whole]) in self._made:
                    known[source] = known[whole]
                case Computed(function, parts):
                    known[source] = self._call(function, [known[x] for x in parts])
                case _:
                    known[source] = self._match.fetch(source)
        return known[result]

    def _call(self, function: Callable[..., Any], operands: list[Any]) -> Any:
        if function is operator.call:
            function, *operands = operands
        if not any(map(is_on_gpu, operands)):
            return function(*operands)
        if function in _PYTHON_NUMBERS:
            return function(self._gpu.download(self._array(*operands), self._stream))
        if isinstance(function, type):
            return function(*operands)
        blanks = (self._array(x).blank() if is_on_gpu(x) else x for x in operands)
        views = function(*blanks)
        if isinstance(views, np.ndarray):
            return self._export(behind(views))
        return [self._export(behind(view)) for view in views]

    def _array(self, value: Any) -> DeviceArray:
        return self._made.get(id(value)) or self._match.borrowed[value]

    def _output(self, array: DeviceArray) -> Any:
        if isinstance(array.owner, Block):
            return self._export(array)
        self._made[id(array.owner)] = array
        return array.owner

    def _export(self, array: DeviceArray) -> Any:
        library = library_of(self._like)
        exported = self._gpu.export(array, self._stream)
        fitting = exported if library.takes(array) else self._copy(exported)
        result = library.adopt(fitting, self._like)
        self._made[id(result)] = array
        return result
