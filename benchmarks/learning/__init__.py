"""Machine learning in plain NumPy. ``workloads.LEARNING`` has the programs' inputs."""
