"""Options and reports that several commands share."""

import dataclasses
import json
import re
from typing import Any

import click

from etl import log
from etl.cli.advice import as_flags
from etl.cli.sqoop_syntax import character
from etl.plan import Plan
from etl.result import Result

REPORTING = "etl.reporting"
"""The key of the command line's `Reporting` in the `meta` of click's context."""
_REPORTED = ("path", "rows", "bytes", "files", "seconds", "consistency", "rejected", "counters")


def switch(*names: str, help: str) -> click.Option:
    """Make a flag without a value. Like the others, it is None unless it is given."""
    return click.Option(names, is_flag=True, default=None, help=help)


def option(*names: str, of: str, help: str, **settings: Any) -> click.Option:
    return click.Option(names, metavar=of, help=help, **settings)


def choice(name: str, choices: list[str], help: str) -> click.Option:
    return click.Option([name], type=click.Choice(choices), help=help)


def count(*names: str, help: str, least: int = 1) -> click.Option:
    return option(*names, of="N", type=click.IntRange(least), help=help)


def one_character(name: str, help: str) -> click.Option:
    return option(name, of="CHAR", type=character, help=help)


json_option = click.Option(["--json", "as_json"], is_flag=True, help="Report as one JSON object.")
scheduler_option = option(
    "--scheduler", of="ADDRESS", help="Run on this Dask cluster, not on local threads."
)
sql_value_options = [
    choice(
        "--on-invalid",
        ["error", "null"],
        "For a database's value that its type cannot hold, such as 0000-00-00 (error).",
    ),
    switch(
        "--row-security", help="Read only the rows that PostgreSQL's policies show to this user."
    ),
]


def given(**arguments: Any) -> dict[str, Any]:
    """Keep the arguments that the user set, so that the library's defaults hold for the rest."""
    return {name: value for name, value in arguments.items() if value not in (None, ())}


def flag_of(name: str) -> str:
    """Return the flag that sets an argument of this name."""
    return "--" + name.replace("_", "-")


def comma_list(text: str | None) -> list[str] | None:
    """Split a value such as "id, name"."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def outer_parts(text: str) -> list[str]:
    """Split at the commas that are not in parentheses, as in "day, bucket(16, id)"."""
    return [part.strip() for part in re.split(r",(?![^(]*\))", text)]


def note(message: str) -> None:
    """Tell the user something that is no part of the result."""
    context = click.get_current_context(silent=True)
    if context and context.meta[REPORTING].json_log:
        log.event("note", message)
    else:
        click.echo(f"Note: {message}", err=True)


def echo_json(value: Any) -> None:
    """Print a report on one line."""
    click.echo(json.dumps(value, default=str))


def result_record(result: Result) -> dict[str, Any]:
    """Return what --json says of a finished job."""
    record = {name: getattr(result, name) for name in _REPORTED}
    # As text, since many readers of JSON round a 64-bit number.
    exact = given(last_value=result.last_value, snapshot_id=result.snapshot_id)
    return record | {"seconds": round(result.seconds, 3)} | {n: str(v) for n, v in exact.items()}


def report(result: Result, as_json: bool) -> None:
    """Print the closing summary of a job."""
    if as_json:
        echo_json(result_record(result))
    else:
        click.echo(result)


def echo_plan(plan: Plan[Any], err: bool = False) -> None:
    """Print a plan, and the flags that stand for the arguments that its notes name."""
    for shown in (plan, *as_flags(" ".join(plan.notes), click.get_current_context())):
        click.echo(shown, err=err)


def plan_record(plan: Plan[Any]) -> dict[str, Any]:
    """Return what --json says of a plan."""
    splits = [dataclasses.asdict(split) for split in plan]
    for split in splits:
        if outline := split.pop("outline", None):  # The user's own SQL may hold a secret.
            split["sql"] = outline
    return {"splits": splits, "notes": list(plan.notes)}
