"""`etl sync`."""

from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli.common import echo_json, json_option, result_record, scheduler_option, switch

if TYPE_CHECKING:
    from etl import SyncResult

run_options = [
    switch("--keep-going", help="Publish the other tables although some fail."),
    switch("--resume", help="Finish a run that failed or was killed."),
]


@click.command(
    params=[
        click.Argument(["file"]),
        *run_options,
        switch("--dry-run", help="Show what each table would do, and change nothing."),
        scheduler_option,
        json_option,
    ]
)
def sync(file: str, scheduler: str | None, as_json: bool, **switches: bool | None) -> None:
    """Keep many tables in step with their outputs, as a TOML file says.

    Nothing is published until every table is staged. By default each output then equals its table.

    \b
    A file can be as short as this:
      source = "postgresql://ann:${SHOP_PASSWORD}@db1/shop"
      target = "hdfs://nn:8020/lake/{table}"

    \b
    The target may be a database:
      target = "postgresql://ann:${WAREHOUSE_PASSWORD}@db2/warehouse"
      target_table = "raw.{table}"

    \b
    Examples:
      etl sync shop.toml --dry-run
      etl sync shop.toml
    """
    options = {name: bool(value) for name, value in switches.items()}
    try:
        result = etl.sync(file, scheduler=scheduler, **options)
    except etl.SyncError as error:
        if not as_json:  # The error's own object tells what became of each table.
            click.echo(error.result)
        raise
    if as_json:
        echo_json({"tables": _records(result), "seconds": round(result.seconds, 3)})
    else:
        click.echo(result)


def _records(result: "SyncResult") -> dict[str, dict[str, Any]]:
    """Return what --json says of each table."""
    return {
        name: each.facts() | (result_record(each.result) if each.result else {})
        for name, each in result.tables.items()
    }
