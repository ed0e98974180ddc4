"""Runs jobs in BigQuery itself, through google-cloud-bigquery."""

import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, datetime
from datetime import time as clock
from decimal import Decimal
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
# Once a job is being paid for, an outage of this many seconds is waited out.
_PATIENT_RETRY = bigquery.DEFAULT_RETRY.with_timeout(1800).with_delay(maximum=15)
_PARAMETER_TYPES = {bool: "BOOL", int: "INT64", float: "FLOAT64", str: "STRING", bytes: "BYTES"}
_PARAMETER_TYPES |= {Decimal: "NUMERIC", datetime: "DATETIME", date: "DATE", clock: "TIME"}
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
    sql: str | None,
    parameters: Mapping[str, Any],
    *,
    dry_run: bool = False,
    maximum_bytes_billed: int | None = None,
    location: str | None = None,
    destination: str | None = None,
    replace: bool = False,
    max_rows: int | None = None,
    job_id: str | None = None,
) -> Any:
    config = bigquery.QueryJobConfig(dry_run=dry_run, use_query_cache=not dry_run)
    config.query_parameters = [_parameter(name, value) for name, value in parameters.items()]
    if maximum_bytes_billed is not None:
        config.maximum_bytes_billed = maximum_bytes_billed
    if destination:
        config.destination = _table(client, destination)
        config.write_disposition = _disposition(replace)
    job_id = job_id or f"rf_sql_{uuid.uuid4().hex}"
    way_back = f" Job {job_id} may still be running. Return to it with job_id (--job-id)."
    with _plain_errors(way_back * (not dry_run)):
        job = None
        if sql is not None:
            # A conflict means that an attempt whose answer was lost did start the job.
            with suppress(exceptions.Conflict):
                # Without job_retry=None the client would submit, and pay for, a failed job again.
                job = client.query(
                    sql,
                    config,
                    job_id,
                    location=location,
                    retry=_RETRY,
                    timeout=_REQUEST_SECONDS,
                    job_retry=None,
                )
        job = job or client.get_job(job_id, location=location, retry=_RETRY)
        if dry_run:
            _say_what_is_unchecked(sql or "")
            return job.total_bytes_processed or 0
        _wait(job)
        rows = job.result(retry=_PATIENT_RETRY, job_retry=None, max_results=max_rows)
        return rows.to_arrow(create_bqstorage_client=False)


def _say_what_is_unchecked(sql: str) -> None:
    from rf_sql.bigquery.googlesql.parsing import tokenize, words_of

    words = words_of(tokenize(sql))
    starts = [i for i, word in enumerate(words) if word != ";" and (not i or words[i - 1] == ";")]
    defining = [i for i in starts if words[i] in ("CREATE", "DROP", "ALTER")]
    if unchecked := sum(start > defining[0] for start in starts) if defining else 0:
        log.warning(
            f"A dry run stops after the first CREATE, DROP or ALTER, so {unchecked:,} later "
            "statement(s) were neither checked nor estimated. A local run checks them all."
        )
    if any("MODEL" in words[i : i + 4] and words[i] == "CREATE" for i in starts):
        log.warning("BigQuery gives no estimate of what training a forest costs.")


def _parameter(name: str, value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    first = next((own for own in items if own is not None), 0)
    kind = next((kind for own, kind in _PARAMETER_TYPES.items() if isinstance(first, own)), None)
    if kind is None:
        raise RfSqlError(
            f"The parameter {name!r} is a {type(first).__name__}, which BigQuery lacks."
        )
    kind = "TIMESTAMP" if getattr(first, "tzinfo", None) else kind
    form = bigquery.ArrayQueryParameter if items is value else bigquery.ScalarQueryParameter
    return form(name, kind, value)


def _table(client: Any, name: str) -> Any:
    if "." not in name:
        raise RfSqlError(f"Name the table with its dataset, as in my_dataset.{name}.")
    return bigquery.TableReference.from_string(name.replace("`", ""), client.project)


def _disposition(replace: bool) -> str:
    return "WRITE_TRUNCATE" if replace else "WRITE_EMPTY"


def load_table(
    client: Any, rows: Relation, table: str, replace: bool, location: str | None
) -> None:
    config = bigquery.LoadJobConfig(
        source_format="PARQUET", write_disposition=_disposition(replace)
    )
    lists = bigquery.ParquetOptions()  # type: ignore[no-untyped-call]
    lists.enable_list_inference = True  # or each list would become a record of records
    config.parquet_options, target = lists, _table(client, table)
    with written(rows, ".parquet") as file, _plain_errors():
        job = client.load_table_from_file(
            file, target, size=os.path.getsize(file.name), job_config=config, location=location
        )
        _wait(job)
        job.result(retry=_PATIENT_RETRY)


def _wait(job: Any) -> None:
    log.info(f"Waiting for job {job.job_id}. It goes on in BigQuery even if this program stops.")
    started = reported = time.monotonic()
    while not job.done(retry=_PATIENT_RETRY):
        time.sleep(min(0.1 + (time.monotonic() - started) / 10, 5))
        if time.monotonic() - reported > _PROGRESS_SECONDS:
            reported = time.monotonic()
            log.info(f"Job {job.job_id} is {job.state.lower()} after {reported - started:,.0f} s.")


@contextmanager
def _plain_errors(way_back: str = "") -> Iterator[None]:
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
        raise RfSqlError(f"Cannot reach BigQuery: {error}.{way_back}") from error
    except auth_exceptions.GoogleAuthError as error:
        raise RfSqlError(f"{error} Sign in with: gcloud auth application-default login") from error
