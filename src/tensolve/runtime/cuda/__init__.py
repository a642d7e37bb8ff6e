"""Running traced functions on an NVIDIA GPU, or on the interpreter."""
