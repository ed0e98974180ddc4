"""Compiles a model to SQL, by layout and dialect. Nothing here runs a query or loads Numba."""
