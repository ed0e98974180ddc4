"""The comments that tell a reviewer which model a statement is, and how to read it."""

import textwrap

from rf_sql.features.inputs import CATEGORY
from rf_sql.record import ModelRecord
from rf_sql.sql.names import Names
from rf_sql.sql.templates import comment
from rf_sql.version import __version__

_MOST_LEVELS = 12


def header(model: ModelRecord, names: Names, with_levels: bool) -> str:
    forest, label, (low, high) = model.forest, model.label, names.suffixes
    settings = ", ".join(f"{name}={value!r}" for name, value in model.parameters.changed().items())
    lines = [
        f"rf_sql model {model.digest}: {label.task} of {label.name}",
        f"Compiled by rf_sql {__version__}: {forest.n_trees:,} trees, {forest.n_nodes:,} nodes, "
        + ("imported" if model.summary.imported else f"trained on {model.summary.rows:,} rows"),
        f"Settings: {settings.replace('{', '(').replace('}', ')') or 'the defaults'}",
        *_decision(model),
        f"Features. In the trees, NAME{low} has missing as its lowest value, and NAME{high} as its "
        "highest.",
    ]
    for index in sorted(set(map(names.tested_feature, forest.used_features))):
        lines.append(f"  {names.stems[index]}: {_legend(model, index, with_levels)}")
    wrapped = (textwrap.wrap(line, 110, subsequent_indent="      ") for line in lines)
    return "\n".join(comment(part) for parts in wrapped for part in parts)


def _decision(model: ModelRecord) -> list[str]:
    head, classes = model.head, model.label.classes
    if not classes:
        return []
    rule = "none, so the likeliest class wins"
    if head.threshold is not None:
        rule = f"{head.threshold} on the probability of {classes[head.positive]!r}"
    return [
        f"Threshold: {rule}",
        f"Calibration: {head.curves[0].method if head.curves else 'none'}",
    ]


def _legend(model: ModelRecord, index: int, with_levels: bool) -> str:
    feature = model.features[index]
    column = model.inputs[feature.input]
    if title := feature.transform.title:
        return f"{title.replace('_', ' ')} of {column.name!r}"
    if column.kind != CATEGORY:
        return f"{column.name!r}, {column.meaning}"
    shown = range(min(len(column.levels), _MOST_LEVELS) * with_levels)
    levels = "".join(f", {place}={column.level_name(place)!r}" for place in shown)
    return f"{column.name!r}, the place of its level{levels}" + ", ..." * (
        0 < len(shown) < len(column.levels)
    )
