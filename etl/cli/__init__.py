"""The `etl` command. Nothing here loads Arrow or Dask until a command runs."""

import atexit
import gc
import os
from typing import Any

import click

from etl.cli.common import REPORTING
from etl.cli.demo import demo
from etl.cli.export.command import export
from etl.cli.failure import reported
from etl.cli.files import compact, convert, plan, verify, wordcount
from etl.cli.history import history
from etl.cli.imports import import_all_tables, import_table
from etl.cli.jobs.command import Launch, job
from etl.cli.reporting import log_options, reporting_of
from etl.cli.sqoop_syntax import expand_options_files
from etl.cli.sync import sync


class _Commands(click.Group):
    """Gives every command the flags for its log, and reports how it fails."""

    def __init__(self, *args: Any, commands: list[click.Command], **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.params += log_options
        for command in commands:
            self.add_command(command)

    def __call__(self, *args: Any, **settings: Any) -> Any:
        """Run as a program. The process is ours alone, so it can do without what it never uses."""
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin on every core.
        atexit.register(gc.freeze)  # Taking the loaded modules apart would take 0.1 s or more.
        return super().__call__(*args, **settings)

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        cmd.params = [*cmd.params, *log_options]
        super().add_command(cmd, name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with reported(reporting_of(args, self)):
            words = expand_options_files(args)  # Sqoop's file may hold the command's name too.
        ctx.meta[REPORTING] = reporting_of(words, self)
        with reported(ctx.meta[REPORTING]):
            return super().parse_args(ctx, words)

    def invoke(self, ctx: click.Context) -> Any:
        with reported(ctx.meta[REPORTING]):
            outcome = super().invoke(ctx)
        if isinstance(outcome, Launch):  # A saved job may have flags for its log too.
            ctx.meta[REPORTING] = ctx.meta[REPORTING].joined(reporting_of(outcome.words, self))
            with reported(ctx.meta[REPORTING]), ctx:
                return outcome.run()
        return outcome


@click.group(
    "etl",
    cls=_Commands,
    commands=[
        demo,
        import_table,
        import_all_tables,
        export,
        job,
        wordcount,
        convert,
        plan,
        verify,
        history,
        compact,
        sync,
    ],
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
