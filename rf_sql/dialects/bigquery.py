"""BigQuery."""

import re
from collections.abc import Sequence
from typing import ClassVar

from rf_sql.dialects import base
from rf_sql.dialects.base import Dialect
from rf_sql.dialects.spelling import ENDS_IN_ZONE, ISO_DATE, WITHOUT_SECONDS, Spelling
from rf_sql.dialects.text import case_of, escaped, split_name


class BigQuery(Dialect):
    name, title = "bigquery", "BigQuery"
    layouts = ("case", "nodes")
    max_bytes, max_view_bytes, max_columns = 1_048_576, 262_144, 10_000
    compact = True
    input_row = "carried"
    double_type = "FLOAT64"
    try_cast = "SAFE_CAST"
    quoted = r"'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`"
    type_names: ClassVar = {  # how a literal of the family starts
        base.TEXT: "[\"']",
        base.NUMBER: "-?[0-9]|(BIG)?NUMERIC|CAST",
        base.BOOLEAN: "true|false",
        base.DATE: "DATE",
        base.ZONED: "TIMESTAMP",
    }

    def identifier(self, name: str) -> str:
        return escaped(name, "`")

    def table(self, name: str) -> str:
        return self.identifier(".".join(split_name(name)))

    def input_column(self, name: str) -> str:
        """No table here has a column `Sepal.Length`. A load job calls it `Sepal_Length`."""
        return self.identifier(self.legal_name(name))

    def legal_name(self, name: str) -> str:
        return re.sub(r"[^\w\- &%=+:'<>#|]", "_", name)[:290]

    def string(self, text: str) -> str:
        return escaped(text, "'")

    def double(self, value: float) -> str:
        return repr(float(value)).replace("e+", "e")

    def is_present(self, value: str) -> str:
        return f"NOT IS_NAN({value})"

    def fail(self, message: str) -> str:
        return f"ERROR({message})"

    def part_of_day(self, part: str, days: str) -> str:
        field = part.replace("_", "").upper()
        return f"EXTRACT({field} FROM DATE_FROM_UNIX_DATE(CAST({days} AS INT64)))"

    def is_family(self, column: str, families: Sequence[str]) -> str:
        starts = "|".join(self.type_names[family] for family in families)
        return self.matches(f"FORMAT('%T', {column})", f"^({starts})")

    def composed(self, text: str, levels: Sequence[str]) -> str:
        return f"NORMALIZE({text})"

    def place_of_text(self, text: str, levels: Sequence[str]) -> str:
        """Text that has been through BYTES has no collation."""
        return super().place_of_text(f"SAFE_CONVERT_BYTES_TO_STRING(CAST({text} AS BYTES))", levels)

    def parse_instant(self, column: str, spelling: Spelling) -> list[str]:
        text = self.text(column)
        whole = rf"REGEXP_REPLACE({text}, '{WITHOUT_SECONDS}', '\\1:00\\2')"
        arms = [
            (self.matches(text, ENDS_IN_ZONE), f"SAFE_CAST({whole} AS TIMESTAMP)"),
            (self.matches(text, f"^{ISO_DATE}$"), f"SAFE.TIMESTAMP({whole}, 'UTC')"),
        ]
        return [self.seconds(f"UNIX_MICROS({case_of('', arms)})")]


BIGQUERY = BigQuery()
