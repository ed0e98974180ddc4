"""Reads a source into the arrays that training takes, deciding on the way what each column is."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from rf_sql.data.source import Source
from rf_sql.dialects import family_of
from rf_sql.errors import RfSqlError
from rf_sql.features.columns import Column, evaluate, fetch
from rf_sql.features.drift import HEAD_ROWS, head_digest
from rf_sql.features.feature import CATEGORY, Feature, Label
from rf_sql.features.inference import Inference, text_flaw, value_flaw
from rf_sql.features.label import infer_label, read_label
from rf_sql.features.levels import order_by_label
from rf_sql.fitting import rows
from rf_sql.forest.arrays import Array
from rf_sql.limits import MAX_FEATURES, MAX_ROWS, check_limit
from rf_sql.record import Selection, Summary


@dataclass(frozen=True)
class Request:
    """Which columns play which part."""

    label: str
    task: str | None = None
    features: Collection[str] = ()
    exclude: Collection[str] = ()
    categorical: Collection[str] = ()
    selection: Selection = field(default_factory=Selection)


@dataclass
class Rows:
    """The fetched columns, divided into the rows to train on and those held out."""

    label: Label
    y: Array
    weights: Array | None
    trained: Array  # which of the source's rows are trained on
    n_unlabelled: int
    columns: dict[str, Column]
    head: dict[str, Column]  # the source's first rows
    held: dict[str, Column]
    is_sample: bool


@dataclass
class TrainingTable:
    features: tuple[Feature, ...]
    label: Label
    values: list[Array] | Array  # one column for each feature
    y: Array
    weights: Array | None
    summary: Summary
    held: dict[str, Column] = field(default_factory=dict)
    trained: Array | None = None


def read_table(source: Source, request: Request) -> TrainingTable:
    label_name = source.column(request.label, "the label")
    names, left_out = _candidates(source, request, label_name)
    picked = read_rows(source, names, label_name, request.selection, request.task)
    categorical = set(source.require(request.categorical, "named as categorical"))
    insisted = set(names) if request.features else categorical
    features, values = _features(picked, names, source, categorical, insisted, left_out)
    features, values = order_levels(features, values, picked.y, len(picked.label.classes))
    features = with_bounds(features, values)
    head = values
    if not picked.trained[:HEAD_ROWS].all():
        head = _evaluate_head(features, picked)
    summary = Summary(
        rows=len(picked.y),
        rows_without_label=picked.n_unlabelled,
        left_out={name: left_out[name] for name in source.types if name in left_out},
        selection=request.selection,
        head_digest=head_digest(head) if head else None,
    )
    return TrainingTable(
        features,
        picked.label,
        values,
        picked.y,
        picked.weights,
        summary,
        picked.held,
        picked.trained,
    )


def _evaluate_head(features: tuple[Feature, ...], picked: Rows) -> list[Array]:
    try:
        return evaluate(features, [picked.head[feature.name] for feature in features])
    except RfSqlError:  # junk in a row with no label, which is of no concern to training
        return []


def _candidates(source: Source, request: Request, label: str) -> tuple[list[str], dict[str, str]]:
    """The columns that may become features, and the reason why each of the others may not."""
    chosen = source.require(request.features, "named as a feature")
    weight = _weight_column(source, request.selection)
    if label in (*chosen, *weight):
        raise RfSqlError(f"The label {label!r} cannot also be a feature or the weight.")
    left_out = dict.fromkeys(source.require(request.exclude, "to exclude"), "excluded")
    left_out |= {name: "the weight" for name in weight if name not in chosen}
    left_out.pop(label, None)
    for name, sql_type in source.types.items():
        if name == label or name in left_out or (chosen and name not in chosen):
            continue
        if family_of(sql_type) is None:
            if chosen:
                raise RfSqlError(f"Column {name!r} is {sql_type}, which cannot be a feature.")
            left_out[name] = "empty" if sql_type == '"NULL"' else f"unsupported type {sql_type}"
        elif name.lower() == f"predicted_{label}".lower() or (
            not chosen and source.find(f"predicted_{label}") and name.startswith(f"prob_{label}_")
        ):
            left_out[name] = "an earlier prediction"
    names = [
        name
        for name in dict.fromkeys(chosen or source.types)
        if name not in left_out and name != label
    ]
    check_limit(len(names), MAX_FEATURES, "features", "Choose some with --features.")
    return names, left_out


def _weight_column(source: Source, selection: Selection) -> list[str]:
    return [source.column(selection.weight, "the weight")] if selection.weight else []


def _inference(columns: Collection[Column], source: Source) -> Inference:
    by_hand = source.written_by_hand
    return Inference(
        list(columns), source.options, written_by_hand=by_hand, delimiter=source.delimiter
    )


def read_rows(
    source: Source,
    names: list[str],
    label_name: str,
    selection: Selection,
    task: str | None,
    label: Label | None = None,
) -> Rows:
    """Fetch the columns, and keep the labelled rows that are not held out."""
    condition = selection.holdout_where
    tested = rows.condition_columns(condition, source) if condition else []
    weight = _weight_column(source, selection)
    columns = fetch(source, list(dict.fromkeys([*names, label_name, *weight, *tested])))
    n_rows = len(columns[label_name].cells)
    check_limit(n_rows, MAX_ROWS, "rows", "Train on some with --sample.")
    if not n_rows:
        raise RfSqlError(f"There are no rows in {source.title}.")
    head = {
        name: column._replace(cells=column.cells[:HEAD_ROWS]) for name, column in columns.items()
    }
    # Other columns can show which decimal mark the label uses, and their first rows will do.
    roles = {name: columns[name] for name in (label_name, *weight, *tested)}
    inference = _inference((head | roles).values(), source)
    is_held = np.zeros(n_rows, bool)
    if condition:
        is_held = rows.held_out(condition, [columns[name] for name in tested], inference)
    label = label or infer_label(columns[label_name], inference, task, source.written_by_hand)
    y = read_label(label, columns[label_name])
    trained = ~np.isnan(y) & ~is_held
    if not trained.any():
        raise RfSqlError(f"There are no usable rows: the label {label_name!r} is missing in all.")
    held = {name: column.where(is_held) for name, column in columns.items()} if condition else {}
    if not trained.all():
        for name in columns:
            columns[name] = columns[name].where(trained)
    weights = rows.read_weights(columns[weight[0]], inference) if weight else None
    n_unlabelled = int(np.count_nonzero(np.isnan(y) & ~is_held))
    y = y[trained].astype(np.intp) if label.is_classification else y[trained]
    return Rows(
        label, y, weights, trained, n_unlabelled, columns, head, held, selection.sample is not None
    )


def _features(
    picked: Rows,
    names: list[str],
    source: Source,
    categorical: set[str],
    insisted: set[str],
    left_out: dict[str, str],
) -> tuple[tuple[Feature, ...], list[Array]]:
    """The features worth keeping, with their values. The reasons for the rest go in `left_out`."""
    inference = _inference([picked.columns[name] for name in (*names, picked.label.name)], source)
    features = []
    for name in names:
        feature = inference.feature(picked.columns[name], categorical=name in categorical)
        if (
            feature.form == "text"
            and name not in insisted
            and (flaw := text_flaw(inference.texts[name]))
        ):
            left_out[name] = flaw
        else:
            features.append(feature)
    values = evaluate(features, (picked.columns.pop(feature.name) for feature in features))
    flaws = {
        feature.name: flaw
        for feature, own in zip(features, values, strict=True)
        if feature.name not in insisted and (flaw := value_flaw(feature, own, picked.is_sample))
    }
    if len(flaws) < len(features):  # a poor feature is better than none
        left_out |= flaws
    kept = [i for i, feature in enumerate(features) if feature.name not in left_out]
    if not kept:
        reasons = "".join(f" {name!r}: {reason}." for name, reason in list(left_out.items())[:8])
        raise RfSqlError(
            f"No column of {source.title} can be a feature.{reasons} Check the columns, "
            "or name them with --features."
        )
    return tuple(features[i] for i in kept), [values[i] for i in kept]


def order_levels(
    features: tuple[Feature, ...], values: list[Array], y: Array, n_classes: int
) -> tuple[tuple[Feature, ...], list[Array]]:
    ordered = [
        order_by_label(feature, own, y, n_classes)
        for feature, own in zip(features, values, strict=True)
    ]
    return tuple(feature for feature, _ in ordered), [own for _, own in ordered]


def with_bounds(features: tuple[Feature, ...], values: list[Array]) -> tuple[Feature, ...]:
    def bounded(feature: Feature, own: Array) -> Feature:
        low, high = float(np.fmin.reduce(own)), float(np.fmax.reduce(own))
        known = feature.kind != CATEGORY and np.isfinite([low, high]).all()
        return replace(feature, bounds=(low, high)) if known else feature

    return tuple(map(bounded, features, values))
