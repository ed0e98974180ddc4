"""Writes and reads the model file. docs/architecture.md describes the format."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rf_sql.errors import RfSqlError
from rf_sql.files import PathLike, replacing
from rf_sql.forest.arrays import NODE, Array, Cuts, Forest
from rf_sql.interval import Intervals
from rf_sql.record import ModelRecord
from rf_sql.storage.checks import check_model
from rf_sql.storage.migration import from_format_1
from rf_sql.storage.schema import from_json, multiples_from_json, to_json

FORMAT_VERSION = 2
_KEY = "rf_sql"
_CHECKSUM_TAG = b"rf_sql-sha256:"  # the file's SHA-256 follows, taken with zeros in its own place
_BLANK = b"0" * 64


def save(model: ModelRecord, path: PathLike) -> None:
    with replacing(path) as draft:
        draft.write_bytes(to_bytes(model))


def load(path: PathLike) -> ModelRecord:
    try:
        return from_bytes(Path(path).read_bytes(), repr(str(path)))
    except OSError as error:
        raise RfSqlError(f"Cannot read the model {str(path)!r}: {error.strerror}.") from error


def to_bytes(model: ModelRecord) -> bytearray:
    forest = model.forest
    arrays = {name: forest.nodes[name] for name in NODE.names or ()}
    arrays |= {"weight": forest.weight, "gain": forest.gain}
    arrays |= {"cut_value": forest.cuts.values, "leaf_value": forest.values.ravel()}
    if model.intervals:
        arrays["leaf_error"] = model.intervals.errors
    n_rows = max(map(len, arrays.values()))
    table = pa.table({name: _padded(array, n_rows) for name, array in arrays.items()})
    metadata = {
        "format": FORMAT_VERSION,
        **to_json(model),
        "roots": forest.roots.tolist(),
        "cut_starts": forest.cuts.starts.tolist(),
        "n_values": len(forest.values),
    }
    sink = pa.BufferOutputStream()
    options = {"use_dictionary": False, "write_statistics": False, "store_schema": False}
    with pq.ParquetWriter(sink, table.schema, compression="snappy", **options) as writer:
        writer.write_table(table)
        # Users' text could hold the tag, so it is escaped wherever it appears in the JSON.
        text = json.dumps(metadata).replace(_CHECKSUM_TAG.decode(), "rf_sql\\u002dsha256:")
        writer.add_key_value_metadata({_KEY: text, "checksum": _CHECKSUM_TAG + _BLANK})
    content = bytearray(sink.getvalue())
    where, checksum = _checksum(content)
    content[where] = checksum
    return content


def from_bytes(content: bytes, title: str, *, check: bool = True) -> ModelRecord:
    is_pickle = content[:1] == b"\x80"  # of a model, which holds the file
    if is_pickle or (_CHECKSUM_TAG not in content[-4096:] and _CHECKSUM_TAG not in content):
        raise RfSqlError(f"{title} is not an rf_sql model, or it was cut short.")
    where, checksum = _checksum(content)
    if content[where] != checksum:
        raise RfSqlError(f"{title} is damaged: its checksum does not match. Restore or retrain it.")
    with _invalid_if_it_fails(title):
        # Arrow's threads let go of a buffer late. If Python owned it, that could abort its exit.
        buffer = pa.allocate_buffer(len(content))
        memoryview(buffer).cast("B")[:] = content
        file = pq.ParquetFile(pa.BufferReader(buffer))
        metadata = json.loads(file.metadata.metadata[_KEY.encode()])
        version = metadata["format"]
    if version not in (1, FORMAT_VERSION):
        raise RfSqlError(
            f"{title} has format version {version!r}, and this rf_sql reads up to version "
            f"{FORMAT_VERSION}. Upgrade rf_sql."
        )
    with _invalid_if_it_fails(title):
        parts = metadata, file.read()
        model = _model(*(from_format_1(*parts) if version == 1 else parts))
        if check:
            check_model(model)
    return model


@contextmanager
def _invalid_if_it_fails(title: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError, TypeError, LookupError, OverflowError, OSError) as error:
        raise RfSqlError(f"{title} is not a valid model: {str(error).rstrip('.')}.") from error


def _checksum(content: bytes | bytearray) -> tuple[slice, bytes]:
    """Where the checksum stands, and what it should be."""
    start = content.rindex(_CHECKSUM_TAG) + len(_CHECKSUM_TAG)
    digest = hashlib.sha256(memoryview(content)[:start])
    digest.update(_BLANK + content[start + len(_BLANK) :])
    return slice(start, start + len(_BLANK)), digest.hexdigest().encode()


def _padded(array: Array, n_rows: int) -> pa.ChunkedArray:
    """A column, filled up with NULLs. Going through its buffer spares Arrow importing pandas."""
    type_ = pa.from_numpy_dtype(array.dtype)
    own = pa.Array.from_buffers(
        type_, len(array), [None, pa.py_buffer(np.ascontiguousarray(array))]
    )
    return pa.chunked_array([own, pa.nulls(n_rows - len(array), type_)])


def _model(metadata: dict[str, Any], table: pa.Table) -> ModelRecord:
    parts = from_json(metadata)
    roots, starts = (np.array(metadata[key], np.int64, ndmin=1) for key in ("roots", "cut_starts"))

    def column(name: str, length: int, dtype: Any) -> Array:
        own = table[name][:length].combine_chunks()
        if own.type != pa.from_numpy_dtype(dtype) or own.null_count or len(own) != length:
            raise ValueError(f"the column {name} is incomplete")
        if not length:
            return np.empty(0, dtype)
        return np.frombuffer(
            own.buffers()[1], dtype, length, own.offset * np.dtype(dtype).itemsize
        ).copy()

    n_nodes, width = int(roots[-1]), parts["head"].n_scores
    weight, gain = (column(name, n_nodes, np.float32) for name in ("weight", "gain"))
    nodes = np.empty(n_nodes, NODE)
    for name in NODE.names or ():
        nodes[name] = column(name, n_nodes, NODE[name])
    cuts = Cuts(column("cut_value", int(starts[-1]), np.float64), starts)
    values = column("leaf_value", metadata["n_values"] * width, np.float64).reshape(-1, width)
    forest = Forest(cuts, nodes, weight, gain, roots, values)
    if multiples := multiples_from_json(metadata):
        errors = column("leaf_error", int(np.count_nonzero(~forest.is_split)), np.float32)
        parts["intervals"] = Intervals(errors, multiples)
    return ModelRecord(forest=forest, **parts)
