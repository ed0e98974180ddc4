"""Reads tables and queries from PostgreSQL and SQLite. Nothing is ever written to them."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from rf_sql.data.connections import connect
from rf_sql.data.options import ReadOptions
from rf_sql.data.source import Source, check_names
from rf_sql.dialects import Dialect, find_dialect
from rf_sql.errors import RfSqlError

_DIALECTS = {"sqlite3": "sqlite", "psycopg": "postgres"}
_REAL = 700  # PostgreSQL's number for its type `real`


def dialect_of(con: object) -> Dialect | None:
    """None unless this is a connection to PostgreSQL or SQLite."""
    if hasattr(con, "adbc_get_info"):
        return find_dialect(
            "sqlite" if con.adbc_get_info()["vendor_name"] == "SQLite" else "postgres"
        )
    names = (_DIALECTS.get(kind.__module__.partition(".")[0]) for kind in type(con).__mro__)
    return next((find_dialect(name) for name in names if name), None)


def is_address(db: str) -> bool:
    return "://" in db or "password=" in db


def is_server(db: str) -> bool:
    """Whether `--db` names something other than a DuckDB file."""
    if is_address(db) or not os.path.isfile(db):
        return is_address(db)
    with open(db, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


@contextmanager
def open_server(db: str) -> Iterator[Any]:
    with closing(_postgres(db) if is_address(db) else _sqlite(db)) as con:
        yield con


def _sqlite(path: str) -> Any:
    return sqlite3.connect(Path(path).resolve().as_uri() + "?mode=ro", uri=True)


def _postgres(url: str) -> Any:
    if not url.startswith(("postgresql://", "postgres://")):
        raise RfSqlError("--db takes a DuckDB or SQLite file, or a postgresql:// URL.")
    if url.partition("?")[0].count("@") > 1 or re.match(r"\w+://[^@]*/[^?]*@", url):
        raise RfSqlError("In the URL's password, write @ as %40 and / as %2F.")
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError as error:
        raise RfSqlError("PostgreSQL needs a driver: pip install 'rf-sql[postgres]'") from error
    try:
        con = dbapi.connect(url, autocommit=True)
        with con.cursor() as cursor:
            cursor.execute("SET default_transaction_read_only = on")
        return con
    except dbapi.Error as error:
        message = str(error)
    for secret in _secrets(url):
        message = message.replace(secret, "***")
    raise RfSqlError(
        f"Cannot connect to PostgreSQL. {message}"
    )  # with no cause that quotes the URL


def _secrets(url: str) -> list[str]:
    found = re.findall("://[^:@]*:(.+)@", url) + re.findall("password=([^&]+)", url)
    return [url, *found, *map(unquote, found)]


def as_table(text: str, dialect: Dialect) -> str:
    """A table's name or a SELECT, as something to follow FROM."""
    if re.match(r"(?is)[\s(]*(--.*?\n\s*)*(select|with|table|values)\s", text):
        return f"(\n{text.rstrip().rstrip(';')}\n)"
    return dialect.table(text)


def read_server(con: Any, sql: str, title: str, options: ReadOptions) -> Source:
    """The result of a query, copied for DuckDB to read."""
    from rf_sql.data.frames import frame_relation

    try:
        table = _by_arrow(con, sql) if hasattr(con, "adbc_get_info") else _by_rows(con, sql)
    except MemoryError, RfSqlError:
        raise
    except Exception as error:  # each driver has errors of its own
        reason = str(error).partition("\n")[0][:600]
        raise RfSqlError(f"Cannot read {title} from the database: {reason}") from error
    check_names(table.column_names, title)
    local = connect()
    return Source(frame_relation(table, local), local, options, title, is_stored=True)


def _by_arrow(con: Any, sql: str) -> Any:
    import pyarrow as pa

    with con.cursor() as cursor:
        cursor.execute(sql)
        table = cursor.fetch_arrow_table()
    columns = []
    for column in table.columns:
        if kind := getattr(column.type, "type_name", None):  # the driver has no Arrow type for it
            column = pa.chunked_array(
                [own.storage for own in column.chunks], column.type.storage_type
            )
            column = column.cast(pa.float64()) if kind == "numeric" else _as_text(column, kind)
        columns.append(column)
    return pa.table(columns, names=table.column_names)


def _as_text(column: Any, kind: str) -> Any:
    """An enum arrives as the bytes of its text. Other types stay bytes, which are no feature."""
    import pyarrow as pa

    if kind == "uuid":
        return pa.array([own and str(UUID(bytes=own)) for own in column.to_pylist()], pa.string())
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.string())
    return column


def _by_rows(con: Any, sql: str) -> Any:
    import numpy as np
    import pyarrow as pa

    from rf_sql.data.frames import as_arrow

    with ExitStack() as stack:
        if isinstance(con, sqlite3.Connection):
            cursor = stack.enter_context(closing(con.cursor()))
            cursor.row_factory = None
        else:
            from psycopg.rows import tuple_row

            stack.enter_context(con.transaction(force_rollback=True))
            cursor = stack.enter_context(con.cursor(row_factory=tuple_row))
            cursor.execute("SET TRANSACTION READ ONLY")
        rows, described = cursor.execute(sql).fetchall(), cursor.description
    columns = []
    for place, (name, kind, *_) in enumerate(described):
        cells = np.fromiter((_plain(row[place]) for row in rows), object, len(rows))
        columns.append(pa.array(cells, pa.float32()) if kind == _REAL else as_arrow(name, cells))
    return pa.table(columns, names=[own[0] for own in described])


def _plain(cell: object) -> object:
    return (
        float(cell) if isinstance(cell, Decimal) else str(cell) if isinstance(cell, UUID) else cell
    )
