"""Picks the training rows: a sample, those to hold out, and weights."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.data.connections import explained, row_by_row
from rf_sql.data.source import ATTACHED, INPUT, Source
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError, check_count
from rf_sql.features.columns import Column, read_values
from rf_sql.features.inference import Inference
from rf_sql.features.inputs import CATEGORY, ClockInput, DateInput, InputColumn, NumberInput
from rf_sql.forest.arrays import Array
from rf_sql.training.weights import checked_weights

_HELD_SHARE = 0.2
_TYPED: dict[type, str] = {
    NumberInput: "{}",
    DateInput: "make_timestamp(round({} * 1e6)::BIGINT)",
    ClockInput: "TIME '00:00' + to_microseconds(round({} * 1e6)::BIGINT)",
}


def sampled(source: Source, size: int | None, seed: int) -> Source:
    """`size` rows in their original order, fixed by the seed. The others never leave DuckDB."""
    if size is None:
        return source
    check_count("sample", size, 1)
    with explained():
        n_rows = len(source.relation)
    if n_rows <= size:
        return source
    chosen = pa.table(
        {"place": np.random.default_rng(seed).choice(n_rows, size, replace=False) + 1}
    )
    numbered = (
        f"SELECT row_number() OVER () AS place, struct_pack(*COLUMNS(*)) AS cells FROM {INPUT}"
    )
    # Only the right side of a MARK join is held in memory, whatever sizes the optimizer guesses.
    sql = (
        f"SELECT cells.* FROM ({numbered}) AS numbered WHERE (place IN (FROM {ATTACHED})) IS TRUE "
        "ORDER BY numbered.place ASC"
    )
    return source.derive(sql, chosen)


def condition_columns(condition: str, source: Source) -> list[str]:
    import sqlglot

    try:
        parsed = sqlglot.condition(condition, dialect="duckdb")
    except sqlglot.errors.SqlglotError as error:
        raise RfSqlError(
            f"The hold-out condition {condition!r} is not one SQL condition."
        ) from error
    names = dict.fromkeys(column.name for column in parsed.find_all(sqlglot.exp.Column))
    if not names or parsed.find(sqlglot.exp.Query, sqlglot.exp.Block):
        raise RfSqlError("The hold-out condition must test the row's own columns, as in month > 9.")
    return source.require(names, "in the hold-out condition")


def held_out(condition: str, columns: list[Column], inference: Inference) -> Array:
    """Which rows meet the condition. Numbers and dates written as text compare as what they are."""
    typed = []
    for column in columns:
        name = value = DUCKDB.identifier(column.name)
        if column.family == "text" and type(read := inference.input_of(column)) in _TYPED:
            value = _TYPED[type(read)].format(
                _lenient(read, inference).read_sql(name, DUCKDB, "text")
            )
        typed.append(f"{value} AS {name}")
    cells = {column.name: column.cells for column in columns}
    with explained("The hold-out condition failed: "):
        (held,) = row_by_row(cells, ", ".join(typed), f"({condition}\n) IS TRUE AS held")
    if held.all() or not held.any():
        count = "every" if held.any() else "no"
        raise RfSqlError(
            f"The hold-out condition {condition!r} is true for {count} row. Change it."
        )
    return held


def _lenient(read: InputColumn, inference: Inference) -> InputColumn:
    return read.respelt(coerces=inference.options.coerce)


def read_weights(column: Column, inference: Inference) -> Array:
    read = inference.input_of(column) if column.family in ("number", "text") else None
    if not isinstance(read, NumberInput):
        raise RfSqlError(f"The weight column {column.name!r} must hold numbers.")
    return checked_weights(read_values([read], [column])[0], f"The weight column {column.name!r}")


def latest(times: Array) -> Array:
    """About the last fifth. Rows of one time stay together, and those with none count as early."""
    known = np.sort(times[~np.isnan(times)])
    if not len(known):
        return np.zeros(len(times), bool)
    first = known[int(len(known) * (1 - _HELD_SHARE))]
    return times > first if first == known[0] else times >= first


def latest_rows(column: Column, inference: Inference, usable: Array) -> Array:
    read = inference.input_of(column) if column.family else None
    if read is None or read.kind == CATEGORY:
        raise RfSqlError(f"The time column {column.name!r} must hold dates, times or numbers.")
    held = latest(np.where(usable, read_values([_lenient(read, inference)], [column])[0], np.nan))
    if not held.any():
        raise RfSqlError(f"The time column {column.name!r} needs at least two different values.")
    return held


def whole_groups(column: Column, usable: Array, seed: int) -> Array:
    """Groups drawn at random until they hold a fifth of the rows. Missing is one more group."""
    if column.family in (None, "duration"):
        raise RfSqlError(f"The group column {column.name!r} is {column.sql_type}. Make it text.")
    names = pc.utf8_trim_whitespace(column.cells.cast(pa.string())).fill_null("")
    group = np.asarray(pc.rank(names, tiebreaker="dense")).astype(np.intp) - 1
    sizes = np.bincount(group, usable)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    if len(order) < 2:
        raise RfSqlError(f"The group column {column.name!r} needs at least two groups.")
    n_held = np.abs(np.cumsum(sizes[order[:-1]]) - _HELD_SHARE * sizes.sum()).argmin() + 1
    return np.isin(group, order[:n_held])
