"""`etl history`."""

from typing import Any

import click

import etl
from etl.cli.advice import AdvisingCommand
from etl.cli.common import count, echo_json, json_option
from etl.cli.inputs import reader_arguments, storage_option
from etl.cli.tables import folder_only

_SHOWN = 20
_LIMIT = count("-n", "--limit", help=f"The most runs to list ({_SHOWN}; with --json, all).")


@click.command(cls=AdvisingCommand, params=[_LIMIT, storage_option, json_option])
@click.argument("path")
def history(path: str, limit: int | None, as_json: bool, **settings: Any) -> None:
    """List an output's recent runs, with their rows, changes and marks.

    \b
    Examples:
      etl history hdfs://nn:8020/raw/orders
      etl history orders --limit 1 --json
    """
    runs = etl.history(folder_only(path), limit=limit, **reader_arguments(settings))
    if as_json:
        echo_json({"path": runs.path, "runs": [run.record() for run in runs]})
    elif limit is None and len(runs) > _SHOWN:
        click.echo(f"{runs[:_SHOWN]}\n\n  To list the earlier ones too, give --limit {len(runs)}")
    else:
        click.echo(runs)
