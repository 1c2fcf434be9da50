"""The hot loops, three times: `numpy` (the reference), `cpu` and `cuda`."""
