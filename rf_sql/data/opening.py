"""Opens DATA, whatever it is."""

import os
from typing import Any

import duckdb

from rf_sql.data.connections import Connection, Relation, check_connection, connect, explained
from rf_sql.data.formats import find_files, open_files
from rf_sql.data.options import ReadOptions
from rf_sql.data.servers import as_table, dialect_of, read_server
from rf_sql.data.source import Source, check_names
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError, suggestion


def open_source(data: Any, con: Connection | None, options: ReadOptions) -> Source:
    """Open a path, glob, table, view, SELECT, relation or data frame."""
    if isinstance(data, Source):
        return data
    if dialect := dialect_of(con):
        if isinstance(data, str) and not os.path.isfile(data):
            sql = f"SELECT * FROM {as_table(data, dialect)} AS rf_rows"
            return read_server(con, sql, _title(data), options)
        con = None
    if con is not None:
        check_connection(con)
    if isinstance(data, Relation):
        source = Source(data, con, options)
    elif not isinstance(data, str | os.PathLike):
        from rf_sql.data.frames import frame_relation

        con = con or connect()
        source = Source(frame_relation(data, con), con, options, is_stored=True)
    elif con and isinstance(data, str) and (relation := table_or_query(data, con)) is not None:
        sql = "SELECT count(*) FROM duckdb_views() WHERE lower(view_name) = lower(?)"
        is_table = data.isidentifier() and not con.execute(sql, [data]).fetchall()[0][0]
        source = Source(relation, con, options, _title(data), is_stored=is_table)
    else:
        source = open_files(os.fspath(data), con, options)
    check_names(source.relation.columns, source.title)
    return source


def _title(text: str) -> str:
    return repr(text if len(text) < 60 else text[:57] + "...")


def table_or_query(text: str, con: Connection) -> Relation | None:
    """None if the text names files."""
    try:
        statements = con.extract_statements(text)
    except duckdb.ParserException as error:
        if text.lstrip("( \n").lower().startswith(("select ", "select\n", "with ", "from ")):
            raise RfSqlError(f"The query cannot be parsed. {error}") from error
        statements = []
    if statements and len(text.split()) > 1:
        if len(statements) > 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise RfSqlError("A query given as data must be one SELECT.")
        with explained("The query failed. "):
            return con.sql(text)
    tables = [name for (name,) in con.sql("SELECT name FROM (SHOW ALL TABLES)").fetchall()]
    if text in tables:
        with explained(f"Cannot read {text!r}: "):
            return con.sql(f"FROM {DUCKDB.identifier(text)}")
    if find_files(text):
        return None
    try:
        return con.sql(f"FROM {DUCKDB.table(text)}")
    except (duckdb.CatalogException, duckdb.IOException, duckdb.BinderException) as error:
        hint = suggestion(text, tables)
        raise RfSqlError(f"There is no table, view or file {text!r}. {hint}") from error
