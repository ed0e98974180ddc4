"""Input columns: what a model remembers of each, and the SQL that reads it as a number.

Training reads its values through these expressions, and compiled queries start with them.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

from rf_sql.data.options import ReadOptions
from rf_sql.data.source import Source
from rf_sql.dialects import DUCKDB, Dialect, base
from rf_sql.dialects.spelling import Spelling
from rf_sql.dialects.text import case_of
from rf_sql.errors import RfSqlError

NUMBER, CATEGORY, TIME = "number", "category", "time"  # the kinds that users are shown

BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"))
BOOLEAN_LEVELS = BOOLEAN_PAIRS[0]

_PANDAS_MARKERS = ("", "na", "n/a", "nan", "null", "#n/a")

Branches = dict[str, str]  # for each family of column types, the SQL that reads it


@dataclass(frozen=True)
class InputColumn(ABC):
    """A column that the model reads: as a double or the place of a level; NULL if missing."""

    name: str
    levels: tuple[str, ...] = ()  # of a category
    spelling: Spelling = Spelling()  # noqa: RUF009
    sentinels: tuple[float, ...] = ()  # numbers that mean missing
    zoned: bool = False  # in training, its times had a zone
    # As in other libraries, levels match exactly, and an unseen one has the place after the last.
    is_verbatim: bool = False
    # What training saw, for notices about new data.
    bounds: tuple[float, float] | None = None  # the range of its values
    pooled_share: float = 0.0  # of its values, those too rare to have a level
    missing_share: float | None = None

    form: ClassVar[str]  # the class's name in a model file
    kind: ClassVar[str]
    meaning: ClassVar[str] = "a number"  # what its value is, if it is not a category
    _wanted: ClassVar[str]
    _remedy: ClassVar[str]

    @property
    def is_plain_number(self) -> bool:
        """Whether a column of numbers holds this input's values as they stand."""
        return self.kind == NUMBER and not self.sentinels

    def respelt(self, **changes: Any) -> Self:
        return replace(self, spelling=replace(self.spelling, **changes))

    def as_form(self, form: type[InputColumn], **changes: Any) -> InputColumn:
        return form(**vars(self) | changes)

    def for_source(self, source: Source) -> Self:
        """This input as it reads some data. A text file has no NULL, and writes NA or the like."""
        is_literal = not self.spelling.markers and source.has_markers and source.options.default_na
        return (self.respelt(markers=_PANDAS_MARKERS) if is_literal else self).with_options(
            source.options
        )

    def with_options(self, options: ReadOptions) -> Self:
        """This input with the spelling that the user gives for some data."""
        found = self.respelt(coerces=True) if options.coerce and self.kind != CATEGORY else self
        if not options.na:
            return found
        return found.respelt(markers=(*self.spelling.markers, *options.markers))

    def read_sql(self, column: str, dialect: Dialect = DUCKDB, family: str | None = None) -> str:
        """Where the family of the column's type is not given, the engine picks the branch."""
        if not (dialect.reads_formats or self.spelling.is_plain):
            raise self._inexpressible(dialect, self.spelling.pattern or "formatted numbers")
        branches = self._branches(column, dialect)
        is_there = f"{column} IS NOT NULL"
        refusal = dialect.as_double(case_of("", [(is_there, self._failure(column, dialect))]))
        if family is None:
            return dialect.by_family(column, branches, refusal)
        return branches.get(family, refusal)

    def check_type(self, sql_type: str) -> None:
        """Refuse a column whose DuckDB type cannot hold this input."""
        if DUCKDB.family_of(sql_type) not in self._branches("x", DUCKDB):
            remedy = self._remedy if isinstance(self, TextInput) else "Convert the column"
            raise RfSqlError(
                f"Column {self.name!r} is {sql_type}, but the model needs {self._wanted}. {remedy}."
            )

    def is_possible(self) -> bool:
        """Whether these contents, read from a file, are safe to compile."""
        return all(map(math.isfinite, self.sentinels))

    def level_name(self, place: int) -> str:
        """A level as people write it."""
        return self.levels[place] if place < len(self.levels) else "any other"

    @abstractmethod
    def _branches(self, column: str, dialect: Dialect) -> Branches: ...

    def _or_unseen(self, place: str, is_value: str, dialect: Dialect) -> str:
        unseen = case_of("", [(is_value, dialect.double(len(self.levels)))])
        return f"COALESCE({place}, {unseen})" if self.is_verbatim else place

    def _parsed(self, attempts: list[str], column: str, dialect: Dialect) -> str:
        """The first attempt that parses. Failing all, a marker is missing and the rest is wrong."""
        is_value = f"NOT {dialect.is_marker(column, self.spelling.markers)}"
        otherwise = case_of("", [(is_value, self._failure(column, dialect))])
        if self.spelling.coerces:
            otherwise = dialect.as_double("NULL")
        return f"COALESCE({', '.join(attempts)}, {otherwise})" if attempts else otherwise

    def _failure(self, column: str, dialect: Dialect, remedy: str = "") -> str:
        message = f"Column {self.name!r} must hold {self._wanted}."
        if remedy or dialect.reads_formats:
            message += f" {remedy or self._remedy}."
        return dialect.fail(
            f"{dialect.string(message + ' It holds: ')} || {dialect.printed(column)}"
        )

    def _inexpressible(self, dialect: Dialect, what: str) -> RfSqlError:
        return RfSqlError(
            f"Column {self.name!r} holds text that {dialect.title} SQL cannot read ({what}). "
            "Train on a table where it is a number or a date, or exclude it."
        )


class NumberInput(InputColumn):
    form, kind = "number", NUMBER
    _wanted = "a number"
    _remedy = "Mend it, or pass --coerce to make it missing or --decimal for another mark"

    def read_sql(self, column: str, dialect: Dialect = DUCKDB, family: str | None = None) -> str:
        is_plain = self.spelling.is_plain and not self.spelling.coerces
        if dialect.try_cast and is_plain and family is None:
            # The short way, for there may be thousands of such columns. Inside CASE, unlike
            # COALESCE, DuckDB does not compute the costly parts ahead for all rows.
            cast = f"{dialect.try_cast}({column} AS {dialect.double_type})"
            trimmed = dialect.parse_number(column, self.spelling)[-1:] * self.spelling.was_text
            otherwise = self._parsed(trimmed, column, dialect)
            value = case_of("", [(f"{cast} IS NOT NULL", cast)], otherwise)
        else:
            value = super().read_sql(column, dialect, family)
        for sentinel in self.sentinels:
            value = f"NULLIF({value}, {dialect.double(sentinel)})"
        return value

    def with_options(self, options: ReadOptions) -> Self:
        found = super().with_options(options)
        if options.sentinels:
            found = replace(found, sentinels=self.sentinels + options.sentinels)
        return found.respelt(decimal=options.decimal, grouped=True) if options.decimal else found

    def _branches(self, column: str, dialect: Dialect) -> Branches:
        return {
            base.NUMBER: dialect.number(column),
            base.BOOLEAN: dialect.by_flag(column, (0, 1)),
            base.TEXT: self._parsed(dialect.parse_number(column, self.spelling), column, dialect),
        }


class CodeInput(NumberInput):
    """Numbers that name categories. They are compared as numbers, so 7 and 7.00 are one level."""

    form, kind = "code", CATEGORY
    _remedy = "Mend it, or pass --na for a marker"

    def read_sql(self, column: str, dialect: Dialect = DUCKDB, family: str | None = None) -> str:
        number = super().read_sql(column, dialect, family)
        place = dialect.place_of_number(number, list(map(float, self.levels)))
        return self._or_unseen(place, dialect.is_present(number), dialect)

    def is_possible(self) -> bool:
        return super().is_possible() and all(math.isfinite(float(own)) for own in self.levels)

    def level_name(self, place: int) -> str:
        return super().level_name(place).removesuffix(".0")

    def _failure(self, column: str, dialect: Dialect, remedy: str = "") -> str:
        if self.spelling.was_text:  # text that is no number is one more unseen level
            return dialect.as_double("NULL")
        return super()._failure(column, dialect, remedy)


class TextInput(InputColumn):
    form, kind = "text", CATEGORY
    _wanted = "text"
    _remedy = "Load the column as text, which keeps its spelling"

    def _branches(self, column: str, dialect: Dialect) -> Branches:
        text = dialect.printed(column) if self.is_verbatim else dialect.text(column)
        text = dialect.composed(text, self.levels) if self.spelling.composes else text
        found = dialect.place_of_text(text, self.levels)
        if self.is_verbatim:
            markers = self.spelling.markers
            is_value = f"NOT {dialect.is_marker(column, markers)}" if markers else "1 = 1"
            found = case_of(
                "", [(f"{column} IS NOT NULL", self._or_unseen(found, is_value, dialect))]
            )
        branches = {base.TEXT: found}
        # DuckDB loads a column of Yes and No as BOOLEAN, even if other files hold a third level.
        places = [
            [place for place, level in enumerate(self.levels) if level.lower() in spellings]
            for spellings in zip(*BOOLEAN_PAIRS, strict=True)
        ]
        if max(map(len, places)) == 1:
            results = [own[0] if own else "NULL" for own in places]
            branches[base.BOOLEAN] = dialect.by_flag(column, results)
        return branches


class BooleanInput(InputColumn):
    """True and false, also written as yes and no, t and f, y and n, or 1 and 0."""

    form, kind = "boolean", CATEGORY
    _wanted = "true or false"
    _remedy = "Load the column as text"

    def is_possible(self) -> bool:
        return set(self.levels) <= set(BOOLEAN_LEVELS)

    def level_name(self, place: int) -> str:
        return ("no", "yes")[BOOLEAN_LEVELS.index(self.levels[place])]

    def _branches(self, column: str, dialect: Dialect) -> Branches:
        truths = [BOOLEAN_LEVELS.index(level) for level in self.levels]
        pairs = (*BOOLEAN_PAIRS, ("0", "1"), ("0.0", "1.0"))
        spellings = [pair[truth] for truth in truths for pair in pairs]
        place = dialect.place_of_text(f"LOWER({dialect.text(column)})", spellings)
        number = dialect.parse_number(column, Spelling())[0]
        return {
            base.BOOLEAN: dialect.by_flag(
                column, [truths.index(truth) if truth in truths else "NULL" for truth in (0, 1)]
            ),
            base.NUMBER: dialect.place_of_number(number, truths),
            base.TEXT: f"FLOOR({place} / {len(pairs)})",
        }


class DateInput(InputColumn):
    """Dates and timestamps."""

    form, kind = "date", TIME
    meaning = "seconds since 1970 began in UTC"
    _wanted = "a date"
    _remedy = "Mend it, or pass --date-format, or --coerce to make it missing"

    def with_options(self, options: ReadOptions) -> Self:
        found = super().with_options(options)
        if options.latest_year:
            found = found.respelt(latest_year=options.latest_year)
        if options.date_format and self.spelling.pattern not in options.date_format:
            return found.respelt(pattern=options.date_format[0], other_patterns=())
        return found

    def _branches(self, column: str, dialect: Dialect) -> Branches:
        parsed = self._parsed(dialect.parse_instant(column, self.spelling), column, dialect)
        refuse = partial(self._failure, column, dialect)
        return {
            family: dialect.instant(column, family, self.zoned, refuse) or parsed
            for family in (base.DATE, base.ZONED)
        } | {base.TEXT: parsed}


class ClockInput(InputColumn):
    """Times of day, counted from midnight, and durations."""

    form, kind = "clock", TIME
    meaning = "seconds"
    _wanted = "a time"
    _remedy = DateInput._remedy

    def _branches(self, column: str, dialect: Dialect) -> Branches:
        if not dialect.reads_formats:
            raise self._inexpressible(dialect, "times of day and durations")
        parsed = self._parsed(dialect.parse_clock(column, self.spelling), column, dialect)
        return dialect.clock_branches(column) | {base.TEXT: parsed}


FORMS: dict[str, type[InputColumn]] = {
    own.form: own
    for own in (NumberInput, CodeInput, TextInput, BooleanInput, DateInput, ClockInput)
}
