"""Opens DATA, whatever it is, as a DuckDB relation."""

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

import duckdb

from rf_sql.data.connections import Connection, Relation, connect, explained
from rf_sql.data.options import ReadOptions
from rf_sql.dialects import DUCKDB, folded
from rf_sql.errors import RfSqlError, listed, suggestion

INPUT = "_rf_sql_input"  # how a query names a source's rows
# A query that reads them twice uses this name too. DuckDB 1.5 would copy them, out of order.
INPUT_AGAIN = "_rf_sql_again"
ATTACHED = "_rf_sql_attached"  # an Arrow table that a query is given

_KEEPS_ORDER = "SELECT current_setting('preserve_insertion_order')"
_PARQUET = (".parquet", ".pq", ".parq")
_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_DATABASES = (".duckdb", ".ddb", ".db")


@dataclass(frozen=True)
class Source:
    relation: Relation
    con: Connection | None  # None for a relation whose connection was not given
    options: ReadOptions = field(default_factory=ReadOptions)
    title: str = "the data"
    paths: Sequence[Path] = ()
    written_by_hand: bool = False  # a text file or workbook, where "NA" stands for missing
    delimiter: str | None = None
    stable: bool = False  # each read gives the same rows in the same order

    @cached_property
    def types(self) -> dict[str, str]:
        return dict(zip(self.relation.columns, map(str, self.relation.types), strict=True))

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {name.strip().casefold(): name for name in self.types}

    def find(self, name: str) -> str | None:
        """The column with this name, in any case."""
        return name if name in self.types else self._by_folded_name.get(name.strip().casefold())

    def require(self, names: Iterable[str], role: str) -> list[str]:
        """The columns with these names. A name may also be several, joined by commas."""
        groups = ([name] if self.find(name) else name.split(",") for name in map(str, names))
        return [self.column(name, role) for group in groups for name in group]

    def column(self, name: str, role: str) -> str:
        if (found := self.find(str(name))) is None:
            raise RfSqlError(
                f"There is no column {name!r} ({role}) in {self.title}. "
                f"{suggestion(str(name), self.types)}"
            )
        return found

    def query(self, sql: str, attached: Any = None) -> Relation:
        """Run SQL over INPUT and ATTACHED, on the data's own connection.

        DuckDB finds them among this function's variables, and keeps them alive in the relation.
        """
        _rf_sql_input, _rf_sql_again, _rf_sql_attached = self.relation, self.relation, attached
        with explained():
            if self.con is not None:
                return self.con.sql(sql)
            return cast(Relation, self.relation.query("_rf_sql_anchor", sql))

    def pinned(self) -> "Source":
        """A stable source of the same rows."""
        if self.stable:
            return self
        with explained(f"Cannot read {self.title}: "):
            return replace(
                self.derive(f"FROM {ATTACHED}", self.relation.to_arrow_table()), stable=True
            )

    def derive(self, sql: str, attached: Any = None) -> "Source":
        return replace(self, relation=self.query(sql, attached))


def open_source(data: Any, con: Connection | None, options: ReadOptions) -> Source:
    """Open a path, glob, table, view, SELECT, relation or data frame."""
    if isinstance(data, Source):
        return data
    if isinstance(data, Relation):
        source = Source(data, con, options)
    elif not isinstance(data, str | os.PathLike):
        con = con or connect()
        source = Source(_frame(data, con), con, options, stable=True)
    elif con and isinstance(data, str) and (relation := _table_or_query(data, con)) is not None:
        source = Source(relation, con, options, repr(data if len(data) < 60 else data[:57] + "..."))
        sql = "SELECT count(*) FROM duckdb_views() WHERE lower(view_name) = lower(?)"
        is_table = data.isidentifier() and not con.execute(sql, [data]).fetchall()[0][0]
        source = replace(source, stable=is_table)
    else:
        source = _files(os.fspath(data), con, options)
    check_names(source.relation.columns, source.title)
    if con and con.execute(_KEEPS_ORDER).fetchall() == [(False,)]:
        return replace(source, stable=False)
    return source


def find_files(pattern: str) -> list[Path]:
    if os.path.exists(pattern):
        return [Path(pattern)]
    return [
        Path(name) for name in sorted(glob.glob(pattern, recursive=True)) if os.path.isfile(name)
    ]


def check_names(names: Iterable[str], title: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if folded(name) in seen:
            raise RfSqlError(
                f"The columns {seen[folded(name)]!r} and {name!r} in {title} are one name in SQL, "
                "which ignores case. Rename one."
            )
        seen[folded(name)] = name


def _frame(_rf_sql_frame: Any, con: Connection) -> Relation:
    kind = type(_rf_sql_frame)
    if kind.__name__ == "LazyFrame":
        _rf_sql_frame = _rf_sql_frame.collect()
    if not hasattr(_rf_sql_frame, "__arrow_c_stream__"):
        raise RfSqlError(
            f"Cannot read a {kind.__name__}. Give a path, a DuckDB relation, or a pandas, Polars "
            "or Arrow table. Arrays go to the estimators, such as rf_sql.RandomForestClassifier."
        )
    if not kind.__module__.startswith("pandas"):
        import pyarrow as pa

        _rf_sql_frame = pa.table(_rf_sql_frame)  # a stream could be read only once
    names = getattr(_rf_sql_frame, "column_names", None) or _rf_sql_frame.columns
    check_names(map(str, names), "the data")
    with explained("Cannot read the data: "):
        return con.sql("FROM _rf_sql_frame")


def _table_or_query(text: str, con: Connection) -> Relation | None:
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


def _files(pattern: str, con: Connection | None, options: ReadOptions) -> Source:
    paths = find_files(pattern)
    if not paths:
        raise RfSqlError(f"There is no file {pattern!r}. Check the path; a table needs --db FILE.")
    if paths[0].is_dir():
        raise RfSqlError(f"{pattern!r} is a folder. Name its files, as in '{paths[0]}/*.parquet'.")
    con = con or connect()
    sources = [_file(path, con, options) for path in paths]
    sources = _with_partitions(sources, paths)
    first = sources[0]
    for other in sources[1:]:
        if differing := {*map(str.lower, first.types)} ^ {*map(str.lower, other.types)}:
            raise RfSqlError(
                f"{first.title} and {other.title} have different columns: "
                f"{listed(sorted(differing))}."
            )
    columns = [DUCKDB.identifier(name) for name in first.types]
    relations = [first.relation, *(one.relation.project(", ".join(columns)) for one in sources[1:])]
    while len(relations) > 1:  # in pairs, since a long chain of unions is too deep to plan
        pairs = zip(relations[::2], relations[1::2], strict=False)
        relations = [a.union(b) for a, b in pairs] + relations[len(relations) // 2 * 2 :]
    return replace(first, relation=relations[0], title=repr(pattern), paths=paths, stable=True)


def _with_partitions(sources: list[Source], paths: list[Path]) -> list[Source]:
    """Add a column for each key whose folders, named `key=value`, differ among the files."""
    found = [dict(part.split("=", 1) for part in path.parts[:-1] if "=" in part) for path in paths]
    keys = [key for key in found[0] if key and len({own.get(key) for own in found}) > 1]
    if not (keys := [key for key in keys if sources[0].find(key) is None]):
        return sources

    def extended(source: Source, own: dict[str, str]) -> Source:
        values = (
            unquote(own.get(key, "")).replace("__HIVE_DEFAULT_PARTITION__", "") for key in keys
        )
        added = (
            f"nullif({DUCKDB.string(value)}, '') AS {DUCKDB.identifier(key)}"
            for key, value in zip(keys, values, strict=True)
        )
        return replace(source, relation=source.relation.project(", ".join(["*", *added])))

    return list(map(extended, sources, found))


def _file(path: Path, con: Connection, options: ReadOptions) -> Source:
    title = repr(str(path))
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _DATABASES:
        raise RfSqlError(f"{title} is a database. Give it as --db, and name a table as the data.")
    with explained(f"Cannot read {title}: "):
        if suffix in _PARQUET:
            return Source(_parquet(path, con), con, options, title)
        if suffix in _JSON:
            return Source(_json(path, con), con, options, title)
        if suffix in _WORKBOOKS:
            from rf_sql.data.workbook import read_workbook

            relation = _frame(read_workbook(path, options), con)
            return Source(relation, con, options, title, written_by_hand=True)
        from rf_sql.data.delimited import DelimitedFile

        file = DelimitedFile(path, options)
        rows, names = file.read()
        check_names(names, title)
        relation = _parquet(rows, con) if isinstance(rows, Path) else _frame(rows, con)
        relation = relation.project(", ".join(map(DUCKDB.identifier, names)))
        return Source(relation, con, options, title, written_by_hand=True, delimiter=file.delimiter)


def _literal(path: Path) -> str:
    return DUCKDB.string(glob.escape(str(path.absolute())))


def _parquet(path: Path, con: Connection) -> Relation:
    relation = con.sql(f"FROM read_parquet({_literal(path)}, hive_partitioning = false)")
    if any(name.endswith("_1") for name in relation.columns):  # how DuckDB renames a duplicate
        import pyarrow.parquet as pq

        check_names(pq.read_schema(path).names, repr(str(path)))
    return relation


def _json(path: Path, con: Connection) -> Relation:
    """Read JSON with its strings left as strings. DuckDB would guess at dates."""
    call = f"FROM read_json({_literal(path)}, hive_partitioning = false"
    guessed = con.sql(f"{call}, sample_size = -1, map_inference_threshold = -1)")
    columns = ", ".join(
        f"{DUCKDB.string(name)}: {DUCKDB.string('VARCHAR' if _is_guess(type_) else type_)}"
        for name, type_ in zip(guessed.columns, map(str, guessed.types), strict=True)
    )
    return con.sql(f"{call}, columns = {{{columns}}})")


def _is_guess(type_: str) -> bool:
    return type_.startswith(("DATE", "TIME", "UUID", "JSON")) and not type_.endswith("]")
