"""Reads CSV and its relatives as text. CleverCSV finds the delimiter and Arrow splits the lines.

DuckDB's own reader is not used: it can drop, merge or collapse rows without an error.
"""

import csv
import gzip
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rf_sql.data import grid
from rf_sql.data.options import ReadOptions
from rf_sql.data.spool import spool
from rf_sql.dialects.spelling import SPACES
from rf_sql.errors import RfSqlError

_SNIFFED_CHARACTERS = 8_000
_BLOCK_BYTES = 16 * 2**20  # also the longest row


class DelimitedFile:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options, self._where = path, options, repr(str(path))
        self._n_empty = 0
        self._footer: list[tuple[int, str]] = []
        self._bad_line: str | None = None
        self._total = False
        self._filled: set[str] = set()
        self.delimiter = options.delimiter or ","

    def read(self) -> tuple[pa.Table, list[str]]:
        """The rows, and the columns in use."""
        try:
            return self._read()
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise RfSqlError(
                    f"{self._where} is not {self._options.encoding} text. Name its encoding, such "
                    "as --encoding cp1252 for Excel on Windows, or --encoding utf-16."
                ) from error
            raise RfSqlError(f"{self._where}: {self._bad_line or error}") from error
        except LookupError as error:
            raise RfSqlError(f"There is no encoding {self._options.encoding!r}.") from error
        except (OSError, EOFError, csv.Error, clevercsv.Error) as error:
            raise RfSqlError(f"Cannot read {self._where}: {error}.") from error

    def _read(self) -> tuple[pa.Table, list[str]]:
        head, skipped, line_ends = self._head()
        layout = grid.find_layout(head, self._options, self._where)
        names = grid.column_names(layout.names)
        schema = pa.schema([(name, pa.string()) for name in names])
        batches = self._batches(schema, skipped + line_ends[layout.first_row], head)
        rows = spool(batches, schema)
        footer = [text for _, text in self._footer]
        grid.report_dropped(self._where, empty=self._n_empty, footer=footer, total=self._total)
        kept = zip(names, layout.names, strict=True)
        return rows, [name for name, given in kept if given or name in self._filled]

    def _head(self) -> tuple[list[list[str]], int, list[int]]:
        """The first rows, the lines skipped above them, and the line count before each row."""
        opener = gzip.open if self._path.suffix.lower() == ".gz" else open
        skip = self._options.skip or 0
        with opener(self._path, "rt", encoding=self._options.encoding) as file:
            lines = list(itertools.islice(file, skip, skip + grid.HEAD_ROWS))
        text = "".join(lines).removeprefix("\ufeff")
        if "\0" in text[:2]:
            raise UnicodeError
        if self._options.delimiter is None:
            ends = itertools.accumulate(map(len, lines))
            count = max(5, sum(end < _SNIFFED_CHARACTERS for end in ends))
            sample = "".join(line for line in lines[:count] if line.strip()).replace("\0", "")
            found = clevercsv.Sniffer().sniff(sample, delimiters=",;\t|") if sample else None
            self.delimiter = (found and found.delimiter) or ","
        if declared := re.match(r"sep=.\n", text):  # Excel's hint, which is not a row
            text, skip = text[declared.end() :], skip + 1
        csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))
        reader = csv.reader(io.StringIO(text), delimiter=self.delimiter)
        rows = [(row, reader.line_num) for row in reader]
        return [row for row, _ in rows], skip, [0, *(end for _, end in rows)]

    def _batches(
        self, schema: pa.Schema, skip: int, head: list[list[str]]
    ) -> Iterator[pa.RecordBatch]:
        """The rows of data. Each batch is held back until it is known not to be the last."""
        compression = "gzip" if self._path.suffix.lower() == ".gz" else None
        try:
            reader = pyarrow.csv.open_csv(
                pa.input_stream(self._path, compression=compression),
                pyarrow.csv.ReadOptions(
                    column_names=schema.names,
                    skip_rows=skip,
                    encoding=self._options.encoding,
                    block_size=_BLOCK_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=self._on_ragged_line,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=schema, null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid as error:
            if re.search("Empty CSV file|Could not skip initial", str(error)):
                return  # a header and no rows
            raise
        previous, n_read, n_to_last_row = None, 0, 0
        for batch in reader:
            in_use = self._rows_in_use(batch)
            if len(indexes := pc.indices_nonzero(in_use)):
                if previous is not None:
                    yield previous
                previous = batch if len(indexes) == len(batch) else batch.filter(in_use)
                n_to_last_row = n_read + indexes[-1].as_py() + 1
            self._n_empty += len(batch) - len(indexes)
            n_read += len(batch)
        if self._footer and self._footer[0][0] <= skip + n_to_last_row:
            raise RfSqlError(f"{self._where}: {self._ragged(*self._footer[0], 1, len(schema))}")
        if previous is not None:
            yield self._without_total(previous, head)

    def _rows_in_use(self, batch: pa.RecordBatch) -> pa.Array:
        """Which rows hold more than spaces. It also notes which columns do."""
        in_use = pa.repeat(False, len(batch))
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if name in self._filled and not in_use.false_count:
                continue
            has_text = pc.not_equal(pc.utf8_trim(column, SPACES), "").fill_null(False)
            in_use = pc.or_(in_use, has_text)
            if has_text.true_count:
                self._filled.add(name)
        return in_use

    def _without_total(self, batch: pa.RecordBatch, head: list[list[str]]) -> pa.RecordBatch:
        last = [column[-1].as_py() or "" for column in batch.columns]
        swallowed = [line.count(self.delimiter) for line in last[-1].splitlines()[1:] if line]
        if swallowed and (last[-1].endswith("\n") or set(swallowed) == {len(last) - 1}):
            raise RfSqlError(
                f"{self._where}: the quote before {last[-1][:40]!r} is never closed. Close it."
            )
        if len(grid.filled(last)) == 1 and sum(len(grid.filled(row)) == 1 for row in head) <= 1:
            note = last[grid.filled(last)[0]]
            if len(self._filled) > 2 and len(note.split()) > 2:
                self._footer.insert(0, (0, note))
                return batch[:-1]
        self._total = grid.is_total(last, [row for row in head if row != last])
        return batch[:-1] if self._total else batch

    def _on_ragged_line(self, line: pyarrow.csv.InvalidRow) -> str:
        cells = next(csv.reader([line.text], delimiter=self.delimiter), [])
        if not grid.filled(cells):
            self._n_empty += not self._footer
        elif grid.filled(cells) == [0]:
            self._footer.append((line.number, line.text))  # allowed only below the table
        else:
            counts = line.actual_columns, line.expected_columns
            self._bad_line = self._ragged(line.number, line.text, *counts)
            return "error"
        return "skip"

    def _ragged(self, number: int, text: str, found: int, wanted: int) -> str:
        return (
            f"line {number:,} has {found} value(s) where the table has {wanted} columns: "
            f"{text[:80]!r}. Mend the line, or set --delimiter (now {self.delimiter!r}) or --skip."
        )
