"""The model file: a Parquet table of nodes, with JSON metadata and a checksum. Never a pickle."""
