"""Translates GoogleSQL into DuckDB SQL that gives BigQuery's values, types and errors.

sqlglot parses. Each name is then resolved and each expression is given its type, so that the table
in `rewrites.py` can choose by signature. Whatever is not in that table is refused by name.
"""
