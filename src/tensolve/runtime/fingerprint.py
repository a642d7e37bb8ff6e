"""A digest of tensolve's own source, taken as soon as a function is decorated.

Taken any later, it could describe an upgrade that this process is not running.
"""

import hashlib
import os

_SKIPPED = {"__pycache__", "cli", "interop", "ptxsim", "report", "trace"}
"""Nothing that these do is cached. What a trace makes is part of each key."""


def digest_of(package: str) -> str:
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(set(subfolders) - _SKIPPED)
        # An installation may ship bytecode in place of source.
        for name in sorted(name for name in names if name.endswith((".py", ".pyc"))):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                content = file.read()
            digest.update(f"{folder[len(package) :]}/{name} {len(content)}\n".encode())
            digest.update(content)
    return digest.hexdigest()


SOURCE = digest_of(os.path.dirname(os.path.dirname(__file__)))
