"""Draws the report's charts with Matplotlib, as SVG in which users' names stay plain text."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, ScalarFormatter

from rf_sql.features.inputs import CATEGORY, DateInput
from rf_sql.forest.arrays import Array
from rf_sql.inspection.metrics import RocCounts
from rf_sql.report.findings import TOP_FEATURES, Dependence, Effects

_BLUE, _GREY = "#2166ac", "#8a929b"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rf_sql",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}
_MOST_POINTS = 1500
_MOST_LINES = 5
MOST_CLASSES = 30


def _chart[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, Markup]:
    @wraps(draw)
    def to_svg(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Markup:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph"
            )  # the browser draws the text, in its own fonts
            figure, text = draw(*arguments, **keywords), io.StringIO()
            figure.savefig(
                text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        opening, rest = text.getvalue()[text.getvalue().index("<svg") :].split(">", 1)
        return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"', "", opening) + ">" + rest)

    return to_svg


def _figure(width: float, height: float, *shape: int) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(*shape)


def short(name: object, most: int = 24) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= most else text[: most - 1] + "\u2026"


@_chart
def oob_curve(points: Sequence[Sequence[float]], metric: str, levels_off_at: int | None) -> Figure:
    figure, axes = _figure(9, 2.6)
    axes.plot(*np.array(points).T, marker="o", markersize=3, color=_BLUE)
    if levels_off_at:
        axes.axvline(
            levels_off_at, color=_GREY, linestyle=":", label=f"levels off at {levels_off_at} trees"
        )
        axes.legend(loc="lower right")
    axes.set(xlabel="trees", ylabel=f"out-of-bag {metric}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


@_chart
def importance(impurity: dict[str, float], permutation: dict[str, Any] | None) -> Figure:
    ranked = permutation["features"][:TOP_FEATURES] if permutation else []
    names = [own["name"] for own in ranked] or sorted(impurity, key=lambda name: -impurity[name])[
        :TOP_FEATURES
    ]
    figure = Figure((9, 0.9 + 0.25 * len(names)), layout="constrained")
    panels = figure.subplots(1, 2 if permutation else 1, sharey=True, squeeze=False)[0]
    if permutation:
        lost, spread = ([own[key] for own in ranked] for key in ("importance", "std"))
        panels[0].barh(range(len(names)), lost, xerr=spread, color=_BLUE, error_kw={"linewidth": 1})
        panels[0].set(
            title="Permutation",
            xlabel=f"{permutation['metric']} lost, \u00b1 one standard deviation",
        )
    panels[-1].barh(range(len(names)), [impurity[name] for name in names], color=_GREY)
    panels[-1].set(
        title="Impurity (favours features with many values)", xlabel="share of the total"
    )
    for axes in panels:
        axes.locator_params(axis="x", nbins=5)  # small values have long labels
    panels[0].set_yticks(range(len(names)), [short(name, 32) for name in names])
    panels[0].set_ylim(len(names) - 0.4, -0.6)
    return figure


@_chart
def shap_summary(effects: Sequence[Effects], explained: str) -> Figure:
    figure, axes = _figure(9, 0.9 + 0.34 * len(effects))
    jitter, colours = np.random.default_rng(0), matplotlib.colormaps["coolwarm"]
    for line, (column, values, shap) in enumerate(effects):
        has_order = ~np.isnan(values) & (column.kind != CATEGORY)
        ordered = np.sort(values[has_order])
        rank = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
        bands = np.where(has_order, np.minimum(rank * 5 // max(2 * len(ordered), 1), 4), -1)
        heights = line + jitter.uniform(-0.3, 0.3, len(shap))
        for band in np.unique(bands):
            colour, own = colours(band / 4) if band >= 0 else "#555c64", bands == band
            axes.plot(shap[own], heights[own], ".", markersize=3.5, color=colour)
    axes.axvline(0, color=_GREY, linewidth=0.8)
    axes.set_yticks(range(len(effects)), [short(own.column.name, 32) for own in effects])
    axes.set(xlabel=f"SHAP value: effect on {explained}", ylim=(len(effects) - 0.4, -0.6))
    return figure


@_chart
def dependence(
    curves: Sequence[Dependence], classes: Sequence[str], positive: int, label: str
) -> Figure:
    n_rows = -(-len(curves) // 3)
    figure = Figure((9, 2.9 * n_rows), layout="constrained")
    panels = figure.subplots(n_rows, 3, sharey=True, squeeze=False).ravel()
    for axes, (feature, grid, means, n_levels) in zip(panels, curves, strict=False):
        lines = (
            [positive] if len(classes) == 2 else np.argsort(-np.ptp(means, axis=0))[:_MOST_LINES]
        )
        is_category = feature.kind == CATEGORY
        x = np.arange(len(grid)) if is_category else grid
        if isinstance(feature, DateInput):
            x = (grid * 1e6).astype("datetime64[us]")
        style = {"marker": "o", "linestyle": "", "markersize": 5} if is_category else {}
        drawn = [axes.plot(x, means[:, k], **style)[0] for k in lines]
        if len(classes) > 2:
            axes.margins(y=0.3)  # room for the legend
            axes.legend(
                drawn,
                [short(classes[k], 14) for k in lines],
                fontsize=7.5,
                ncols=3,
                loc="upper center",
                handlelength=1,
                columnspacing=0.8,
            )
        if is_category:
            axes.set_xticks(x, [short(feature.level_name(int(code)), 16) for code in grid])
        elif not isinstance(feature, DateInput):
            axes.xaxis.set_major_locator(MaxNLocator(4))
        if is_category or isinstance(feature, DateInput):
            for tick in axes.get_xticklabels():
                tick.set(
                    rotation=45, horizontalalignment="right", rotation_mode="anchor", fontsize=8
                )
        left_out = f"\n{len(grid)} of {n_levels:,} levels, those that move it most"
        axes.set_title(short(feature.name, 32) + left_out * (n_levels > len(grid)), fontsize=9)
        axes.grid(axis="y", color="#e6e8eb")
    for axes in panels[len(curves) :]:
        axes.set_visible(False)
    of_class = f"probability of {short(classes[positive])}" if len(classes) == 2 else "probability"
    figure.supylabel(of_class if classes else short(label), fontsize=9.5)
    if classes:
        panels[0].set_ylim(bottom=max(panels[0].get_ylim()[0], -0.01))
    return figure


@_chart
def confusion(matrix: Array, classes: Sequence[str]) -> Figure:
    shown = np.sort(np.argsort(-matrix.sum(axis=1), kind="stable")[:MOST_CLASSES])
    shares = (matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1))[np.ix_(shown, shown)]
    side = min(3 + 0.3 * len(shown), 8.6)
    figure, axes = _figure(side + 0.4, side - 0.4)
    edges = np.arange(len(shown) + 1) - 0.5
    axes.pcolormesh(edges, edges, np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1)
    for (row, column), count in np.ndenumerate(matrix[np.ix_(shown, shown)]):
        if count or len(shown) < 8:
            colour = "white" if shares[row, column] > 0.4 else "black"
            axes.text(
                column,
                row,
                f"{count:,}",
                ha="center",
                va="center",
                color=colour,
                fontsize=10 if len(shown) < 12 else 7,
            )
    names = [short(classes[k], 18) for k in shown]
    tilt: Any = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 9 * side else {}
    axes.set_xticks(range(len(shown)), names, **tilt)
    axes.set_yticks(range(len(shown)), names)
    axes.set(xlabel="predicted", ylabel="actual", ylim=edges[[-1, 0]])
    return figure


@_chart
def roc_and_calibration(y: Array, chances: Array, classes: Sequence[str], positive: int) -> Figure:
    figure, (roc, reliability) = _figure(9, 3.9, 1, 2)
    present = [
        k for k in np.argsort(-np.bincount(y[y >= 0]))[:MOST_CLASSES] if 0 < np.mean(y == k) < 1
    ]
    curves = {
        k: RocCounts.of(y == k, chances[:, k]) for k in present if len(classes) > 2 or k == positive
    }
    weakest = sorted(curves, key=lambda k: curves[k].roc_auc() or 0)[:_MOST_LINES]
    drawn = {}
    for k, (_, true, false) in curves.items():
        kept = np.unique(np.linspace(0, len(true) - 1, 300).astype(int))
        style = {"zorder": 3} if k in weakest else {"color": "#c9cdd2", "linewidth": 0.8}
        (drawn[k],) = roc.plot(
            np.append(0, false[kept] / false[-1]), np.append(0, true[kept] / true[-1]), **style
        )
    names = [f"{short(classes[k])}: AUC {curves[k].roc_auc():.3f}" for k in weakest]
    roc.legend(
        [drawn[k] for k in weakest],
        names,
        loc="lower right",
        title="weakest classes" * (len(curves) > _MOST_LINES),
    )
    roc.set(title="ROC curve", xlabel="false positive rate", ylabel="true positive rate")

    claimed, happened = chances.max(axis=1), chances.argmax(axis=1) == y
    subject = "the predicted class"
    if len(classes) == 2:
        claimed, happened, subject = chances[:, positive], y == positive, short(classes[positive])
    bins = np.minimum((claimed * 10).astype(int), 9)
    counts = np.bincount(bins)
    enough = counts >= min(10, int(counts.max()))
    points = [np.bincount(bins, own)[enough] / counts[enough] for own in (claimed, happened)]
    reliability.plot(*points, marker="o", color=_BLUE)
    reliability.set(
        title="Calibration", xlabel=f"probability given to {subject}", ylabel="how often it was so"
    )
    for axes in (roc, reliability):
        axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":", linewidth=1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


@_chart
def gains_and_precision(is_case: Array, chances: Array, name: str) -> Figure:
    figure, (gains, precision) = _figure(9, 3.6, 1, 2)
    _, true, false = RocCounts.of(is_case, chances)
    kept = np.unique(np.geomspace(1, len(true), 600).astype(int).clip(1, len(true))) - 1
    caught, flagged, share = true[kept] / true[-1], (true + false)[kept], is_case.mean()
    gains.plot(np.append(0, flagged / len(chances)), np.append(0, caught), color=_BLUE)
    gains.plot([0, 1], [0, 1], color=_GREY, linestyle=":", linewidth=1)
    gains.set(
        title="Gains",
        xlabel="share of rows flagged, likeliest first",
        ylabel=f"share of {short(name)} cases caught",
    )
    precision.plot(caught, true[kept] / flagged, color=_BLUE)
    precision.axhline(share, color=_GREY, linestyle=":", linewidth=1)
    precision.set(
        title="Precision and recall",
        xlabel="recall: cases caught",
        ylabel="precision: flagged rows that are cases",
        ylim=(0, 1.02),
    )
    for axes in (gains, precision):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


@_chart
def fit_and_residuals(y: Array, predicted: Array) -> Figure:
    figure, (against, residuals) = _figure(9, 3.9, 1, 2)
    shown = np.random.default_rng(0).permutation(len(y))[:_MOST_POINTS]
    dots = {"marker": ".", "linestyle": "", "markersize": 4, "alpha": 0.4, "color": _BLUE}
    against.plot(y[shown], predicted[shown], **dots)
    against.axline((y.mean(), y.mean()), slope=1, color="black", linestyle=":", linewidth=1)
    against.set(title="Predicted against actual", xlabel="actual", ylabel="predicted")
    residuals.plot(predicted[shown], (y - predicted)[shown], **dots)
    residuals.axhline(0, color="black", linestyle=":", linewidth=1)
    residuals.set(title="Residuals", xlabel="predicted", ylabel="actual minus predicted")
    for axes in (against, residuals):
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(ScalarFormatter())
    return figure
