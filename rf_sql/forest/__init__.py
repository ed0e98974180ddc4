"""The forest as flat arrays. Nothing here knows of SQL, of training or of Numba."""
