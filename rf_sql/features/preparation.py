"""The SQL that turns a column into the number that the trees compare.

Training reads its values through these expressions, and compiled queries start with them.
"""

import re
from collections.abc import Sequence

from rf_sql.dialects import DUCKDB, Dialect, family_of
from rf_sql.errors import RfSqlError
from rf_sql.features.feature import BOOLEAN_LEVELS, BOOLEAN_PAIRS, Feature, Spelling
from rf_sql.features.lookup import lookup_sql
from rf_sql.forest.arrays import BEYOND, EXTREME

GROUP_MARKS = " '\u00a0\u202f"  # besides whichever of "." and "," is not the decimal mark
ISO_DATE = r"\d{4}-\d\d?-\d\d?([ T]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?"
CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
# Accounts write -5 as (5) or 5-. This is a regular expression and its replacement.
LEDGER_MINUS = r"^\( ?(.*?) ?\)$|^(.*\d)-$", r"-\1\2"
_HAS_OFFSET = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
_SHORT_LIST = 4  # up to this many levels, comparing each is quicker than hashing
_SHORT_CODE_LIST = 100  # the same for numbers, which have to be printed first
_PRINTED_ALIKE = r"-?\d{1,15}\.0"  # by Python and DuckDB

_SPELLINGS = {
    level: [*(pair[side] for pair in BOOLEAN_PAIRS), f"{side}", f"{side}.0"]
    for side, level in enumerate(BOOLEAN_LEVELS)
}
_WANTED = {
    "number": ("a number", "Mend it, or pass --na for a marker or --decimal for another mark"),
    "code": ("a number", "Mend it, or pass --na for a marker"),
    "text": ("text", "Load the column as text, which keeps its spelling"),
    "boolean": ("true or false", "Load the column as text"),
    "date": ("a date", "Mend it, or pass --date-format or --na"),
    "clock": ("a time", "Mend it, or pass --date-format or --na"),
}

Branches = dict[str, str]  # for each family of column types, the SQL that reads it


def number_pattern(decimal: str, grouped: bool) -> str:
    """A regular expression for numbers written with this decimal mark."""
    marks = GROUP_MARKS + ("," if decimal == "." else ".")
    whole = rf"([1-9]\d{{0,2}}([{marks}]\d{{3}})+|\d+)" if grouped else r"\d+"
    return rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"


def read_sql(
    feature: Feature, column: str, dialect: Dialect = DUCKDB, column_type: str | None = None
) -> str:
    """An expression for the feature's value: a double or a level's code, or NULL if missing.

    Where the column's DuckDB type is not known, the engine picks the branch for it.
    """
    reader = (_DuckDBReader if dialect is DUCKDB else _Reader)(feature, column, dialect)
    is_plain_number = feature.form in ("number", "code") and feature.spelling.is_plain
    if isinstance(reader, _DuckDBReader) and is_plain_number and column_type is None:
        return reader.finish(reader.any_number())
    branches, otherwise = getattr(reader, feature.form)()
    if column_type is not None:
        return reader.finish(branches.get(family_of(column_type) or "", otherwise))
    arms = "".join(
        f" WHEN {dialect.is_family[family].format(x=column)} THEN {sql}"
        for family, sql in branches.items()
    )
    return reader.finish(f"CASE{arms} ELSE {otherwise} END" if arms else otherwise)


def side_sql(value: str, missing_right: bool, dialect: Dialect) -> str:
    """A feature's value with missing as the lowest or the highest of all, so never NULL or NaN."""
    missing = dialect.double(BEYOND if missing_right else -BEYOND)
    clamped = f"{dialect.least}({value}, {dialect.double(EXTREME)})"
    return f"CASE WHEN {dialect.is_present.format(x=value)} THEN {clamped} ELSE {missing} END"


def check_type(feature: Feature, column_type: str) -> None:
    """Refuse a column whose DuckDB type cannot hold this feature."""
    branches, _ = getattr(_DuckDBReader(feature, "x", DUCKDB), feature.form)()
    if family_of(column_type) not in branches:
        wanted, remedy = _WANTED[feature.form]
        remedy = remedy if feature.form in ("text", "boolean") else "Convert the column"
        raise RfSqlError(
            f"Column {feature.name!r} is {column_type}, but the model needs {wanted}. {remedy}."
        )


class _Reader:
    """Each form's branches and their fallback, in SQL that any engine can run."""

    def __init__(self, feature: Feature, column: str, dialect: Dialect) -> None:
        self.feature, self.column, self.dialect = feature, column, dialect
        self.spelling: Spelling = feature.spelling
        self.trimmed = dialect.as_text(column)

    def finish(self, value: str) -> str:
        if self.feature.form in ("number", "code"):
            for sentinel in self.feature.sentinels:
                value = f"NULLIF({value}, {self.dialect.double(sentinel)})"
        if self.feature.form == "code":
            return self._code_of(value)
        return value

    def number(self) -> tuple[Branches, str]:
        self._require_plain()
        typed = self.dialect.as_double(self.column)
        if not (self.spelling.was_text or self.dialect.loosely_typed):
            return {}, typed
        parsed = self.dialect.text_to_double.format(
            x=self.trimmed, double=self.dialect.double_type, fail=self._failure()
        )
        return {"text": self._unless_marker(parsed)}, typed

    def code(self) -> tuple[Branches, str]:
        return self.number()

    def text(self) -> tuple[Branches, str]:
        literals = [self.dialect.string(level) for level in self.feature.levels]
        return {"number": self._wrong_type()}, self._lookup(self.trimmed, literals)

    def boolean(self) -> tuple[Branches, str]:
        arms = "".join(
            f" WHEN LOWER({self.trimmed}) IN ({self._strings(_SPELLINGS[level])}) THEN {code}"
            for code, level in enumerate(self.feature.levels)
        )
        return {}, self.dialect.as_double(f"CASE{arms} END" if arms else "NULL")

    def date(self) -> tuple[Branches, str]:
        self._require_plain()
        value = self.trimmed if self.dialect.loosely_typed else self.column
        seconds = self._seconds(self.dialect.microseconds.format(x=value, fail=self._failure()))
        return {}, self._unless_marker(seconds)

    def clock(self) -> tuple[Branches, str]:
        raise self._inexpressible("times of day and durations")

    def _require_plain(self) -> None:
        if not self.spelling.is_plain:
            raise self._inexpressible(self.spelling.pattern or "formatted numbers")

    def _inexpressible(self, what: str) -> RfSqlError:
        return RfSqlError(
            f"Column {self.feature.name!r} holds text that {self.dialect.title} SQL cannot read "
            f"({what}). Train on a table where it is a number or a date, or exclude it."
        )

    def _strings(self, texts: Sequence[str]) -> str:
        return ", ".join(map(self.dialect.string, texts))

    def _lookup(self, value: str, literals: list[str]) -> str:
        arms = "".join(f" WHEN {literal} THEN {code}" for code, literal in enumerate(literals))
        return self.dialect.as_double(f"CASE {value}{arms} END" if arms else "NULL")

    def _code_of(self, number: str) -> str:
        return self._lookup(number, [self.dialect.double(float(v)) for v in self.feature.levels])

    def _seconds(self, microseconds: str) -> str:
        return f"{self.dialect.as_double(microseconds)} / 1000000"

    def _unless_marker(self, parsed: str) -> str:
        is_value = f"LOWER({self.trimmed}) NOT IN ({self._strings(self.spelling.markers)})"
        return f"CASE WHEN {is_value} THEN {parsed} END"

    def _failure(self) -> str:
        wanted, _ = _WANTED[self.feature.form]
        before = self.dialect.string(f"Column {self.feature.name!r} must hold {wanted}. It holds: ")
        return self.dialect.fail.format(
            message=f"{before} || CAST({self.column} AS {self.dialect.text_type})"
        )

    def _wrong_type(self) -> str:
        return self.dialect.as_double(
            f"CASE WHEN {self.column} IS NOT NULL THEN {self._failure()} END"
        )


class _DuckDBReader(_Reader):
    """DuckDB reads every stored spelling, and refuses every type that cannot be right."""

    def number(self) -> tuple[Branches, str]:
        typed, text = f"{self.column}::DOUBLE", f"{self.column}::VARCHAR"
        attempts = [f"TRY_CAST({text} AS DOUBLE)", f"TRY_CAST({self.trimmed} AS DOUBLE)"]
        if not self.spelling.is_plain:
            attempts = [self._formatted_number(), attempts[1]]
        parsed = self._first_of(attempts)
        return {"number": typed, "boolean": typed, "text": parsed}, self._wrong_type()

    def any_number(self) -> str:
        """A plain number from a column of any type. It is short, for there may be thousands."""
        cast, otherwise = f"TRY_CAST({self.column} AS DOUBLE)", self._unless_marker(self._failure())
        if self.spelling.was_text:
            otherwise = self._first_of([f"TRY_CAST({self.trimmed} AS DOUBLE)"])
        # Inside CASE, unlike coalesce, DuckDB does not compute the costly parts ahead for all rows.
        return f"CASE WHEN {cast} IS NOT NULL THEN {cast} ELSE {otherwise} END"

    def text(self) -> tuple[Branches, str]:
        levels = self.feature.levels
        if len(levels) > _SHORT_LIST:
            branches = {"text": lookup_sql(self.trimmed, levels)}
        else:
            branches = {"text": self._lookup(self.trimmed, list(map(DUCKDB.string, levels)))}
        # DuckDB loads a column of Yes and No as BOOLEAN, even if other files hold a third level.
        sides = [
            [code for code, level in enumerate(levels) if level.lower() in spellings]
            for spellings in zip(*BOOLEAN_PAIRS, strict=True)
        ]
        if max(map(len, sides)) == 1:
            no, yes = (str(codes[0]) if codes else "NULL" for codes in sides)
            choice = (
                f"CASE {self.column}::VARCHAR WHEN 'true' THEN {yes} WHEN 'false' THEN {no} END"
            )
            branches["boolean"] = f"({choice})::DOUBLE"
        return branches, self._wrong_type()

    def boolean(self) -> tuple[Branches, str]:
        spellings = [text for level in self.feature.levels for text in _SPELLINGS[level]]
        place = lookup_sql(f"lower({self.trimmed})", spellings)
        spelt = f"floor({place} / {len(_SPELLINGS['true'])})"
        typed = self._lookup(
            f"{self.column}::VARCHAR", list(map(DUCKDB.string, self.feature.levels))
        )
        return {"boolean": typed, "text": spelt, "number": spelt}, self._wrong_type()

    def date(self) -> tuple[Branches, str]:
        text = self.trimmed
        iso = (
            f"CASE WHEN regexp_matches({text}, '{_HAS_OFFSET}') "
            f"THEN epoch_us(TRY_CAST({text} AS TIMESTAMPTZ)) "
            f"WHEN regexp_full_match({text}, '{ISO_DATE}') "
            f"THEN epoch_us(TRY_CAST({text} AS TIMESTAMP)) END"
        )
        attempts = [iso]
        if pattern := self.spelling.pattern:
            # strptime would read 1/2/24 under %Y as the year 24.
            parsed = f"epoch_us(try_strptime({text}, {DUCKDB.string(pattern)}))"
            guarded = rf"CASE WHEN regexp_matches({text}, '\d{{4}}') THEN {parsed} END"
            attempts.insert(0, guarded if "%Y" in pattern else parsed)
        branches = {
            "date": self._instant(f"{self.column}::TIMESTAMP"),
            "zoned": self._instant(f"{self.column}::TIMESTAMPTZ"),
            "text": self._first_of([self._seconds(attempt) for attempt in attempts]),
        }
        return branches, self._wrong_type()

    def clock(self) -> tuple[Branches, str]:
        attempts = [f"epoch(TRY_CAST({self.trimmed} AS INTERVAL))"]
        if pattern := self.spelling.pattern:
            attempts.insert(
                0, f"epoch(try_strptime({self.trimmed}, {DUCKDB.string(pattern)})::TIME)"
            )
        branches = {
            "clock": f"epoch({self.column}::VARCHAR::INTERVAL)",
            "duration": f"epoch({self.column}::INTERVAL)",
            "text": self._first_of(attempts),
        }
        return branches, self._wrong_type()

    def _code_of(self, number: str) -> str:
        texts = [repr(float(level) + 0) for level in self.feature.levels]  # adding 0 turns -0 to 0
        if len(texts) > _SHORT_CODE_LIST and all(re.fullmatch(_PRINTED_ALIKE, v) for v in texts):
            return lookup_sql(f"({number} + 0e0)::VARCHAR", texts)
        return super()._code_of(number)

    def _instant(self, value: str) -> str:
        endless = f"{value}::VARCHAR::DOUBLE"  # 'infinity' or '-infinity'
        seconds = self._seconds(f"epoch_us({value})")
        return f"CASE WHEN isinf({value}) THEN {endless} ELSE {seconds} END"

    def _formatted_number(self) -> str:
        text = f"replace({self.trimmed}, '\u2212', '-')"
        if self.spelling.unit:
            text = DUCKDB.as_text(f"replace({text}, {DUCKDB.string(self.spelling.unit)}, '')")
        text = f"regexp_replace({text}, {', '.join(map(DUCKDB.string, LEDGER_MINUS))})"
        # With a decimal comma, "2.500" can only mean thousands, whether training saw any or not.
        grouped = self.spelling.grouped or self.spelling.decimal == ","
        pattern = DUCKDB.string(number_pattern(self.spelling.decimal, grouped))
        marks = self.spelling.decimal + GROUP_MARKS + ("," if self.spelling.decimal == "." else ".")
        digits = f"translate({text}, {DUCKDB.string(marks)}, '.')"
        return (
            f"CASE WHEN regexp_full_match({text}, {pattern}) THEN TRY_CAST({digits} AS DOUBLE) END"
        )

    def _first_of(self, attempts: list[str]) -> str:
        """The first attempt that parses. Failing all, a marker is missing and the rest is wrong."""
        return f"coalesce({', '.join(attempts)}, {self._unless_marker(self._failure())})"

    def _unless_marker(self, parsed: str) -> str:
        markers = "|".join(
            re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", one) for one in self.spelling.markers
        )
        pattern = DUCKDB.string(rf"(?i)[\s\xA0]*({markers})[\s\xA0]*")
        return (
            f"CASE WHEN NOT regexp_full_match({self.column}::VARCHAR, {pattern}) THEN {parsed} END"
        )

    def _failure(self) -> str:
        if self.feature.form == "code" and self.spelling.was_text:
            return "NULL::DOUBLE"  # text that is no number is one more unseen level
        wanted, remedy = _WANTED[self.feature.form]
        before = DUCKDB.string(
            f"Column {self.feature.name!r} must hold {wanted}. {remedy}. It holds: "
        )
        return f"error(concat({before}, {self.column}))"
