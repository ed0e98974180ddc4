"""What users can say about a file, declared once for the library and the command line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from rf_sql.errors import RfSqlError, check_count, suggestion


def _declare(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class ReadOptions:
    encoding: str = _declare("utf-8", "The file's encoding, such as cp1252, latin-1 or utf-16.")
    delimiter: str | None = _declare(None, "The character between columns, or 'tab'.")
    skip: int | None = _declare(None, "The number of lines above the header.")
    header: bool = _declare(True, "Whether a line names the columns. If not: column0, column1...")
    sheet: str | None = _declare(None, "The sheet of a workbook. By default, the largest.")
    na: Sequence[str] = _declare((), "A further value that means missing. Can be repeated.")
    default_na: bool = _declare(True, "Whether NA, N/A, null, ? and the like mean missing.")
    decimal: str | None = _declare(None, "The decimal mark in numbers: '.' or ','.")
    date_format: Sequence[str] = _declare((), "A date format, such as %d/%m/%Y. Can be repeated.")
    latest_year: int | None = _declare(
        None, "The latest year that two digits, as in 1/6/55, can mean."
    )
    coerce: bool = _declare(False, "Whether values that do not fit their column count as missing.")

    def __post_init__(self) -> None:
        for name in ("na", "date_format"):
            object.__setattr__(self, name, tuple(map(str, as_list(getattr(self, name)))))
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (
            not isinstance(self.delimiter, str) or len(self.delimiter.encode()) != 1
        ):
            raise RfSqlError(f"delimiter must be one ASCII character, not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise RfSqlError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        check_count("skip", self.skip, 0)
        check_count("latest_year", self.latest_year, 100)

    @property
    def markers(self) -> tuple[str, ...]:
        return tuple(marker.strip().lower() for marker in self.na)

    @property
    def sentinels(self) -> tuple[float, ...]:
        """The markers that are numbers."""
        numbers = (own for own in self.markers if re.fullmatch(r"[+-]?\d+([.,]\d+)?", own))
        return tuple(float(number.replace(",", ".")) for number in numbers)

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> ReadOptions:
        """Build from keyword arguments, refusing by name any that do not exist."""
        options = cls.take(rest := dict(keywords))
        for name in rest:
            hint = suggestion(name, [declared.name for declared in fields(cls)])
            raise RfSqlError(f"There is no argument or reading option {name!r}. {hint}")
        return options

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> ReadOptions:
        """Remove the reading options from keyword arguments."""
        names = [declared.name for declared in fields(cls) if declared.name in keywords]
        return cls(**{name: keywords.pop(name) for name in names})


def as_list(given: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if given is None:
        return []
    return [given] if isinstance(given, str | int | float) else list(given)
