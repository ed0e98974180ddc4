"""The training core: NumPy arrays in, a Forest out."""
