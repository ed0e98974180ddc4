"""Opens users' data as DuckDB relations, and writes results. Readers only split and decode."""
