"""Spreads independent pieces of work over threads, or over the user's joblib backend."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import joblib


def count_workers(n_jobs: int | None) -> int:
    """scikit-learn's `n_jobs`, except that None means every core."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _CORES + 1 + (n_jobs or -1))


_CORES: int = joblib.cpu_count()


def slices(total: int, size: int) -> list[slice]:
    """Cut `range(total)` into consecutive pieces of at most `size`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def on_threads[Piece, Result](
    work: Callable[[Piece], Result], pieces: Sequence[Piece], n_jobs: int | None
) -> Iterator[Result]:
    """Yield each piece's result in order, with only a few finished results waiting at a time."""
    workers = count_workers(n_jobs)
    if min(workers, len(pieces)) <= 1:
        yield from map(work, pieces)
        return
    pool = _pool(workers, os.getpid())
    pending: deque[Future[Result]] = deque()
    try:
        for piece in pieces:
            pending.append(pool.submit(work, piece))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Threads are kept, since starting them would take as long as a small prediction."""
    return ThreadPoolExecutor(workers, "rf_sql")


def on_backend[Piece, Result](
    work: Callable[[Any, Piece], Result], shared: Any, pieces: Sequence[Piece], n_jobs: int | None
) -> Iterator[Result]:
    """Like `on_threads`, but on the backend that `joblib.parallel_config` chose, if any.

    Dask is sent `shared` once for each worker.
    joblib's own threads are passed over: it polls them every 10 ms, longer than a small fit takes.
    """
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    n_jobs = n_jobs or joblib.parallel.get_active_backend()[1]
    if getattr(backend, "supports_sharedmem", False):
        return on_threads(lambda piece: work(shared, piece), pieces, n_jobs)
    if client := getattr(backend, "client", None):
        (shared,) = client.scatter([shared], broadcast=True, hash=False)
        # Not through joblib, which would run the work here if only one worker were left.
        futures = [client.submit(work, shared, piece, pure=False) for piece in pieces]
        return (future.result() for future in futures)
    parallel = joblib.Parallel(n_jobs=n_jobs or -1, batch_size=1)
    return iter(parallel(joblib.delayed(work)(shared, piece) for piece in pieces))
