"""A BigQuery of one's own for a test: an empty DuckDB that takes tables and runs scripts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from rf_sql.bigquery.local.names import Name, Names
from rf_sql.bigquery.local.script import run_script
from rf_sql.bigquery.tables import as_bigquery_table
from rf_sql.data.connections import connect, explained
from rf_sql.data.opening import open_source
from rf_sql.data.options import ReadOptions
from rf_sql.data.output import write_table
from rf_sql.errors import RfSqlError


class LocalBigQuery:
    """`con` is its DuckDB connection. `default_project` and `stand_in` are as in `run`."""

    def __init__(self, default_project: str | None = None, stand_in: bool = False) -> None:
        self.con, self.default_project, self.stand_in = connect(), default_project, stand_in
        self.con.execute("SET TimeZone = 'UTC'")

    def load(self, table: str, data: Any, **reading: Any) -> None:
        """Create or replace `project.dataset.table` from a list of dicts, a file or a frame."""
        name = Name.parse(table)
        if not name.dataset:
            raise RfSqlError(f"Name the table with its dataset, as in my_dataset.{table}.")
        if isinstance(data, Sequence) and not isinstance(data, str):
            data = _from_rows(data)
        rows = as_bigquery_table(open_source(data, self.con, ReadOptions.of(reading)))
        with explained():
            sql = Names(self.con, self.default_project, may_write=True).made_room_for(name)
        write_table(rows, self.con, sql, replace=True)

    def run(self, script: str | Path, **parameters: Any) -> list[dict[str, Any]]:
        """The rows of the last query in a script, or in a file given as a Path."""
        found = run_script(
            self.con,
            script.read_text("utf-8-sig") if isinstance(script, Path) else script,
            parameters=parameters,
            stand_in=self.stand_in,
            default_project=self.default_project,
        )
        return [] if found is None else found.to_arrow_table().to_pylist()


def _from_rows(rows: Sequence[Any]) -> pa.Table:
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise RfSqlError("Give at least one row, each a dict. CREATE TABLE makes an empty table.")
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        try:
            columns[name] = pa.array([row.get(name) for row in rows])
        except (pa.ArrowException, OverflowError) as error:
            raise RfSqlError(f"The values of {name!r} have no one type: {error}") from error
    return pa.table(columns)
