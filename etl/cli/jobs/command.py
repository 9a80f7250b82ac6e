"""`etl job`, with Sqoop's syntax."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from etl.cli.common import echo_json, json_option, option, switch
from etl.cli.sqoop_command import ForeignFlags, SqoopCommand
from etl.errors import UsageError

_AFTER_DASHES = "etl.job.words"
_ACTIONS = ("create", "list", "show", "exec", "delete")


@dataclass(frozen=True, repr=False)
class Launch:
    """A saved command line, which the group runs as if its `words` had been typed."""

    words: list[str]
    run: Callable[[], None]


class _JobCommand(SqoopCommand):
    """What follows the first "--" belongs to the saved command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_AFTER_DASHES] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


@click.command(
    cls=_JobCommand,
    foreign=ForeignFlags(),
    params=[
        option("--create", of="NAME", help="Save the command that follows `--`."),
        switch("--list", help="List the saved jobs."),
        option("--show", of="NAME", help="Print a job's command, and its last value."),
        option("--exec", of="NAME", help="Run a job. Flags after `--` replace its own."),
        option("--delete", of="NAME", help="Delete a job. Its output stays."),
        option("--meta-connect", of="FOLDER", help="Keep jobs in this local or HDFS folder."),
        option("-D", "properties", of="KEY=VALUE", multiple=True, help="For the job's command."),
        json_option,
    ],
)
@click.pass_context
def job(
    ctx: click.Context,
    /,
    meta_connect: str | None,
    properties: tuple[str, ...],
    as_json: bool,
    **asked: Any,
) -> Launch | None:
    """Save a command under a name, and run it later. No password is saved.

    \b
    Examples:
      etl job --create orders -- import --connect jdbc:postgresql://db/shop --username ann \\
          --password-file .password --table orders --incremental append --check-column id
      etl job --exec orders
      etl job --exec orders -- -m 8 --verbose
    """
    from etl.cli.jobs import actions
    from etl.cli.jobs.folder import JobFolder

    chosen = [each for each in _ACTIONS if asked[each] is not None]
    if len(chosen) != 1:
        raise UsageError(f"Give exactly one of --{', --'.join(_ACTIONS)}.")
    action, name, words = chosen[0], asked[chosen[0]], ctx.meta[_AFTER_DASHES]
    if words and action not in ("create", "exec"):
        raise UsageError(f'--{action} takes nothing after "--".')
    if any(each.startswith("sqoop.metastore.") for each in properties):
        raise UsageError(
            "-D sqoop.metastore.* is not supported. No password is saved: use --password-file. "
            "For another place to keep jobs, give --meta-connect FOLDER."
        )
    folder, passed_on = JobFolder.of(meta_connect), [f"-D{each}" for each in properties]
    if action == "exec":
        return actions.launch(folder, name, [*passed_on, *["--json"] * as_json, *words], ctx)
    if action == "show":
        actions.show(name, folder.load(name), as_json)
    elif action == "list":
        names = folder.names()
        _say("\n  ".join(["Available jobs:", *names]), {"jobs": names}, as_json)
    elif action == "create":
        folder.create(name, actions.define(words, passed_on, ctx))
        _say(f'Saved the job "{name}".', {"created": name}, as_json)
    else:
        folder.delete(name)
        _say(f'Deleted the job "{name}".', {"deleted": name}, as_json)
    return None


def _say(text: str, record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        echo_json(record)
    else:
        click.echo(text)
