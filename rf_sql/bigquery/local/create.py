"""CREATE MODEL: trains the closest local forest, and installs it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from rf_sql.bigquery.local import results
from rf_sql.bigquery.local.models import COMPUTED, LocalModel, model_name, store_model
from rf_sql.bigquery.local.transform import apply_transform
from rf_sql.bigquery.mapping import from_options
from rf_sql.bigquery.options import Options, setting, task_of, validate
from rf_sql.bigquery.parsing import constant, to_duckdb
from rf_sql.data.connections import Connection
from rf_sql.data.opening import open_source
from rf_sql.data.options import ReadOptions
from rf_sql.data.source import Source, check_names
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.duckdb import family_of
from rf_sql.errors import RfSqlError, listed, log
from rf_sql.forest.arrays import Array
from rf_sql.parameters import CLASSIFICATION, Parameters
from rf_sql.record import Selection
from rf_sql.scoring.install import is_installed
from rf_sql.training import workflow
from rf_sql.training.table import Request

_ROLES = ("INSTANCE_WEIGHT_COL", "DATA_SPLIT_COL")


def create_model(con: Connection, statement: Any) -> None:
    name = model_name(statement.this.find(exp.Table))
    options, transform = _clauses(statement)
    if is_installed(con, name) and not statement.args.get("replace"):
        if statement.args.get("exists"):
            return
        raise RfSqlError(f"The model {name} already exists. Use CREATE OR REPLACE MODEL.")
    roles = [setting(options, "INPUT_LABEL_COLS")[0], *filter(None, map(options.get, _ROLES))]
    query, inputs = to_duckdb(statement.expression), dict[str, str]()
    if transform:
        query, inputs = apply_transform(con, transform, query, roles)
    source = Source(con.sql(query), con, title="the training query")
    check_names(source.relation.columns, source.title)
    label, *_ = roles = [source.column(role, "named in OPTIONS") for role in roles]
    features = [column for column in source.types if column not in roles]
    as_text = _read_as_categories(source, features)
    inputs |= {own: f"({inputs.get(own, DUCKDB.identifier(own))})::VARCHAR" for own in as_text}
    columns = (
        f"{DUCKDB.identifier(own)}{'::VARCHAR' * (own in as_text)} AS {DUCKDB.identifier(own)}"
        for own in source.types
    )
    # A query has no order of its own, and the forest should not depend on chance.
    rows = con.sql(
        f"SELECT {', '.join(columns)} FROM ({query}) ORDER BY ALL ASC NULLS LAST"
    ).to_arrow_table()
    if rows[label].null_count:
        raise RfSqlError(
            f"The label {label!r} is NULL in {rows[label].null_count:,} row(s), "
            "which BigQuery rejects. Filter them out."
        )

    held = _held_out(options, rows, roles[-1])
    task = task_of(options)
    settings, notes = from_options(options, len(features), _count_classes(options, rows[label]))
    for note in notes:
        log.warning(note)
    texts = [own for own in features if own in as_text or family_of(source.types[own]) == "text"]
    request = Request(
        label, task, features, categorical=texts, selection=Selection(options.get(_ROLES[0]))
    )
    trained = open_source(rows.filter(~held), con, ReadOptions())
    model = workflow.train(trained, request, Parameters(**settings), workflow.Steps())
    judged = open_source(rows.filter(held), con, ReadOptions()) if held.any() else trained
    measured = results.at_training(model, judged)
    # Under their own names, computed features could be fed raw columns by mistake outside a script.
    model = model.renamed(
        None, [own.name + COMPUTED * (own.name in inputs) for own in model.inputs]
    )
    inputs = {own + COMPUTED: sql for own, sql in inputs.items()}
    store_model(con, LocalModel(name, model, inputs, measured))


def _clauses(statement: Any) -> tuple[Options, list[Any]]:
    given: Options = {}
    transform = []
    for clause in getattr(statement.args.get("properties"), "expressions", ()):
        if isinstance(clause, exp.TransformModelProperty):
            if given:
                raise RfSqlError("Syntax error: TRANSFORM must come before OPTIONS.")
            transform = clause.expressions
        elif type(clause) is not exp.Property:
            raise RfSqlError(f"A random forest takes no {clause.sql('bigquery')}.")
        elif clause.name.upper() in given:
            raise RfSqlError(f"The option {clause.name.upper()} is given twice.")
        else:
            given[clause.name.upper()] = constant(clause.args["value"])
    options = validate(given)
    if "NUM_TRIALS" in options:
        raise RfSqlError(
            "Tuning with NUM_TRIALS has no local meaning. Fix the options, or use rf-sql tune."
        )
    if statement.expression is None:
        raise RfSqlError("CREATE MODEL needs AS and a training query.")
    return options, transform


def _read_as_categories(source: Source, features: list[str]) -> list[str]:
    if not features:
        raise RfSqlError("The training query has no feature columns.")
    dates = [own for own in features if family_of(source.types[own]) in ("date", "clock")]
    if dates:
        log.warning(
            "BigQuery reads DATE, DATETIME and TIME as categories, and so does this run: "
            f"{listed(dates)}. UNIX_DATE makes a number."
        )
    return dates


def _count_classes(options: Options, labels: pa.ChunkedArray) -> int:
    if task_of(options) != CLASSIFICATION:
        return 0
    classes = set(pc.unique(labels).cast(pa.string()).to_pylist())
    if "CLASS_WEIGHTS" in options and not pa.types.is_floating(labels.type):
        weighted = {name for name, _ in options["CLASS_WEIGHTS"]}
        if classes - weighted:
            raise RfSqlError(
                "CLASS_WEIGHTS must list every class, "
                f"and lacks {listed(sorted(classes - weighted))}."
            )
    return len(classes)


def _held_out(options: Options, rows: pa.Table, split_column: str) -> Array:
    """Which rows are for evaluation. The counts are BigQuery's; a random choice of rows is not."""
    method, n_rows = setting(options, "DATA_SPLIT_METHOD").upper(), len(rows)
    if method == "CUSTOM":
        if rows[split_column].type != pa.bool_():
            raise RfSqlError(f"A CUSTOM split needs {split_column!r} to be BOOL.")
        return np.asarray(rows[split_column].fill_null(True))
    count = round(n_rows * round(setting(options, "DATA_SPLIT_EVAL_FRACTION"), 2))
    if method == "AUTO_SPLIT":
        count = min(count, 10_000) if n_rows >= 500 else 0
    order = (
        pc.sort_indices(rows[split_column])
        if method == "SEQ"
        else np.random.default_rng(0).permutation(n_rows)
    )
    held = np.zeros(n_rows, bool)
    held[np.asarray(order)[n_rows - count :]] = method != "NO_SPLIT"
    return held
