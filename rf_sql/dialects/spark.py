"""Spark. The SQL means the same with ANSI mode on or off, and under any `timestampType`."""

from collections.abc import Sequence
from typing import ClassVar

from rf_sql.dialects import base
from rf_sql.dialects.base import Dialect, Refuse
from rf_sql.dialects.spelling import ENDS_IN_ZONE, ISO_DATE, WITHOUT_SECONDS, Spelling
from rf_sql.dialects.text import case_of, concatenated, doubled
from rf_sql.errors import RfSqlError

_ZONE_IN_DOUBT = (
    "The model was trained on times without a zone, which a TIMESTAMP may have been given by "
    "spark.sql.session.timeZone. Load the column as TIMESTAMP_NTZ, or set that to UTC"
)


class Spark(Dialect):
    name, title = "spark", "Spark"
    layouts = ("case", "arrays")
    max_case_nodes = 4_000
    input_row = "carried"
    trim = "btrim"
    type_names: ClassVar = {
        base.TEXT: "(string|varchar|char).*",
        base.NUMBER: "(tiny|small|big)?int|float|double|decimal.*",
        base.BOOLEAN: "boolean",
        base.DATE: "date|timestamp_ntz",
        base.ZONED: "timestamp(_ltz)?",
    }

    def identifier(self, name: str) -> str:
        if "${" in name:
            raise RfSqlError(
                f"Spark would expand the name {name!r} as a variable. Rename the column."
            )
        return doubled(name, "`")

    def legal_name(self, name: str) -> str:
        return name.replace("${", "_{")

    def string(self, text: str) -> str:
        """With no backslash, whose meaning is a setting, and no ${name}, which Spark expands."""
        return concatenated(text, "chr", r"'\\" + "$" * ("${" in text))

    def is_present(self, value: str) -> str:
        return f"{value} IS NOT NULL AND NOT isnan({value})"

    def fail(self, message: str) -> str:
        return f"raise_error({message})"

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} RLIKE {self.string(pattern)}"

    def part_of_day(self, part: str, days: str) -> str:
        return f"{part.replace('_', '')}(date_from_unix_date(CAST({days} AS INT)))"

    def is_family(self, column: str, families: Sequence[str]) -> str:
        types = "|".join(self.type_names[family] for family in families)
        return self.matches(f"typeof({column})", f"^({types})$")

    def exact(self, text: str) -> str:
        return f"CAST({text} AS BINARY)"

    def parse_instant(self, column: str, spelling: Spelling) -> list[str]:
        text = self.text(column)
        whole = f"regexp_replace({text}, '{WITHOUT_SECONDS}', '$1:00$2')"
        in_utc = f"CAST(try_cast({whole} AS TIMESTAMP_NTZ) AS STRING) || 'Z'"
        iso = case_of("", [(self.matches(text, ENDS_IN_ZONE), whole)], in_utc)
        return [case_of("", [(self.matches(text, f"^{ISO_DATE}$"), self._epoch(iso))])]

    def instant(self, column: str, family: str, zoned: bool, refuse: Refuse) -> str | None:
        if family != base.ZONED:
            return None
        seconds, on_the_clock = self._epoch(column), self._epoch(f"{self.printed(column)} || 'Z'")
        if zoned:
            return seconds
        return case_of("", [(f"{seconds} <> {on_the_clock}", refuse(_ZONE_IN_DOUBT))], seconds)

    def _epoch(self, time: str) -> str:
        return self.seconds(f"unix_micros(try_cast({time} AS TIMESTAMP_LTZ))")


SPARK = Spark()
