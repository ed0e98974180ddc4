"""PostgreSQL.

It refuses to compile a cast that a column's type lacks, even in a branch that is never taken. So
every value is read through its text, which the template checks to hold all of a float's digits.
"""

from collections.abc import Sequence
from typing import ClassVar

from rf_sql.dialects import base
from rf_sql.dialects.base import Dialect, Refuse
from rf_sql.dialects.spelling import ENDS_IN_ZONE, ISO_DATE, Spelling
from rf_sql.dialects.text import case_of, doubled, escaped

# A database in SQL_ASCII has no escape for a no-break space, and would trim its bytes one by one.
_SPACE = r"E'(?:[ \\t\\r\\n]|' || convert_from(E'\\xc2a0', 'UTF8') || ')+'"
_IN_RANGE = "^[0-9]+-(0?[1-9]|1[0-2])-(0?[1-9]|[12][0-9]|3[01])($|.([01]?[0-9]|2[0-3]):[0-5])"


class Postgres(Dialect):
    name, title = "postgres", "PostgreSQL"
    max_case_nodes, max_columns = 1_000_000, 1_600
    double_type, text_type = "float8", "text"
    printed_flags = ("f", "t")
    quoted = r"E'(?:\\.|[^'\\])*'|'[^']*'|\"[^\"]*\""
    type_names: ClassVar = {
        base.TEXT: "text,varchar,bpchar,uuid",
        base.NUMBER: "float8,int4,int8,numeric,int2,float4,money",
        base.BOOLEAN: "bool",
        base.DATE: "date,timestamp",
        base.ZONED: "timestamptz",
    }

    def legal_name(self, name: str) -> str:
        return name.encode()[:58].decode(errors="ignore") if len(name.encode()) > 63 else name

    def string(self, text: str) -> str:
        if text.isprintable() and "\\" not in text:
            return doubled(text, "'")
        return "E" + escaped(text, "'")

    def double(self, value: float) -> str:
        return f"'{float(value)!r}'::float8"

    def is_present(self, value: str) -> str:
        return f"{value} <> 'NaN'"

    def fail(self, message: str) -> str:
        return f"CAST({message} AS float8)"  # the failed cast quotes the message

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} ~ {self.string(pattern)}"

    def part_of_day(self, part: str, days: str) -> str:
        field = "month" if part == "month" else "doy"
        return f"extract({field} FROM date '1970-01-01' + CAST({days} AS int))"

    def is_family(self, column: str, families: Sequence[str]) -> str:
        found, names = self._type(column), ",".join(self.type_names[own] for own in families)
        test = f"{found} = ANY ('{{{names}}}'::regtype[])"
        if base.TEXT in families:  # enums and citext have no fixed type number
            test += (
                f" OR (SELECT typcategory IN ('S', 'E') FROM pg_type WHERE pg_type.oid = {found})"
            )
        return test

    def _type(self, column: str) -> str:
        return f"pg_typeof(coalesce({column}, NULL))"  # of a domain, its base type

    def printed(self, column: str) -> str:
        """NULL becomes empty text. Unlike a cast, this is not computed ahead for a constant."""
        return f'concat({column}) COLLATE "C"'

    def text(self, column: str) -> str:
        ends = f"(SELECT replace('^_|_$', '_', {_SPACE}))"
        return f"regexp_replace({self.printed(column)}, {ends}, '', 'g')"

    def number(self, column: str) -> str:
        text = f"nullif(concat({column}), '')"
        arms = [
            ("'float4'::regtype", f"{text}::float4"),
            ("'money'::regtype", f"{text}::money::numeric"),
        ]
        return case_of(self._type(column), arms, f"{text}::float8")

    def parse_instant(self, column: str, spelling: Spelling) -> list[str]:
        text = self.text(column)
        cut = f"regexp_replace({text}, '(?<=[.][0-9]{{6}})[0-9]+', '')"  # as it would be rounded
        is_zoned = self.matches(text, ENDS_IN_ZONE)
        zoned, plain = self._epoch(f"{cut}::timestamptz"), self._epoch(f"{cut}::timestamp")
        is_date = self.matches(text, f"(?={_IN_RANGE})^{ISO_DATE}$")
        return [case_of("", [(is_date, case_of("", [(is_zoned, zoned)], plain))])]

    def instant(self, column: str, family: str, zoned: bool, refuse: Refuse) -> str:
        iso = f"(to_jsonb({column}) #>> '{{}}')"  # whatever the DateStyle
        return self._epoch(f"{iso}::{'timestamptz' if family == base.ZONED else 'timestamp'}")

    def _epoch(self, time: str) -> str:
        return self.seconds(f"round(1000000 * extract(epoch FROM {time}))")


POSTGRES = Postgres()
