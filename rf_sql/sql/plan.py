"""The scoring plan: all that a query computes, built once. Layouts and dialects only render it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rf_sql.data.source import check_names
from rf_sql.decision import Step
from rf_sql.dialects import Dialect
from rf_sql.dialects.text import Columns, case_of, folded
from rf_sql.errors import RfSqlError
from rf_sql.features.feature import IDENTITY
from rf_sql.features.inputs import InputColumn
from rf_sql.forest.arrays import BEYOND, EXTREME, Forest, feature_of, missing_goes_right
from rf_sql.limits import MAX_CREDITS, check_limit
from rf_sql.record import ModelRecord
from rf_sql.sql.header import header
from rf_sql.sql.lanes import Lanes, plan_lanes
from rf_sql.sql.names import Names
from rf_sql.sql.ordering import sort_key
from rf_sql.sql.outputs import concluding_steps, output_columns
from rf_sql.sql.wanted import Wanted

SOURCE = "rf_source"  # the alias of the input table


class Reading(NamedTuple):
    """An input as some data has it. A known family spares the engine the tests of its type."""

    column: InputColumn
    family: str | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    dialect: Dialect
    model: ModelRecord
    wanted: Wanted
    names: Names
    header: str
    reads: list[Step]  # from the input table to each feature's value
    lanes: Lanes
    head: list[Step]  # from the lanes' totals to the results
    outputs: dict[str, str]  # each new column's name, and its SQL
    keep: list[str] | None
    shown: list[str]  # the input's columns whose values the outputs quote

    @cached_property
    def forest(self) -> Forest:
        """Its leaves hold the lanes' values."""
        remedy = "Score with --engine native, or train with a larger --min-samples-leaf."
        check_limit(self.lanes.n_credit_values, MAX_CREDITS, "contributions in the leaves", remedy)
        return self.lanes.with_credits()

    @property
    def output_columns(self) -> Columns:
        return {self.dialect.identifier(name): sql for name, sql in self.outputs.items()}

    @cached_property
    def sort_key(self) -> str | None:
        return sort_key(self.model.forest, self.names)

    @property
    def any_column(self) -> str:
        """A column that the query reads anyway, and so needs no further grant."""
        model = self.model
        feature = model.features[(model.forest.used_features or [0])[0]]
        return f"{SOURCE}.{self.dialect.input_column(model.inputs[feature.input].name)}"

    def without_sets(self) -> Plan:
        """For CASE, which tests a set where it is needed."""
        *earlier, last = self.reads
        sets = set(map(self.names.value, self.names.sets))
        columns = {alias: sql for alias, sql in last.columns.items() if alias not in sets}
        return replace(self, reads=[*earlier, Step(last.name, columns)]) if sets else self

    def sides(self, sides: list[int]) -> Step:
        """Each feature with missing as the lowest or highest value, so never NULL or NaN."""
        dialect, columns = self.dialect, {}
        if dialect.max_columns and len(sides) > dialect.max_columns:
            raise RfSqlError(
                f"The query needs {len(sides):,} columns, up to two for each feature, "
                f"and {dialect.title} allows {dialect.max_columns:,}. "
                "Train on fewer with --features."
            )
        for side in sides:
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
    *,
    native: bool = False,
) -> Plan:
    check_names([own.name for own in model.inputs], "the model")
    check_names(
        [dialect.input_column(own.name) for own in model.inputs], f"the model in {dialect.title}"
    )
    readings = readings or list(map(Reading, model.inputs))
    names, lanes = Names.of(model, dialect), plan_lanes(model, dialect, wanted, native)
    head = concluding_steps(model, lanes, wanted, dialect)
    columns = [own.column.name for own in readings]
    outputs = output_columns(model, lanes, wanted, head[-1], columns, dialect)
    widest = max(len(outputs), len(lanes.names), *(len(step.columns) for step in head))
    if lanes.credits and dialect.max_columns and widest > dialect.max_columns:
        raise RfSqlError(
            f"Explaining this model takes {widest:,} columns, and {dialect.title} allows "
            f"{dialect.max_columns:,}. Train on fewer with --features, or score in DuckDB."
        )
    replaced = set(map(folded, outputs))
    keep = [name for name in dict.fromkeys(wanted.keep or ()) if folded(name) not in replaced]
    shown = lanes.credits.inputs if lanes.credits and wanted.reasons else []
    return Plan(
        dialect=dialect,
        model=model,
        wanted=wanted,
        names=names,
        header=header(model, names, with_levels=not dialect.compact),
        reads=_reads(model, dialect, names, readings),
        lanes=lanes,
        head=head,
        outputs=outputs,
        keep=None if wanted.keep is None else keep,
        shown=[columns[place] for place in shown],
    )


def _reads(
    model: ModelRecord, dialect: Dialect, names: Names, readings: Sequence[Reading]
) -> list[Step]:
    """Only the inputs of features that some tree tests are read."""

    def read(place: int) -> str:
        column, family = readings[place]
        return column.read_sql(f"{SOURCE}.{dialect.input_column(column.name)}", dialect, family)

    tested = model.forest.used_features
    tested = sorted({*tested, *map(names.tested_feature, tested)})
    used = {names.value(index): model.features[index] for index in tested}
    if all(own.transform == IDENTITY for own in used.values()):
        return [Step("features", {alias: read(own.input) for alias, own in used.items()})]
    inputs = {f"input{own.input}": read(own.input) for own in used.values()}
    features = {
        alias: own.transform.sql(f"input{own.input}", dialect) for alias, own in used.items()
    }
    return [Step("inputs", inputs), Step("features", features)]
