"""Reads a source into the arrays that training takes, deciding on the way what each column is."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from rf_sql.data.source import Source
from rf_sql.dialects.duckdb import family_of
from rf_sql.errors import RfSqlError
from rf_sql.features.columns import Column, fetch, read_values
from rf_sql.features.feature import Feature
from rf_sql.features.identifiers import IDENTIFIER
from rf_sql.features.inference import Inference
from rf_sql.features.inputs import InputColumn, TextInput
from rf_sql.features.label import Label
from rf_sql.features.label_inference import infer_label, notice_odd_classes, read_label
from rf_sql.features.levels import order_by_label
from rf_sql.features.screening import text_flaw, value_flaw, without_contacts
from rf_sql.features.strays import Strays, past_strays, read_fitting, with_gaps
from rf_sql.forest.arrays import Array
from rf_sql.limits import MAX_FEATURES, MAX_ROWS, check_limit
from rf_sql.record import Selection, Summary
from rf_sql.training import rows

_HEAD_ROWS = 10_000


@dataclass(frozen=True)
class Request:
    """Which columns play which part."""

    label: str
    task: str | None = None
    features: Collection[str] = ()
    exclude: Collection[str] = ()
    categorical: Collection[str] = ()
    selection: Selection = field(default_factory=Selection)
    known_label: Label | None = None  # how to read the label, where that is not to be inferred


@dataclass
class Rows:
    """The fetched columns, divided into the rows to train on and those held out."""

    label: Label
    y: Array
    weights: Array | None
    trained: Array  # which of the source's rows are trained on
    n_unlabelled: int
    columns: dict[str, Column]
    held: dict[str, Column]
    is_sample: bool
    texts: dict[str, Column]  # the columns of text in full, since `score` will read every row
    label_strays: list[Strays]


@dataclass
class TrainingTable:
    inputs: tuple[InputColumn, ...]
    label: Label
    values: list[Array] | Array  # one column for each input
    y: Array
    weights: Array | None
    summary: Summary
    held: dict[str, Column] = field(default_factory=dict)
    trained: Array | None = None
    derived: tuple[Feature, ...] = ()  # the features besides the inputs themselves
    ignores_order: bool = False  # of the columns, when features are drawn

    def copy(self) -> TrainingTable:
        """Ranking frees the columns of the table that it is given, but not those of a copy."""
        return replace(self, values=list(self.values))


def read_table(source: Source, request: Request, split_seed: int | None = None) -> TrainingTable:
    """With `split_seed`, the latest rows or whole groups are held out, as the request has it."""
    label_name = source.column(request.label, "the label")
    names, left_out = _candidates(source, request, label_name)
    picked = read_rows(
        source, names, label_name, request.selection, request.task, request.known_label, split_seed
    )
    categorical = set(source.require(request.categorical, "named as categorical"))
    insisted = set(names) if request.features else categorical
    inputs, values = _inputs(picked, names, source, categorical, insisted, left_out)
    inputs, values = order_levels(inputs, values, picked.y, len(picked.label.classes))
    if picked.label.classes:
        notice_odd_classes(picked.label, picked.y)
    summary = Summary(
        rows=len(picked.y),
        rows_without_label=picked.n_unlabelled,
        left_out={name: left_out[name] for name in source.types if name in left_out},
        selection=request.selection,
        quirks=source.quirks,
    )
    return TrainingTable(
        inputs, picked.label, values, picked.y, picked.weights, summary, picked.held, picked.trained
    )


def _candidates(source: Source, request: Request, label: str) -> tuple[list[str], dict[str, str]]:
    """The columns that may become features, and the reason why each of the others may not."""
    chosen = source.require(request.features, "named as a feature")
    weight = _weight_column(source, request.selection)
    if label in (*chosen, *weight):
        raise RfSqlError(f"The label {label!r} cannot also be a feature or the weight.")
    left_out = dict.fromkeys(source.require(request.exclude, "to exclude"), "excluded")
    left_out |= {name: "the weight" for name in weight if name not in chosen}
    if group := request.selection.group:
        left_out |= {
            name: "the group" for name in [source.column(group, "the group")] if name not in chosen
        }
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
    return Inference(
        list(columns), source.options, has_markers=source.has_markers, delimiter=source.delimiter
    )


def read_rows(
    source: Source,
    names: list[str],
    label_name: str,
    selection: Selection,
    task: str | None,
    label: Label | None = None,
    split_seed: int | None = None,
) -> Rows:
    """Fetch the columns, and keep the labelled rows that are not held out."""
    condition = selection.holdout_where
    tested = rows.condition_columns(condition, source) if condition else []
    if split_seed is not None:
        tested = [source.column(selection.time or selection.group or "", "to validate by")]
    weight = _weight_column(source, selection)
    columns = fetch(source, list(dict.fromkeys([*names, label_name, *weight, *tested])))
    n_rows = len(columns[label_name].cells)
    check_limit(n_rows, MAX_ROWS, "rows", "Train on some with --sample.")
    if not n_rows:
        raise RfSqlError(f"There are no rows in {source.title}.")
    head = {
        name: column._replace(cells=column.cells[:_HEAD_ROWS]) for name, column in columns.items()
    }
    # Other columns can show which decimal mark the label uses, and their first rows will do.
    roles = {name: columns[name] for name in (label_name, *weight, *tested)}
    inference = _inference((head | roles).values(), source)
    is_held = np.zeros(n_rows, bool)
    if condition:
        is_held = rows.held_out(condition, [columns[name] for name in tested], inference)
    label = label or infer_label(columns[label_name], inference, task, source.has_markers)
    label, strays = past_strays(label, columns[label_name])
    y = read_label(label, columns[label_name])
    if split_seed is not None and selection.time:
        is_held = rows.latest_rows(columns[tested[0]], inference, ~np.isnan(y))
    elif split_seed is not None:
        is_held = rows.whole_groups(columns[tested[0]], ~np.isnan(y), split_seed) & ~np.isnan(y)
    trained = ~np.isnan(y) & ~is_held
    if not trained.any():
        raise RfSqlError(f"There are no usable rows: the label {label_name!r} is missing in all.")
    held = {name: column.where(is_held) for name, column in columns.items()} if tested else {}
    texts = {name: column for name, column in columns.items() if column.family == "text"}
    if not trained.all():
        for name in columns:
            columns[name] = columns[name].where(trained)
    weights = rows.read_weights(columns[weight[0]], inference) if weight else None
    n_unlabelled = int(np.count_nonzero(np.isnan(y) & ~is_held))
    y = y[trained].astype(np.intp) if label.is_classification else y[trained]
    return Rows(
        label,
        y,
        weights,
        trained,
        n_unlabelled,
        columns,
        held,
        selection.sample is not None,
        texts,
        strays,
    )


def _inputs(
    picked: Rows,
    names: list[str],
    source: Source,
    categorical: set[str],
    insisted: set[str],
    left_out: dict[str, str],
) -> tuple[tuple[InputColumn, ...], list[Array]]:
    """The inputs worth keeping, with their values. The reasons for the rest go in `left_out`."""
    inference = _inference([picked.columns[name] for name in (*names, picked.label.name)], source)
    inputs = []
    for name in names:
        found = inference.input_of(picked.columns[name], categorical=name in categorical)
        if not isinstance(found, TextInput) or name in insisted:
            inputs.append(found)
        elif flaw := text_flaw(inference.text_of(picked.columns[name])):
            left_out[name] = flaw
        else:
            inputs.append(without_contacts(found))
    inputs, values = _read(inputs, picked, source)
    flaws = {
        own.name: flaw
        for own, column in zip(inputs, values, strict=True)
        if own.name not in insisted and (flaw := value_flaw(own, column, picked.is_sample))
    }
    if len(flaws) == len(inputs):  # a poor feature is better than none, unless it identifies
        flaws = {name: flaw for name, flaw in flaws.items() if flaw == IDENTIFIER}
    left_out |= flaws
    kept = [i for i, own in enumerate(inputs) if own.name not in left_out]
    if not kept:
        reasons = "".join(f" {name!r}: {reason}." for name, reason in list(left_out.items())[:8])
        raise RfSqlError(
            f"No column of {source.title} can be a feature.{reasons} Check the columns, "
            "or name them with --features."
        )
    return tuple(inputs[i] for i in kept), [values[i] for i in kept]


def _read(
    inputs: list[InputColumn], picked: Rows, source: Source
) -> tuple[list[InputColumn], list[Array]]:
    """The inputs, made to coerce where they must and may, and their values in the trained rows."""
    texts = [own for own in inputs if own.name in picked.texts]
    if not picked.trained.all():
        texts = [with_gaps(own, picked.texts[own.name].where(~picked.trained)) for own in texts]
    texts, values = read_fitting(
        texts,
        [picked.texts.pop(own.name) for own in texts],
        source,
        earlier=picked.label_strays,
        advice=" If a column holds categories, name it in --categorical.",
    )
    rows = slice(None) if picked.trained.all() else picked.trained
    found = {own.name: (own, column[rows]) for own, column in zip(texts, values, strict=True)}
    others = [own for own in inputs if own.name not in found]
    values = read_values(others, (picked.columns.pop(own.name) for own in others))
    found |= {own.name: (own, column) for own, column in zip(others, values, strict=True)}
    return [found[own.name][0] for own in inputs], [found[own.name][1] for own in inputs]


def order_levels(
    inputs: tuple[InputColumn, ...], values: list[Array], y: Array, n_classes: int
) -> tuple[tuple[InputColumn, ...], list[Array]]:
    ordered = [
        order_by_label(own, column, y, n_classes)
        for own, column in zip(inputs, values, strict=True)
    ]
    return tuple(own for own, _ in ordered), [column for _, column in ordered]
