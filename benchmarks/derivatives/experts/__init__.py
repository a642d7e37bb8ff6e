"""The losses as an expert would write them for JAX."""
