"""Host code for the CUDA kernels. CuPy is imported only when a device is opened."""
