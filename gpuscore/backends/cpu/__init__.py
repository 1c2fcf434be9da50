"""Numba loops, vectorised across permutations."""
