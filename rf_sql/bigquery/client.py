"""Runs jobs in BigQuery itself, through google-cloud-bigquery."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rf_sql.data.connections import Relation
from rf_sql.data.output import written
from rf_sql.errors import RfSqlError, log

try:
    from google.api_core import exceptions
    from google.auth import credentials
    from google.auth import exceptions as auth_exceptions
    from google.cloud import bigquery
except ImportError as error:
    raise RfSqlError(
        "BigQuery itself needs google-cloud-bigquery: install the extra [bigquery]."
    ) from error

# Repeats a failed HTTP call, with the same job id, so it can never start a second job.
_RETRY = bigquery.DEFAULT_RETRY.with_timeout(30)
_REQUEST_SECONDS = 120
_PROGRESS_SECONDS = 15
_ADVICE = {
    400: ("BigQuery rejected the statement", "Correct it and run it again."),
    403: ("BigQuery refused", "Check your permissions, the project's billing and its quotas."),
    404: ("BigQuery did not find something", "Check its name, and the location."),
    409: ("It already exists in BigQuery", "Choose another name, or replace it."),
}


def make_client(project: str, endpoint: str | None = None) -> Any:
    """A client with the user's default credentials. An emulator is never sent any."""
    endpoint = endpoint or os.environ.get("BIGQUERY_EMULATOR_HOST")
    with _plain_errors():
        if not endpoint:
            return bigquery.Client(project)
        anonymous = credentials.AnonymousCredentials()  # type: ignore[no-untyped-call]
        return bigquery.Client(project, anonymous, client_options={"api_endpoint": endpoint})


def run_job(
    client: Any,
    sql: str,
    *,
    dry_run: bool = False,
    maximum_bytes_billed: int | None = None,
    location: str | None = None,
) -> Any:
    config = bigquery.QueryJobConfig(dry_run=dry_run, use_query_cache=not dry_run)
    if maximum_bytes_billed is not None:
        config.maximum_bytes_billed = maximum_bytes_billed
    with _plain_errors():
        # Without job_retry=None the client would submit, and be billed for, a failed job again.
        job = client.query(
            sql, config, location=location, retry=_RETRY, timeout=_REQUEST_SECONDS, job_retry=None
        )
        if dry_run:
            return job.total_bytes_processed or 0
        _wait(job)
        return job.result(retry=_RETRY, job_retry=None).to_arrow(create_bqstorage_client=False)


def load_table(
    client: Any, rows: Relation, table: str, replace: bool, location: str | None
) -> None:
    config = bigquery.LoadJobConfig(
        source_format="PARQUET", write_disposition="WRITE_TRUNCATE" if replace else "WRITE_EMPTY"
    )
    if "." not in table:
        raise RfSqlError(f"Name the table with its dataset, as in my_dataset.{table}.")
    with written(rows, ".parquet") as file, _plain_errors():
        job = client.load_table_from_file(
            file, table, size=os.path.getsize(file.name), job_config=config, location=location
        )
        _wait(job)
        job.result(retry=_RETRY)


def _wait(job: Any) -> None:
    log.info(f"Started job {job.job_id}. It goes on in BigQuery even if this program is stopped.")
    started = reported = time.monotonic()
    while not job.done(retry=_RETRY):
        time.sleep(min(0.1 + (time.monotonic() - started) / 10, 5))
        if time.monotonic() - reported > _PROGRESS_SECONDS:
            reported = time.monotonic()
            log.info(f"Job {job.job_id} is {job.state.lower()} after {reported - started:,.0f} s.")


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except exceptions.GoogleAPICallError as error:
        what, advice = _ADVICE.get(
            error.code or 0, ("The BigQuery job failed", "It was not submitted again.")
        )
        details = [own.get("message") for own in error.errors if isinstance(own, dict)]
        cause = next(filter(None, details), error.message)
        raise RfSqlError(f"{what}: {cause.rstrip('.')}. {advice}") from error
    except (exceptions.RetryError, OSError) as error:
        raise RfSqlError(f"Cannot reach BigQuery: {error}") from error
    except auth_exceptions.GoogleAuthError as error:
        raise RfSqlError(f"{error} Sign in with: gcloud auth application-default login") from error
