"""Opens files, each by its format, and several of them as one table."""

import glob
import itertools
import os
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rf_sql.data.connections import Connection, Relation, connect, explained
from rf_sql.data.options import ReadOptions
from rf_sql.data.source import ATTACHED, Source, check_names
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError, listed

_PARQUET = (".parquet", ".pq", ".parq")
_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_DATABASES = (".duckdb", ".ddb", ".db")


def find_files(pattern: str) -> list[Path]:
    if os.path.exists(pattern):
        return [Path(pattern)]
    return [
        Path(name) for name in sorted(glob.glob(pattern, recursive=True)) if os.path.isfile(name)
    ]


def open_files(pattern: str, con: Connection | None, options: ReadOptions) -> Source:
    paths = find_files(pattern)
    if not paths:
        raise RfSqlError(f"There is no file {pattern!r}. Check the path; a table needs --db FILE.")
    if paths[0].is_dir():
        raise RfSqlError(f"{pattern!r} is a folder. Name its files, as in '{paths[0]}/*.parquet'.")
    con = con or connect()
    sources = [_file(path, con, options) for path in paths]
    relation = sources[0].relation if len(paths) == 1 else _as_one_table(sources, paths, con)
    return replace(sources[0], relation=relation, title=repr(pattern), paths=paths, is_stored=True)


def _as_one_table(sources: list[Source], paths: list[Path], con: Connection) -> Relation:
    """All the files' rows. A UNION would give them in an order that changes with the query."""
    first = sources[0]
    for source in sources:
        if differing := {*map(str.lower, first.types)} ^ {*map(str.lower, source.types)}:
            raise RfSqlError(
                f"{first.title} and {source.title} have different columns: "
                f"{listed(sorted(differing))}."
            )
    partitions = {key: own for key, own in _partitions(paths).items() if first.find(key) is None}
    types = {name: {own.types[own.column(name, "")] for own in sources} for name in first.types}
    # Beside FLOAT, DuckDB would round whole numbers and decimals to it.
    widened = {name for name, own in types.items() if "FLOAT" in own and own - {"FLOAT", "DOUBLE"}}
    with explained("Cannot read the files as one table: "):
        if not widened and all(_suffix(path) in _PARQUET for path in paths):
            return _in_one_scan(first, paths, partitions, con)
        common = {
            name: _common_type(own - {"FLOAT"} | {"DOUBLE"} if name in widened else own, con)
            for name, own in types.items()
        }
        return _copied(sources, common, partitions)


def _common_type(types: set[str], con: Connection) -> str:
    union = " UNION ALL ".join(f"SELECT NULL::{own}" for own in sorted(types))
    return str(con.sql(union).types[0]) if len(types) > 1 else min(types)


def _in_one_scan(
    first: Source, paths: list[Path], partitions: dict[str, list[str]], con: Connection
) -> Relation:
    columns = list(map(DUCKDB.identifier, first.types))
    for key, values in partitions.items():
        if first.find("file_index"):  # it would hide DuckDB's own column of that name
            raise RfSqlError(f"Rename the column file_index, to read {key!r} from the folders.")
        value = f"[{', '.join(map(DUCKDB.string, values))}][file_index::BIGINT + 1]"
        columns.append(f"nullif({value}, '') AS {DUCKDB.identifier(key)}")
    return con.sql(
        f"SELECT {', '.join(columns)} FROM read_parquet([{', '.join(map(_literal, paths))}], "
        "hive_partitioning = false, union_by_name = true)"
    )


def _copied(
    sources: list[Source], types: dict[str, str], partitions: dict[str, list[str]]
) -> Relation:
    """A copy of the files' rows, one file after another, in these types."""
    from rf_sql.data.spool import spool

    def rows_of(place: int) -> Any:
        cells = {name: f"{DUCKDB.identifier(name)}::{own}" for name, own in types.items()}
        for key, values in partitions.items():
            cells[key] = f"nullif({DUCKDB.string(values[place])}, '')"
        selected = (f"{sql} AS {DUCKDB.identifier(name)}" for name, sql in cells.items())
        return sources[place].batches(", ".join(selected))

    first = rows_of(0)
    rest = (batch for place in range(1, len(sources)) for batch in rows_of(place))
    return sources[0].query(f"FROM {ATTACHED}", spool(itertools.chain(first, rest), first.schema))


def _partitions(paths: list[Path]) -> dict[str, list[str]]:
    """Each file's value of every key whose folders, named `key=value`, differ among the files."""
    found = [dict(part.split("=", 1) for part in path.parts[:-1] if "=" in part) for path in paths]
    return {
        key: [unquote(own.get(key, "")).replace("__HIVE_DEFAULT_PARTITION__", "") for own in found]
        for key in found[0]
        if key and len({own.get(key) for own in found}) > 1
    }


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _file(path: Path, con: Connection, options: ReadOptions) -> Source:
    title, suffix = repr(str(path)), _suffix(path)
    if suffix in _DATABASES:
        raise RfSqlError(f"{title} is a database. Give it as --db, and name a table as the data.")
    with explained(f"Cannot read {title}: "):
        if suffix in _PARQUET:
            return Source(_parquet(path, con), con, options, title)
        if suffix in _JSON:
            return Source(_json(path, con), con, options, title)
        if suffix in _WORKBOOKS:
            from rf_sql.data.workbook import read_workbook

            sheet, delimiter = read_workbook(path, options), None
        else:
            from rf_sql.data.delimited import DelimitedFile

            file = DelimitedFile(path, options)
            sheet, delimiter = file.read(), file.delimiter
        check_names(sheet.table.column_names, title)
        relation = con.from_arrow(sheet.table)
        found = Source(relation, con, options, title, has_markers=True, delimiter=delimiter)
        return replace(found, quirks=sheet.quirks, read_from=(relation, sheet))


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
