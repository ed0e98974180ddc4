"""What DATA reads, through any query or view, so that no output can be written over it."""

import re
from pathlib import Path

from rf_sql.data.connections import Connection
from rf_sql.data.formats import find_files
from rf_sql.dialects import split_name

_PART = r'"(?:[^"]|"")+"|\w+'
_MENTION = re.compile(rf"'((?:[^']|'')*)'|((?:{_PART})(?:\s*\.\s*(?:{_PART}))*)")


def _mentions(con: Connection, data: str) -> set[str]:
    """The strings and dotted names in DATA, and in every view that it leads to."""
    sql = "SELECT lower(view_name), sql FROM duckdb_views() WHERE NOT internal"
    views, found, unread = con.execute(sql).fetchall(), {data}, [data]
    while unread:
        found |= {text.replace("''", "'") or name for text, name in _MENTION.findall(unread.pop())}
        names = {_parts(mention)[-1] for mention in found if mention.strip(".\0")}
        unread += [definition for name, definition in views if name in names]
        views = [view for view in views if view[0] not in names]
    return {mention for mention in found if mention.strip(".\0")}


def _parts(name: str) -> list[str]:
    return [part.strip().lower() for part in split_name(name)]


def files_read(con: Connection, data: str) -> list[Path]:
    return [path for mention in _mentions(con, data) for path in find_files(mention.strip('"'))]


def reads_table(con: Connection, data: str, table: str) -> bool:
    """Whether DATA names this table. A name without a schema is taken to be in `main`."""
    wanted = ["main", *_parts(table)][-2:]
    return any(["main", *_parts(mention)][-2:] == wanted for mention in _mentions(con, data))
