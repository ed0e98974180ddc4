"""DATA as a DuckDB relation, with what is known about it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

from rf_sql.data.connections import Connection, Relation, explained
from rf_sql.data.options import ReadOptions
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import folded
from rf_sql.errors import RfSqlError, suggestion

INPUT = "_rf_sql_input"  # how a query names a source's rows
ATTACHED = "_rf_sql_attached"  # an Arrow table that a query is given
_PLACE = '"rf_sql place"'


class Sheet(NamedTuple):
    """The table in a text file or a workbook."""

    table: Any  # in Arrow
    line_of: Callable[[int], int]  # from the index of a row
    quirks: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    relation: Relation
    con: Connection | None  # None for a relation whose connection was not given
    options: ReadOptions = field(default_factory=ReadOptions)
    title: str = "the data"
    paths: Sequence[Path] = ()
    has_markers: bool = False  # a text file or workbook, where "NA" stands for missing
    delimiter: str | None = None
    is_stored: bool = False  # a table, a file or a frame, which costs little to scan again
    quirks: tuple[str, ...] = ()  # what reading a file had to put right
    read_from: tuple[Relation, Sheet] | None = None

    @property
    def sheet(self) -> Sheet | None:
        """The cells of a text file or workbook, as long as the relation is still all of them."""
        return self.read_from[1] if self.read_from and self.read_from[0] is self.relation else None

    def place_of(self, row: int) -> str:
        """Where a row is, for a message. A sample or a glob no longer knows."""
        if self.sheet:
            return f" (line {self.sheet.line_of(row):,})"
        return "" if self.read_from else f" (row {row + 1:,})"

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
        _rf_sql_input, _rf_sql_attached = self.relation, attached
        with explained():
            if self.con is not None:
                return self.con.sql(sql)
            return cast(Relation, self.relation.query("_rf_sql_anchor", sql))

    def batches(self, columns: str = "*", size: int = 122_880) -> Any:
        """An Arrow reader of these columns, with the rows in their order whatever the settings."""
        relation = self.relation.project(columns)
        ask = self.con.execute if self.con else self.query
        if ask("SELECT current_setting('preserve_insertion_order')").fetchall() == [(False,)]:
            relation = relation.project(f"*, row_number() OVER () AS {_PLACE}")
            relation = relation.order(f"{_PLACE} ASC").project(f"* EXCLUDE ({_PLACE})")
        return relation.to_arrow_reader(size)

    def read_once(self) -> tuple[Source, Any]:
        """A source whose rows cannot change, and the Arrow table that holds them."""
        from rf_sql.data.spool import spool

        with explained(f"Cannot read {self.title}: "):
            reader = self.batches()
            table = spool(reader, reader.schema)
        return self.over(table), table

    def over(self, table: Any, as_it_is: Sequence[str] = ()) -> Source:
        """A source of an Arrow table made from this one, in the types that it had."""
        found = self.derive(f"FROM {ATTACHED}", table)
        casts = [
            f"{DUCKDB.identifier(name)}::{self.types[name]} AS {DUCKDB.identifier(name)}"
            for name, own in found.types.items()
            if self.types.get(name, own) not in (own, '"NULL"') and name not in as_it_is
        ]
        relation = found.relation
        if casts:
            relation = relation.project(f"* REPLACE ({', '.join(casts)})")
        return replace(found, relation=relation, is_stored=True)

    def derive(self, sql: str, attached: Any = None) -> Source:
        return replace(self, relation=self.query(sql, attached))


def check_names(names: Iterable[str], title: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if folded(name) in seen:
            raise RfSqlError(
                f"The columns {seen[folded(name)]!r} and {name!r} in {title} are one name in SQL, "
                "which ignores case. Rename one."
            )
        seen[folded(name)] = name
