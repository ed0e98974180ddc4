"""Measures a model: its quality, what it relies on, and how its trees differ."""
