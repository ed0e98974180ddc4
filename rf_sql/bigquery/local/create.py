"""CREATE MODEL: trains the closest local forest, and installs it."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.bigquery.googlesql.scope import Named, only
from rf_sql.bigquery.googlesql.values import NUMBERS, STRING, Value
from rf_sql.bigquery.local import explaining, results
from rf_sql.bigquery.local.models import COMPUTED, LocalModel, drop_trials, store_model, trial_name
from rf_sql.bigquery.local.names import Name
from rf_sql.bigquery.local.session import Session
from rf_sql.bigquery.local.settings import forest_options, read_clauses, trials
from rf_sql.bigquery.local.splits import EVAL, TEST, TRAIN, split_rows
from rf_sql.bigquery.local.steps import Step
from rf_sql.bigquery.local.transform import AS_CATEGORIES, Feature, TrainingRows
from rf_sql.bigquery.mapping import from_options
from rf_sql.bigquery.options import Options, setting, task_of
from rf_sql.data.connections import transaction
from rf_sql.data.opening import open_source
from rf_sql.data.options import ReadOptions
from rf_sql.data.source import Source, check_names
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import distinct_names
from rf_sql.errors import RfSqlError, listed, log, suggestion
from rf_sql.features.inputs import TextInput
from rf_sql.features.label import Label
from rf_sql.inspection.metrics import is_loss
from rf_sql.limits import MAX_CLASSES, check_limit
from rf_sql.parameters import CLASSIFICATION, Parameters
from rf_sql.record import Selection
from rf_sql.scoring.install import is_installed
from rf_sql.training import workflow
from rf_sql.training.table import Request

_ROLES = ("INSTANCE_WEIGHT_COL", "DATA_SPLIT_COL")


class _Job(NamedTuple):
    """What every trial shares."""

    blank: Any  # the fields of LocalModel that do not depend on the forest
    request: Request
    parts: dict[int, Source]  # those that have rows
    n_classes: int


def create_model(session: Session, step: Step) -> None:
    statement, con = step.tree, session.con
    name = session.names.model(Name.of(statement.this))
    given, transform = read_clauses(statement, session.python_value)
    options, stands_for = forest_options(given, session.stand_in)
    if statement.expression is None:
        raise RfSqlError("CREATE MODEL needs AS and a training query.")
    if (exists := is_installed(con, name)) and not statement.args.get("replace"):
        if statement.args.get("exists"):
            return
        raise RfSqlError(f"The model {name} already exists. Use CREATE OR REPLACE MODEL.")
    job = _prepare(session, statement.expression, transform, options)
    job.blank.update(name=name, stands_for=stands_for)
    if "NUM_TRIALS" in options:
        models = _tune(job, options, trials(options, given))
    else:
        models = [_train(job, options, tells=True)]
    with transaction(con):
        if exists:
            drop_trials(con, name)
        for local in models:
            store_model(con, local)


def _prepare(session: Session, query: Any, transform: list[Any], options: Options) -> _Job:
    con, given = session.con, session.query(query)
    check_names([name for name, _ in given.columns], "the training query")
    table = session.held(con.sql(f"FROM {given.sql}"))
    if not con.execute(f"FROM {table} SELECT 1 LIMIT 1").fetchall():
        raise RfSqlError("The training query gives no rows.")
    training = TrainingRows(con, table, given)
    outputs = training.transformed(session, transform) if transform else training.columns
    named = {"label": setting(options, "INPUT_LABEL_COLS")[0]} | {
        own: options[own] for own in _ROLES if own in options
    }
    roles = {role: _role(name, outputs, training.columns) for role, name in named.items()}
    label, label_value = roles["label"]
    if task_of(options) != CLASSIFICATION and label_value.type not in NUMBERS:
        raise RfSqlError(f"A regressor needs a numeric label, and {label!r} is {label_value.type}.")
    features = _features(
        training, [own for own in outputs if own not in roles.values()], list(dict(roles.values()))
    )

    columns = {own.name: own.value for own in features} | dict(roles.values())
    selected = ", ".join(f"{own.sql} AS {DUCKDB.identifier(name)}" for name, own in columns.items())
    # A query has no order of its own, and the forest should not depend on chance.
    rows = con.sql(
        f"SELECT {selected} FROM {training.source} ORDER BY ALL ASC NULLS LAST"
    ).to_arrow_table()
    if rows[label].null_count:
        raise RfSqlError(
            f"The label {label!r} is NULL in {rows[label].null_count:,} row(s), "
            "which BigQuery rejects. Filter them out."
        )
    weight, split_column = (roles[own][0] if own in roles else None for own in _ROLES)
    parts = split_rows(options, rows, split_column)
    if TRAIN not in parts:
        raise RfSqlError("The split leaves no rows to train on.")
    origins = {own.name: training.origins(own.value) for own in features}
    read = [own for own in training.columns if any(own[0] in names for names in origins.values())]
    blank = {
        "inputs": {own.name: own.value.sql for own in features if own.name.endswith(COMPUTED)},
        "results": {"FEATURE_INFO": results.feature_info(con, training.source, read)},
        "types": {name: own.type.name for name, own in read},
        "titles": {own.name: own.title for own in features},
        "origins": origins,
        "transform": {name: (own.sql, training.origins(own)) for name, own in outputs if transform},
    }
    texts = [own.name for own in features if own.value.type == STRING]
    request = Request(
        label, task_of(options), list(origins), categorical=texts, selection=Selection(weight)
    )
    if label_value.type == STRING:  # in BigQuery, spaces round a label are part of it
        classes = tuple(sorted(pc.unique(rows[label].filter(parts == TRAIN)).to_pylist()))
        check_limit(len(classes), MAX_CLASSES, "classes", "Group some of them.")
        reader = TextInput(label, classes, is_verbatim=True)
        request = replace(request, known_label=Label(reader, CLASSIFICATION, classes, "VARCHAR"))
    sources = {
        part: open_source(rows.filter(parts == part), con, ReadOptions())
        for part in set(parts.tolist())
    }
    return _Job(blank, request, sources, _count_classes(options, rows[label]))


def _role(name: str, outputs: Named, columns: Named) -> tuple[str, Value]:
    """The column that OPTIONS names as the label, the weight or the split."""
    if not (value := only(name, outputs)):
        hint = suggestion(name, dict(outputs))
        raise RfSqlError(f"There is no column {name!r} (named in OPTIONS) to train on. {hint}")
    if value != only(name, columns):
        raise RfSqlError(f"TRANSFORM must pass {name!r} through unchanged, with no alias.")
    return next(own for own in outputs if own[0].lower() == name.lower())


def _features(training: TrainingRows, outputs: Named, taken: list[str]) -> list[Feature]:
    if dates := [name for name, own in outputs if own.type.name in AS_CATEGORIES]:
        log.warning(
            "BigQuery reads DATE, DATETIME and TIME as categories, and so does this run: "
            f"{listed(dates)}. UNIX_DATE makes a number."
        )
    features = [own for name, value in outputs for own in training.features(name, value)]
    if not features:
        raise RfSqlError("The training query has no feature columns.")
    # Under their own names, computed features could be fed raw columns by mistake outside a script.
    names = [
        own.name + COMPUTED * ((own.name, own.value) not in training.columns) for own in features
    ]
    names = distinct_names(taken + names)[len(taken) :]
    return [own._replace(name=name) for own, name in zip(features, names, strict=True)]


def _count_classes(options: Options, labels: pa.ChunkedArray) -> int:
    if task_of(options) != CLASSIFICATION:
        return 0
    classes = set(pc.unique(labels).cast(pa.string()).to_pylist())
    if len(classes) < 2:
        raise RfSqlError("A classifier needs at least two distinct labels, and there is one.")
    if lacking := classes - {
        name for name, _ in options.get("CLASS_WEIGHTS", [(own, 1) for own in classes])
    }:
        raise RfSqlError(
            f"CLASS_WEIGHTS must list every class, and lacks {listed(sorted(lacking))}."
        )
    return len(classes)


def _train(job: _Job, options: Options, tells: bool) -> LocalModel:
    settings, notes = from_options(options, len(job.request.features), job.n_classes)
    for note in notes * tells:
        log.warning(note)
    started = time.perf_counter()
    model = workflow.train(job.parts[TRAIN], job.request, Parameters(**settings), workflow.Steps())
    seconds = time.perf_counter() - started
    local, judged = LocalModel(model=model, **job.blank), job.parts[max(job.parts)]
    found = results.at_training(model, judged)
    trained, held = (
        results.loss(model, job.parts[own]) if own in job.parts else None for own in (TRAIN, EVAL)
    )
    found["TRAINING_INFO"] = results.training_info(trained, held, seconds)
    if options.get("ENABLE_GLOBAL_EXPLAIN"):
        found |= explaining.at_training(local, judged)
    return replace(local, results=local.results | found)


def _tune(job: _Job, options: Options, tried: list[Options]) -> list[LocalModel]:
    """A model for each trial. The best has the name that the script gave."""
    default = "roc_auc" if job.n_classes else "r2_score"
    objective = options.get("HPARAM_TUNING_OBJECTIVES", [default])[0].lower()
    models = [_train(job, options | own, tells=not i) for i, own in enumerate(tried)]
    judged = job.parts.get(EVAL) or job.parts.get(TEST) or job.parts[TRAIN]
    scores = [results.measured("EVALUATE", own.model, judged, ())[objective][0] for own in models]
    known = [own for own in scores if own is not None and own == own] or scores[:1]
    best = scores.index((min if is_loss(objective) else max)(known))
    numbers = list(range(1, len(models) + 1))
    table = {
        "trial_id": numbers,
        "hyperparameters": [{name.lower(): value for name, value in own.items()} for own in tried],
        "hparam_tuning_evaluation_metrics": [{objective: own} for own in scores],
        "training_loss": [own.results["TRAINING_INFO"]["loss"][0] for own in models],
        "eval_loss": [own.results["TRAINING_INFO"]["eval_loss"][0] for own in models],
        "status": ["SUCCEEDED"] * len(models),
        "error_message": [None] * len(models),
        "is_optimal": [own == scores[best] or i == best for i, own in enumerate(scores)],
    }
    return [
        replace(own, trial=trial, results=own.results | {"TRIAL_INFO": table})
        if trial == best + 1
        else replace(own, trial=trial, name=trial_name(own.name, trial))
        for trial, own in zip(numbers, models, strict=True)
    ]
