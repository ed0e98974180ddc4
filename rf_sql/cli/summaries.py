"""Prints descriptions and metrics for people."""

import textwrap
from typing import Any

from rf_sql.cli.terminal import print_table, say
from rf_sql.errors import listed
from rf_sql.wording import lift_sentence, operating_sentence

_MOST_ROWS = 20
_MOST_CLASSES_SHOWN = 12
_HEADLINES = (
    "accuracy",
    "roc_auc",
    "brier_score",
    "r2_score",
    "mean_absolute_error",
    "mean_squared_error",
)
_NOT_METRICS = ("rows", "trained_share", "positive", "by")


def print_summary(facts: dict[str, Any], *, every_metric: bool = False) -> None:
    _print_data(facts)
    _print_forest(facts)
    _print_quality(facts, every_metric)


def _print_data(facts: dict[str, Any]) -> None:
    task, rows = (
        f"{facts['task']} of {facts['label']!r}",
        f"{facts['rows']:,}" if facts["rows"] else "not known",
    )
    if classes := facts["classes"]:
        task += f" ({len(classes):,} classes: {listed(classes, 5)})"
    if unlabelled := facts["rows_without_label"]:
        rows += f" ({unlabelled:,} more left out: no label)"
    by_kind = _names_by(facts["features"], "kind")
    counts = ", ".join(f"{len(names):,} {kind}" for kind, names in by_kind.items())
    say(f"Task      {task}")
    say(f"Rows      {rows}")
    say(f"Features  {len(facts['features']):,}: {counts}")
    for kind, names in by_kind.items():
        say(f"  {kind}: {listed(names, 12)}")
    for name, parts in facts["calendar"].items():
        say(f"  from {name!r}: {', '.join(parts).replace('_', ' ')}")
    for reason, names in _names_by(facts["left_out"], "reason").items():
        say(f"Left out  {listed(names)}: {reason}")


def _names_by(columns: list[dict[str, Any]], key: str) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for column in columns:
        groups.setdefault(column[key], []).append(column["name"])
    return groups


def _print_forest(facts: dict[str, Any]) -> None:
    say(f"Forest    {facts['trees']:,} trees, {facts['nodes']:,} nodes, depth {facts['depth']}")
    if facts["chosen"]:
        say("Chosen    " + ", ".join(f"{name}={value}" for name, value in facts["chosen"].items()))
    say(f"SQL       {facts['layout_advice']}")
    if facts["threshold"] is not None:
        say(f"Decision  {facts['positive']!r} when its probability is above {facts['threshold']}")
    if facts["calibration"]:
        say(f"Calibration  {facts['calibration']}")
    if budget := facts["size_budget"]:
        say(
            f"Budget    {budget['sql_bytes']:,} of {budget['max_sql_bytes']:,} bytes of "
            f"{budget['dialect']} SQL"
        )
        for metric, score in budget["restricted"].items():
            cost = budget["unrestricted"][metric] - score
            effect = f"{'cost' if cost > 0 else 'gained'} {abs(cost):.4f}"
            say(f"  {metric} {score:.4f} {budget['rows']}; the limit {effect}")


def _print_quality(facts: dict[str, Any], every_metric: bool) -> None:
    titles = facts["titles"] | {"baseline": "trivial baseline"}
    columns = {title: facts[key] for key, title in titles.items() if facts[key]}
    if not (facts["validation"] or facts["oob"]):
        say("No rows were left out, so quality is not measured. Use evaluate, or --validation.")
        return
    first = next(iter(columns.values()))
    names = [name for name in _metric_names(first) if every_metric or name in _HEADLINES]
    say()
    print_table(
        ["", *columns], [[name, *(own[name] for own in columns.values())] for name in names]
    )
    if len(first.get("by_class", ())) == 2:
        _print_classes(first)
    if point := facts["operating_point"]:
        say()
        say(operating_sentence(point, facts["positive"]))
    elif lift := first.get("lift"):
        say()
        say(lift_sentence(lift))
    if facts["oob"] and not facts["oob_levels_off_at"]:
        say("The out-of-bag score has not levelled off: more trees may help.")
    for concern in facts["concerns"]:
        say()
        for line in textwrap.wrap(f"Warning: {concern['text']}", 100):
            say(line)


def _metric_names(metrics: dict[str, Any]) -> list[str]:
    return [
        name
        for name, value in metrics.items()
        if name not in _NOT_METRICS and not isinstance(value, list | dict)
    ]


def _print_records(records: list[dict[str, Any]], names: list[str]) -> None:
    say()
    print_table(names, [[own[name] for name in names] for own in records])


def _print_classes(metrics: dict[str, Any]) -> None:
    named = [own | {"class": str(own["class"])} for own in metrics["by_class"]]
    _print_records(named, list(named[0]))


def print_metrics(metrics: dict[str, Any], classes: list[Any]) -> None:
    from rf_sql.features.sketch import rows_title

    say(f"Measured on {rows_title(metrics['trained_share'])}")
    of_positive = (
        ("precision", "recall", "f1_score", "average_precision") if "positive" in metrics else ()
    )
    rows = [
        [f"{name} of {metrics['positive']!r}" if name in of_positive else name, metrics[name]]
        for name in _metric_names(metrics)
    ]
    print_table(["rows", f"{metrics['rows']:,}"], rows)
    if classes:
        _print_classes(metrics)
    if 0 < len(classes) <= _MOST_CLASSES_SHOWN:
        say()
        rows = [
            [str(name), *counts]
            for name, counts in zip(classes, metrics["confusion_matrix"], strict=True)
        ]
        print_table(["actual \\ predicted", *map(str, classes)], rows)
    if (lift := metrics.get("lift")) and lift["table"]:
        say()
        say(f"Lift for {lift['class']!r}, which is {lift['share']:.1%} of all rows")
        table = [own | {"top": f"{own['top']:.0%}"} for own in lift["table"]]
        print_table(list(table[0]), [list(own.values()) for own in table])
    if "segments" in metrics:
        by = f"by {metrics['by']}"
        segments = [own | {by: own["segment"] or "(missing)"} for own in metrics["segments"]]
        shown = [name for name in metrics if name in (*_HEADLINES, *of_positive[:2])]
        _print_records(segments, [by, "rows", *shown])


def print_importance(importance: dict[str, Any]) -> None:
    features = importance["features"]
    if "metric" in importance:
        say(
            f"Permutation importance: {importance['metric']} lost, {importance['rows']}, "
            f"{importance['repeats']} repeats"
        )
    else:
        say(f"Impurity importance ({importance['note']}; train --importance avoids that)")
    rows = [list(own.values()) for own in features[:_MOST_ROWS]]
    if rows[0][1] > 0.01:  # so that the least important do not stand out as the longest numbers
        rows = [[name, *(round(value, 4) + 0.0 for value in values)] for name, *values in rows]
    print_table(list(features[0]), rows)
    if len(features) > _MOST_ROWS:
        say(f"  and {len(features) - _MOST_ROWS:,} more, which --json lists")


def print_tuning(table: list[dict[str, Any]]) -> None:
    header = [*list(table[0])[:-1], ""]
    print_table(
        header, [[*list(row.values())[:-1], "best" if row["best"] else ""] for row in table]
    )
    say()
