"""Writes a relation to a file or a table, whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import duckdb

from rf_sql.data.connections import Connection, Relation, explained, transaction
from rf_sql.data.lineage import tables_read
from rf_sql.data.source import INPUT, Source
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import folded
from rf_sql.errors import RfSqlError, listed
from rf_sql.files import PathLike, replacing

# DuckDB holds a whole row group while it writes one, so a wide table's get fewer rows than this.
_ROW_GROUP, _WIDE = 122_880, 64
_FORMATS = {
    ".parquet": "FORMAT parquet",
    ".csv": "FORMAT csv, HEADER",
    ".tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    ".jsonl": "FORMAT json",
}


def copy_options(path: PathLike) -> str:
    """The options of COPY for the format that a file's name asks for."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _FORMATS or name.endswith(".parquet.gz"):
        raise RfSqlError(f"Cannot tell the format of {name!r}. End it in {', '.join(_FORMATS)}.")
    return _FORMATS[suffix] + (", COMPRESSION gzip" if name.endswith(".gz") else "")


def write_file(relation: Relation, path: PathLike) -> None:
    options = copy_options(path)
    if options == _FORMATS[".parquet"] and len(relation.columns) > _WIDE:
        options += f", ROW_GROUP_SIZE {_ROW_GROUP * _WIDE // len(relation.columns)}"
    with replacing(path) as draft:
        Source(relation, None).query(f"COPY {INPUT} TO {DUCKDB.string(str(draft))} ({options})")


def write_stream(relation: Relation, stream: BinaryIO) -> None:
    """Write CSV to an open stream. Nothing is written unless every row could be scored."""
    with written(relation, ".csv") as file:
        shutil.copyfileobj(file, stream)


@contextmanager
def written(relation: Relation, suffix: str) -> Iterator[BinaryIO]:
    """The rows as an open file, which lasts as long as the block."""
    with tempfile.TemporaryDirectory(prefix="rf-sql-") as folder:
        write_file(relation, path := Path(folder, "rows" + suffix))
        with path.open("rb") as file:
            yield file


def as_columns(relation: Relation) -> dict[str, list[Any]]:
    with explained():
        return relation.to_arrow_table().to_pydict()


def check_table(con: Connection, name: str, source: Source, *, may_exist: bool) -> None:
    """Refuse, before any work is done, to write over a table without being asked."""
    try:
        existing = Source(con.sql(f"FROM {DUCKDB.table(name)}"), con)
    except duckdb.CatalogException, duckdb.IOException:
        return
    if tables_read(existing) & tables_read(source):
        raise RfSqlError(f"The table {name!r} is also the input. Write the output to another.")
    if not may_exist:
        raise RfSqlError(
            f"The table {name!r} exists. Pass --replace or --append, or choose another name."
        )


def write_table(relation: Relation, con: Connection, name: str, *, replace: bool) -> None:
    create = "CREATE OR REPLACE TABLE" if replace else "CREATE TABLE"
    with explained(), transaction(con):
        Source(relation, con).query(f"{create} {DUCKDB.table(name)} AS FROM {INPUT}")


def append_table(relation: Relation, con: Connection, name: str) -> None:
    """Add all the rows or none. The first load creates the table."""
    rows, table = Source(relation, con), DUCKDB.table(name)
    with explained(), transaction(con):
        rows.query(f"CREATE TABLE IF NOT EXISTS {table} AS FROM {INPUT} LIMIT 0")
        have, given = (
            {f"{folded(column)} {kind}" for column, kind in own.types.items()}
            for own in (Source(con.sql(f"FROM {table}"), con), rows)
        )
        if have != given:
            raise RfSqlError(
                f"The table {name!r} has other columns than these rows, so nothing was added. "
                f"Only it has: {listed(sorted(have - given)) or 'none'}. "
                f"Only the rows have: {listed(sorted(given - have)) or 'none'}. "
                "A CSV file's columns are all text: load it into a table first, or pass --keep."
            )
        rows.query(f"INSERT INTO {table} BY NAME FROM {INPUT}")
