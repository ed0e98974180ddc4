"""Writes the statements that use a BigQuery ML model."""

from typing import Any

from rf_sql.bigquery.columns import input_columns
from rf_sql.bigquery.options import value_sql
from rf_sql.dialects import BIGQUERY
from rf_sql.errors import RfSqlError, suggestion
from rf_sql.files import PathLike
from rf_sql.record import ModelRecord
from rf_sql.sql.templates import render

# The settings that each statement takes. "table" must be given, and "table?" may be.
KINDS = {
    "predict": ("table", "threshold", "trial_id"),
    "evaluate": ("table?", "threshold", "trial_id"),
    "confusion_matrix": ("table?", "threshold", "trial_id"),
    "roc_curve": ("table?", "trial_id"),
    "feature_importance": (),
    "global_explain": ("class_level_explain",),
    "explain_predict": ("table", "top_k_features", "threshold"),
    "export_model": ("uri",),
}


def statement(
    kind: str,
    name: str,
    table: str | None = None,
    *,
    model: ModelRecord | None = None,
    templates: PathLike | None = None,
    **settings: Any,
) -> str:
    """A call of ML.PREDICT or the like on the BigQuery model `name`; `kind` is a key of KINDS.

    With the local `model`, the table's columns are prepared as in its CREATE MODEL.
    """
    kind = kind.lower().replace("-", "_")
    if kind not in KINDS:
        raise RfSqlError(f"There is no statement {kind!r}. {suggestion(kind, KINDS)}")
    given = {*settings, *(["table"] if table else [])}
    if extra := given - {one.rstrip("?") for one in KINDS[kind]}:
        raise RfSqlError(f"{kind} takes no {extra.pop()}.")
    if absent := {"table", "uri"}.intersection(KINDS[kind]) - given:
        raise RfSqlError(f"{kind} needs --{absent.pop()}.")
    if "threshold" in settings and not (table and 0 <= settings["threshold"] <= 1):
        raise RfSqlError("threshold must be from 0 to 1, and needs a table.")
    uri = settings.pop("uri", "gs://")
    if not uri.startswith("gs://"):
        raise RfSqlError(
            f"The model is exported to Cloud Storage, so uri must start with gs://, unlike {uri!r}."
        )
    fields = ", ".join(f"{value_sql(value)} AS {field}" for field, value in settings.items())
    return render(
        f"bigquery/{kind}",
        templates,
        name=BIGQUERY.table(name),
        data=table and _data(BIGQUERY.table(table), model, labelled="table?" in KINDS[kind]),
        settings=fields and f"STRUCT({fields})",
        uri=BIGQUERY.string(uri),
    )


def _data(table: str, model: ModelRecord | None, labelled: bool) -> str:
    if model is None:
        return f"TABLE {table}"
    columns = list(input_columns(model.inputs, model.label.column, model.features).items())
    own_names = {BIGQUERY.identifier(own.name) for own in (*model.inputs, model.label.column)}
    changed = {alias: sql for alias, sql in columns[: None if labelled else -1] if alias != sql}
    replaced = ", ".join(
        f"{sql} AS {alias}" for alias, sql in changed.items() if alias in own_names
    )
    added = "".join(
        f", {sql} AS {alias}" for alias, sql in changed.items() if alias not in own_names
    )
    where = f" WHERE {columns[-1][1]} IS NOT NULL" if labelled else ""
    return (
        f"(SELECT *{f' REPLACE ({replaced})' if replaced else ''}{added} "
        f"FROM {table} AS rf_source{where})"
    )
