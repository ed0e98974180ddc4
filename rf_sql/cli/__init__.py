"""The `rf-sql` command. Each subcommand is a thin call of the library, imported when it runs."""

import atexit
import gc
import logging
import os
import signal
import sys

import click

from rf_sql import __version__
from rf_sql.cli import bigquery, inspecting, production, scoring, training
from rf_sql.cli.terminal import NoticeHandler, printable
from rf_sql.errors import RfSqlError, log


class _Commands(click.Group):
    """Reports a user's mistake as one message, never as a traceback."""

    interrupted = False

    def invoke(self, ctx: click.Context) -> object:
        log.addHandler(handler := NoticeHandler())
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except RfSqlError as error:
            raise click.ClickException(printable(error.without_arguments, keep="\n")) from error
        except MemoryError as error:
            raise click.ClickException(
                "Out of memory. Use --sample, or a smaller forest."
            ) from error
        except Exception as error:
            if self.interrupted:  # DuckDB reports that as an error of its own
                raise click.Abort from error
            if "duckdb" not in type(error).__module__:
                raise
            raise click.ClickException(printable(str(error)[:1500], keep="\n")) from error
        finally:
            log.removeHandler(handler)
            log.setLevel(logging.NOTSET)


@click.group(
    cls=_Commands,
    commands=[
        *training.COMMANDS,
        *scoring.COMMANDS,
        *production.COMMANDS,
        *inspecting.COMMANDS,
        bigquery.group,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="rf-sql")
def cli() -> None:
    """Train a random forest, and score tables with it in SQL.

    \b
      rf-sql train adult.parquet --label income -o adult.forest
      rf-sql score adult.forest new.parquet -o scored.parquet
      rf-sql compile adult.forest --table people > score.sql
    """


class _WithoutPandas:
    """Only `import` needs pandas, but Arrow imports it if it can, which doubles a short run.

    Arrow has no setting for that, and fails on the usual `sys.modules["pandas"] = None`.
    """

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _interrupt(*_: object) -> None:
    _Commands.interrupted = True
    raise KeyboardInterrupt


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):  # so that temporary files go after either
        signal.signal(stop, _interrupt)
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Most of a short run is importing. The garbage collector would search the new modules again
    # and again. It must still run at exit, or DuckDB 1.5 aborts the process.
    gc.set_threshold(200_000)
    if sys.argv[1:2] != ["import"]:
        sys.meta_path.insert(0, _WithoutPandas())
    try:
        cli(prog_name="rf-sql")
    except OSError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except SystemExit:
        if _Commands.interrupted:
            sys.stderr.flush()
            atexit._run_exitfuncs()
            os._exit(130)  # a kernel cannot be interrupted, and a clean exit would wait for it
        raise
