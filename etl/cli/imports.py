"""`etl import` and `etl import-all-tables`: Sqoop's command lines."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli import import_options
from etl.cli.common import comma_list, echo_json, given, note
from etl.cli.hive import flags as hive
from etl.cli.hive.flags import HiveCommand
from etl.cli.import_options import Flags, names_hive_table
from etl.cli.sqoop_command import ForeignFlags
from etl.cli.sqoop_flags import AFTER_DASHES, FOREIGN, connection_flags, output_flags, table_flags
from etl.cli.sync import run_options
from etl.cli.table_import import FolderImport, TableImport, folder_of, reading
from etl.errors import EtlError, UsageError

if TYPE_CHECKING:
    from etl import Dataset

_EXCLUDE = click.Option(["--exclude-tables"], metavar="A,B", help="Tables to leave out.")
_ONE_TABLE = ForeignFlags.of(
    noted={},
    refused={
        "It concerns one table. Use --hive-import and --hive-database, or `etl import`.": " ".join(
            each.opts[0][2:] + "=" * (not each.is_flag) for each in hive.one_table_flags
        )
    },
)


@click.command(
    "import",
    cls=HiveCommand,
    foreign=FOREIGN,
    after_dashes=AFTER_DASHES,
    params=[
        *connection_flags,
        *table_flags,
        *output_flags,
        *hive.import_flags,
        *hive.one_table_flags,
    ],
)
def import_table(**values: Any) -> dict[str, Any]:
    """Import a table or a query, with Sqoop's flags.

    \b
    Examples:
      etl import --connect jdbc:postgresql://db/shop --username ann -P --table orders
      etl import --connect sqlite:///shop.db --table orders --target-dir orders --as-parquetfile
      etl import --options-file shop.txt --table orders --incremental append --check-column id
      etl import --options-file shop.txt --table orders --hive-import --hive-table raw.orders
    """
    flags = Flags(values)
    hive.check(flags)
    if not flags.among("table", "query"):
        raise UsageError("Name what to import, with --table or --query.")
    table, prepare = flags["table"], _destination(flags)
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
        job = prepare(dataset)
        record = job.show_plan() if flags["dry_run"] else job.report(job.write())
    if flags["as_json"]:
        echo_json(record)
    return record  # A saved job takes the last value from it.


@click.command(
    "import-all-tables",
    cls=HiveCommand,
    foreign=FOREIGN.adding(_ONE_TABLE, " ".join(flag[2:] for flag in _ONE_TABLE.refused)),
    after_dashes=AFTER_DASHES,
    params=[*connection_flags, _EXCLUDE, *run_options, *output_flags, *hive.import_flags],
)
def import_all_tables(**values: Any) -> None:
    """Import every table, each into a folder or a Hive table of its name.

    Nothing is published until every table is staged. On PostgreSQL, all are read as of one moment.

    \b
    Examples:
      etl import-all-tables --connect sqlite:///shop.db --warehouse-dir warehouse
      etl import-all-tables --connect jdbc:postgresql://db/shop --username ann -P \\
          --warehouse-dir /raw/shop --exclude-tables sessions,audit --as-parquetfile
    """
    from etl.cli.all_tables import import_all

    flags = Flags(values)
    hive.check(flags)
    with etl.connect(None if flags["dry_run"] else flags["scheduler"]):
        import_all(flags)


def _destination(flags: Flags) -> "Callable[[Dataset], TableImport]":
    """Check where the rows are to go, before anything asks for a password."""
    table = flags["table"]
    if names_hive_table(flags):
        from etl.cli.hive.load import HiveImport

        hive.metastore(flags)
        return lambda rows: HiveImport.of(rows, flags, name_in_parts(table), table or "query")
    style, folder = import_options.text_style(flags), folder_of(flags, table)
    # The schema is no database of Hive's.
    name = name_in_parts(in_schema(flags, table))[-1] if table else folder.rpartition("/")[2]
    return lambda rows: FolderImport.of(rows, flags, style, name, folder)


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


def name_in_parts(table: str | None) -> list[str]:
    """Return a table's name without quotes, after its schema if it has one."""
    from etl.databases.reflection import readings

    return list(filter(None, readings(table)[-1])) if table else []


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
