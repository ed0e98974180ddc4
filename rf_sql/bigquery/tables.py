"""Gives local data the names and types that a BigQuery table can have."""

import pyarrow.compute as pc

from rf_sql.bigquery.googlesql.values import Type
from rf_sql.data.connections import Relation, explained
from rf_sql.data.source import Source
from rf_sql.dialects import BIGQUERY, DUCKDB
from rf_sql.dialects.text import case_of, distinct_names
from rf_sql.errors import RfSqlError, log
from rf_sql.features.columns import fetch
from rf_sql.features.inference import Inference
from rf_sql.features.inputs import BOOLEAN_LEVELS, ClockInput, DateInput, InputColumn, NumberInput
from rf_sql.features.recognition import TextColumn
from rf_sql.features.strays import read_fitting


def as_bigquery_table(source: Source) -> Relation:
    """The text of a CSV file or a workbook is read as training would read it."""
    values = {}
    for name, found in zip(source.relation.columns, source.relation.types, strict=True):
        kind = Type.of_duckdb(found)
        if "ARRAY<ARRAY" in str(kind):
            raise RfSqlError(f"Column {name!r} holds lists of lists, which BigQuery cannot store.")
        values[name] = f"CAST({DUCKDB.identifier(name)} AS {kind.sql})"
    if source.has_markers and (
        texts := [own for own, kind in source.types.items() if kind == "VARCHAR"]
    ):
        columns = list(fetch(source, texts).values())
        inference = Inference(columns, source.options, has_markers=True, delimiter=source.delimiter)
        readers = read_fitting(list(map(inference.input_of, columns)), columns, source)[0]
        pairs = zip(columns, readers, strict=True)
        values |= {own.name: _typed(inference.text_of(own), found) for own, found in pairs}
    names = distinct_names(list(map(BIGQUERY.legal_name, values)))
    if changed := [
        f"{old!r} is {new}" for old, new in zip(values, names, strict=True) if old != new
    ]:
        log.warning(f"BigQuery cannot hold some characters in a name, so {', '.join(changed[:8])}.")
    named = zip(values.values(), names, strict=True)
    with explained():
        return source.relation.project(
            ", ".join(f"{sql} AS {DUCKDB.identifier(name)}" for sql, name in named)
        )


def _typed(text: TextColumn, found: InputColumn) -> str:
    name = DUCKDB.identifier(text.name)
    value = found.read_sql(name, DUCKDB, "text")

    def holds(pattern: str) -> bool:
        return bool(
            pc.any(pc.match_substring_regex(text.values.filter(~text.gaps), pattern)).as_py()
        )

    if isinstance(found, NumberInput):
        if holds(rf"(?i)[{found.spelling.decimal}]\d|\de|inf"):
            return value
        # From the text where possible, since a double cannot hold every whole number.
        exact = f"coalesce(TRY_CAST({name} AS BIGINT), CAST({value} AS BIGINT))"
        return case_of(
            "", [(f"{value} IS NOT NULL", exact if found.spelling.is_plain else f"{value}::BIGINT")]
        )
    if isinstance(found, DateInput | ClockInput):
        moment = f"make_timestamp(CAST({value} * 1e6 AS BIGINT))"
        if found.zoned:
            return f"timezone('UTC', {moment})"
        kind = "TIME" if isinstance(found, ClockInput) else "TIMESTAMP" if holds(":") else "DATE"
        return f"CAST({moment} AS {kind})"
    present = case_of("", [(f"NOT {DUCKDB.is_marker(name, text.markers)}", name)])
    words = set(pc.utf8_lower(text.values).to_pylist()) if len(text.values) <= 8 else set()
    return (
        f"CAST(trim({present}) AS BOOLEAN)" if words and words <= set(BOOLEAN_LEVELS) else present
    )
