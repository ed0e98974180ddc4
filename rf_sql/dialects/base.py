"""What the compiler asks of an engine. Each dialect overrides only what differs from this."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from rf_sql.dialects.spelling import PLAIN_NUMBER, SPACES, Spelling
from rf_sql.dialects.text import case_of, doubled, split_name

# The families of column types. A value of one is read the same way on every engine.
NUMBER, BOOLEAN, TEXT, DATE, ZONED, CLOCK, DURATION = (
    "number", "boolean", "text", "date", "zoned", "clock", "duration",
)  # fmt: skip

Refuse = Callable[[str], str]  # from a remedy, the SQL that fails and names the column


class Dialect(ABC):
    """An engine's spelling, reader, layouts and limits. Arguments and results are SQL text."""

    name: str
    title: str

    # Each layout has a template, sql_templates/<name>/<layout>.sql.jinja.
    layouts: tuple[str, ...] = ("case",)
    # `auto` writes nested CASE up to this many nodes. More are slow to plan or exhaust memory.
    max_case_nodes: int | None = None
    max_bytes: int | None = None
    max_view_bytes: int | None = None
    max_columns: int | None = None
    compact = False  # bytes count for more than ease of reading
    packs_lanes = False  # several small whole numbers may share a lane, and `bits_of` parts them
    reads_formats = False  # it parses formatted numbers, dates by a pattern, and times of day

    input_row = "rf_source"  # what the final SELECT calls the input's row
    double_type = "DOUBLE"
    text_type = "STRING"
    least, greatest, trim = "LEAST", "GREATEST", "TRIM"
    printed_flags = ("false", "true")  # a boolean as text
    # A cast that reads a plain number from a column of any type, and gives NULL where it cannot.
    try_cast: str | None = None
    quoted = r"'[^']*'|\"[^\"]*\"|`[^`]*`"  # matches a string or a quoted name
    type_names: ClassVar[Mapping[str, str]] = {}  # for each family, what `is_family` looks for

    # Names and literals

    def identifier(self, name: str) -> str:
        return doubled(name, '"')

    def table(self, name: str) -> str:
        return ".".join(map(self.identifier, split_name(name)))

    def input_column(self, name: str) -> str:
        """How a query names the column that a model's input is in."""
        return self.identifier(name)

    def legal_name(self, name: str) -> str:
        """The nearest name that an output column may have."""
        return name

    @abstractmethod
    def string(self, text: str) -> str: ...

    def double(self, value: float) -> str:
        """The shortest literal that is read as exactly this double, and never as a DECIMAL."""
        text = repr(float(value)).removesuffix(".0")
        return text.replace("e+", "e") if "e" in text else text + "e0"

    def whole(self, value: float) -> str:
        """A whole number in a leaf."""
        return str(int(value))

    def class_value(self, name: str, sql_type: str) -> str:
        """A class, in the type nearest to the label's DuckDB type."""
        if sql_type == "VARCHAR":
            return self.string(name)
        if sql_type == "BOOLEAN":
            return "(1 = 1)" if name == "true" else "(1 = 0)"
        return str(int(name)) if re.fullmatch(r"-?\d+", name) else self.double(float(name))

    # Expressions

    def as_double(self, value: str) -> str:
        return f"CAST({value} AS {self.double_type})"

    def is_present(self, value: str) -> str:
        """Whether a double is neither NULL nor NaN."""
        return f"{value} IS NOT NULL"

    def bits_of(self, total: str, start: int, count: int) -> str:
        return f"((CAST({total} AS BIGINT) >> {start}) & {2**count - 1})"

    def result(self, alias: str, place: int) -> str:
        """A column of the last step, seen from the final SELECT."""
        return f"rf_result.{alias}"

    def shown(self, name: str) -> str:
        """A column of the input table, seen from the final SELECT."""
        return f"{self.input_row}.{self.input_column(name)}"

    @abstractmethod
    def fail(self, message: str) -> str:
        """A double whose evaluation stops the query with this message."""

    def matches(self, text: str, pattern: str) -> str:
        """Whether a regular expression matches anywhere in the text."""
        return f"REGEXP_CONTAINS({text}, {self.string(pattern)})"

    @abstractmethod
    def part_of_day(self, part: str, days: str) -> str:
        """The `month` or the `day_of_year` of the date so many days after 1970 began."""

    # Reading a column whose type is known only when the query runs. Whatever the type, each of
    # these must compile, but it is evaluated only for a column of its own family.

    @abstractmethod
    def is_family(self, column: str, families: Sequence[str]) -> str:
        """Whether the column's type is of one of these families, which are in `type_names`."""

    def by_family(self, column: str, branches: Mapping[str, str], otherwise: str) -> str:
        """The branch for the family of the column's type."""
        families: dict[str, list[str]] = {}
        for family, branch in branches.items():
            if family in self.type_names:
                families.setdefault(branch, []).append(family)
        arms = [(self.is_family(column, own), branch) for branch, own in families.items()]
        return case_of("", arms, otherwise)

    def printed(self, column: str) -> str:
        """A value of any type as text."""
        return f"CAST({column} AS {self.text_type})"

    def text(self, column: str) -> str:
        return f"{self.trim}({self.printed(column)}, {self.string(SPACES)})"

    def composed(self, text: str, levels: Sequence[str]) -> str:
        """The text in Unicode's composed form, at least where it is one of the levels."""
        pairs = ((unicodedata.normalize("NFD", level), level) for level in levels)
        arms = [
            (self.exact(self.string(apart)), self.string(level))
            for apart, level in pairs
            if apart != level
        ]
        return case_of(self.exact(text), arms, text)

    def exact(self, text: str) -> str:
        """Text in a form that equals only itself, under any collation."""
        return text

    def is_marker(self, column: str, markers: Sequence[str]) -> str:
        return f"LOWER({self.text(column)}) IN ({', '.join(map(self.string, markers))})"

    def number(self, column: str) -> str:
        return self.as_double(column)

    def by_flag(self, column: str, results: Sequence[object]) -> str:
        """The first result where a boolean is false, and the second where it is true."""
        arms = zip(map(self.string, self.printed_flags), results, strict=True)
        return self.as_double(case_of(self.printed(column), arms))

    def place_of_text(self, text: str, levels: Sequence[str]) -> str:
        """Where the text is among the levels, as a double, or NULL."""
        arms = [(self.exact(self.string(level)), place) for place, level in enumerate(levels)]
        return self.as_double(case_of(self.exact(text), arms))

    def place_of_number(self, number: str, codes: Sequence[float]) -> str:
        arms = [(self.double(code), place) for place, code in enumerate(codes)]
        return self.as_double(case_of(number, arms))

    def parse_number(self, column: str, spelling: Spelling) -> list[str]:
        """Attempts to read text as a double, each of which gives NULL where it fails."""
        text = self.text(column)
        return [case_of("", [(self.matches(text, f"^{PLAIN_NUMBER}$"), self.as_double(text))])]

    @abstractmethod
    def parse_instant(self, column: str, spelling: Spelling) -> list[str]:
        """Attempts to read text as seconds since 1970 began in UTC."""

    def instant(self, column: str, family: str, zoned: bool, refuse: Refuse) -> str | None:
        """The seconds of a DATE or ZONED value, or None to parse it as it is printed.

        `zoned` says whether the model was trained on times with a zone.
        """
        return None

    def clock_branches(self, column: str) -> dict[str, str]:
        """With `reads_formats`: the seconds of a CLOCK and of a DURATION value."""
        raise NotImplementedError

    def parse_clock(self, column: str, spelling: Spelling) -> list[str]:
        """With `reads_formats`: attempts to read text as seconds since midnight."""
        raise NotImplementedError

    def seconds(self, microseconds: str) -> str:
        return f"{self.as_double(microseconds)} / 1000000"
