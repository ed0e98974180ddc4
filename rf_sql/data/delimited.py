"""Reads CSV and its relatives as text. CleverCSV finds the delimiter and Arrow splits the lines.

DuckDB's own reader is not used: it can drop, merge or collapse rows without an error.
"""

import csv
import gzip
import io
import itertools
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rf_sql.data import grid
from rf_sql.data.extra_rows import before_removal, extra_rows, without_rows
from rf_sql.data.options import ReadOptions
from rf_sql.data.source import Sheet
from rf_sql.data.spool import spool
from rf_sql.dialects.spelling import SPACES
from rf_sql.errors import RfSqlError

_SNIFFED_CHARACTERS = 8_000
_LONGEST_SNIFFED = 10_000  # of one line
_MOST_SHORT_LINES = 10_000
_COUNTED_COLUMNS = 500
_BLOCK_BYTES = 16 * 2**20  # also the longest row


class DelimitedFile:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options, self._where = path, options, repr(str(path))
        self._n_empty = 0
        self._footer: list[str] = []
        self._short_lines: list[pyarrow.csv.InvalidRow] = []  # titles or a footer, or else faults
        self._ragged_lines: list[int] = []  # the numbers of all the lines that Arrow skipped
        self._empty_rows = [np.empty(0, int)]  # among those that it gave
        self._bad_line: str | None = None
        self._total = False
        self._filled: set[str] = set()
        self.delimiter = options.delimiter or ","

    def read(self) -> Sheet:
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

    def _read(self) -> Sheet:
        head, skipped, line_ends = self._head()
        layout = grid.find_layout(head, self._options, self._where)
        names, skip = grid.column_names(layout.names), skipped + line_ends[layout.first_row]
        schema = pa.schema([(name, pa.string()) for name in names])
        rows = spool(self._batches(schema, skip, head, layout), schema)
        extra, quirks = extra_rows(rows, layout, self._where)
        # The lines that are not among `rows`, counted from the first line below the header.
        ragged = np.array(self._ragged_lines, int) - skip - 1
        gone = np.union1d(ragged, before_removal(np.concatenate(self._empty_rows), ragged))
        for line in self._short_lines:
            next_row = line.number - skip - 1 - np.searchsorted(gone, line.number - skip - 1)
            if next_row >= len(rows) and grid.filled(self._cells(line)) == [0]:
                self._footer.append(line.text)
            elif next_row not in extra:
                raise RfSqlError(f"{self._where}: {self._ragged(line)}")
        grid.report_dropped(
            self._where, empty=self._n_empty, footer=self._footer, total=self._total
        )

        def line_of(row: int) -> int:
            row = before_removal(row, extra)
            above = (pc.count_substring(own[:row], "\n") for own in rows.columns[:_COUNTED_COLUMNS])
            n_breaks = sum(pc.sum(own).as_py() or 0 for own in above)  # inside quoted values
            return int(skip + 1 + before_removal(row, gone) + n_breaks)

        kept = [i for i, name in enumerate(names) if layout.names[i] or name in self._filled]
        table = rows.select(kept)
        return Sheet(without_rows(table, extra) if extra else table, line_of, quirks)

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
            cut = (
                own[:_LONGEST_SNIFFED].rstrip("\n") + "\n" for own in lines[:count] if own.strip()
            )
            sample = "".join(cut).replace("\0", "")
            found = clevercsv.Sniffer().sniff(sample, delimiters=",;\t|") if sample else None
            self.delimiter = (found and found.delimiter) or ","
        if declared := re.match(r"sep=.\n", text):  # Excel's hint, which is not a row
            text, skip = text[declared.end() :], skip + 1
        csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))
        reader = csv.reader(io.StringIO(text), delimiter=self.delimiter)
        rows = [(row, reader.line_num) for row in reader]
        return [row for row, _ in rows], skip, [0, *(end for _, end in rows)]

    def _batches(
        self, schema: pa.Schema, skip: int, head: list[list[str]], layout: grid.Layout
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
                    invalid_row_handler=partial(self._on_ragged_line, max(layout.title_width, 1)),
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=schema, null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid as error:
            if re.search("Empty CSV file|Could not skip initial", str(error)):
                return  # a header and no rows
            raise
        previous, n_read = None, 0
        for batch in reader:
            in_use = self._rows_in_use(batch, layout)
            if in_use.true_count:
                if previous is not None:
                    yield previous
                previous = batch.filter(in_use) if in_use.false_count else batch
            self._empty_rows.append(n_read + np.flatnonzero(~np.asarray(in_use)))
            self._n_empty += in_use.false_count
            n_read += len(batch)
        if previous is not None:
            yield self._without_total(previous, head)

    def _rows_in_use(self, batch: pa.RecordBatch, layout: grid.Layout) -> pa.Array:
        """Which rows hold more than spaces. It also notes which columns do."""
        in_use = pa.repeat(False, len(batch))
        for place, name in enumerate(batch.schema.names):
            is_known = name in self._filled or (layout.names[place] and len(self._filled) > 2)
            if is_known and not in_use.false_count:
                continue
            column = batch.column(place)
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
                self._footer.append(note)
                return batch[:-1]
        self._total = grid.is_total(last, [row for row in head if row != last])
        return batch[:-1] if self._total else batch

    def _cells(self, line: pyarrow.csv.InvalidRow) -> list[str]:
        return next(csv.reader([line.text], delimiter=self.delimiter), [])

    def _on_ragged_line(self, title_width: int, line: pyarrow.csv.InvalidRow) -> str:
        self._ragged_lines.append(line.number)
        if not (cells := grid.filled(self._cells(line))):
            self._n_empty += not self._short_lines
        elif len(cells) <= title_width and len(self._short_lines) < _MOST_SHORT_LINES:
            self._short_lines.append(line)
        else:
            self._bad_line = self._ragged(line)
            return "error"
        return "skip"

    def _ragged(self, line: pyarrow.csv.InvalidRow) -> str:
        return (
            f"line {line.number:,} has {line.actual_columns} value(s) where the table has "
            f"{line.expected_columns} columns: {line.text[:80]!r}. Mend the line, or set "
            f"--delimiter (now {self.delimiter!r}) or --skip."
        )
