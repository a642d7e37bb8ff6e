"""The kernel IR: loop nests over scalar values."""
