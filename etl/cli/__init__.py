"""The `etl` command. Nothing here loads Arrow or Dask until a command runs."""

from typing import Any

import click

from etl.cli.demo import demo
from etl.cli.files import convert, plan, verify, wordcount
from etl.cli.imports import import_all_tables, import_table
from etl.cli.redaction import unquoted_usage_errors, without_passwords
from etl.cli.sqoop_syntax import expand_options_files
from etl.engine.run.termination import TERMINATED, Terminated, sigterm_as_interrupt
from etl.errors import EtlError, UsageError

INTERRUPTED = 130
_WORDS = "etl.words"


class _Commands(click.Group):
    """Turns every expected end of a command into a message and an exit code."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Sqoop's options file may hold the command's name too.
        ctx.meta[_WORDS] = words = expand_options_files(args)
        with unquoted_usage_errors():
            return super().parse_args(ctx, list(words))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with sigterm_as_interrupt(), unquoted_usage_errors():
                return super().invoke(ctx)
        except EtlError as error:
            message = "\n".join([str(error), *getattr(error, "__notes__", [])])
            click.echo(f"Error: {without_passwords(message, ctx.meta[_WORDS])}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except Terminated:
            click.echo("\nTerminated.", err=True)
            ctx.exit(TERMINATED)
        except (KeyboardInterrupt, click.Abort):
            click.echo("\nInterrupted.", err=True)
            ctx.exit(INTERRUPTED)


@click.group(
    "etl",
    cls=_Commands,
    commands=[demo, import_table, import_all_tables, wordcount, convert, plan, verify],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="dask-etl")
def main() -> None:
    """Move SQL tables and big files into HDFS: every row once, every value exact.

    \b
    Examples:
      etl demo
      etl import --connect postgresql://db/shop --table orders --target-dir hdfs://nn:8020/orders
      etl wordcount books/ counts
      etl convert 'sales/*.csv' sales.parquet

    Exit codes: 0 done, 1 the job failed, 2 bad usage, 130 Ctrl-C, 143 SIGTERM.
    """
