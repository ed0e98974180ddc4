"""DuckDB. Its reader is the reference: training reads its values through these expressions."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

from rf_sql.dialects import base
from rf_sql.dialects.base import Dialect, Refuse
from rf_sql.dialects.spelling import (
    DATE_ENDINGS,
    ENDS_IN_ZONE,
    GROUP_MARKS,
    ISO_DATE,
    LEDGER_MINUS,
    WITHOUT_SECONDS,
    Spelling,
    number_pattern,
    without_unit,
)
from rf_sql.dialects.text import case_of, concatenated

_SHORT_LIST = 4  # up to this many levels, comparing each is quicker than hashing
_SHORT_CODE_LIST = 100  # the same for numbers, which have to be printed first
_LONGEST_ENUM = 128  # a cast that fails takes time for each member, as it words its complaint
_PRINTED_ALIKE = r"-?\d{1,15}\.0"  # by Python and DuckDB


class DuckDB(Dialect):
    name, title = "duckdb", "DuckDB"
    layouts = ("case", "table")
    max_case_nodes = 120_000
    packs_lanes = reads_formats = True
    text_type = "VARCHAR"
    try_cast = "TRY_CAST"
    type_names: ClassVar = {  # patterns that Python and DuckDB both match against `typeof`
        base.TEXT: "VARCHAR( COLLATE .*)?|ENUM(?s:.*)|UUID",
        base.NUMBER: r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)",
        base.BOOLEAN: "BOOLEAN",
        base.DATE: "DATE|TIMESTAMP(_S|_MS|_NS)?",
        base.ZONED: "TIMESTAMP WITH TIME ZONE",
        base.CLOCK: "TIME(_NS)?",
        base.DURATION: "INTERVAL",
    }

    def family_of(self, sql_type: str) -> str | None:
        found = (name for name, types in self.type_names.items() if re.fullmatch(types, sql_type))
        return next(found, None)

    def string(self, text: str) -> str:
        return concatenated(text, "chr")

    def whole(self, value: float) -> str:
        return self.double(value)  # doubles are added without a check for overflow

    def class_value(self, name: str, sql_type: str) -> str:
        return self.string(name) + f"::{sql_type}" * (sql_type != "VARCHAR")

    def is_present(self, value: str) -> str:
        # Parquet statistics omit NaN, and the optimizer trusts them to fold simpler tests away.
        return f"isfinite({value}) OR isinf({value})"

    def shown(self, name: str) -> str:
        return f"rf_result.{self.identifier(f'shown:{name}')}"

    def fail(self, message: str) -> str:
        return f"error({message})"

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_matches({text}, {self.string(pattern)})"

    def part_of_day(self, part: str, days: str) -> str:
        return f"{part.replace('_', '')}(DATE '1970-01-01' + CAST({days} AS INTEGER))"

    def is_family(self, column: str, families: Sequence[str]) -> str:
        types = "|".join(self.type_names[family] for family in families)
        return f"regexp_full_match(typeof({column}), '{types}')"

    def composed(self, text: str, levels: Sequence[str]) -> str:
        return f"nfc_normalize({text})"

    def exact(self, text: str) -> str:
        return f"encode({text})"

    def is_marker(self, column: str, markers: Sequence[str]) -> str:
        """Not with IN, which DuckDB turns into a join that lets rows change places."""
        choices = "|".join(re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", one) for one in markers)
        pattern = self.string(rf"(?i)[\s\xA0]*({choices})[\s\xA0]*")
        return f"regexp_full_match({column}::VARCHAR, {pattern})"

    def place_of_text(self, text: str, levels: Sequence[str]) -> str:
        """A cast to an ENUM is a hash lookup."""
        if len(levels) <= _SHORT_LIST:
            return super().place_of_text(text, levels)
        members, others = [], []
        for place, level in enumerate(levels):
            if (literal := self.string(level)).startswith("'"):
                members.append((level, place))
            else:  # an ENUM takes only plain literals
                others.append((self.exact(literal), place))
        found = self._among(text, members) if members else ""
        return self.as_double(case_of(self.exact(text), others, found))

    def _among(self, text: str, members: list[tuple[str, int]]) -> str:
        if len(members) > _LONGEST_ENUM:
            members, half = sorted(members), len(members) // 2
            is_low = f"{self.exact(text)} < {self.exact(self.string(members[half][0]))}"
            low, high = self._among(text, members[:half]), self._among(text, members[half:])
            return case_of("", [(is_low, low)], high)
        levels, places = zip(*members, strict=True)
        code = f"enum_code(TRY_CAST({text} AS ENUM({', '.join(map(self.string, levels))})))"
        return code if places == tuple(range(len(places))) else f"{list(places)}[{code} + 1]"

    def place_of_number(self, number: str, codes: Sequence[float]) -> str:
        texts = [repr(code + 0) for code in codes]  # adding 0 turns -0 to 0
        if len(texts) > _SHORT_CODE_LIST and all(re.fullmatch(_PRINTED_ALIKE, v) for v in texts):
            return self.place_of_text(f"({number} + {self.double(0)})::VARCHAR", texts)
        return super().place_of_number(number, codes)

    def parse_number(self, column: str, spelling: Spelling) -> list[str]:
        formatted = [] if spelling.is_plain else [self._formatted_number(column, spelling)]
        if spelling.coerces:  # a cast alone would take 1_000, which other engines make missing
            return formatted + super().parse_number(column, spelling)
        first = formatted or [f"TRY_CAST({column}::VARCHAR AS DOUBLE)"]
        return [*first, f"TRY_CAST({self.text(column)} AS DOUBLE)"]

    def _replaced(self, text: str, change: tuple[str, ...]) -> str:
        return f"regexp_replace({text}, {', '.join(map(self.string, change))})"

    def _formatted_number(self, column: str, spelling: Spelling) -> str:
        text = f"replace({self.text(column)}, '\u2212', '-')"
        if spelling.unit:
            text = self._replaced(text, without_unit(spelling.unit))
        text = self._replaced(text, LEDGER_MINUS)
        # With a decimal comma, "2.500" can only mean thousands, whether training saw any or not.
        pattern = number_pattern(spelling.decimal, spelling.grouped or spelling.decimal == ",")
        marks = spelling.decimal + GROUP_MARKS + ("," if spelling.decimal == "." else ".")
        number = f"TRY_CAST(translate({text}, {self.string(marks)}, '.') AS DOUBLE)"
        return case_of("", [(f"regexp_full_match({text}, {self.string(pattern)})", number)])

    def parse_instant(self, column: str, spelling: Spelling) -> list[str]:
        text = self.text(column)
        whole = f"regexp_replace({text}, '{WITHOUT_SECONDS}', '\\1:00\\2')"  # for DuckDB 1.5
        iso = [
            (self.matches(text, ENDS_IN_ZONE), f"epoch_us(TRY_CAST({whole} AS TIMESTAMPTZ))"),
            (self.matches(text, f"^{ISO_DATE}$"), f"epoch_us(TRY_CAST({text} AS TIMESTAMP))"),
        ]
        patterns = filter(None, (spelling.pattern, *spelling.other_patterns))
        attempts = [self._by_pattern(text, own, spelling.latest_year) for own in patterns]
        return list(map(self.seconds, [*attempts, case_of("", iso)]))

    def _by_pattern(self, text: str, pattern: str, latest_year: int | None) -> str:
        """Microseconds since 1970 began in UTC."""
        if "%b" in pattern.lower() and not re.search("%d(st|nd|rd|th)", pattern):
            text = self._replaced(text, (*DATE_ENDINGS, "g"))
        parsed = f"epoch_us(try_strptime({text}, {self.string(pattern)}))"
        if "%Y" in pattern:  # strptime would read 1/2/24 under %Y as the year 24
            return case_of("", [(self.matches(text, "[0-9]{4}"), parsed)])
        if "%y" not in pattern or latest_year is None:
            return parsed
        # strptime reads 55 as 2055. If the latest year is 2028, (2028 - 2055) / 100 floors to -1.
        moment = f"make_timestamp({parsed})"
        centuries = f"floor(({latest_year} - year({moment})) / 100)::INTEGER"
        return f"epoch_us({moment} + to_centuries({centuries}))"

    def instant(self, column: str, family: str, zoned: bool, refuse: Refuse) -> str:
        value = f"{column}::{'TIMESTAMPTZ' if family == base.ZONED else 'TIMESTAMP'}"
        endless = f"{value}::VARCHAR::DOUBLE"  # 'infinity' or '-infinity'
        return case_of("", [(f"isinf({value})", endless)], self.seconds(f"epoch_us({value})"))

    def clock_branches(self, column: str) -> dict[str, str]:
        return {
            base.CLOCK: f"epoch({column}::VARCHAR::INTERVAL)",
            base.DURATION: f"epoch({column}::INTERVAL)",
        }

    def parse_clock(self, column: str, spelling: Spelling) -> list[str]:
        text = self.text(column)
        patterns = map(self.string, filter(None, (spelling.pattern, *spelling.other_patterns)))
        by_pattern = [f"epoch(try_strptime({text}, {own})::TIME)" for own in patterns]
        return [*by_pattern, f"epoch(TRY_CAST({text} AS INTERVAL))"]


class _InstalledDuckDB(DuckDB):
    """For a macro that a database keeps."""

    max_case_nodes = 13_000  # it is planned anew for every query

    def double(self, value: float) -> str:
        """DuckDB 1.5 exports 0.1e0 as 0.1, which comes back as a DECIMAL: exact only if short."""
        literal = super().double(value)
        return literal if len(literal) <= 15 else f"'{literal}'::DOUBLE"


DUCKDB, INSTALLED_DUCKDB = DuckDB(), _InstalledDuckDB()
family_of = lru_cache(64)(DUCKDB.family_of)
