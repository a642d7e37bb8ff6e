"""Scientific kernels as their users write them. ``inputs.KERNELS`` has them all."""
