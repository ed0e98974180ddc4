"""DuckDB connections that download nothing and spill to the system's temporary folder."""

import atexit
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from rf_sql.errors import RfSqlError
from rf_sql.files import PathLike

Connection = duckdb.DuckDBPyConnection
Relation = duckdb.DuckDBPyRelation

_PLACE = "rf_sql_place"


@cache
def _temporary_folder(process: int) -> Path:
    folder = tempfile.mkdtemp(prefix="rf-sql-")

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:  # a forked child must leave its parent's files alone
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


def temporary_path() -> Path:
    """A new path that is removed when the process ends."""
    return _temporary_folder(os.getpid()) / uuid.uuid4().hex


def connect() -> Connection:
    """A new in-memory database."""
    return _quiet(duckdb.connect(config={"temp_directory": str(temporary_path())}))


@cache
def _shared(process: int) -> Connection:
    return connect()


def scratch() -> Connection:
    """A connection for queries that create nothing. It is far quicker to get than a database."""
    return _quiet(_shared(os.getpid()).cursor())


def row_by_row(columns: Mapping[str, Any], *projections: str) -> list[Any]:
    """The NumPy arrays that SQL expressions make of columns, each projection from the one before.

    Rows are numbered and put back in order. DuckDB keeps no order through a join, and it makes
    joins of its own, as for a long IN list.
    """
    import pyarrow as pa

    table = pa.table(columns)
    relation = scratch().from_arrow(table.append_column(_PLACE, [np.arange(len(table))]))
    for projection in projections:
        relation = relation.project(f"{projection}, {_PLACE}")
    *found, places = (cells.to_numpy() for cells in relation.to_arrow_table().columns)
    order = slice(None) if (places[1:] > places[:-1]).all() else places.argsort(kind="stable")
    return [values[order] for values in found]


def open_database(path: PathLike, *, write: bool = False, create: bool = False) -> Connection:
    """Open a database file: read-only unless asked, and without creating it unless asked."""
    name = os.path.abspath(path)
    if not create and not os.path.isfile(name):
        raise RfSqlError(f"There is no database {os.fspath(path)!r}. Check the path.")
    # The oldest storage format lets every DuckDB client open a database made here.
    config: dict[str, Any] = (
        {} if os.path.exists(name) else {"storage_compatibility_version": "v1.0.0"}
    )
    try:
        return _quiet(duckdb.connect(f"duckdb:{name}", read_only=not write, config=config))
    except duckdb.Error as error:
        if "lock" in str(error) or "being used by another process" in str(error):
            raise RfSqlError(
                f"The database {os.fspath(path)!r} is locked by another program. Close it there."
            ) from error
        raise RfSqlError(f"Cannot open {os.fspath(path)!r}: {plain_words(error)}") from error


def _quiet(con: Connection) -> Connection:
    return con.execute("SET enable_progress_bar = false; SET autoinstall_known_extensions = false")


def plain_words(error: Exception) -> str:
    """An engine's message without the excerpt of SQL that it appends."""
    return str(error).split("\n\nLINE ")[0].removeprefix("Invalid Input Error: ").strip()[:1500]


@contextmanager
def explained(context: str = "") -> Iterator[None]:
    """Turn DuckDB's errors into ours."""
    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        raise RfSqlError(context + plain_words(error)) from error


@contextmanager
def transaction(con: Connection) -> Iterator[None]:
    """Make a block all or nothing. Inside the caller's own transaction, it is part of that one."""
    first, second = (con.execute("SELECT txid_current()").fetchall() for _ in range(2))
    if first == second:
        yield
        return
    con.begin()
    try:
        yield
    except BaseException:
        con.rollback()
        raise
    con.commit()
