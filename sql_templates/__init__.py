"""Jinja templates of whole statements, a folder for each target."""
