"""Writes files so that a failure at any moment leaves the previous contents whole."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rf_sql.errors import RfSqlError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or is also an input."""
    path = Path(path)
    if not path.parent.is_dir():
        raise RfSqlError(f"Cannot write {str(path)!r}: its folder does not exist. Create it first.")
    if not path.exists():
        return
    if not path.is_file():
        raise RfSqlError(f"Cannot write {str(path)!r}: it is not a regular file. Name a file.")
    if any(os.path.exists(source) and path.samefile(source) for source in inputs):
        raise RfSqlError(f"{str(path)!r} is also an input. Write the output to another file.")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write. If the block succeeds, that file takes the place of `path`."""
    check_output(path)
    target = Path(path).resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".rf-sql-", dir=target.parent) as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise RfSqlError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from error


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
