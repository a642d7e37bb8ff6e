"""Losses in plain NumPy. ``workloads.DERIVATIVES`` has their inputs."""
