"""Looks for reasons to doubt a model's figures. Each is a sentence, given only if it was found."""

from dataclasses import replace

import numpy as np

from rf_sql.features.inputs import TIME, DateInput
from rf_sql.forest.arrays import Array
from rf_sql.inspection.description import impurity_importance
from rf_sql.inspection.metrics import main_metric, measure_one, squared_errors, trivial_loss
from rf_sql.inspection.out_of_bag import OutOfBag
from rf_sql.parameters import Parameters
from rf_sql.record import Concern, ModelRecord
from rf_sql.training.fit import Fit, Fitter
from rf_sql.training.judge import forecast
from rf_sql.training.rows import latest
from rf_sql.training.table import TrainingTable

_FEWEST_ROWS = 100
_SUSPECTS = 6
_MOST_BINS = 256
_GIVES_AWAY = {
    True: 0.9,
    False: 0.98,
}  # the share of the loss that one column removes: of classes, of values
_CHECK_TREES = 25


def leaks(fit: Fit) -> list[Concern]:
    """The columns that alone all but give the label away."""
    model, n_classes, found = fit.model, len(fit.model.label.classes), []
    stride = max(len(fit.y) // 20_000, len(fit.y) * n_classes // 2_000_000) + 1
    y = fit.y[::stride]
    if len(y) < _FEWEST_ROWS or len(model.inputs) < 2 or y.min() == y.max():
        return []
    if not n_classes:  # by rank, so that a few extreme labels count for no more than others
        y = np.searchsorted(np.sort(y), y).astype(float)
    for place in np.argsort(-impurity_importance(model))[:_SUSPECTS]:
        column = model.inputs[place]
        is_trend = column.kind == TIME and not n_classes
        if (
            not is_trend
            and _explained(fit.ranks[place, ::stride], y, n_classes) >= _GIVES_AWAY[n_classes > 0]
        ):
            text = (
                f"{column.name!r} alone all but gives {model.label.name!r} away: a possible leak. "
                "If it is not known at the time of predicting, leave it out with --exclude."
            )
            found.append(Concern("leak", column.name, text))
    return found


def _explained(ranks: Array, y: Array, n_classes: int) -> float:
    """The share of the loss removed by giving each row the mean label of the others in its bin."""
    below = np.searchsorted(np.sort(ranks), ranks)
    bins = np.where(ranks == 0, 0, 1 + below * min(_MOST_BINS, len(y) // 8) // len(y))
    others = np.maximum(np.bincount(bins) - 1, 1)[bins, None]
    own = np.eye(n_classes)[y] if n_classes else y[:, None]
    totals = np.zeros((bins.max() + 1, own.shape[1]))
    np.add.at(totals, bins, own)
    return float(
        1 - squared_errors(y, (totals[bins] - own) / others).mean() / trivial_loss(y, n_classes)
    )


def timeline(table: TrainingTable) -> tuple[str, Array] | None:
    """The date column that is likeliest to say when a row arose, and which rows are its latest."""
    dates = [
        (own.name, values)
        for own, values in zip(table.inputs, table.values, strict=True)
        if isinstance(own, DateInput) and np.isfinite(values).mean() > 0.95
    ]
    if not dates or len(table.y) < 5 * _FEWEST_ROWS:
        return None
    name, values = max(
        dates, key=lambda own: ((np.diff(own[1]) >= 0).mean() > 0.95, np.nanmedian(own[1]))
    )
    is_late = latest(values)
    return (name, is_late) if _FEWEST_ROWS <= is_late.sum() <= len(is_late) / 2 else None


def forecast_of_later_rows(
    fitter: Fitter, parameters: Parameters, is_late: Array
) -> tuple[Array, Array, Array]:
    """The latest rows, and their scores and losses under a small forest of the earlier ones."""
    max_samples = None if isinstance(parameters.max_samples, int) else parameters.max_samples
    few = replace(parameters, n_estimators=_CHECK_TREES, max_samples=max_samples)
    found = forecast(fitter.fit(few, last=False, without=is_late), parameters.n_estimators)
    own = is_late[found.rows]
    return found.rows[own], found.scores[own], found.losses[own]


def later_is_worse(
    fit: Fit, oob: OutOfBag, name: str, rows: Array, scores: Array, losses: Array
) -> list[Concern]:
    """Whether the same rows do clearly worse when only earlier ones were trained on."""
    model, n_classes = fit.model, len(fit.model.label.classes)
    is_scored = np.isin(rows, oob.rows)
    if not is_scored.any():
        return []
    usual = squared_errors(
        fit.y[rows[is_scored]], oob.scores[np.searchsorted(oob.rows, rows[is_scored])]
    )
    gaps = losses[is_scored] - usual
    least = max(0.25 * usual.mean(), 0.05 * trivial_loss(fit.y[rows], n_classes))
    if gaps.mean() <= max(least, 3 * gaps.std() / np.sqrt(len(gaps))):
        return []
    for metric in (main_metric(n_classes), "accuracy"):
        later = measure_one(metric, fit.y[rows], model.head.predict(scores), model.head.positive)
        if later is not None:
            break
    overall = measure_one(
        metric, fit.y[oob.rows], model.head.predict(oob.scores), model.head.positive
    )
    text = (
        f"Later rows are harder than out of bag shows. Trained on earlier rows, {metric} is "
        f"{later:.2f} on the latest {len(rows):,} by {name!r}, against {overall:.2f} out of bag. "
        f"To choose and measure the forest for the future, pass --time {name!r}."
    )
    return [Concern("later rows", name, text)]


def no_skill(model: ModelRecord) -> list[Concern]:
    """Whether the probabilities, or the values, are worse than a guess that ignores the row."""
    summary, has_classes = model.summary, bool(model.label.classes)
    measured, metric = (
        summary.validation or summary.oob,
        "brier_score" if has_classes else "mean_squared_error",
    )
    if not (measured and summary.baseline) or measured[metric] <= summary.baseline[metric] * 1.02:
        return []
    text = f"It does worse than always giving the mean label ({metric})."
    if has_classes:
        text = (
            "Its probabilities are worse than always giving the shares of the classes "
            f"({metric}). If you rely on them, pass --calibration sigmoid."
        )
    return [Concern("no skill", None, text)]
