"""Holds rows that have been read once: in memory, or if they are many, on disk."""

import itertools
import mmap
import tempfile
from collections.abc import Iterable

import pyarrow as pa

_BYTES_IN_MEMORY = 128 * 2**20


def spool(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """The file has no name, so the system frees it with the table, even after a crash."""
    batches, held, size = iter(batches), list[pa.RecordBatch](), 0
    while size < _BYTES_IN_MEMORY:
        if (batch := next(batches, None)) is None:
            return pa.Table.from_batches(held, schema)
        held.append(batch)
        size += batch.nbytes
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in itertools.chain(held, batches):
                writer.write_batch(batch)
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()
