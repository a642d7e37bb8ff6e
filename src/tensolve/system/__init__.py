"""All that differs by operating system. ``posix`` and ``windows`` have the same names.

Machine code calls POSIX everywhere: see ``runtime/native/windows.py``.
"""

import sys

if sys.platform == "win32":
    from tensolve.system import windows as system
else:
    from tensolve.system import posix as system

__all__ = ["system"]
