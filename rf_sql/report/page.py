"""Sets the findings and charts in one HTML page that needs no network."""

from typing import Any

import jinja2
import numpy as np

from rf_sql.data.source import Source
from rf_sql.decision import IDENTITY
from rf_sql.inspection.description import describe
from rf_sql.record import ModelRecord
from rf_sql.wording import lift_sentence, operating_sentence

_MEANINGS = {
    "accuracy": "share of rows given the right class",
    "roc_auc": "how well it ranks rows; 0.5 is chance and 1 is perfect",
    "brier_score": "squared error of the probabilities; lower is better",
    "r2_score": "share of the label's variance explained",
    "mean_absolute_error": "typical size of an error",
    "median_absolute_error": "half of the errors are smaller",
}


def _number(value: float | None) -> str:
    if value is None:
        return "undefined"
    if 0.01 <= abs(value) < 100 or not value:
        return f"{value:.3f}"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def _render(template: str, model: ModelRecord, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rf_sql.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"number": _number, "count": "{:,}".format, "percent": "{:.1%}".format}
    environment.filters |= {"lift": lift_sentence, "operating": operating_sentence}
    facts = describe(model)
    measured = {title: facts[key] for key, title in facts["titles"].items()}
    defaults = {
        "facts": facts,
        "meanings": _MEANINGS,
        "measured": measured,
        "baseline": facts["baseline"],
    }
    if observed := values.get("observed"):
        # Rows that were trained on never give the headline, if there is any other measure.
        own = {observed.title: observed.metrics}
        is_first = observed.is_honest and not (observed.title in measured and facts["validation"])
        defaults["measured"] = own | measured | own if is_first or not measured else measured | own
        if is_first or not measured:
            defaults["baseline"] = observed.baseline
    return environment.get_template(f"{template}.html.jinja").render(defaults | values)


def compact_page(model: ModelRecord) -> str:
    return _render("compact", model)


def _explained(model: ModelRecord) -> str:
    from rf_sql.report.charts import short

    if model.head.link != IDENTITY:
        return f"the score before its {model.head.link} link"
    if not (classes := model.label.classes):
        return short(model.label.name)
    which = (
        repr(short(classes[model.head.positive])) if len(classes) == 2 else "the predicted class"
    )
    return f"the probability of {which}" + ", before calibration" * bool(model.head.curves)


def full_page(model: ModelRecord, source: Source | None) -> str:
    from rf_sql.report import charts, findings
    from rf_sql.report.sizes import sql_sizes
    from rf_sql.report.tree import top_of_tree

    facts, summary, positive = describe(model), model.summary, model.head.positive
    observed = findings.observe(model, source) if source else None
    classes = model.label.classes
    if lift := (observed.metrics if observed else summary.validation or summary.oob or {}).get(
        "lift"
    ):
        positive = model.label.class_values.index(lift["class"])
    impurity = {own["name"]: own["impurity_importance"] for own in facts["features"]}
    permutation = observed.importance if observed else summary.permutation_importance
    drawn = {"importance": charts.importance(impurity, permutation)}
    if summary.oob_curve:
        drawn["curve"] = charts.oob_curve(
            summary.oob_curve, summary.oob_curve_metric, facts["oob_levels_off_at"]
        )
    metrics = observed.metrics if observed else summary.validation or summary.oob
    if metrics and classes:
        drawn["confusion"] = charts.confusion(np.array(metrics["confusion_matrix"]), classes)
    if observed:
        predicted, chances = observed.prediction
        if observed.effects:
            drawn["shap"] = charts.shap_summary(observed.effects, _explained(model))
        if observed.dependence:
            drawn["dependence"] = charts.dependence(
                observed.dependence, classes, positive, model.label.name
            )
        if chances is None:
            drawn["fit"] = charts.fit_and_residuals(observed.y, predicted)
        else:
            if lift and lift["table"]:
                is_case, own = observed.y == positive, np.ascontiguousarray(chances[:, positive])
                drawn["gains"] = charts.gains_and_precision(is_case, own, classes[positive])
            drawn["roc"] = charts.roc_and_calibration(
                observed.y.astype(np.intp), chances, classes, positive
            )
    return _render(
        "full",
        model,
        observed=observed,
        charts=drawn,
        permutation=permutation,
        most_classes=charts.MOST_CLASSES,
        tree=top_of_tree(model, positive),
        sizes=sql_sizes(model),
        settings=model.parameters.changed(),
    )
