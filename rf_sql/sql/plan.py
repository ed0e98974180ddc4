"""The scoring plan: all that a query computes, built once. Layouts and dialects only render it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rf_sql.data.source import check_names
from rf_sql.decision import PREDICTED, Step
from rf_sql.dialects import Dialect
from rf_sql.dialects.text import Columns, case_of, distinct_names, folded
from rf_sql.errors import RfSqlError
from rf_sql.features.feature import IDENTITY
from rf_sql.features.inputs import InputColumn
from rf_sql.forest.arrays import BEYOND, EXTREME, Forest, feature_of, missing_goes_right
from rf_sql.record import ModelRecord
from rf_sql.sql.header import header
from rf_sql.sql.lanes import Lanes, plan_lanes
from rf_sql.sql.names import Names
from rf_sql.sql.ordering import sort_key

SOURCE = "rf_source"  # the alias of the input table


@dataclass(frozen=True)
class Wanted:
    """Which columns a query should give besides the prediction."""

    keep: Sequence[str] | None = None  # the input's columns to carry; None for all


class Reading(NamedTuple):
    """An input as some data has it. A known family spares the engine the tests of its type."""

    column: InputColumn
    family: str | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    dialect: Dialect
    model: ModelRecord
    names: Names
    header: str
    reads: list[Step]  # from the input table to each feature's value
    forest: Forest  # its leaves hold the lanes' values
    lanes: Lanes
    head: list[Step]  # from the lanes' totals to the results
    outputs: dict[str, str]  # each new column's name, and its SQL
    keep: list[str] | None

    @property
    def output_columns(self) -> Columns:
        return {self.dialect.identifier(name): sql for name, sql in self.outputs.items()}

    @cached_property
    def sort_key(self) -> str | None:
        return sort_key(self.forest, self.names)

    def sides(self, forest: Forest) -> Step:
        """Each feature with missing as the lowest or highest value, so never NULL or NaN."""
        dialect, columns = self.dialect, {}
        if dialect.max_columns and len(forest.used_sides) > dialect.max_columns:
            raise RfSqlError(
                f"The query needs {len(forest.used_sides):,} columns, up to two for each feature, "
                f"and {dialect.title} allows {dialect.max_columns:,}. "
                "Train on fewer with --features."
            )
        for side in forest.used_sides:
            value = self.names.value(feature_of(side))
            clamped = f"{dialect.least}({value}, {dialect.double(EXTREME)})"
            missing = dialect.double(BEYOND if missing_goes_right(side) else -BEYOND)
            arm = dialect.is_present(value), clamped
            columns[self.names.side(side)] = case_of("", [arm], missing)
        return Step("sides", columns)


def plan_scoring(
    model: ModelRecord,
    dialect: Dialect,
    wanted: Wanted = Wanted(),
    readings: Sequence[Reading] | None = None,
) -> Plan:
    check_names([own.name for own in model.inputs], "the model")
    names, lanes = Names.of(model, dialect), plan_lanes(model, dialect)
    head = model.head.steps(lanes.scores, dialect)
    outputs = _outputs(model, dialect, head[-1])
    replaced = set(map(folded, outputs))
    keep = [name for name in dict.fromkeys(wanted.keep or ()) if folded(name) not in replaced]
    return Plan(
        dialect=dialect,
        model=model,
        names=names,
        header=header(model, names, with_levels=not dialect.compact),
        reads=_reads(model, dialect, names, readings or list(map(Reading, model.inputs))),
        forest=replace(model.forest, values=lanes.values),
        lanes=lanes,
        head=head,
        outputs=outputs,
        keep=None if wanted.keep is None else keep,
    )


def _reads(
    model: ModelRecord, dialect: Dialect, names: Names, readings: Sequence[Reading]
) -> list[Step]:
    """Only the inputs of features that some tree tests are read."""

    def read(place: int) -> str:
        column, family = readings[place]
        return column.read_sql(f"{SOURCE}.{dialect.identifier(column.name)}", dialect, family)

    used = {names.value(index): model.features[index] for index in model.forest.used_features}
    if all(own.transform == IDENTITY for own in used.values()):
        return [Step("features", {alias: read(own.input) for alias, own in used.items()})]
    inputs = {f"input{own.input}": read(own.input) for own in used.values()}
    features = {
        alias: own.transform.sql(f"input{own.input}", dialect) for alias, own in used.items()
    }
    return [Step("inputs", inputs), Step("features", features)]


def _outputs(model: ModelRecord, dialect: Dialect, last: Step) -> dict[str, str]:
    label = model.label
    result = {alias: dialect.result(alias, place) for place, alias in enumerate(last.columns)}
    predicted = result[PREDICTED]
    if label.classes:
        classes = [dialect.class_value(name, label.sql_type) for name in label.classes]
        predicted = case_of(predicted, [(str(k), own) for k, own in enumerate(classes)])
    columns = [predicted, *(result[alias] for alias in model.head.probability_aliases)]
    legal = distinct_names(list(map(dialect.legal_name, label.output_names)))
    return dict(zip(legal, columns, strict=True))
