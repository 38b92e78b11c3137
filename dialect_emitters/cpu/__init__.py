"""A plan as the module that `jit` runs on a CPU."""
