"""The routine of ``graph.transforms.transform``.

A thread copies some lines to its scratch memory, one to a lane, so that no butterfly
needs a shuffle. ``lines`` moves them, and ``stockham`` is shared by all transforms.
"""

from tensolve.codegen.cpu.fourier.lines import transform_launch

__all__ = ["transform_launch"]
