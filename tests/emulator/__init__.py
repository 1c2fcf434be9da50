"""A stand-in for CuPy that runs the real kernels and the real host code on a CPU."""
