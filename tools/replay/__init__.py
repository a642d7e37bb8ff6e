"""Replay the calls of NumPy's own tests through ``jit``, and print what differs."""
