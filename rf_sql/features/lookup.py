"""DuckDB SQL that finds text among many levels, and gives its place in their list.

A cast to an ENUM is a hash lookup. IN is one too, but as a join, which lets rows change places.
"""

from collections.abc import Sequence

from rf_sql.dialects import DUCKDB

_LONGEST_ENUM = 128  # a cast that fails takes time for each member, as it words its complaint


def lookup_sql(text: str, levels: Sequence[str]) -> str:
    """The place of `text` as a double, or NULL."""
    members, arms = {}, ""
    for place, level in enumerate(levels):
        if (literal := DUCKDB.string(level)).startswith("'"):
            members[level] = place
        else:  # an ENUM takes only plain literals
            arms += f" WHEN {literal} THEN {place}"
    found = _among(text, list(members.items())) if members else "NULL"
    return DUCKDB.as_double(f"CASE {text}{arms} ELSE {found} END" if arms else found)


def _among(text: str, members: list[tuple[str, int]]) -> str:
    if len(members) > _LONGEST_ENUM:
        members, half = sorted(members), len(members) // 2
        is_low = f"encode({text}) < encode({DUCKDB.string(members[half][0])})"  # by no collation
        low, high = _among(text, members[:half]), _among(text, members[half:])
        return f"CASE WHEN {is_low} THEN {low} ELSE {high} END"
    levels, places = zip(*members, strict=True)
    code = f"enum_code(TRY_CAST({text} AS ENUM({', '.join(map(DUCKDB.string, levels))})))"
    return code if places == tuple(range(len(places))) else f"{list(places)}[{code} + 1]"
