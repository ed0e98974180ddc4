"""Runs a model in DuckDB: on the spot, natively, or stored in a database."""
