"""Options and reports that several commands share."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from etl.cli.advice import as_flags

if TYPE_CHECKING:
    from etl import Result

F = TypeVar("F", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Report as one JSON object.")
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, not on local threads."
)


def options(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine click options, in the order in which help lists them."""

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


sql_value_options = options(
    click.option(
        "--on-invalid",
        type=click.Choice(["error", "null"]),
        help="For a database's value that its type cannot hold, such as 0000-00-00 (error).",
    ),
    click.option(
        "--row-security",
        is_flag=True,
        default=None,
        help="Read only the rows that PostgreSQL's policies show to this user.",
    ),
)


def given(**arguments: Any) -> dict[str, Any]:
    """Keep the arguments that the user set, so that the library's defaults hold for the rest."""
    return {name: value for name, value in arguments.items() if value not in (None, ())}


def comma_list(text: str | None) -> list[str] | None:
    """Split a value such as "id, name"."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def note(message: str) -> None:
    """Tell the user something that is no part of the result."""
    click.echo(f"Note: {message}", err=True)


def echo_json(value: Any) -> None:
    """Print a report on one line."""
    click.echo(json.dumps(value, default=str))


def result_record(result: "Result") -> dict[str, Any]:
    """Return what --json says of a finished job."""
    return {
        "path": result.path,
        "rows": result.rows,
        "bytes": result.bytes,
        "files": list(result.files),
        "seconds": round(result.seconds, 3),
        "consistency": result.consistency,
        "rejected": result.rejected,
        "counters": dict(result.counters),
    }


def report(result: "Result", as_json: bool) -> None:
    """Print the closing summary of a job."""
    if as_json:
        echo_json(result_record(result))
    else:
        click.echo(result)


def echo_plan(plan: Sequence[Any], err: bool = False) -> None:
    """Print a plan, and the flags that stand for the arguments that its notes name."""
    notes = " ".join(getattr(plan, "notes", ()))
    for shown in (plan, *as_flags(notes, click.get_current_context())):
        click.echo(shown, err=err)


def plan_record(plan: Sequence[Any]) -> dict[str, Any]:
    """Return what --json says of a plan."""
    splits = [dataclasses.asdict(split) for split in plan]
    for split in splits:
        if outline := split.pop("outline", None):  # The user's own SQL may hold a secret.
            split["sql"] = outline
    return {"splits": splits, "notes": list(getattr(plan, "notes", ()))}
