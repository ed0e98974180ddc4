"""Prints descriptions and metrics for people."""

from collections import Counter
from typing import Any

from rf_sql.cli.terminal import print_table, say
from rf_sql.errors import listed

_MOST_ROWS = 20
_MOST_CLASSES_SHOWN = 12
_HEADLINES = (
    "accuracy",
    "roc_auc",
    "log_loss",
    "r2_score",
    "mean_absolute_error",
    "mean_squared_error",
)


def print_summary(facts: dict[str, Any], *, every_metric: bool = False) -> None:
    classes = (
        f" ({len(facts['classes']):,} classes: {listed(facts['classes'], 5)})"
        if facts["classes"]
        else ""
    )
    unlabelled = facts["rows_without_label"]
    kinds = Counter(feature["kind"] for feature in facts["features"])
    say(f"Task      {facts['task']} of {facts['label']!r}{classes}")
    say(
        f"Rows      {facts['rows']:,}"
        + (f" ({unlabelled:,} more left out: no label)" if unlabelled else "")
    )
    say(
        f"Features  {len(facts['features']):,}: "
        + ", ".join(f"{n:,} {kind}" for kind, n in kinds.items())
    )
    for kind in kinds:
        say(
            f"  {kind}: "
            + listed((own["name"] for own in facts["features"] if own["kind"] == kind), 12)
        )
    for reason in dict.fromkeys(column["reason"] for column in facts["left_out"]):
        names = (own["name"] for own in facts["left_out"] if own["reason"] == reason)
        say(f"Left out  {listed(names)}: {reason}")
    say(f"Forest    {facts['trees']:,} trees, {facts['nodes']:,} nodes, depth {facts['depth']}")
    say(f"SQL       {facts['layout_advice']}")
    if facts["threshold"] is not None:
        say(f"Decision  {facts['positive']!r} when its probability is above {facts['threshold']}")
    if facts["calibration"]:
        say(f"Calibrated by {facts['calibration']} regression")
    if budget := facts["size_budget"]:
        say(
            f"Budget    {budget['sql_bytes']:,} of {budget['max_sql_bytes']:,} bytes of "
            f"{budget['dialect']} SQL"
        )
        for metric, score in budget["restricted"].items():
            cost = budget["unrestricted"][metric] - score
            effect = f"{'cost' if cost > 0 else 'gained'} {abs(cost):.4f}"
            say(f"  {metric} {score:.4f} {budget['rows']}; the limit {effect}")
    _print_quality(facts, every_metric)


def _print_quality(facts: dict[str, Any], every_metric: bool) -> None:
    titles = {"validation": "validation", "oob": "out of bag", "baseline": "trivial baseline"}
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
    if facts["oob"]:
        trees = facts["oob_levels_off_at"]
        say()
        say(
            f"The out-of-bag score levels off at {trees} trees."
            if trees
            else "The out-of-bag score has not levelled off: more trees may help."
        )
        say(
            "Out of bag assumes independent rows. If they share days, users or places, it flatters;"
        )
        say("measure on later or separate rows with --holdout-where or --validation.")


def _metric_names(metrics: dict[str, Any]) -> list[str]:
    return [name for name in metrics if name not in ("rows", "confusion_matrix")]


def print_metrics(metrics: dict[str, Any], classes: list[Any]) -> None:
    print_table(
        ["rows", f"{metrics['rows']:,}"], [[name, metrics[name]] for name in _metric_names(metrics)]
    )
    if 0 < len(classes) <= _MOST_CLASSES_SHOWN:
        say()
        rows = [
            [str(name), *counts]
            for name, counts in zip(classes, metrics["confusion_matrix"], strict=True)
        ]
        print_table(["actual \\ predicted", *map(str, classes)], rows)


def print_importance(importance: dict[str, Any]) -> None:
    features = importance["features"]
    if "metric" in importance:
        say(
            f"Permutation importance: {importance['metric']} lost, {importance['rows']}, "
            f"{importance['repeats']} repeats"
        )
    else:
        say(f"Impurity importance ({importance['note']}; train --importance avoids that)")
    print_table(list(features[0]), [list(own.values()) for own in features[:_MOST_ROWS]])
    if len(features) > _MOST_ROWS:
        say(f"  and {len(features) - _MOST_ROWS:,} more, which --json lists")


def print_tuning(table: list[dict[str, Any]]) -> None:
    header = [*list(table[0])[:-1], ""]
    print_table(
        header, [[*list(row.values())[:-1], "best" if row["best"] else ""] for row in table]
    )
    say()
