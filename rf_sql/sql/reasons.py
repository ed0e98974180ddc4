"""The steps and the columns that explain a prediction, from the totals of its credits."""

from collections.abc import Callable

from rf_sql.credits import Credits
from rf_sql.decision import IDENTITY, PREDICTED, SOFTMAX, Step, exp_sql
from rf_sql.dialects import Dialect
from rf_sql.dialects.text import Columns, call, case_of, chain
from rf_sql.record import ModelRecord
from rf_sql.sql.wanted import Wanted

_NO_MOVE = 1e-10


def explaining_steps(
    model: ModelRecord,
    credits: Credits,
    lanes: list[str],
    passed: list[str],
    wanted: Wanted,
    dialect: Dialect,
) -> list[Step]:
    """These follow the head. The last has `baseline`, a `credit` for each input, `scale` to turn
    credits into effects, and for each reason its `place` among the credits and its own `reason`."""
    count = len(credits.inputs)
    names = [f"credit{slot}" for slot in range(count)]
    steps: list[Step] = []

    def add(name: str, columns: Columns) -> None:
        earlier = steps[-1].columns if steps else passed
        steps.append(Step(name, {own: own for own in earlier} | columns))

    add("credited", {own: _of_class(lanes[slot::count]) for slot, own in enumerate(names)})
    for name, columns in _scaling(model, credits, chain(names), dialect):
        add(name, columns)
    if not wanted.reasons:
        return steps
    # No two strengths are equal, and among equal credits the earlier input has the greater one.
    strengths = [f"strength{slot}" for slot in range(count)]
    pairs = enumerate(zip(strengths, names, strict=True))
    add("weighed", {own: f"ABS({name}) * {count} + {count - slot}" for slot, (own, name) in pairs})
    ranks, candidates = range(min(wanted.reasons, count)), strengths
    for rank in ranks:
        add(f"strongest{rank}", {f"top{rank}": call(dialect.greatest, candidates)})
        candidates = [case_of("", [(f"{own} < top{rank}", own)], "0") for own in strengths]
    kept = [*passed, "baseline", "scale", *names * wanted.contributions]
    chosen = {
        f"{prefix}{rank}": case_of(f"top{rank}", zip(strengths, results, strict=True))
        for rank in ranks
        for prefix, results in (("place", list(map(str, range(count)))), ("reason", names))
    }
    return [*steps, Step("reasons", {own: own for own in kept} | chosen)]


def _of_class(choices: list[str]) -> str:
    """The one for the predicted class, where there is one for each."""
    arms = [(str(k), own) for k, own in enumerate(choices)]
    return case_of(PREDICTED, arms) if len(choices) > 1 else choices[0]


def _scaling(model: ModelRecord, credits: Credits, total: str, dialect: Dialect) -> list[Step]:
    """Credits add up to the move in a raw score. A link or calibration changes its size, so all
    of a row's credits are stretched alike until they add up to the final one."""
    head, double, unit = model.head, dialect.double, dialect.double(credits.unit)
    has_moved = f"ABS(moved) > {double(_NO_MOVE / credits.unit)}"
    if head.link == SOFTMAX:
        # The baseline is the chance that the class would have if its own score had not moved.
        chance, odds = _of_class(head.probability_aliases), exp_sql(f"moved * {unit}", dialect)
        return [
            Step("moved", {"moved": total, "chance": chance}),
            Step("unmoved", {"baseline": f"chance / (chance + (1 - chance) * {odds})"}),
            Step(
                "scaled", {"scale": case_of("", [(has_moved, "(chance - baseline) / moved")], unit)}
            ),
        ]
    if head.n_classes > 2:
        start = _of_class(list(map(double, credits.scores)))
        if not head.curves:
            return [Step("scaled", {"baseline": start, "scale": unit})]
        # A class's calibrated chance depends on the other classes, so the baseline stretches too.
        chance = _of_class(head.probability_aliases)
        scale = case_of("", [("start_score + moved > 0", f"{chance} / (start_score + moved)")], "1")
        return [
            Step("moved", {"start_score": start, "moved": f"({total}) * {unit}"}),
            Step("stretched", {"stretch": scale}),
            Step(
                "scaled", {"baseline": f"{chance} - moved * stretch", "scale": f"stretch * {unit}"}
            ),
        ]
    predicted, chances = head.predict(credits.scores[None])
    column = min(head.positive, head.n_classes - 1)
    baseline = double(predicted[0] if chances is None else chances[0, column])
    if not head.curves and head.link == IDENTITY:
        return [Step("scaled", {"baseline": baseline, "scale": unit})]
    value = head.probability_aliases[column] if head.n_classes else PREDICTED
    arm = has_moved, f"({value} - {baseline}) / moved"
    return [
        Step("moved", {"moved": total}),
        Step("scaled", {"baseline": baseline, "scale": case_of("", [arm], unit)}),
    ]


def explaining_outputs(
    model: ModelRecord,
    credits: Credits,
    wanted: Wanted,
    result: Columns,
    text_of: Callable[[int], str],
    dialect: Dialect,
) -> list[tuple[str, str]]:
    """Each new column's name and SQL. `text_of` gives the row's value of the input at a place."""
    found, scale, zero = [], result["scale"], dialect.double(0)
    for rank in range(min(wanted.reasons or 0, len(credits.inputs))):
        name, place = f"reason_{rank + 1}", result[f"place{rank}"]
        arms = list(zip(map(str, range(len(credits.inputs))), credits.inputs, strict=True))
        names = [(slot, dialect.string(model.inputs[own].name)) for slot, own in arms]
        found += [
            (name, case_of(place, names)),
            (f"{name}_value", case_of(place, [(slot, text_of(own)) for slot, own in arms])),
            (f"{name}_effect", f"{result[f'reason{rank}']} * {scale} + {zero}"),  # never -0
        ]
    if wanted.contributions or wanted.shap:
        prefix = "shap" if wanted.shap else "contribution"
        effects = {
            place: f"{result[f'credit{slot}']} * {scale} + {zero}"
            for slot, place in enumerate(credits.inputs)
        }
        found.append(("baseline", result["baseline"]))
        for index, own in enumerate(model.inputs):
            found.append((f"{prefix}_{own.name}", effects.get(index, zero)))
    return found
