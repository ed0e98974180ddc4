"""Asks DuckDB what a source reads, so that no output can be written over it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rf_sql.data.connections import explained
from rf_sql.data.source import INPUT, Source
from rf_sql.dialects import DUCKDB
from rf_sql.files import PathLike, check_output

_LOG_FILES = {
    "enabled_log_types": "FileSystem",
    "logging_mode": "ENABLE_SELECTED",
    "logging_level": "TRACE",
    "enable_logging": "true",
}


def check_not_read(output: PathLike, *sources: Source | None) -> None:
    """Refuse an output file that cannot be written, or that one of the sources reads."""
    check_output(output)
    if os.path.exists(output):
        for source in filter(None, sources):
            check_output(output, source.paths or _files_read(source))


def _files_read(source: Source) -> list[str]:
    """The open databases, and the files that DuckDB logs opening while it counts the rows."""
    with explained(f"Cannot tell which files {source.title} reads: "):
        was_logging = source.query("SELECT current_setting('enable_logging')::BOOLEAN").fetchall()
        with _settings(source, _LOG_FILES):
            source.query(f"SELECT count(*) FROM {INPUT}").fetchall()
        opened = source.query(
            "SELECT path FROM duckdb_logs_parsed('FileSystem') "
            "UNION SELECT unnest([path, path || '.wal']) FROM duckdb_databases()"
        ).fetchall()
        if was_logging == [(False,)]:
            source.query("FROM truncate_duckdb_logs()").fetchall()
    return [path for (path,) in opened if path]


def tables_read(source: Source) -> set[str]:
    """The full names of the tables in the plan, before the optimizer can leave any out."""
    with explained(), _settings(source, {"explain_output": "all"}):
        plans = source.query(f"EXPLAIN (FORMAT json) FROM {INPUT}").fetchall()
    unvisited: list[Any] = [node for _, plan in plans for node in json.loads(plan)]
    for node in unvisited:
        unvisited += node["children"]
    return {node["extra_info"]["Table"] for node in unvisited if "Table" in node["extra_info"]}


@contextmanager
def _settings(source: Source, values: dict[str, str]) -> Iterator[None]:
    def apply(settings: list[tuple[str, str]]) -> None:
        for name, value in settings:
            source.query(f"SET {name} = {DUCKDB.string(value)}")

    current = dict(source.query("SELECT name, value FROM duckdb_settings()").fetchall())
    try:
        apply(list(values.items()))
        yield
    finally:
        apply([(name, current[name]) for name in reversed(values)])
