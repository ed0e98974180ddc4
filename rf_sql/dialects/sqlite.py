"""SQLite. Any column may hold any type, dates are text, and there are no regular expressions."""

import math
from collections.abc import Sequence
from typing import ClassVar

from rf_sql.dialects import base
from rf_sql.dialects.base import Dialect
from rf_sql.dialects.spelling import Spelling
from rf_sql.dialects.text import case_of, concatenated, doubled


class SQLite(Dialect):
    name, title = "sqlite", "SQLite"
    max_case_nodes, max_columns = 500_000, 2_000
    double_type, text_type = "REAL", "TEXT"
    least, greatest = "min", "max"
    type_names: ClassVar = {base.TEXT: "'text'", base.NUMBER: "'integer', 'real'"}

    def identifier(self, name: str) -> str:
        return doubled(name, "`")  # a misspelt name in double quotes would be read as a string

    def string(self, text: str) -> str:
        return concatenated(text, "char")

    def double(self, value: float) -> str:
        """SQLite can misread a long decimal by one bit, but it scales by powers of two exactly."""
        is_limit = abs(value) >= 1e308  # these are only compared with themselves
        if is_limit or (abs(value) < 2**40 and float(value * 8).is_integer()):
            return repr(float(value))
        mantissa, exponent = math.frexp(value)
        steps, rest = divmod(abs(exponent - 53), 62)
        sign = "*" if exponent > 53 else "/"
        return f"({int(mantissa * 2**53)}*1.0{sign}{2**rest}{f'{sign}{2**62}' * steps})"

    def result(self, alias: str, place: int) -> str:
        return f"json_extract(rf_result.value, '$[{place}]')"

    def fail(self, message: str) -> str:
        return f"json_extract('{{}}', {message})"  # the invalid path is quoted in the error

    def part_of_day(self, part: str, days: str) -> str:
        return f"strftime('%{'m' if part == 'month' else 'j'}', 86400 * {days}, 'unixepoch')"

    def is_family(self, column: str, families: Sequence[str]) -> str:
        return f"typeof({column}) IN ({', '.join(self.type_names[own] for own in families)})"

    def text(self, column: str) -> str:
        return f"{super().text(column)} COLLATE BINARY"

    def parse_number(self, column: str, spelling: Spelling) -> list[str]:
        # A cast makes 0 of any text, but only a number's text compares equal to its own cast.
        number = self.as_double(text := self.text(column))
        return [case_of("", [(f"{number} = {text}", number)])]

    def parse_instant(self, column: str, spelling: Spelling) -> list[str]:
        text = self.text(column)
        # SQLite rounds to milliseconds, so the fraction is cut out of the text and added back.
        whole = f"substr({text}, 1, 19) || ltrim(substr({text}, 21), '0123456789')"
        fraction = f"round(1000000 * CAST(substr({text}, 20, 7) AS REAL))"
        arms = [
            (f"date(substr({text}, 1, 10), '+0 days') IS NOT substr({text}, 1, 10)", "NULL"),
            (f"substr({text}, 20, 1) = '.'", f"1000000 * strftime('%s', {whole}) + {fraction}"),
        ]
        return [self.seconds(case_of("", arms, f"1000000 * strftime('%s', {text})"))]


SQLITE = SQLite()
