"""The executor for the CPU: launches on a pool of threads."""
