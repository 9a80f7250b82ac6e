"""`etl import` and `etl import-all-tables`: Sqoop's command lines."""

from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli import import_options
from etl.cli.common import comma_list, echo_json, given, note, plan_record, result_record
from etl.cli.import_options import Flags, qualify
from etl.cli.sqoop_flags import SqoopCommand, connection_flags, output_flags, table_flags
from etl.errors import EtlError, UsageError

if TYPE_CHECKING:
    from etl import Dataset, Result, SqoopText


@click.command("import", cls=SqoopCommand)
@connection_flags
@table_flags
@output_flags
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
    folder = _folder(flags, table)
    url, login = flags["connect"], import_options.login(flags)
    with etl.connect(None if flags["dry_run"] else flags["scheduler"]):
        dataset = etl.read_sql(
            url,
            _in_schema(flags, table) if table else None,
            bounds=_bounds(url, login, flags["boundary_query"]),
            **login,
            **_reading(flags),
            **given(
                query=flags["query"] and flags["query"].replace("$CONDITIONS", "(1 = 1)"),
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
        name = _bare(_in_schema(flags, table)) if table else folder.rpartition("/")[2]
        record = _run(dataset, flags, style, name, folder)
    if flags["as_json"]:
        echo_json(record)


@click.command("import-all-tables", cls=SqoopCommand)
@connection_flags
@click.option("--exclude-tables", metavar="A,B", help="Tables to leave out.")
@output_flags
def import_all_tables(**values: Any) -> None:
    """Import every table, each into a folder of its name.

    On PostgreSQL, all tables are read as of one moment. The first failure stops the command.

    \b
    Examples:
      etl import-all-tables --connect sqlite:///shop.db --warehouse-dir warehouse
      etl import-all-tables --connect jdbc:postgresql://db/shop --username ann -P \\
          --warehouse-dir /raw/shop --exclude-tables sessions,audit --as-parquetfile
    """
    flags = Flags(values)
    import_options.check(flags)
    style, excluded = import_options.text_style(flags), comma_list(flags["exclude_tables"]) or []
    records = {}
    with (
        etl.connect(None if flags["dry_run"] else flags["scheduler"]),
        etl.snapshot(flags["connect"], **import_options.login(flags)) as snapshot,
    ):
        tables = snapshot.tables(**given(schema=flags["schema"]))
        for name in excluded:
            if name not in tables:
                note(f'--exclude-tables names "{name}", but there is no such table.')
        folders = {table: _folder(flags, table) for table in tables if table not in excluded}
        for table, folder in folders.items():
            if not flags["as_json"]:
                click.echo(f"{table}:", err=bool(flags["hive_ddl"]))
            try:
                dataset = etl.read_sql(snapshot, _in_schema(flags, table), **_reading(flags))
                records[table] = _run(dataset, flags, style, table, folder)
            except EtlError as error:
                error.add_note(f'Stopped at table "{table}". Done: {", ".join(records) or "none"}.')
                raise
    if flags["as_json"]:
        echo_json({"tables": records})


def _in_schema(flags: Flags, table: str) -> str:
    if not flags["schema"]:
        return table
    if "." in table and table[0] not in '"`':  # The dot is part of the name.
        table = '"' + table.replace('"', '""') + '"'
    return f"{flags['schema']}.{table}"


def _bare(table: str) -> str:
    """Drop the quotes, and the schema, which is no database of Hive's."""
    from etl.sql.reflection import readings

    return readings(table)[-1][1]


def _hive_name(flags: Flags, table: str) -> list[str]:
    # A name in Hive cannot hold a dot.
    names = (
        flags["hive_table"].split(".")[-2:] if flags["hive_table"] else [table.replace(".", "_")]
    )
    return [flags["hive_database"], names[-1]] if flags["hive_database"] else names


def _merge_key(flags: Flags, dataset: "Dataset") -> list[str] | None:
    """Spell the key as the source does. As in --columns, a name may be quoted or in any case."""
    from etl.sql.reflection import match, readings

    def spelled(name: str) -> str:
        found = (match(bare, dataset.schema.names) for _, bare in readings(name))
        return next(filter(None, found), name)

    key = comma_list(flags["merge_key"])
    return key and [spelled(name) for name in key]


def _reading(flags: Flags) -> dict[str, Any]:
    # As in Sqoop: a connection for each mapper, and one for the client.
    mappers, fetch_size = flags["num_mappers"], flags["fetch_size"] or 0
    options = {"splits": mappers, "max_connections": mappers + 1}
    # MySQL's driver is told to stream by a negative size.
    return options | {"fetch_size": fetch_size} if fetch_size > 0 else options


def _bounds(
    url: str, login: dict[str, Any], query: str | None
) -> tuple[Any, Any] | tuple[()] | None:
    if query is None:
        return None
    try:
        rows = etl.read_sql(url, query=query, splits=1, **login).to_arrow()
    except EtlError as error:
        # PostgreSQL gives both columns of `SELECT 1, 9` one name, and MySQL those of `SELECT 1, 1`.
        if not isinstance(error, UsageError) and "Duplicate column name" not in str(error):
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


def _folder(flags: Flags, table: str) -> str:
    """Return the URL of the output, by Sqoop's rules."""
    if flags["target_dir"] is not None:
        return qualify(flags["target_dir"])
    if "/" in table or table in (".", "..") or table.startswith("~") or not table:
        raise UsageError(f'"{table}" cannot name a folder. Import that table with --target-dir.')
    parent = flags["warehouse_dir"]
    return qualify(table) if parent is None else f"{qualify(parent).rstrip('/')}/{table}"


def _run(
    dataset: "Dataset", flags: Flags, style: "SqoopText | None", name: str, folder: str
) -> dict[str, Any]:
    """Write or plan one table. Print the outcome, unless it is wanted as JSON."""
    from etl.cli import hive

    codec, statement = import_options.compression(flags), None
    if flags["hive_ddl"]:
        dataset = hive.with_hive_types(dataset)
        statement = hive.create_table(_hive_name(flags, name), dataset.schema, style, folder)
    outcome: object
    if flags["dry_run"]:
        outcome = plan = dataset.plan()
        record = plan_record(plan)
        if flags["incremental"]:
            note("this is the plan of a first run. A later one reads only what its output lacks.")
    else:
        arguments = given(
            mode=import_options.mode(flags),
            key=_merge_key(flags, dataset),
            storage_options=flags["storage_options"] or None,
        )
        if style:
            result = dataset.write_text(folder, style=style, **arguments, **codec)
        else:
            write = dataset.write_csv if flags["as_csvfile"] else dataset.write_parquet
            result = write(folder, **arguments, **codec)
        if flags["validate"]:
            # An increment is less than the source, and a merge may be more.
            _validate(dataset, result, folder, count=not flags.among("incremental", "merge_key"))
        outcome, record = result, result_record(result)
        if flags["incremental"] and result.last_value is not None:
            record["last_value"] = str(result.last_value)
            note(
                f"the last value is {result.last_value}. It is saved with the output, so run the "
                "same command next time: a higher --last-value would give up rows that commit late."
            )
    if not flags["as_json"]:
        click.echo(outcome, err=statement is not None)  # The statement can be piped on its own.
        if statement:
            click.echo(statement)
    return record | given(hive_ddl=statement)


def _validate(dataset: "Dataset", result: "Result", folder: str, count: bool) -> None:
    etl.verify(folder)
    if count and (rows := dataset.count()) != result.rows:
        raise EtlError(
            f"--validate: {result.rows:,} rows were written to {folder}, but the source now has "
            f"{rows:,}. The output stays in place. Was the table changed during the import?"
        )
    note("--validate passed.")
