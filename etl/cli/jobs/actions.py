"""What each of `etl job`'s flags does."""

import os
import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, chdir, nullcontext
from dataclasses import asdict

import click

from etl.cli.common import echo_json
from etl.cli.export import flags as export_flags
from etl.cli.hive import flags as hive
from etl.cli.import_options import Flags, qualify
from etl.cli.jobs import progress, secrets
from etl.cli.jobs.arguments import flags_in, overridden, words_of
from etl.cli.jobs.command import Launch
from etl.cli.jobs.folder import Job, JobFolder
from etl.cli.redaction import suggestion
from etl.cli.sqoop_command import SqoopCommand
from etl.errors import EtlError, UsageError

_SAVED_COMMANDS = (
    *("import", "import-all-tables", "export"),
    *("sync", "convert", "wordcount", "compact", "verify"),
)
_PLACES = ("target_dir", "warehouse_dir", "hive_import", "hcatalog_table")


def define(words: Sequence[str], properties: list[str], ctx: click.Context) -> Job:
    """Check a command line as far as that needs no database, and make a job of it."""
    if not words:
        raise UsageError("Give the job's command after --, as in `--create NAME -- import ...`.")
    command, arguments = _command(words[0], ctx), [*properties, *words[1:]]
    if isinstance(command, SqoopCommand):
        flags = flags_in(command, arguments, ctx)
        values = _parse(command, words_of(flags), ctx)
        hive.check(values)
        if command.name == "export":
            export_flags.check(values)
        if "warehouse_dir" in values.values and not values.among(*_PLACES):
            flags.append(["--warehouse-dir", qualify(".")])
        # The other properties have no effect, and may hold a key.
        flags = [each for each in flags if each[0] != "-D" or each[1].startswith("dfs.")]
        arguments = words_of(secrets.without_password(flags))
    else:
        _parse(command, arguments, ctx)
    secrets.refuse_secrets(arguments)
    return Job(words[0], arguments, os.getcwd())


def show(name: str, job: Job, as_json: bool) -> None:
    """Print a job, and how far its output has got."""
    last_value = progress.last_value(job.output) if progress.is_folder(job.output) else None
    record = {"name": name, **asdict(job), "last_value": last_value or job.last_value}
    if as_json:
        echo_json(record)
        return
    click.echo(f"Job: {name}\nTool: {job.command}\nDirectory: {job.directory}")
    click.echo(f"Command: {shlex.join(['etl', job.command, *job.arguments])}")
    if "-P" in job.arguments:
        click.echo(
            f"Password: not saved. Each run asks for it, unless you {secrets.HOW_TO_SUPPLY}."
        )
    if record["last_value"] is not None:  # Under Sqoop's name, which scripts look for.
        click.echo(f"incremental.last.value = {record['last_value']}")


def launch(folder: JobFolder, name: str, overrides: list[str], ctx: click.Context) -> Launch:
    """Get a job ready to run, with some of its flags changed."""
    job = folder.load(name)
    command, with_new_floor = _command(job.command, ctx), None
    if isinstance(command, SqoopCommand):
        saved, given = flags_in(command, job.arguments, ctx), flags_in(command, overrides, ctx)
        flags = overridden(command, saved, given)
        if secrets.has_password_in_url(given) and ["-P"] not in given:
            flags = [each for each in flags if each != ["-P"]]
        arguments = words_of(flags)
        if floor := [each for each in given if each[0] == "--last-value"]:
            with_new_floor = overridden(command, saved, floor)
    else:  # Of two values, these commands take the last.
        end = job.arguments.index("--") if "--" in job.arguments else len(job.arguments)
        arguments = [*job.arguments[:end], *overrides, *job.arguments[end:]]

    def run() -> None:
        with ExitStack() as stack:
            stack.enter_context(_in_directory(job, command))
            context = stack.enter_context(
                command.make_context(job.command, [*arguments], ctx.parent)
            )
            stack.enter_context(secrets.explaining_no_answer())
            if job.command == "import":
                progress.go_on(folder, name, job, context, with_new_floor)
            else:
                command.invoke(context)

    return Launch([job.command, *arguments], run)


def _command(name: str, ctx: click.Context) -> click.Command:
    group = ctx.find_root().command
    assert isinstance(group, click.Group)
    if name not in _SAVED_COMMANDS:
        raise UsageError(
            f"A job runs one of: {', '.join(_SAVED_COMMANDS)}.{suggestion(name, _SAVED_COMMANDS)}"
        )
    return group.commands[name]


def _parse(command: click.Command, words: list[str], ctx: click.Context) -> Flags:
    return Flags(command.make_context(command.name, [*words], ctx.parent).params)


def _in_directory(job: Job, command: click.Command) -> AbstractContextManager[object]:
    if os.path.isdir(job.directory):
        return chdir(job.directory)
    if isinstance(command, SqoopCommand):  # Its inputs and outputs are saved as full URLs.
        return nullcontext()
    raise EtlError(
        f"The job's relative paths start at {job.directory}, which does not exist. Make that "
        "folder, or create the job again."
    )
