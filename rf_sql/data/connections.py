"""DuckDB connections that download nothing and spill to the system's temporary folder."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb
import numpy as np

from rf_sql.errors import RfSqlError
from rf_sql.files import PathLike

Connection = duckdb.DuckDBPyConnection
Relation = duckdb.DuckDBPyRelation

_PLACE = "rf_sql_place"


def connect() -> Connection:
    """A new in-memory database. Its private folder for spilling lasts as long as it does."""
    folder = tempfile.mkdtemp(prefix="rf-sql-")
    con = _quiet(duckdb.connect(config={"temp_directory": folder}))
    weakref.finalize(con, _remove, folder, os.getpid())
    return con


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's files alone
        shutil.rmtree(folder, ignore_errors=True)


@cache
def _shared(process: int) -> Connection:
    return duckdb.connect(config={"temp_directory": ""})


def scratch() -> Connection:
    """A connection for queries that neither create nor spill. It is far quicker to get."""
    return _quiet(_shared(os.getpid()).cursor())


def check_connection(con: object) -> None:
    if not isinstance(con, Connection):
        kind = f"{type(con).__module__}.{type(con).__name__}"
        raise RfSqlError(
            f"con must be a DuckDB connection, not a {kind}. For another database, run the SQL "
            "of to_sql(table, dialect) there, or pass its rows as a data frame."
        )
    with explained("con cannot be used: "):
        con.execute("SELECT 1").fetchall()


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
        raise RfSqlError(
            f"Cannot open the database {os.fspath(path)!r}. If it is locked by another program, "
            f"close it there. {plain_words(error)}"
        ) from error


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
