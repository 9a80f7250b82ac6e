"""`etl import` and `etl import-all-tables`: Sqoop's command lines."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli import hive_import, import_options
from etl.cli.common import comma_list, echo_json, given, note
from etl.cli.import_options import Flags
from etl.cli.sqoop_command import Flag, SqoopCommand
from etl.cli.sqoop_flags import AFTER_DASHES, FOREIGN, connection_flags, output_flags, table_flags
from etl.cli.sync import run_options
from etl.cli.table_import import TableImport, folder_of, reading
from etl.errors import EtlError, UsageError

if TYPE_CHECKING:
    from etl import Dataset

_EXCLUDE = click.Option(["--exclude-tables"], metavar="A,B", help="Tables to leave out.")


class _ImportCommand(SqoopCommand):
    """Answers --hive-import, and the flags that go with it, with the command to run instead."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        foreign = replace(FOREIGN, takes_value={**FOREIGN.takes_value, "--hive-import": False})
        super().__init__(*args, foreign=foreign, after_dashes=AFTER_DASHES, **settings)

    def followed(self, ctx: click.Context, args: list[str]) -> list[Flag]:
        flags = super().followed(ctx, args)
        if ["--hive-import"] in flags:
            raise click.UsageError(hive_import.refusal(str(self.name), flags))
        return flags

    def refusal(self, flag: str, flags: list[Flag]) -> str | None:
        for_hive = ["--hive-import"] in flags and flag in hive_import.FLAGS
        return None if for_hive else super().refusal(flag, flags)


@click.command(
    "import", cls=_ImportCommand, params=[*connection_flags, *table_flags, *output_flags]
)
def import_table(**values: Any) -> None:
    """Import a table or a query, with Sqoop's flags.

    \b
    Examples:
      etl import --connect jdbc:postgresql://db/shop --username ann -P --table orders
      etl import --connect sqlite:///shop.db --table orders --target-dir orders --as-parquetfile
      etl import --options-file shop.txt --table orders --incremental append --check-column id
    """
    flags = Flags(values)
    import_options.check(flags)
    if not flags.among("table", "query"):
        raise UsageError("Name what to import, with --table or --query.")
    style, table = import_options.text_style(flags), flags["table"]
    folder = folder_of(flags, table)
    url, login = flags["connect"], import_options.login(flags)
    query = flags["query"] and flags["query"].replace("$CONDITIONS", "(1 = 1)")
    with etl.connect(None if flags["dry_run"] else flags["scheduler"]):
        dataset = etl.read_sql(
            url,
            in_schema(flags, table) if table else None,
            bounds=_bounds(
                url, login | given(row_security=flags["row_security"]), flags["boundary_query"]
            ),
            **login,
            **reading(flags),
            **given(
                schema=flags["type"],
                query=query,
                columns=comma_list(flags["columns"]),
                where=flags["where"],
                split_by=flags["split_by"],
                incremental=flags["check_column"],
                last_value=flags["last_value"],
                include_last=flags["incremental"] == "lastmodified" or None,
                key=comma_list(flags["unique_key"]),
                lookback=flags["lookback"],
            ),
        )
        if flags["query"] and flags["columns"]:
            _check_leading(dataset, etl.read_sql(url, query=query, **login, **reading(flags)))
        name = _bare(in_schema(flags, table)) if table else folder.rpartition("/")[2]
        job = TableImport.of(dataset, flags, style, name, folder)
        record = job.show_plan() if flags["dry_run"] else job.report(job.dataset.write(job.sink()))
    if flags["as_json"]:
        echo_json(record)


@click.command(
    "import-all-tables",
    cls=_ImportCommand,
    params=[*connection_flags, _EXCLUDE, *run_options, *output_flags],
)
def import_all_tables(**values: Any) -> None:
    """Import every table, each into a folder of its name.

    Nothing is published until every table is staged. On PostgreSQL, all are read as of one moment.

    \b
    Examples:
      etl import-all-tables --connect sqlite:///shop.db --warehouse-dir warehouse
      etl import-all-tables --connect jdbc:postgresql://db/shop --username ann -P \\
          --warehouse-dir /raw/shop --exclude-tables sessions,audit --as-parquetfile
    """
    from etl.cli.all_tables import import_all

    flags = Flags(values)
    import_options.check(flags)
    with etl.connect(None if flags["dry_run"] else flags["scheduler"]):
        import_all(flags)


def _check_leading(chosen: "Dataset", whole: "Dataset") -> None:
    names = chosen.schema.names
    if names != whole.schema.names[: len(names)]:
        raise UsageError(
            "Beside --query, Sqoop takes as many columns from the left as --columns names, "
            "whatever their names. Leave out --columns, and choose the columns in the query."
        )


def in_schema(flags: Flags, table: str) -> str:
    """Join --schema and --table."""
    if not flags["schema"]:
        return table
    if "." in table and table[0] not in '"`':  # The dot is part of the name.
        table = '"' + table.replace('"', '""') + '"'
    return f"{flags['schema']}.{table}"


def _bare(table: str) -> str:
    """Drop the quotes, and the schema, which is no database of Hive's."""
    from etl.databases.reflection import readings

    return readings(table)[-1][1]


def _bounds(
    url: str, login: dict[str, Any], query: str | None
) -> tuple[Any, Any] | tuple[()] | None:
    if query is None:
        return None
    try:
        rows = etl.read_sql(url, query=query, splits=1, **login).to_arrow()
    except EtlError as error:
        # Both columns of `SELECT 1, 1` may have one name, which we or the server then refuse.
        if not isinstance(error, UsageError) and "duplicate column" not in str(error).lower():
            raise
        named = f"WITH bounds (low, high) AS ({query.rstrip('; ')}) SELECT low, high FROM bounds"
        rows = etl.read_sql(url, query=named, splits=1, **login).to_arrow()
    if rows.shape != (1, 2):
        raise UsageError("--boundary-query must give one row: the lowest and the highest value.")
    low, high = rows[0][0].as_py(), rows[1][0].as_py()
    if low is None and high is None:  # MIN and MAX of no rows
        note("--boundary-query gave NULL, so only rows whose split value is NULL are read.")
        return ()
    if low is None or high is None:
        raise UsageError("--boundary-query gave NULL for only one of its two values.")
    return low, high
