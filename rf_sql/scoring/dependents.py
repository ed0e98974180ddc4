"""Keeps a change to an installed model from breaking the views that use it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from rf_sql.data.connections import Connection
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError, listed

_DEFINITIONS = """
    SELECT [database_name, schema_name, view_name], lower(sql), true
    FROM duckdb_views() WHERE NOT internal
    UNION ALL
    SELECT [function_name], lower(macro_definition), false
    FROM duckdb_functions() WHERE NOT internal AND macro_definition IS NOT NULL
"""


@contextmanager
def guarding_views(con: Connection, name: str, force: bool) -> Iterator[None]:
    """Raise after the block if a view that worked before it now fails or has other columns."""
    views = [] if force else _mentioning(con, name)
    before = [_columns(con, view) for view in views]
    yield
    after = (_columns(con, view) for view in views)
    if broken := [
        own for own in zip(views, before, after, strict=True) if own[1] and own[1] != own[2]
    ]:
        _, had, has = broken[0]
        changed = listed(sorted({str(own[0]) for own in set(had or ()) ^ set(has or had or ())}))
        raise RfSqlError(
            f"That would break the view {listed(view[-1] for view, _, _ in broken)}, which uses "
            f"{name!r}{changed and f', in the column(s) {changed}'}. Nothing was changed. Install "
            "with the same options as before, change the view first, or pass --force."
        )


def _mentioning(con: Connection, name: str) -> list[list[str]]:
    """The views that name the model, or name a view or a macro that does."""
    others, names, found = con.execute(_DEFINITIONS).fetchall(), [name], []
    for wanted in names:
        text = wanted.lower().replace('"', '""')
        users = [own for own in others if text in own[1]]
        others = [own for own in others if text not in own[1]]
        names += [parts[-1] for parts, *_ in users]
        found += [parts for parts, _, is_view in users if is_view]
    return found


def _columns(con: Connection, view: list[str]) -> list[Any] | None:
    try:
        relation = con.sql(f"FROM {'.'.join(map(DUCKDB.identifier, view))}")
        return list(zip(relation.columns, map(str, relation.types), strict=True))
    except duckdb.Error:
        return None
