"""Everything that Numba compiles, and the Python that drives it. No other part loads Numba."""
