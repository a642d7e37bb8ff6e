"""Linear algebra as it stands in papers. ``workloads.FORMULAS`` has the inputs."""
