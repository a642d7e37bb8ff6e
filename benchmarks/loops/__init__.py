"""Programs with loops and branches. ``workloads.LOOPS`` has them with their inputs."""
