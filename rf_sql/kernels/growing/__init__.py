"""Grows a forest: NumPy arrays in, a Forest out."""
