"""Sentences about a model's quality, shared by the terminal and the report."""

from typing import Any


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def lift_sentence(lift: dict[str, Any]) -> str:
    """Of the shortest list of rows that is at least as long as the cases are many."""
    if not (table := lift["table"]):
        return f"No row is {lift['class']!r}."
    row = next((own for own in table if own["top"] >= max(lift["share"], 0.05)), table[-1])
    return (
        f"The top {row['top']:.0%} of rows holds {_percent(row['recall'])} of the "
        f"{lift['class']!r} cases. Of those rows {_percent(row['precision'])} are cases, against "
        f"{_percent(lift['share'])} of all."
    )


def operating_sentence(point: dict[str, Any], positive: Any) -> str:
    text = (
        f"A threshold of {point['threshold']:g} flags {_percent(point['flagged'])} of rows as "
        f"{positive!r}: precision {_percent(point['precision'])}, recall "
        f"{_percent(point['recall'])}, lift {point['lift']:.1f}."
    )
    if "cost_per_row" in point:
        text += (
            f" That costs {point['cost_per_row']:,.4g} a row, against "
            f"{point['cost_without_model']:,.4g} for flagging all or none."
        )
    return text
