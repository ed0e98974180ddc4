"""Runs BigQuery scripts, ML statements included, on a local DuckDB."""
